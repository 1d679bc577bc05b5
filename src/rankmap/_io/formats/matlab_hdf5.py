"""MATLAB v7.3 files: HDF5 behind a MATLAB header, with the axes of every array reversed."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.sparse import csc_array

from rankmap._io.dataset import Dataset
from rankmap._io.formats import hdf5
from rankmap._io.formats.arrays import MATLAB_CLASSES, choose, sparse
from rankmap._io.formats.hdf5_parts import open_file
from rankmap._io.lazy import require_room, samples_first
from rankmap._io.output import KEY, Output

_CLASS_NAMES = {dtype: name for name, dtype in MATLAB_CLASSES.items()}
_HEADER = b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\x00\x02IM"


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    with open_file(path) as file:
        variables = {
            name.replace("/", "."): node
            for name, node in hdf5.contents(file).items()
            if _class_of(node) in MATLAB_CLASSES
            and not name.startswith("#")  # The contents of cells and objects.
            and "MATLAB_empty" not in node.attrs
        }
        node = variables[choose({name: _shape(node) for name, node in variables.items()}, key)]
        dtype = np.dtype(MATLAB_CLASSES[_class_of(node)])
        if "MATLAB_sparse" in node.attrs:
            return sparse(_sparse_matrix(node, dtype), samples_last)
        if node.dtype.names:
            dtype = np.result_type(dtype, np.complex64)
        stored = hdf5.open_array(path, node.name, node, dtype)
        return Dataset(samples_first(stored, samples_last, column_major=True, chunks=node.chunks))


def _class_of(node: Any) -> str:
    name = node.attrs.get("MATLAB_class", "")
    return name.decode() if isinstance(name, bytes) else str(name)


def _shape(node: Any) -> tuple[int, ...]:
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    return node.shape[::-1]


def _sparse_matrix(group: Any, dtype: np.dtype[Any]) -> Any:
    require_room((sum(part.size for part in group.values()),), np.float64)
    rows, columns = _shape(group)
    if "data" not in group:
        return csc_array((rows, columns), dtype=dtype)
    indices = group["ir"][:].astype(np.int64), group["jc"][:].astype(np.int64)
    return csc_array((hdf5.join_parts(group["data"][:]), *indices), shape=(rows, columns))


def write(path: Path, output: Output) -> None:
    if len(output.shape) == 1:
        output = replace(output, shape=(*output.shape, 1))
    part = np.empty(0, output.dtype).real.dtype
    is_complex = output.dtype.kind == "c"
    stored = np.dtype([("real", part), ("imag", part)] if is_complex else part)
    stored = np.dtype(np.uint8) if part.kind == "b" else stored
    with hdf5.Sink(path) as sink, h5py.File(sink, "w", userblock_size=512) as file:
        array = file.create_dataset(KEY, output.stored_shape[::-1], stored)
        array.attrs["MATLAB_class"] = np.bytes_(_CLASS_NAMES[part.name])
        slabs = ((region[::-1], np.ascontiguousarray(x.T)) for region, x in output.slabs())
        sink.fill(array, ((region, slab.view(stored)) for region, slab in slabs))
    with path.open("r+b") as file:
        file.write(_HEADER)
