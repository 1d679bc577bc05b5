"""Regions of an array that lies in its file as it would in memory."""

from __future__ import annotations

import math
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._io.errors import Refusal
from rankmap._io.formats.arrays import require_stored
from rankmap._io.lazy import LazyArray, Region, extent, on_disk

_WINDOW_BYTES = 2**24


def open_array(path: Path, offset: int, shape: Shape, dtype: np.dtype[Any]) -> LazyArray:
    """Return the C-ordered array that starts ``offset`` bytes into a file."""
    require_stored(shape, dtype, [max(0, path.stat().st_size - offset)])
    return on_disk(path, partial(_fetch, path, offset, shape, dtype), shape, dtype)


def _fetch(
    path: Path, offset: int, shape: Shape, dtype: np.dtype[Any], region: Region
) -> np.ndarray:
    block = np.empty(extent(region), dtype)
    with path.open("rb") as file:
        _fill(block, file, offset, shape, region)
    return block


def _fill(
    block: np.ndarray, file: BufferedReader, offset: int, shape: Shape, region: Region
) -> None:
    row_bytes = math.prod(shape[1:]) * block.itemsize
    offset += region[0].start * row_bytes
    if block.shape[1:] == shape[1:]:
        file.seek(offset)
        if file.readinto(block.reshape(-1).view(np.uint8).data) < block.nbytes:
            raise Refusal("it has become shorter since it was opened. Save or copy it again.")
    elif row_bytes > _WINDOW_BYTES:
        for row, part in enumerate(block):
            _fill(part, file, offset + row * row_bytes, shape[1:], region[1:])
    else:  # Mapped pages count as resident memory, so the rows are mapped a few at a time.
        step = _WINDOW_BYTES // row_bytes
        for row in range(0, len(block), step):
            part = block[row : row + step]
            rows = np.memmap(
                file, part.dtype, "r", offset + row * row_bytes, (len(part), *shape[1:])
            )
            part[...] = rows[:, *region[1:]]
