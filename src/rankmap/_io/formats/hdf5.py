"""HDF5 files, read and written block by block."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from rankmap._io.dataset import Dataset
from rankmap._io.formats.arrays import choose, require_stored
from rankmap._io.lazy import Region, on_disk, samples_first
from rankmap._io.output import KEY, Output


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    with h5py.File(path, "r") as file:
        # A key may lead through a link, which a listing does not follow.
        named = {key.lstrip("/"): file[key]} if key is not None and key in file else {}
        arrays = _arrays(named) or _arrays(contents(file))
        name = choose({name: array.shape for name, array in arrays.items()}, key)
        return open_array(path, arrays[name], arrays[name].dtype, samples_last, name=name)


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


def open_array(
    path: Path,
    array: Any,
    dtype: np.dtype[Any],
    samples_last: bool,
    *,
    name: str,
    column_major: bool = False,
) -> Dataset:
    """Return an HDF5 dataset as samples that stay on disk."""
    if not array.is_virtual:
        stored = [array.id.get_storage_size()]
        require_stored(array.shape, array.dtype, stored, packed=array.chunks is not None)
    values = on_disk(path, partial(_fetch, path, name), array.shape, dtype)
    layout = {"column_major": column_major, "chunks": array.chunks}
    return Dataset(samples_first(values, samples_last, **layout))


def _fetch(path: Path, name: str, region: Region) -> np.ndarray:
    with h5py.File(path, "r") as file:
        return join_parts(file[name][region])


def join_parts(block: np.ndarray) -> np.ndarray:
    """Return complex numbers for MATLAB's pairs of real and imaginary parts."""
    return block["real"] + 1j * block["imag"] if block.dtype.names else block


def write(path: Path, output: Output) -> None:
    with h5py.File(path, "w") as file:
        array = file.create_dataset(KEY, output.stored_shape, output.dtype)
        for index, slab in output.slabs():
            array[index] = slab
