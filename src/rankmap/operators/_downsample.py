"""Lowering the resolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from scipy import sparse

from rankmap._data.memory import require_memory
from rankmap.operators._arguments import as_count, as_shape, per_axis
from rankmap.operators._separable import Separable


class Downsample(Separable):
    """One value for each block of pixels.

    Parameters
    ----------
    shape : tuple of int
        The shape of one sample. The last of three axes holds channels, which are not mixed, if
        its length is at most 4.
    factor : int or tuple of int, default 2
        The width of a block. A tuple gives one for each leading axis. Where it does not divide
        a length, the last block is shorter.
    method : {"mean", "first"}
        A block's mean, as a coarser sensor records it, or its first pixel, as in ``x[::factor]``.

    Examples
    --------
    >>> Downsample(5, factor=2).apply([1, 3, 5, 7, 9])
    array([2., 6., 9.])
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        factor: int | Sequence[int] = 2,
        method: Literal["mean", "first"] = "mean",
    ) -> None:
        shape = as_shape(shape)
        factors = tuple(as_count(each, "factor") for each in per_axis(factor, shape, "factor"))
        if method not in ("mean", "first"):
            raise ValueError(f"method must be 'mean' or 'first', not {method!r}.")
        require_memory(100 * sum(shape), f"Downsampling shape {shape}", "Use smaller samples.")
        pairs = zip(shape, factors, strict=False)
        super().__init__(shape, [_pooling(n, min(width, n), method) for n, width in pairs])
        self.factor = factors if np.iterable(factor) else factors[0]
        self.method = method

    def _parameters(self) -> dict[str, Any]:
        return {"shape": self.input_shape, "factor": self.factor, "method": self.method}


def _pooling(length: int, width: int, method: str) -> sparse.csr_array:
    pixels = np.arange(0, length, 1 if method == "mean" else width)
    blocks = pixels // width
    counts = np.bincount(blocks)
    return sparse.csr_array((1 / counts[blocks], (blocks, pixels)), (len(counts), length))
