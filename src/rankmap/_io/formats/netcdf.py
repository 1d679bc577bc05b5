"""NetCDF files. xarray reads and writes the labels, and the numbers go block by block."""

from __future__ import annotations

from contextlib import ExitStack
from functools import partial
from io import BytesIO
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
import xarray as xr

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import fields, hdf5, netcdf_labels, packing
from rankmap._io.formats.arrays import choose, require_stored
from rankmap._io.formats.hdf5_parts import linked_files as linked_files
from rankmap._io.formats.hdf5_parts import open_file
from rankmap._io.lazy import LazyArray, Region, on_disk
from rankmap._io.output import Output

# By a file's first bytes. Any other is NetCDF-4, which is HDF5.
_CLASSIC_ENGINES = {b"CDF\x01": "scipy", b"CDF\x02": "scipy", b"CDF\x05": "netcdf4"}
_DECODINGS = ("mask_and_scale", "decode_times", "decode_timedelta", "decode_coords")
# What NetCDF puts where nothing was written. Its library takes them as missing.
_DEFAULT_FILLS = {"i2": -32767, "i4": -2147483647, "f4": 9.969209968386869e36}
_DEFAULT_FILLS["f8"] = _DEFAULT_FILLS["f4"]


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    with path.open("rb") as stream:
        engine = _CLASSIC_ENGINES.get(stream.read(4))
    with ExitStack() as stack:
        file = None if engine else stack.enter_context(open_file(path))
        stored = {
            place: stack.enter_context(group) for place, group in _groups(path, engine).items()
        }
        groups = {place: fields.decoded(group) for place, group in stored.items()}
        place, name = _choose(stored, groups, key)
        variable = stored[place][name]
        if file is None:
            sizes = (each.nbytes for each in stored[place].variables.values())
            require_stored((sum(sizes),), np.dtype(np.uint8), [path.stat().st_size])
            fetch = partial(_fetch_classic, path, engine, name)
            values, chunks = on_disk(path, fetch, variable.shape, variable.dtype), None
        else:
            values, chunks = _in_hdf5(path, file[place], name, variable.shape)
        default = _DEFAULT_FILLS.get(values.dtype.str[1:], np.nan)
        default = np.nan if "_Unsigned" in variable.attrs else default
        values = packing.unpacked(values, {"_FillValue": default, **variable.attrs})
        return fields.as_dataset(values, groups[place], name, samples_last, chunks)


def _groups(path: Path, engine: str | None) -> dict[str, Any]:
    if engine is not None:
        return {"/": xr.open_dataset(path, engine=engine, decode_cf=False)}
    as_stored = dict.fromkeys(_DECODINGS, False)  # open_groups ignores decode_cf.
    return xr.open_groups(path, engine="h5netcdf", phony_dims="sort", **as_stored)


def _choose(stored: dict[str, Any], groups: dict[str, Any], key: str | None) -> tuple[str, str]:
    """Return the group and the name of a variable. Coordinates count only if they are named."""
    places = {
        f"{place}/{name}".lstrip("/"): (place, name)
        for place, group in groups.items()
        for name in (group.data_vars if key is None else group.variables)
        if group[name].ndim and group[name].dtype.kind in "biufc"
    }
    shapes = {label: stored[place][name].shape for label, (place, name) in places.items()}
    return places[choose(shapes, key, "variable")]


def _fetch_classic(path: Path, engine: str | None, name: str, region: Region) -> np.ndarray:
    with xr.open_dataset(path, engine=engine, decode_cf=False, cache=False) as file:
        return np.array(file[name].variable[region])


def _in_hdf5(path: Path, group: Any, name: str, shape: tuple[int, ...]) -> tuple[LazyArray, Any]:
    """Return a variable and the shape of its chunks. h5py opens a file far faster than xarray."""
    array = group.get(f"_nc4_non_coord_{name}") or group[name]
    if array.shape != shape:
        raise Refusal(
            f"it is incomplete: {name} was written for {len(array)} of the {shape[0]} steps of its "
            "first dimension. Save or copy it again."
        )
    return hdf5.open_array(path, array.name, array), array.chunks


def write(path: Path, output: Output) -> None:
    if output.dtype.kind not in "iuf":
        raise Refusal(f"NetCDF cannot hold {output.dtype} values. Write .npy, .mat or .h5.")
    field, surroundings = netcdf_labels.of(output)
    labels = BytesIO()
    surroundings.to_netcdf(labels, engine="h5netcdf")
    with h5netcdf.File(labels, "a") as file:
        for dimension in field.sizes.keys() - file.dimensions.keys():
            file.dimensions[dimension] = field.sizes[dimension]
        fill = np.nan if output.dtype.kind == "f" else None
        variable = file.create_variable(field.name, field.dims, output.dtype, fillvalue=fill)
        variable.attrs.update(field.attrs)
    with hdf5.Sink(path) as sink:
        sink.write(labels.getbuffer())
        sink.check()
        with h5py.File(sink, "r+") as file:
            sink.fill(file[field.name], output.slabs())
