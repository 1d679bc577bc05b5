"""Zarr arrays and groups, of format 2 or 3, read and written block by block."""

from __future__ import annotations

import json
import math
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from rankmap._io.atomic import replacing_folder
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats.arrays import choose, forbid_key, require_numbers, require_stored
from rankmap._io.lazy import lazy_samples, require_room
from rankmap._io.output import Output

_CHUNK_BYTES = 2**22
_PART_OF_AN_ARRAY = re.compile(r"zarr\.json|\.zarray|\.zattrs|(c[./])?\d+([./]\d+)*")


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    array = zarr.open(path, mode="r")
    if isinstance(array, zarr.Group):
        arrays = {
            name: node
            for name, node in sorted(array.members(max_depth=None), key=lambda member: member[0])
            if isinstance(node, zarr.Array) and node.shape and node.dtype.kind in "biufc"
        }
        array = arrays[choose({name: node.shape for name, node in arrays.items()}, key)]
    else:
        forbid_key(key)
    require_numbers(array.dtype)
    settings = array.metadata.to_dict()
    if "pickle" in str([settings.get(name) for name in ("codecs", "compressor", "filters")]):
        raise Refusal("it is pickled, and pickles can run code. Save it with a plain compressor.")
    sizes = (file.stat().st_size for file in (path / array.path).rglob("*") if file.is_file())
    require_stored(array.shape, array.dtype, sizes, packed=True)
    require_room(array.chunks, array.dtype)
    slab = partial(_slab, array)
    layout = {"samples_last": samples_last, "chunks": array.chunks}
    return Dataset(lazy_samples(path, slab, array.shape, array.dtype, **layout))


def _slab(array: Any, span: slice, last: bool) -> np.ndarray:
    return array[(..., span) if last else span]


def write(path: Path, output: Output) -> None:
    if path.exists() and not _is_one_array(path):
        raise Refusal("it exists, and holds more than one Zarr array's files. Choose another name.")
    sample = output.shape[1:]
    rows = _CHUNK_BYTES // (math.prod(sample) * output.dtype.itemsize)
    rows = max(1, min(rows, output.shape[0]))
    chunks = (*sample, rows) if output.samples_last else (rows, *sample)
    with replacing_folder(path) as scratch:
        array = zarr.create_array(
            scratch,
            shape=output.stored_shape,
            dtype=output.dtype,
            chunks=chunks,
            config={"write_empty_chunks": True},
        )
        for index, slab in output.slabs():
            array[index] = slab


def _is_one_array(path: Path) -> bool:
    """Return whether replacing ``path`` would lose nothing but an earlier array."""
    names = [file.relative_to(path).as_posix() for file in path.rglob("*") if file.is_file()]
    if "zarr.json" in names:
        is_array = json.loads((path / "zarr.json").read_bytes()).get("node_type") == "array"
    else:
        is_array = ".zarray" in names or (path.is_dir() and not names)
    return is_array and all(map(_PART_OF_AN_ARRAY.fullmatch, names))
