"""Arrays that stay in their files until samples are asked for."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._data.memory import require_memory
from rankmap._io.errors import describe, reading

_AHEAD_BYTES = 2**24


@dataclass(frozen=True, eq=False)
class LazyArray:
    """Samples on disk: ``array[start:stop]`` reads them into a new C-ordered NumPy array.

    It holds no open file, so threads can share it and it can be sent to other processes.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fetch: Callable[[int, int], np.ndarray] = field(repr=False)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        samples, *within = index if isinstance(index, tuple) else (index,)
        if isinstance(samples, int | np.integer):
            row = range(len(self))[samples]
            return self._read(row, row + 1)[0, *within]
        rows = range(len(self))[samples] if isinstance(samples, slice) else samples
        if not len(rows):
            block = np.empty((0, *self.shape[1:]), self.dtype)
        elif isinstance(rows, range) and rows.step == 1:
            block = self._read(rows.start, rows.stop)
        else:
            block = np.stack([self[row] for row in np.arange(len(self))[samples]])
        return block[:, *within] if within else block

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def _read(self, start: int, stop: int) -> np.ndarray:
        require_room((stop - start, *self.shape[1:]), self.dtype)
        return np.ascontiguousarray(self.fetch(start, stop), self.dtype)


def require_room(shape: tuple[int, ...], dtype: Any) -> None:
    """Refuse to load an array that cannot fit in memory."""
    require_memory(
        math.prod(shape) * np.dtype(dtype).itemsize,
        f"an array of {describe(shape)} values",
        "The commands read .npy, HDF5 and Zarr files in blocks, whatever their number of samples.",
    )


def lazy_samples(
    path: Path,
    slab: Callable[[slice, bool], np.ndarray],
    stored_shape: tuple[int, ...],
    dtype: np.dtype[Any],
    *,
    samples_last: bool,
    column_major: bool = False,
    chunks: tuple[int, ...] | None = None,
) -> LazyArray:
    """Return the samples of a stored array.

    ``slab(span, last)`` reads a span of its first axis, or of its last. A ``column_major``
    array is stored with its axes reversed. ``chunks`` is the shape of its stored pieces.
    """
    shape = stored_shape[::-1] if column_major else stored_shape
    if samples_last:
        shape = (*shape[-1:], *shape[:-1])
    fetch: Callable[[int, int], np.ndarray] = partial(
        _fetch, path, slab, column_major, samples_last
    )
    if chunks and all(shape):
        room = max(1, _AHEAD_BYTES // (math.prod(shape[1:]) * dtype.itemsize))
        height = chunks[-1 if column_major != samples_last else 0]
        fetch = _ReadAhead(fetch, min(height, room), shape[0])
    return LazyArray(tuple(map(int, shape)), dtype.newbyteorder("="), fetch)


class _ReadAhead:
    """Keeps each thread's last run of samples, since every read unpacks whole chunks."""

    def __init__(self, fetch: Callable[[int, int], np.ndarray], height: int, count: int) -> None:
        self._fetch, self._height, self._count = fetch, height, count
        self._thread = threading.local()

    def __reduce__(self) -> tuple[Any, ...]:
        return _ReadAhead, (self._fetch, self._height, self._count)

    def __call__(self, start: int, stop: int) -> np.ndarray:
        if stop - start >= self._height:
            return self._fetch(start, stop)
        if not hasattr(self._thread, "fetch"):
            self._thread.fetch = lru_cache(maxsize=1)(self._fetch)
        parts = []
        for first in range(start - start % self._height, stop, self._height):
            run = self._thread.fetch(first, min(first + self._height, self._count))
            parts.append(run[max(start - first, 0) : stop - first])
        return np.concatenate(parts)


def _fetch(
    path: Path,
    slab: Callable[[slice, bool], np.ndarray],
    column_major: bool,
    samples_last: bool,
    start: int,
    stop: int,
) -> np.ndarray:
    with reading(path):
        block = slab(slice(start, stop), column_major != samples_last)
    block = block.T if column_major else block
    return np.moveaxis(block, -1, 0) if samples_last else block


def reordered(values: Any, order: list[int]) -> Any:
    """Return ``values[order]``, without reading anything that is still on disk."""
    if isinstance(values, LazyArray):
        return LazyArray(values.shape, values.dtype, partial(_fetch_in_order, values, order))
    return values[order]


def _fetch_in_order(values: LazyArray, order: list[int], start: int, stop: int) -> np.ndarray:
    return np.stack([values[row] for row in order[start:stop]])
