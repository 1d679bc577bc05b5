"""Reading data from a file, a key in a file, a folder of images or a glob."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from rankmap._data.shapes import describe, some
from rankmap._io import formats
from rankmap._io.dataset import Dataset
from rankmap._io.errors import reading
from rankmap._io.formats import fields
from rankmap._io.formats.folder import Listing
from rankmap._io.lazy import LazyArray, SparseRows

Source = str | os.PathLike[str]


def read(source: Source, *, samples_last: bool = False) -> Any:
    """Read samples from a file of any supported format.

    Parameters
    ----------
    source : str or path
        ``FILE``; ``FILE:KEY``, for one array or sheet among several; a folder of images; or a
        glob of images. Files may be .npy, .npz, .mat, HDF5, NetCDF, Zarr, Matrix Market, CSV, TSV,
        Parquet, Excel, PNG, JPEG, BMP or TIFF. A table takes options after its name, such as
        ``FILE:decimal=comma``; see the manual's page on tables.
    samples_last : bool, default False
        Whether the file has its samples along its last axis, as is usual in MATLAB. Images
        are not affected.

    Returns
    -------
    ndarray, list of ndarray, pandas.DataFrame, xarray.DataArray or scipy.sparse.csr_array
        The samples along the first axis, in the dtype that the file stores. Packed values are
        unpacked, and missing ones are NaN. Images of mixed sizes give a list, a table with column
        names or row labels a DataFrame, and NetCDF or Zarr with coordinates a DataArray. A sparse
        matrix stays sparse.

    Raises
    ------
    ValueError
        If the file is damaged, ambiguous or holds something other than numbers.
    ImportError
        If the format needs an optional library that is not installed.
    MemoryError
        If the data would not fit in memory.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import numpy as np
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(pathlib.Path(folder, "scans.npz"), train=np.ones((9, 4)), test=np.ones((3, 4)))
    ...     read(f"{folder}/scans.npz:test").shape
    (3, 4)
    """
    if (listing := listing_of(os.fspath(source))) is not None:
        return listing.loaded()
    data = open_data(source, samples_last=samples_last)
    if data.field is not None:
        return fields.filled(data.field, data.values[:])
    if data.columns is None and not data.labels:
        return _loaded(data.values)
    with reading(data.source):
        import pandas as pd

    index: Any = None
    if data.labels:
        names = [name or None for name in data.labels]
        index = pd.MultiIndex.from_arrays(list(data.labels.values()), names=names)
        index = index if len(names) > 1 else index.get_level_values(0)
    return pd.DataFrame(data.values, index=index, columns=data.columns, copy=False)


def open_data(source: Source, *, samples_last: bool = False) -> Dataset:
    """Open samples of one shape and their names, leaving them on disk where the format allows."""
    name = os.fspath(source)
    if (listing := listing_of(name)) is not None:
        return replace(listing.of_one_shape(), source=name)
    (path,), key = locate(name)
    with reading(name):
        data = formats.module_for(formats.kind_of(path), path).read(path, key, samples_last)
    if not data.values.shape or 0 in data.values.shape:
        raise ValueError(f"{name} holds no samples: its shape is {data.values.shape}.")
    return replace(data, source=name, path=data.path or path, samples_last=samples_last)


def open_matrix(source: Source) -> Any:
    """Read an operator's matrix: a CSR array if the file is sparse, else a NumPy array."""
    data = open_data(source)
    is_one_image = data.files is not None and len(data) == 1
    shape = data.values.shape[1:] if is_one_image else data.values.shape
    if len(shape) != 2:
        raise ValueError(
            f"{data.source} holds {describe(shape)} values, but an operator is a matrix with one "
            "row per output and one column per input. Save it with two axes."
        )
    return _loaded(data.values).reshape(shape)


def _loaded(values: Any) -> Any:
    if isinstance(values, SparseRows):
        return values.matrix
    return values[:] if isinstance(values, LazyArray) else values


def listing_of(source: str) -> Listing | None:
    """Return the images of a folder or glob, or None if ``source`` is one file or store."""
    paths, key = locate(source)
    if len(paths) == 1 and formats.kind_of(paths[0]) != "folder":
        return None
    if key is not None:
        raise ValueError(f"{paths[0]} is a folder of images, which has no keys. Drop ':{key}'.")
    return Listing.of(paths, source)


def exists(source: str) -> bool:
    """Return whether ``source`` names anything on disk."""
    try:
        return bool(locate(source))
    except FileNotFoundError:
        return False


def locate(source: str) -> tuple[list[Path], str | None]:
    """Return the absolute paths that ``source`` names, and its key."""
    colons = [place for place, letter in enumerate(source) if letter == ":"]
    # A name that exists is taken as it is, even with a colon or brackets in it.
    for end in (len(source), *reversed(colons)):
        path = Path(source[:end]).expanduser().absolute()
        if end > len(Path(source).drive) and path.exists():
            return [path], source[end + 1 :] or None
    pattern = Path(source).expanduser().absolute()
    root = next(parent for parent in pattern.parents if parent.is_dir())
    rest = str(pattern.relative_to(root))
    if not any(letter in rest for letter in "*?["):
        raise FileNotFoundError(f"{source} does not exist. Check the name and the folder.")
    found = [path for path in root.glob(rest) if formats.is_visible(path.relative_to(root))]
    images = [path for path in found if formats.is_image(path)]
    if not found:
        raise FileNotFoundError(f"no file matches {source}. Check the pattern and the folder.")
    if not images and len(found) > 1:
        raise ValueError(
            f"{source} matches {some(sorted(path.name for path in found))}, but only images can "
            "be read together. Name one file."
        )
    return images or found, None
