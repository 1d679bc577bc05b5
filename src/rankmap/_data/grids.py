"""The named dimensions and coordinates of one sample of a labelled field.

A grid is plain NumPy, so a model that has one is saved, loaded and applied without xarray.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.shapes import some

# Others, such as `history`, may hold local paths, or describe only the training data.
_KEPT_ATTRIBUTES = ("units", "long_name", "standard_name", "axis", "positive")

# Files often hold coordinates in single precision.
_ROUNDING = float(np.finfo(np.float32).eps)


def _kept(attrs: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(attrs[name]) for name in _KEPT_ATTRIBUTES if name in attrs}


class Coordinate(NamedTuple):
    dims: tuple[str, ...]
    values: Array
    attrs: dict[str, str]


class Alignment(NamedTuple):
    """Puts samples on another grid: it orders their axes, and then picks along each."""

    axes: tuple[int, ...]
    picks: tuple[Array | slice, ...]

    def __call__(self, samples: AnyArray) -> AnyArray:
        order = (0, *(axis + 1 for axis in self.axes))
        if dims := getattr(samples, "dims", None):
            samples = samples.transpose(*(dims[axis] for axis in order))
        else:
            samples = samples.transpose(order)
        for axis, pick in enumerate(self.picks, 1):
            samples = samples[(slice(None),) * axis + (pick,)]
        return samples


@dataclass(frozen=True, eq=False)
class Grid:
    sizes: dict[str, int]
    """The length of each dimension, in order."""
    coords: dict[str, Coordinate]
    stacked: dict[str, list[str]]
    """The coordinates that together index each dimension that xarray's ``stack`` made."""
    name: str | None
    attrs: dict[str, str]

    @classmethod
    def of(cls, field: Any) -> Grid | None:
        """Return the grid of a DataArray's samples, unless its dimensions are only numbered."""
        sizes = {str(dim): field.sizes[dim] for dim in field.dims[1:]}
        stacked = {
            dim: list(field.indexes[dim].names)
            for dim in sizes
            if hasattr(field.indexes.get(dim), "levels")
        }
        coords = {}
        for name, each in field.coords.variables.items():
            if each.dims and set(each.dims) <= sizes.keys() and name not in stacked:
                values = each.values.astype(str if each.dtype.kind in "OST" else each.dtype)
                coords[str(name)] = Coordinate(each.dims, values, _kept(each.attrs))
        if not coords and field.dims == tuple(f"dim_{axis}" for axis in range(field.ndim)):
            return None
        name = None if field.name is None else str(field.name)
        return cls(sizes, coords, stacked, name, _kept(field.attrs))

    def __eq__(self, other: object) -> bool:
        """Say whether two grids list the same places in the same order."""
        return self is other or (
            isinstance(other, Grid)
            and list(self.sizes.items()) == list(other.sizes.items())
            and self.coords.keys() == other.coords.keys()
            and all(_agree(each, other.coords[name]) for name, each in self.coords.items())
        )

    @property
    def marks(self) -> tuple[str, ...] | None:
        """The coordinate of a grid of one dimension, as text that can stand for column names."""
        coordinate = self.coords.get(next(iter(self.sizes))) if len(self.sizes) == 1 else None
        return None if coordinate is None else tuple(map(str, coordinate.values))

    def field(self, values: AnyArray, leading: tuple[str, ...] = ()) -> Any:
        """Return ``values`` as a DataArray, with the ``leading`` dimensions before the grid's."""
        try:
            import xarray
        except ImportError as error:
            raise ImportError("labelled fields need xarray. Run: pip install xarray") from error

        coords = {name: tuple(each) for name, each in self.coords.items()}
        field = xarray.DataArray(values, coords, (*leading, *self.sizes), attrs=dict(self.attrs))
        field.name = self.name
        return field.set_index(self.stacked) if self.stacked else field

    def alignment(self, found: Grid, label: str, *, only_direction: bool = False) -> Alignment:
        """Return what puts samples that lie on the grid ``found`` on this one.

        With ``only_direction``, coordinates may differ, as those of a coarser observation do, and
        are only made to run the same way.
        """
        if found.sizes.keys() != self.sizes.keys():
            advice = (
                "Join the dimensions that count samples into one, with xarray's stack."
                if found.sizes.keys() > self.sizes.keys()
                else "Rename the dimensions, or pass a plain array to match them by position."
            )
            raise ValueError(
                f"the samples of {label} have the dimensions {tuple(found.sizes)}, but those of "
                f"the fit had {tuple(self.sizes)}. {advice}"
            )
        picks = {dim: self._pick(found, dim, label, only_direction) for dim in self.sizes}
        for name, ours in self.coords.items():  # Such as the latitudes of a curved grid.
            must_agree = len(ours.dims) > 1 and name in found.coords and not only_direction
            if must_agree and not _agree(ours, _picked(found.coords[name], ours.dims, picks)):
                raise ValueError(
                    f"the coordinate {name!r} of {label} is not that of the fit. Put it on the "
                    "fit's grid, in the same order."
                )
        return Alignment(tuple(map(list(found.sizes).index, self.sizes)), tuple(picks.values()))

    def _keys(self, dim: str) -> list[str]:
        """Return the coordinates that say where each place along ``dim`` is."""
        along = [name for name, each in self.coords.items() if each.dims == (dim,)]
        return [dim] if dim in along else self.stacked.get(dim, along)

    def _pick(self, found: Grid, dim: str, label: str, only_direction: bool) -> Array | slice:
        keys = [name for name in self._keys(dim) if name in found.coords]
        if all(_agree(self.coords[name], found.coords[name]) for name in keys):
            return slice(None)
        ours = [self.coords[name].values for name in keys]
        theirs = [
            _snapped(found.coords[name].values, to) for name, to in zip(keys, ours, strict=True)
        ]
        wanted, offered = (list(zip(*side, strict=True)) for side in (ours, theirs))
        place = {key: index for index, key in enumerate(offered)}
        missing = [", ".join(map(str, key)) for key in wanted if key not in place]
        if only_direction and (missing or len(offered) != len(wanted)):
            rises = [bool(side[0][0] <= side[0][-1]) for side in (ours, theirs)]
            return slice(None, None, 1 if rises[0] == rises[1] else -1)
        if missing:
            raise ValueError(
                f"{label} has no {', '.join(keys)} = {some(missing)}, which the fit had. Put it "
                "on the fit's grid, with xarray's interp or assign_coords."
            )
        if len(place) < len(offered) or len(set(wanted)) < len(wanted):
            raise ValueError(
                f"{label} cannot be aligned along {dim!r}, whose coordinates repeat. "
                "Put it in the order of the fit."
            )
        picks = np.array([place[key] for key in wanted])
        is_reversed = np.array_equal(picks, np.arange(len(offered))[::-1])
        return slice(None, None, -1) if is_reversed else picks  # A slice needs no copy.

    def record(self, prefix: str) -> tuple[dict[str, Any], dict[str, Array]]:
        """Return the grid as JSON, and the tensors that it names."""
        coords, tensors = {}, {}
        for number, (name, (dims, values, attrs)) in enumerate(self.coords.items()):
            coords[name] = {"dims": dims, "attrs": attrs, "dtype": values.dtype.name}
            if values.dtype.kind == "U":
                coords[name] |= {"dtype": "str", "values": values.tolist()}
            else:
                coords[name]["tensor"] = tensor = f"{prefix}.{number}"
                tensors[tensor] = values.astype(float if values.dtype.kind == "f" else np.int64)
        record = {"dims": list(self.sizes), "coords": coords, "stacked": self.stacked}
        return record | {"name": self.name, "attrs": self.attrs}, tensors

    @classmethod
    def restore(cls, record: Mapping[str, Any], tensors: Mapping[str, Array], shape: Shape) -> Grid:
        coords = {}
        for name, each in record["coords"].items():
            stored = tensors[each["tensor"]] if "tensor" in each else np.array(each["values"])
            values = stored.astype(each["dtype"])
            coords[name] = Coordinate(tuple(each["dims"]), values, each["attrs"])
        sizes = dict(zip(record["dims"], shape, strict=True))
        return cls(sizes, coords, record["stacked"], record["name"], record["attrs"])


