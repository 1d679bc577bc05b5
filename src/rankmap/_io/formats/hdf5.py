"""HDF5 files, read and written block by block."""

from __future__ import annotations

import io
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import hdf5_parts, packing
from rankmap._io.formats.arrays import choose, require_stored
from rankmap._io.formats.hdf5_parts import linked_files as linked_files
from rankmap._io.formats.hdf5_parts import open_file
from rankmap._io.lazy import LazyArray, Region, on_disk, samples_first
from rankmap._io.output import KEY, Output


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    with open_file(path) as file:
        arrays = _arrays(_named(file, key)) or _arrays(contents(file))
        if key is None:  # The coordinates of an array are not a second one.
            arrays = {name: array for name, array in arrays.items() if not array.is_scale} or arrays
        name = choose({name: array.shape for name, array in arrays.items()}, key)
        array = arrays[name]
        values = packing.unpacked(open_array(path, name, array), _attributes(array))
        return Dataset(samples_first(values, samples_last, chunks=array.chunks))


def _named(file: Any, key: str | None) -> dict[str, Any]:
    """Return what a key names. It may lead through a link, which a listing does not follow."""
    if key is None or key not in file:
        return {}
    if file.get(key) is None:
        link = file.get(key, getlink=True)
        place = getattr(link, "filename", link.path)
        raise Refusal(f"{key} is a link to {place}, which is missing or locked. Put it back.")
    return {key.lstrip("/"): file[key]}


def contents(file: Any) -> dict[str, Any]:
    """Return every group and dataset in a file, by name."""
    found: dict[str, Any] = {}
    file.visititems(found.__setitem__)
    return found


def _arrays(nodes: dict[str, Any]) -> dict[str, Any]:
    return {
        name: node
        for name, node in nodes.items()
        if isinstance(node, h5py.Dataset) and node.shape and node.dtype.kind in "biufc"
    }


def _attributes(array: Any) -> Any:
    """Return a dataset's attributes. Those of a virtual one declare its gaps missing."""
    if not hdf5_parts.has_gaps(array):
        return array.attrs
    if array.fillvalue == 0:
        raise Refusal(
            "it is incomplete: the parts of its virtual dataset leave gaps, which would read as "
            "zeros. Add the missing parts, or give it another fill value, such as NaN."
        )
    return {"_FillValue": array.fillvalue, **array.attrs}


def open_array(path: Path, name: str, array: Any, dtype: Any = None) -> LazyArray:
    """Return an HDF5 dataset as it is stored, and leave it on disk."""
    hdf5_parts.require_parts(array)
    if not array.is_virtual:
        stored = [array.id.get_storage_size()]
        require_stored(array.shape, array.dtype, stored, packed=array.chunks is not None)
    return on_disk(path, partial(_fetch, path, name), array.shape, dtype or array.dtype)


def _fetch(path: Path, name: str, region: Region) -> np.ndarray:
    with open_file(path) as file:
        hdf5_parts.require_plugins(array := file[name])  # This may be another process.
        return join_parts(array[region])


def join_parts(block: np.ndarray) -> np.ndarray:
    """Return complex numbers for MATLAB's pairs of real and imaginary parts."""
    return block["real"] + 1j * block["imag"] if block.dtype.names else block


class Sink(io.FileIO):
    """A new file for HDF5 to write to, which keeps a failure from it and raises that later.

    HDF5 passes over some failed writes, as on a full disk, and crashes after others.
    """

    failure: OSError | None = None

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        try:
            while rest:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.failure = error
        return len(whole)

    def truncate(self, size: Any = None) -> int:
        try:
            super().truncate(size)
        except OSError as error:
            self.failure = error
        return size

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure

    def __exit__(self, *raised: Any) -> None:
        self.close()
        self.check()

    def fill(self, array: Any, slabs: Iterable[tuple[Region, np.ndarray]]) -> None:
        for region, slab in slabs:
            array[region] = slab
            self.check()


def write(path: Path, output: Output) -> None:
    with Sink(path) as sink, h5py.File(sink, "w") as file:
        sink.fill(file.create_dataset(KEY, output.stored_shape, output.dtype), output.slabs())
