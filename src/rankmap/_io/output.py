"""What a writer is given: blocks of samples, and the names to put beside them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._data.memory import require_memory
from rankmap._data.shapes import describe
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.lazy import Region, whole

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
    field: Any = None
    """A DataArray with the dimensions, coordinates and attributes of one sample."""
    shapes: Sequence[Shape] | None = None
    """Each sample's shape, if ``source`` yields for each the strips along its first axis. Where
    they differ, ``shape`` is the number of samples alone."""

    @property
    def is_lone(self) -> bool:
        """Whether this is the result for a file that had no axis of samples."""
        return self.like is not None and getattr(self.like.values, "lone", False)

    @property
    def stored_shape(self) -> tuple[int, ...]:
        return (*self.shape[1:], self.shape[0]) if self.samples_last else self.shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield each block's span of samples and its values, in the declared shape and dtype."""
        source = self.source
        if self.shapes is not None:
            source = (np.concatenate(list(strips))[None] for _, strips in self.images())
        return _runs(source, self.shape, self.dtype)

    def images(
        self, convert: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> Iterator[tuple[Shape, Iterable[np.ndarray]]]:
        """Yield each sample's shape and its strips, after ``convert`` of their values."""
        if self.shapes is None:
            yield from ((x.shape, [x]) for _, block in self.blocks() for x in convert(block))
            return
        for shape, strips in zip(self.shapes, self.source, strict=True):
            yield shape, (convert(strip) for _, strip in _runs(strips, shape, self.dtype))

    def slabs(self) -> Iterator[tuple[Region, np.ndarray]]:
        """Yield each piece as it is stored, after its region in an array of ``stored_shape``."""
        sample = whole(self.shape[1:])
        if self.samples_last:
            yield from (((*sample, span), np.moveaxis(x, 0, -1)) for span, x in self.blocks())
        elif self.shapes is None:
            yield from (((span, *sample), block) for span, block in self.blocks())
        else:
            for row, (shape, strips) in enumerate(zip(self.shapes, self.source, strict=True)):
                for span, strip in _runs(strips, shape, self.dtype):
                    yield (slice(row, row + 1), span, *sample[1:]), strip[None]

    def gathered(self) -> np.ndarray:
        """Return the whole stored array, for formats that cannot be written in blocks."""
        task = f"writing {describe(self.shape)} values in this format"
        require_memory(2 * self.nbytes, task, "Write .npy, .h5 or .zarr, which go block by block.")
        stored = np.empty(self.stored_shape, self.dtype)
        for region, slab in self.slabs():
            stored[region] = slab
        return stored


def _runs(
    source: Iterable[Any], shape: Shape, dtype: np.dtype[Any]
) -> Iterator[tuple[slice, np.ndarray]]:
    """Yield consecutive runs of an array with their spans, and check that they make it up."""
    start = 0
    for given in source:
        block = np.asarray(given)
        span = slice(start, start := start + len(block))
        if start > shape[0]:
            break
        if len(block):
            yield span, cast(block.reshape(len(block), *shape[1:]), dtype)
    if start != shape[0]:
        raise Refusal(f"it was to hold {shape[0]} along its first axis, but {start} arrived.")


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
            raise Refusal(f"NaN has no place among {dtype} values. Write floats, as .npy or .tif.")
        # The largest 64-bit integers round up as floats, which would wrap around.
        top = high if float(high) == high else np.nextafter(float(high), 0)
        block = np.rint(block, dtype=np.result_type(block, dtype, np.float32))
        block.clip(low, top, out=block)
    return block.astype(dtype, copy=False)
