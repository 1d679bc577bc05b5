"""What a writer is given: blocks of samples, and the names to put beside them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankmap._data.memory import require_memory
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal, describe

KEY = "data"  # The name of the array, in formats that name them.


@dataclass(frozen=True, eq=False)
class Output:
    """Samples on their way to a file. The blocks can be consumed once."""

    source: Iterable[Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    columns: tuple[str, ...] | None
    like: Dataset | None
    samples_last: bool

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (*self.shape[1:], self.shape[0]) if self.samples_last else self.shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block's span of samples and its values, in the declared shape and dtype."""
        start = 0
        for given in self.source:
            block = np.asarray(given)
            span = slice(start, start := start + len(block))
            if start > self.shape[0]:
                break
            if len(block):
                yield span, cast(block.reshape(len(block), *self.shape[1:]), self.dtype)
        if start != self.shape[0]:
            raise Refusal(f"it was to hold {self.shape[0]} samples, but {start} arrived.")

    def slabs(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield each block as it is stored, after its index in an array of ``stored_shape``."""
        for span, block in self.blocks():
            yield ((..., span), np.moveaxis(block, 0, -1)) if self.samples_last else (span, block)

    def gathered(self) -> np.ndarray:
        """Return the whole stored array, for formats that cannot be written in blocks."""
        task = f"writing {describe(self.shape)} values in this format"
        require_memory(2 * self.nbytes, task, "Write .npy, .h5 or .zarr, which go block by block.")
        whole = np.empty(self.stored_shape, self.dtype)
        for index, slab in self.slabs():
            whole[index] = slab
        return whole


def cast(block: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Convert to ``dtype``, rounding and clipping to an integer type's range.

    >>> cast(np.array([-3.0, 1.6, 300.0]), np.dtype("uint8")).tolist()
    [0, 2, 255]
    """
    if block.dtype.kind == "c" and dtype.kind != "c":
        raise Refusal("it cannot hold complex values. Write .npy, .mat or .h5.")
    if dtype.kind in "iu" and not np.can_cast(block.dtype, dtype):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if block.dtype.kind != "f":
            return block.clip(low, high).astype(dtype)
        if np.isnan(block).any():
            raise Refusal(f"NaN has no place among {dtype} values. Write .npy or .tif.")
        # The largest 64-bit integers round up as floats, which would wrap around.
        top = high if float(high) == high else np.nextafter(float(high), 0)
        block = np.rint(block, dtype=np.float64).clip(low, top)
    return block.astype(dtype, copy=False)
