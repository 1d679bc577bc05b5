"""NumPy's .npy files, read and written block by block."""

from __future__ import annotations

import math
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats.arrays import forbid_key, require_numbers, require_stored
from rankmap._io.lazy import lazy_samples
from rankmap._io.output import Output

_WINDOW_BYTES = 2**24


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    with path.open("rb") as file:
        shape, column_major, dtype = read_header(file)
        offset = file.tell()
    require_numbers(dtype)
    require_stored(shape, dtype, [path.stat().st_size - offset])
    stored = shape[::-1] if column_major else shape
    slab = partial(_slab, path, offset, stored, dtype)
    return Dataset(
        lazy_samples(
            path, slab, stored, dtype, samples_last=samples_last, column_major=column_major
        )
    )


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return an array's shape, whether it is in Fortran order, and its dtype."""
    first_version = npy_format.read_magic(file) == (1, 0)
    parse = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, column_major, dtype = parse(file)
    if any(length < 0 for length in shape):
        raise Refusal(f"its header declares the shape {shape}. Save or copy it again.")
    return shape, column_major, dtype


def _slab(
    path: Path, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], span: slice, last: bool
) -> np.ndarray:
    count = span.stop - span.start
    if not last or count == shape[-1]:
        count, start = (shape[0], 0) if last else (count, span.start)
        width = math.prod(shape[1:])
        flat = np.fromfile(
            path, dtype, count * width, offset=offset + start * width * dtype.itemsize
        )
        return flat.reshape(count, *shape[1:])
    # The span is a short piece of every row. Mapped pages count as resident memory, so the
    # rows are mapped a few at a time.
    rows, row_bytes = math.prod(shape[:-1]), shape[-1] * dtype.itemsize
    step = max(1, _WINDOW_BYTES // row_bytes)
    block = np.empty((rows, count), dtype)
    with path.open("rb") as file:
        for row in range(0, rows, step):
            window = (min(step, rows - row), shape[-1])
            mapped = np.memmap(file, dtype, "r", offset + row * row_bytes, window)
            block[row : row + step] = mapped[:, span]
    return block.reshape(*shape[:-1], count)


def write(path: Path, output: Output) -> None:
    with path.open("wb") as file:
        write_stream(file, output)


def write_stream(file: IO[bytes], output: Output) -> None:
    # In Fortran order, samples along the last axis still follow one another in the file.
    header = {
        "descr": npy_format.dtype_to_descr(output.dtype),
        "fortran_order": output.samples_last,
        "shape": output.stored_shape,
    }
    npy_format.write_array_header_1_0(file, header)
    for _, slab in output.slabs():
        file.write(slab.ravel("F" if output.samples_last else "C").view(np.uint8).data)
