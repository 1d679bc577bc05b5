"""Arrays that stay in their files until a part of them is asked for."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._data.memory import require_memory
from rankmap._data.shapes import describe
from rankmap._io.errors import reading

Region: TypeAlias = tuple[slice, ...]
"""A box in an array: for every axis, a slice with a start and a stop, within bounds."""
Fetch: TypeAlias = Callable[[Region], np.ndarray]

LARGE_BYTES = 2**26
"""A sample above this size is read by region, if its format allows."""
_AHEAD_BYTES = 2**24


def whole(shape: Shape) -> Region:
    return tuple(slice(0, length) for length in shape)


def extent(region: Region) -> Shape:
    return tuple(span.stop - span.start for span in region)


@dataclass(frozen=True, eq=False)
class LazyArray:
    """An array on disk: ``array[a:b, c:d]`` reads that region into a new C-ordered NumPy array.

    It holds no open file, so threads can share it and it can be sent to other processes.
    """

    shape: Shape
    dtype: np.dtype[Any]
    fetch: Fetch = field(repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        parts = index if isinstance(index, tuple) else (index,)
        runs = list(takewhile(_is_run, parts))
        if not runs:
            rows = [self[row] for row in np.arange(len(self))[parts[0]]]
            return (np.stack(rows) if rows else self[:0])[:, *parts[1:]]
        region = (*map(_span, runs, self.shape), *whole(self.shape[len(runs) :]))
        require_room(shape := extent(region), self.dtype)
        block = self.fetch(region) if all(shape) else np.empty(shape)
        kept = (slice(None) if isinstance(run, slice) else 0 for run in runs)
        return np.ascontiguousarray(block, self.dtype)[*kept, *parts[len(runs) :]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def transpose(self, axes: Sequence[int]) -> LazyArray:
        shape = tuple(self.shape[axis] for axis in axes)
        return LazyArray(shape, self.dtype, partial(_transposed, self.fetch, tuple(axes)))


def _is_run(part: Any) -> bool:
    return part.step in (None, 1) if isinstance(part, slice) else isinstance(part, int | np.integer)


def _span(run: Any, length: int) -> slice:
    rows = range(length)[run]
    first, count = (rows.start, len(rows)) if isinstance(rows, range) else (rows, 1)
    return slice(first, first + count)


def _transposed(fetch: Fetch, axes: tuple[int, ...], region: Region) -> np.ndarray:
    return fetch(tuple(region[axes.index(axis)] for axis in range(len(axes)))).transpose(axes)


@dataclass(frozen=True, eq=False)
class SparseRows(LazyArray):
    """A CSR ``matrix``, of which only the regions that are asked for are made dense."""

    matrix: Any = field(repr=False)

    @classmethod
    def of(cls, matrix: Any) -> SparseRows:
        return cls(matrix.shape, matrix.dtype, partial(_densified, matrix), matrix)


def _densified(matrix: Any, region: Region) -> np.ndarray:
    return matrix[region].toarray()


@dataclass(frozen=True, eq=False)
class LazySamples(Sequence[Any]):
    """Samples on disk that may differ in shape.

    ``samples[i]`` reads one as a NumPy array. A large one stays a `LazyArray` if it can.
    """

    shapes: tuple[Shape, ...] = field(repr=False)
    dtype: np.dtype[Any]
    open: Callable[[int], Any] = field(repr=False)
    places: Sequence[int] = field(repr=False)
    """What to ask ``open`` for, to get each sample."""
    lone: bool = False
    """Whether the file is one sample, with no axis of samples."""
    grey: frozenset[int] = frozenset()
    """The places of grey images that are given three equal channels, to match the others."""

    @property
    def shape(self) -> Shape:
        return (len(self),)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int | np.integer):
            rows = np.arange(len(self))[index]
            shapes = tuple(self.shapes[row] for row in rows)
            return replace(self, shapes=shapes, places=[self.places[row] for row in rows])
        sample = self.open(place := self.places[int(index)])
        if place in self.grey:
            return in_colour(sample[:])
        return sample[:] if sample.nbytes <= LARGE_BYTES else sample


def in_colour(grey: np.ndarray) -> np.ndarray:
    return np.stack([grey] * 3, axis=-1)


def require_room(shape: Shape, dtype: Any) -> None:
    """Refuse to load an array that cannot fit in memory."""
    require_memory(
        math.prod(shape) * np.dtype(dtype).itemsize,
        f"an array of {describe(shape)} values",
        "The commands read .npy, HDF5, NetCDF, Zarr and TIFF in blocks, whatever their size.",
    )


def on_disk(path: Path, fetch: Fetch, shape: Shape, dtype: np.dtype[Any]) -> LazyArray:
    """Return the array that ``fetch`` reads from ``path``, with errors that name the file."""
    return LazyArray(tuple(map(int, shape)), dtype.newbyteorder("="), partial(_named, path, fetch))


def _named(path: Path, fetch: Fetch, region: Region) -> np.ndarray:
    with reading(path):
        return fetch(region)


def samples_first(
    stored: LazyArray, samples_last: bool, *, column_major: bool = False, chunks: Any = None
) -> LazyArray:
    """Return the samples of a stored array, whose pieces have the shape ``chunks``.

    A ``column_major`` array is stored with its axes reversed.
    """
    axes = list(range(stored.ndim))[:: -1 if column_major else 1]
    axes = axes[-1:] + axes[:-1] if samples_last else axes
    samples = stored.transpose(axes)
    if not chunks or not samples.nbytes:
        return samples
    height = min(chunks[axes[0]], max(1, _AHEAD_BYTES * len(samples) // samples.nbytes))
    return replace(samples, fetch=_ReadAhead(samples, height))


class _ReadAhead:
    """Keeps each thread's last run of samples, since every read unpacks whole chunks."""

    def __init__(self, samples: LazyArray, height: int) -> None:
        self._samples, self._height = samples, height
        self._thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _ReadAhead, (self._samples, self._height)

    def __call__(self, region: Region) -> np.ndarray:
        samples, height, start, stop = self._samples, self._height, region[0].start, region[0].stop
        if stop - start >= height:
            return samples.fetch(region)
        if not hasattr(self._thread, "run"):
            self._thread.run = lru_cache(maxsize=1)(lambda first: samples[first : first + height])
        parts = [
            self._thread.run(first)[max(start - first, 0) : stop - first, *region[1:]]
            for first in range(start - start % height, stop, height)
        ]
        return np.concatenate(parts)


def sample_of(values: Any, row: int) -> Any:
    """Return ``values[row]``, without reading anything that is still on disk."""
    if isinstance(values, LazyArray):
        return LazyArray(values.shape[1:], values.dtype, partial(_in_sample, values.fetch, row))
    return values[row]


def _in_sample(fetch: Fetch, row: int, region: Region) -> np.ndarray:
    return fetch((slice(row, row + 1), *region))[0]


def reordered(values: Any, order: list[int]) -> Any:
    """Return ``values[order]``, without reading anything that is still on disk."""
    if isinstance(values, SparseRows):
        return SparseRows.of(values.matrix[order])
    if isinstance(values, LazyArray):
        shape = (len(order), *values.shape[1:])
        return LazyArray(shape, values.dtype, partial(_in_order, values.fetch, order))
    return values[order]


def _in_order(fetch: Fetch, order: list[int], region: Region) -> np.ndarray:
    return np.stack([_in_sample(fetch, row, region[1:]) for row in order[region[0]]])
