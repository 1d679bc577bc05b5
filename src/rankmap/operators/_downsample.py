"""Lowering the resolution."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
from scipy import sparse

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import Shape, as_count, as_recorded, one_or_more, per_axis
from rankmap.operators._base import AnyShape
from rankmap.operators._separable import Separable


class Downsample(AnyShape):
    """One value for each block of pixels.

    Parameters
    ----------
    shape : tuple of int, optional
        The shape of one sample. Without it, any size fits. The last of three or more axes holds
        channels, which are not mixed, if its length is at most 4.
    factor : int or tuple of int, default 2
        The width of a block. A tuple gives one for each leading axis. Where it does not divide
        a length, the last block is shorter.
    method : {"mean", "first"}
        A block's mean, as a coarser sensor records it, or its first pixel, as in ``x[::factor]``.

    Attributes
    ----------
    factors : tuple of int
        The factor on each leading axis, once the shape is known.

    Examples
    --------
    >>> Downsample(factor=2).apply([1, 3, 5, 7, 9])
    array([2., 6., 9.])
    """

    def __init__(
        self,
        shape: int | Sequence[int] | None = None,
        factor: int | Sequence[int] = 2,
        method: Literal["mean", "first"] = "mean",
    ) -> None:
        if method not in ("mean", "first"):
            raise ValueError(f"method must be 'mean' or 'first', not {method!r}.")
        self.factor = one_or_more(factor, lambda each: as_count(each, "factor"))
        self.method = method
        super().__init__(shape)

    def _build(self, shape: Shape, channels: bool | None) -> None:
        self.factors = per_axis(self.factor, shape, "factor", channels)
        self.factor = as_recorded(self.factor, self.factors, shape)
        require_memory(100 * sum(shape), f"Downsampling shape {shape}", "Use smaller samples.")
        pairs = zip(shape, self.factors, strict=False)
        self._use(Separable(shape, [_pooling(n, min(width, n), self.method) for n, width in pairs]))

    def _shape_before(self, output_shape: Shape, channels: bool | None) -> Shape:
        if self.has_shape:
            return self.input_shape
        factors = per_axis(self.factor, output_shape, "factor", channels)
        return tuple(n * width for n, width in zip_longest(output_shape, factors, fillvalue=1))

    def _parameters(self) -> dict[str, Any]:
        return super()._parameters() | {"factor": self.factor, "method": self.method}


def _pooling(length: int, width: int, method: str) -> sparse.csr_array:
    pixels = np.arange(0, length, 1 if method == "mean" else width)
    blocks = pixels // width
    counts = np.bincount(blocks)
    return sparse.csr_array((1 / counts[blocks], (blocks, pixels)), (len(counts), length))
