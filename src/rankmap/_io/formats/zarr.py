"""Zarr arrays and groups, of format 2 or 3, read and written block by block."""

from __future__ import annotations

import base64
import json
import math
import os
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from rankmap._data.arrays import Shape
from rankmap._io.atomic import files_under, filling
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import fields, packing
from rankmap._io.formats.arrays import choose, forbid_key, require_numbers, require_stored
from rankmap._io.lazy import LazyArray, on_disk, require_room, samples_first
from rankmap._io.output import Output

_CHUNK_BYTES = 2**22
_PART_OF_AN_ARRAY = re.compile(r"zarr\.json|\.zarray|\.zattrs|(c[./])?\d+([./]\d+)*")


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    node = zarr.open(path, mode="r")
    if isinstance(node, zarr.Array):
        forbid_key(key)
        return Dataset(samples_first(_values(path, node), samples_last, chunks=node.chunks))
    # Consolidated metadata is a copy, which appending to an array leaves as it was.
    root = zarr.open_group(path, mode="r", use_consolidated=False)
    names = [name for name, node in root.members(max_depth=None) if isinstance(node, zarr.Array)]
    arrays = {name: zarr.open_array(path, path=name, mode="r") for name in sorted(names)}
    groups = _labelled_groups(path, arrays)
    labels = {f"{place}/{name}".lstrip("/") for place in groups for name in groups[place].coords}
    labels |= {name for name, array in arrays.items() if _is_coordinate(array)}
    shapes = {
        name: array.shape
        for name, array in arrays.items()
        if array.shape and array.dtype.kind in "biufc" and (key is not None or name not in labels)
    }
    array = arrays[choose(shapes, key)]
    place, _, name = array.path.rpartition("/")
    if place not in groups:
        return Dataset(samples_first(_values(path, array), samples_last, chunks=array.chunks))
    return fields.as_dataset(_values(path, array), groups[place], name, samples_last, array.chunks)


def _labelled_groups(path: Path, arrays: dict[str, Any]) -> dict[str, Any]:
    """Return, as xarray reads them, the groups that have coordinates which fit their arrays."""
    members = defaultdict(list)
    for name, array in arrays.items():
        members[name.rpartition("/")[0]].append(array)
    places = [place for place, group in members.items() if _is_labelled(group)]
    for array in arrays.values() if places else ():  # xarray reads coordinates as it opens them.
        _forbid_pickles(array)
    return {place: fields.open_zarr(path, place) for place in places}


def _is_labelled(group: list[Any]) -> bool:
    if any(len(_dimensions(array)) != array.ndim for array in group):
        return False
    sizes = {size for array in group for size in zip(_dimensions(array), array.shape, strict=True)}
    return any(map(_is_coordinate, group)) and len(sizes) == len(dict(sizes))


def _is_coordinate(array: Any) -> bool:
    return _dimensions(array) == [array.basename]


def _dimensions(array: Any) -> list[str]:
    names = getattr(array.metadata, "dimension_names", None)
    return list(names or array.attrs.get("_ARRAY_DIMENSIONS", ()))


def _forbid_pickles(array: Any) -> None:
    settings = array.metadata.to_dict()
    if "pickle" in str([settings.get(name) for name in ("codecs", "compressor", "filters")]):
        raise Refusal("it is pickled, and pickles can run code. Save it with a plain compressor.")


def _values(path: Path, array: Any) -> LazyArray:
    _forbid_pickles(array)
    require_numbers(array.dtype)
    sizes = (file.stat().st_size for file in (path / array.path).rglob("*") if file.is_file())
    require_stored(array.shape, array.dtype, sizes, packed=True)
    require_room(array.chunks, array.dtype)
    stored = on_disk(path, array.__getitem__, array.shape, array.dtype)
    return packing.unpacked(stored, _attributes(array))


def _attributes(array: Any) -> dict[str, Any]:
    """Return an array's attributes, with the fill value wherever xarray has put it."""
    attributes = dict(array.attrs)
    fill = attributes.get("_FillValue")
    if isinstance(fill, str) and fill.endswith("="):  # JSON has no NaN.
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")
    elif "_ARRAY_DIMENSIONS" in attributes and array.metadata.zarr_format == 2:
        attributes.setdefault("_FillValue", array.metadata.fill_value)
    return attributes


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
    is_nested = about and "." not in str(about.get("chunk_key_encoding"))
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
