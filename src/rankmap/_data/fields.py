"""xarray's labelled arrays as samples, and results as labelled arrays."""

from __future__ import annotations

import sys
from typing import Any

from rankmap._data.arrays import AnyArray
from rankmap._data.grids import Alignment, Grid
from rankmap._data.memory import ALWAYS_FITS
from rankmap._data.shapes import some


def is_field(values: object) -> bool:
    xarray = sys.modules.get("xarray")
    return xarray is not None and isinstance(values, (xarray.DataArray, xarray.Dataset))


def samples_first(field: Any, grid: Grid | None, label: str) -> Any:
    """Return the DataArray with the one dimension that ``grid`` lacks in front."""
    if hasattr(field, "data_vars"):
        if len(names := list(field.data_vars)) != 1:
            raise ValueError(
                f"{label} is a Dataset of {some(names) or 'nothing'}. Pick one variable, or join "
                "them with to_dataarray() and put the dimension of samples first."
            )
        field = field[names[0]]
    if grid is None or not grid.sizes.keys() <= set(field.dims):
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


def alignment(field: Any, grid: Grid | None, label: str, *, loosely: bool) -> Alignment | None:
    """Return what puts a field's samples on ``grid``, or None if they are on it or cannot be.

    ``loosely`` is for observations of samples that lie on ``grid``. See `Grid.alignment`.
    """
    found = Grid.of(field)
    if not (grid and found and grid.sizes and found.sizes) or found == grid:
        return None
    if loosely and found.sizes.keys() != grid.sizes.keys():
        return None
    return grid.alignment(found, label, only_direction=loosely)


def values_of(field: Any) -> Any:
    """Return a field's array. A large one that is still in its file is read in blocks."""
    return field.data if field.chunks or field.nbytes < ALWAYS_FITS else field.variable


def like_field(values: AnyArray, like: Any, grid: Grid | None) -> Any:
    """Return ``values`` as a DataArray with the samples of ``like``, each on ``grid``."""
    numbered = {f"dim_{axis}": length for axis, length in enumerate(values.shape) if axis}
    grid = grid or Grid(numbered, {}, {}, None, {})
    along = like.dims[0]
    others = [
        name
        for name, each in like.coords.variables.items()
        if not set(each.dims) <= {along} or name in grid.coords or name in grid.sizes
    ]
    return grid.field(values, (along,)).assign_coords(
        like.coords.to_dataset().drop_vars(others).coords
    )
