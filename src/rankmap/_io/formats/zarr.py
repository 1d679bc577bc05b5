"""Zarr arrays and groups, of format 2 or 3, read and written block by block."""

from __future__ import annotations

import json
import math
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import zarr

from rankmap._data.arrays import Shape
from rankmap._io.atomic import files_under, filling
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats.arrays import choose, forbid_key, require_numbers, require_stored
from rankmap._io.lazy import on_disk, require_room, samples_first
from rankmap._io.output import Output

_CHUNK_BYTES = 2**22
_PART_OF_AN_ARRAY = re.compile(r"zarr\.json|\.zarray|\.zattrs|(c[./])?\d+([./]\d+)*")


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    array = _open(path)
    if isinstance(array, zarr.Group):
        members = array.members(max_depth=None, use_consolidated_for_children=False)
        arrays = {
            name: node
            for name, node in sorted(members, key=lambda member: member[0])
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
    values = on_disk(path, array.__getitem__, array.shape, array.dtype)
    return Dataset(samples_first(values, samples_last, chunks=array.chunks))


def _open(path: Path) -> Any:
    node = zarr.open(path, mode="r")
    # Consolidated metadata is a copy, which appending to an array leaves as it was.
    is_group = isinstance(node, zarr.Group)
    return zarr.open_group(path, mode="r", use_consolidated=False) if is_group else node


def write(path: Path, output: Output) -> None:
    """Write an array in the place of any earlier one.

    No portable call swaps two folders. So the new chunks get other names than the old, and
    renaming the one file that describes them switches from the old array to the new.
    """
    earlier = files_under(path)
    about = json.loads((path / "zarr.json").read_bytes()) if "zarr.json" in earlier else {}
    is_array = about.get("node_type") == "array" or ".zarray" in earlier or not earlier
    if path.is_file() or not is_array or not all(map(_PART_OF_AN_ARRAY.fullmatch, earlier)):
        raise Refusal("it exists, and holds more than one Zarr array's files. Choose another name.")
    naming = about.get("chunk_key_encoding", {})
    is_nested = about and naming.get("configuration", {}).get("separator", "/") == "/"
    with filling(path, last="zarr.json") as scratch:
        array = zarr.create_array(
            scratch,
            shape=output.stored_shape,
            dtype=output.dtype,
            chunks=_chunks(output),
            chunk_key_encoding={"name": "default", "separator": "." if is_nested else "/"},
            config={"write_empty_chunks": True},
        )
        for region, slab in output.slabs():
            array[region] = slab
        written = files_under(scratch)
    for name in sorted(set(earlier) - set(written)):
        (path / name).unlink()
        with suppress(OSError):  # Those that are now empty.
            os.removedirs((path / name).parent)


def _chunks(output: Output) -> Shape:
    """Return a chunk of whole samples, or of whole rows if a sample is larger than that."""
    room = _CHUNK_BYTES // output.dtype.itemsize
    shape = output.shape
    chunk = [min(n, max(1, room // math.prod(shape[axis + 1 :]))) for axis, n in enumerate(shape)]
    return (*chunk[1:], chunk[0]) if output.samples_last else tuple(chunk)