def _slack(values: Array) -> float:
    """Return how far rounding may have moved a coordinate: never near to its neighbour."""
    distinct = np.unique(values[np.isfinite(values)]).astype(float)
    rounding = _ROUNDING * np.abs(distinct).max(initial=0.0)
    return min(rounding, np.diff(distinct).min(initial=np.inf) / 4) if values.ndim < 2 else rounding


def _agree(ours: Coordinate, theirs: Coordinate) -> bool:
    first, second = ours.values, theirs.values
    if ours.dims != theirs.dims or first.shape != second.shape:
        return False
    if np.array_equal(first, second):
        return True
    are_floats = first.dtype.kind == second.dtype.kind == "f"
    return are_floats and np.allclose(first, second, 0, _slack(first), equal_nan=True)


def _snapped(values: Array, to: Array) -> Array:
    """Return ``values``, with those that differ from one of ``to`` by rounding made equal to it."""
    if to.dtype.kind != "f" or values.dtype.kind not in "iuf":
        return values.astype(to.dtype) if to.dtype.kind == values.dtype.kind == "M" else values
    marks = np.unique(to).astype(float)
    nearest = marks[np.searchsorted((marks[1:] + marks[:-1]) / 2, values)]
    return np.where(np.abs(nearest - values) <= _slack(to), nearest, values)


def _picked(coordinate: Coordinate, dims: tuple[str, ...], picks: Mapping[str, Any]) -> Coordinate:
    if set(coordinate.dims) != set(dims):
        return coordinate
    alignment = Alignment(
        tuple(map(coordinate.dims.index, dims)), tuple(map(picks.__getitem__, dims))
    )
    return Coordinate(dims, alignment(coordinate.values[None])[0], {})
