"""NumPy's .npy files, read and written block by block."""

from __future__ import annotations

from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import raw
from rankmap._io.formats.arrays import forbid_key, require_numbers
from rankmap._io.lazy import samples_first
from rankmap._io.output import Output


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    with path.open("rb") as file:
        shape, column_major, dtype = read_header(file)
        offset = file.tell()
    require_numbers(dtype)
    stored = raw.open_array(path, offset, shape[::-1] if column_major else shape, dtype)
    return Dataset(samples_first(stored, samples_last, column_major=column_major))


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return an array's shape, whether it is in Fortran order, and its dtype."""
    first_version = npy_format.read_magic(file) == (1, 0)
    parse = npy_format.read_array_header_1_0 if first_version else npy_format.read_array_header_2_0
    shape, column_major, dtype = parse(file)
    if any(length < 0 for length in shape):
        raise Refusal(f"its header declares the shape {shape}. Save or copy it again.")
    return shape, column_major, dtype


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
