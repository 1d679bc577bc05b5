"""The dimensions, coordinates and attributes that a result gets in a NetCDF file.

The axis of samples is the input's. The others are the model's or, failing that, the input's too.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import xarray as xr

from rankmap._io.formats.fields import SURROUNDINGS
from rankmap._io.output import KEY, Output


def of(output: Output) -> tuple[Any, Any]:
    """Return a DataArray that stands for the output as it is stored, and the rest of its file."""
    given = None if output.like is None else output.like.field
    field = _on_the_input_grid(output, given)
    field = _on_another_grid(output, given) if field is None else field
    field = field.reset_index(
        [dim for dim in field.dims if hasattr(field.indexes.get(dim), "levels")]
    )
    if field.name is None or field.name in {*field.coords, *field.dims} or "/" in str(field.name):
        field = field.rename(KEY)
    about = {} if given is None else given.encoding
    mapping = about.get("grid_mapping")
    field.attrs = {key: it for key, it in field.attrs.items() if key != "actual_range"}
    if mapping in field.coords:
        field.attrs["grid_mapping"] = mapping
    if others := [str(name) for name in field.coords if name not in (*field.dims, mapping)]:
        field.attrs["coordinates"] = " ".join(others)
    stored = field.transpose(..., field.dims[0]) if output.samples_last else field
    return stored, _surroundings(field, about.get(SURROUNDINGS, xr.Dataset()))


def _on_the_input_grid(output: Output, given: Any) -> Any:
    if given is None or given.shape != output.shape:
        return None
    if (sample := output.field) is None:
        return given.copy(deep=False)
    is_shared = (
        name in given.coords and given[name].variable.equals(each.variable)
        for name, each in sample.coords.items()
    )
    if sample.dims != given.dims[1:] or not all(is_shared):
        return None
    if sample.name == given.name and sample.attrs.get("units") == given.attrs.get("units"):
        return given.copy(deep=False)
    # Another quantity, of which a height or a depth that was given for the input may be untrue.
    scalars = {name for name, each in given.coords.items() if not each.ndim}
    field = given.drop_vars(scalars - {given.encoding.get("grid_mapping")})
    field.name, field.attrs = sample.name, sample.attrs
    return field


def _on_another_grid(output: Output, given: Any) -> Any:
    sample = output.field
    if sample is None or sample.shape != output.shape[1:]:
        sample = _plain_sample(output)
    if given is not None and len(given) == output.shape[0] and given.dims[0] not in sample.dims:
        along = given.dims[0]
        steps = {
            name: each.variable for name, each in given.coords.items() if each.dims == (along,)
        }
    else:
        along, names = "sample", output.like.sample_names if output.like else None
        steps = {along: list(names)} if names else {}
    placeholder = np.broadcast_to(np.zeros((), output.dtype), output.shape)
    field = xr.DataArray(
        placeholder, sample.coords, (along, *sample.dims), sample.name, sample.attrs
    )
    return field.assign_coords(steps)


def _plain_sample(output: Output) -> Any:
    sample, columns = xr.DataArray(np.broadcast_to(0, output.shape[1:])), output.columns
    if columns is None or sample.ndim > 1:
        return sample
    if sample.ndim == 0:
        return sample.rename(columns[0])
    return sample.rename(dim_0="column").assign_coords(column=list(columns))


def _surroundings(field: Any, source: Any) -> Any:
    """Return a field's coordinates, with the attributes of the file ``source`` and its bounds."""
    variables = {name: each.variable.copy() for name, each in field.coords.items()}
    for name in variables.keys() & source.indexes.keys():
        with suppress(KeyError, ValueError):  # It has no bounds, or these are other cells.
            bounds = source[source[name].encoding["bounds"]].sel({name: variables[name].values})
            variables[name].attrs["bounds"], variables[bounds.name] = bounds.name, bounds.variable
    for variable in variables.values():  # The rest of an encoding tells how the input was stored.
        timing = {key: it for key, it in variable.encoding.items() if key in ("units", "calendar")}
        variable.encoding = {"_FillValue": None, **timing} | ({"dtype": "f8"} if timing else {})
    return xr.Dataset(variables, attrs=source.attrs)
