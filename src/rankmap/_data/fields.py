"""xarray's labelled arrays as samples, and results as labelled arrays."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from rankmap._data.arrays import AnyArray
from rankmap._data.grids import Alignment, Grid
from rankmap._data.matching import find, positions
from rankmap._data.memory import ALWAYS_FITS
from rankmap._data.shapes import some
from rankmap._data.space import Space

_MAP_AXES = frozenset({"lat", "latitude", "lon", "longitude"})


def is_field(values: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(values, (xarray.DataArray, xarray.Dataset))


def require_time_first(field: Any, label: str, cure: str) -> None:
    """Refuse a series of maps whose latitudes or longitudes would be taken for its samples."""
    first, *others = (str(dim).lower() for dim in field.dims or [""])
    if first in _MAP_AXES and "time" in others and not _MAP_AXES.isdisjoint(others):
        raise ValueError(
            f"{label} has the dimensions {field.dims}, so each {field.dims[0]} would be a sample. "
            f"To take each time as one, {cure}."
        )


def samples_first(field: Any, space: Space, observed: Space | None, label: str) -> Any:
    """Return the DataArray with the one dimension that the space lacks in front."""
    if hasattr(field, "data_vars"):
        if len(names := list(field.data_vars)) != 1:
            raise ValueError(
                f"{label} is a Dataset of {some(names) or 'nothing'}. Pick one variable, or join "
                "them with to_dataarray() and put the dimension of samples first."
            )
        field = field[names[0]]
    grid = space.grid if space.is_labelled or not observed else observed.grid
    if grid is None or not grid.sizes.keys() <= set(field.dims):
        require_time_first(field, label, 'pass its transpose("time", ...)')
        return field
    if not (others := [dim for dim in field.dims if dim not in grid.sizes]):
        raise ValueError(
            f"{label} is one sample, with the dimensions {field.dims}. Add one for the samples, "
            "as expand_dims('sample') does."
        )
    # Of several, those of length one are spare, such as a single depth.
    spare = [dim for dim in others if field.sizes[dim] == 1][: len(others) - 1]
    field = field.squeeze(spare) if spare else field
    first = next(dim for dim in others if dim not in spare)
    return field if field.dims[0] == first else field.transpose(first, ...)


def alignment(field: Any, space: Space, observed: Space | None, label: str) -> Alignment | None:
    """Return what puts a field's samples in ``space``, or None if they are taken as they are.

    Where that has no labels, observations are turned the way of the ``observed`` samples.
    """
    found = Grid.of(field)
    if found is None or not found.sizes or found == space.grid:
        return None
    if space.grid and space.grid.sizes:
        return space.grid.alignment(found, label)
    if space.names and found.marks and None not in find(found.marks, space.names):
        return Alignment((0,), (np.array(positions(found.marks, space.names, label)),))
    if not space.is_labelled and observed and observed.grid:
        is_alike = found.sizes.keys() == observed.grid.sizes.keys()
        return observed.grid.alignment(found, label, only_direction=True) if is_alike else None
    return None


def values_of(field: Any) -> Any:
    """Return a field's array. A large one that is still in its file is read in blocks."""
    return field.data if field.chunks or field.nbytes < ALWAYS_FITS else field.variable


def like_field(values: AnyArray, like: Any, grid: Grid | None) -> Any:
    """Return ``values`` as a DataArray with the samples of ``like``, each on ``grid``."""
    numbered = {f"dim_{axis}": length for axis, length in enumerate(values.shape) if axis}
    grid = grid or Grid(numbered, {}, {}, None, {})
    along = like.dims[0]
    if along in grid.sizes:
        raise ValueError(f"the samples lie along {along!r}, as the results' entries do. Rename it.")
    others = [
        name
        for name, each in like.coords.variables.items()
        if not set(each.dims) <= {along} or name in grid.coords or name in grid.sizes
    ]
    return grid.field(values, (along,)).assign_coords(
        like.coords.to_dataset().drop_vars(others).coords
    )
