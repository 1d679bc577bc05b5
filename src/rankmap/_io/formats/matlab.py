"""MATLAB's .mat files up to v7. Those of v7.3 are HDF5, and have their own module."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scipy.io import loadmat, savemat, whosmat
from scipy.io.matlab import matfile_version
from scipy.sparse import issparse

from rankmap._io.dataset import Dataset
from rankmap._io.formats.arrays import MATLAB_CLASSES, choose, dense, sparse
from rankmap._io.lazy import require_room
from rankmap._io.output import KEY, Output

_LARGEST_V5 = 2**31 - 2**10


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    if matfile_version(str(path))[0] == 2:
        from rankmap._io.formats import matlab_hdf5

        return matlab_hdf5.read(path, key, samples_last)
    variables = {name: (shape, kind) for name, shape, kind in whosmat(str(path))}
    shapes = {
        name: shape
        for name, (shape, kind) in variables.items()
        if kind in {*MATLAB_CLASSES, "sparse"}
    }
    fields: dict[str, Any] = {}
    if key not in shapes:
        for name in (name for name, about in variables.items() if about == ((1, 1), "struct")):
            fields.update(_fields(name, _load(path, name)))
    name = choose(shapes | {name: value.shape for name, value in fields.items()}, key)
    kind = variables[name][1] if name in shapes else ""
    if kind in MATLAB_CLASSES and kind != "logical":  # A logical matrix may be sparse.
        require_room(shapes[name], MATLAB_CLASSES[kind])
    value = fields[name] if name in fields else _load(path, name)
    if issparse(value):
        return sparse(value, samples_last)
    # MATLAB packs whole numbers in the smallest type that holds them, whatever their class.
    # SciPy's own cure, mat_dtype, drops imaginary parts.
    if value.dtype.kind != "c":
        value = value.astype(MATLAB_CLASSES.get(kind, value.dtype), copy=False)
    return dense(value, samples_last)


def _load(path: Path, name: str) -> Any:
    return loadmat(str(path), variable_names=[name], spmatrix=False)[name]


def _fields(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Yield the numeric arrays in a structure, named ``structure.field``."""
    if value.dtype.kind in "biufc":
        yield name, value
    elif value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].item())


def write(path: Path, output: Output) -> None:
    if output.nbytes > _LARGEST_V5:
        from rankmap._io.formats import matlab_hdf5

        matlab_hdf5.write(path, output)
        return
    vectors: Any = "row" if output.samples_last else "column"
    savemat(path, {KEY: output.gathered()}, appendmat=False, oned_as=vectors)
