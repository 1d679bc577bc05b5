"""Labels in, labels out: results in the form that their samples came in."""

from __future__ import annotations

from typing import Any

import numpy as np

from rankmap._data import fields, frames
from rankmap._data.arrays import AnyArray, Array, to_numpy
from rankmap._data.grids import Coordinate, Grid
from rankmap._data.indexes import order_of
from rankmap._data.left_out import marked
from rankmap._data.samples import Samples
from rankmap._data.space import Space


def _as_samples(field: Any) -> Any:
    return field.expand_dims("one sample")


def _are_fields(values: Any) -> bool:
    return isinstance(values, list | tuple) and all(map(fields.is_field, values))


def entries(value: Any, label: str, space: Space, observed: Space | None = None) -> Array:
    """Return a setting that is shaped like one sample, matched by its labels as samples are."""
    if fields.is_field(value) and value.ndim:
        one = _as_samples(value)
    elif hasattr(type(value), "loc") and value.ndim == 1:  # A Series, whose index names columns.
        one = value.to_frame().T
    else:
        return to_numpy(value)
    return to_numpy(Samples.of(one, label, space=space, observed=observed).values)[0]


def labelled(result: AnyArray, samples: Samples, space: Space) -> Any:
    """Return one result for each sample: a field for a field, and a frame if columns have names."""
    like = samples.origin
    if like is None:
        return result
    if fields.is_field(like):
        return fields.like_field(result, like, space.grid or _column_grid(space))
    if space.names is None or not frames.is_frame(like):
        return result
    return frames.like_frame(result, like, space.names)


def _column_grid(space: Space) -> Grid | None:
    return None if space.names is None else _line("column", np.array(space.names))


def _line(dim: str, marks: Array) -> Grid:
    return Grid({dim: len(marks)}, {dim: Coordinate((dim,), marks, {})}, {}, None, {})


def code_space(rank: int) -> Space:
    """Return the space of codes. In a field they lie along "mode", numbered from one."""
    return Space((rank,), grid=_line("mode", np.arange(1, rank + 1)))


def as_modes(vectors: Array, space: Space) -> Any:
    """Return flat vectors shaped like samples, and as a field if the samples were one."""
    shaped = marked(vectors, space.left_out).reshape(len(vectors), *space.shape)
    if space.grid is None:
        return shaped
    dim = "output_mode" if "mode" in space.grid.sizes else "mode"  # The samples may be codes.
    modes = space.grid.field(shaped, (dim,)).drop_attrs(deep=False)  # They have no units.
    return modes.assign_coords({dim: np.arange(1, len(vectors) + 1)})


def turned_like(targets: Any, inputs: Any) -> Any:
    """Return a field of targets in the order and direction of a field of inputs, of any size.

    It is for maps that have no grid of their own. In lists, each field is one sample. Anything
    but fields comes back as it is.
    """
    if _are_fields(targets) and _are_fields(inputs) and len(targets) == len(inputs):
        pairs = zip(map(_as_samples, targets), map(_as_samples, inputs), strict=True)
        return [turned_like(*pair)[0] for pair in pairs]
    if not (fields.is_field(targets) and fields.is_field(inputs)):
        return targets
    observed = Samples.of(inputs, "X").space
    targets = Samples.of(targets, "y", observed=observed).origin
    order = order_of(targets, inputs, "y", "X")
    return targets if order is None else targets[order]


def on_own_grid(result: Any, inputs: Any) -> Any:
    """Return the results for a field as a field, with its coordinates if the size is the same."""
    if _are_fields(inputs):
        pairs = zip(result, inputs, strict=True)
        return [on_own_grid(each[None], _as_samples(field))[0] for each, field in pairs]
    if not fields.is_field(inputs):
        return result
    is_same = result.shape == inputs.shape
    return fields.like_field(result, inputs, Grid.of(inputs) if is_same else None)
