"""Missing pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rankmap.operators._arguments import as_keep
from rankmap.operators._base import Operator


class Mask(Operator):
    """Keep some pixels and set the rest to zero. Its inverse problem is inpainting.

    Parameters
    ----------
    shape : tuple of int
        The shape of one sample, which is also that of the result.
    keep : array of bool
        True, or 1, where a pixel is observed. It covers the leading axes of a sample, so an
        ``(h, w)`` mask hides the same pixels in each channel of ``(h, w, 3)``.

    Examples
    --------
    >>> Mask(3, [True, False, True]).apply([4, 5, 6])
    array([4., 0., 6.])
    """

    def __init__(self, shape: int | Sequence[int], keep: ArrayLike) -> None:
        super().__init__(shape, shape)
        self.keep = as_keep(keep, self.input_shape)

    def _forward(self, batch: np.ndarray) -> np.ndarray:
        channels = (1,) * (len(self.input_shape) - self.keep.ndim)
        # Not a product: hidden pixels may hold NaN.
        return np.where(self.keep.reshape(self.keep.shape + channels), batch, 0)

    _backward = _forward

    def _parameters(self) -> dict[str, Any]:
        return {"shape": self.input_shape, "keep": self.keep}
