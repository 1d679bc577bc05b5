"""Variables with named dimensions and coordinates, as xarray finds them in NetCDF and Zarr."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._io.dataset import Dataset
from rankmap._io.formats import packing
from rankmap._io.lazy import LazyArray, samples_first

SURROUNDINGS = "rankmap_surroundings"
"""In a field's encoding: its file less the fields, with attributes and the bounds of cells."""


def open_zarr(path: Path, group: str) -> Any:
    import xarray as xr

    return decoded(
        xr.open_zarr(path, group or None, chunks=None, consolidated=False, decode_cf=False)
    )


def decoded(stored: Any) -> Any:
    """Return an xarray Dataset that was opened undecoded, with its coordinates and times."""
    import xarray as xr

    options = {"decode_coords": "all", "decode_timedelta": False}
    with warnings.catch_warnings():  # Of fill values that we unpack, and of links to nothing.
        warnings.simplefilter("ignore")
        try:
            return xr.decode_cf(stored, **options)
        except (ValueError, OverflowError):  # Such as "months since 1960": they stay numbers.
            return xr.decode_cf(stored, decode_times=False, **options)


def as_dataset(
    values: LazyArray, group: Any, name: str, samples_last: bool, chunks: Any
) -> Dataset:
    """Return the ``values`` of the variable ``name``, with the labels that ``group`` gives it."""
    import xarray as xr

    variable = group[name]
    attributes = {key: it for key, it in variable.attrs.items() if key not in packing.ATTRIBUTES}
    placeholder = np.broadcast_to(np.zeros((), values.dtype), values.shape)
    coordinates = variable.coords.to_dataset().load().coords
    field = xr.DataArray(placeholder, coordinates, variable.dims, name, attributes)
    field = field.transpose(variable.dims[-1], ...) if samples_last else field
    field.encoding[SURROUNDINGS] = group.drop_vars(list(group.data_vars)).load()
    if "grid_mapping" in variable.encoding:
        field.encoding["grid_mapping"] = variable.encoding["grid_mapping"]
    return Dataset(samples_first(values, samples_last, chunks=chunks), field=field)


def filled(field: Any, values: np.ndarray) -> Any:
    """Return a field with its numbers, as a DataArray for the user."""
    array = field.copy(deep=False, data=values)
    array.encoding = {key: it for key, it in field.encoding.items() if key != SURROUNDINGS}
    return array
