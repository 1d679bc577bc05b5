"""Samples whose gaps have been filled, in the form that they came in."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from rankmap._data import fields, frames
from rankmap._data.arrays import AnyArray, Array
from rankmap._data.categories import level_name
from rankmap._data.matching import find, positions
from rankmap._data.samples import Samples
from rankmap._data.space import Space


def completed(values: AnyArray, samples: Samples) -> Any:
    """Return the samples with their gaps taken from ``values``, which has a row for each.

    A frame keeps all its columns, in its own order. A missing level becomes the likeliest one.
    """
    like = samples.origin
    if fields.is_field(like):
        return like.copy(deep=False, data=values.reshape(like.shape))
    if not frames.is_frame(like):
        return values
    rows = values if values.ndim == 2 else values.reshape(len(values), -1)
    if not frames.is_dask_frame(like):
        return _filled(like, rows, samples.space)
    import dask.dataframe

    fill = dask.delayed(partial(_filled, space=samples.space))
    parts = list(map(fill, like.to_delayed(), rows.to_delayed().ravel()))
    return dask.dataframe.from_delayed(parts, divisions=like.divisions, verify_meta=False)


def in_layout_of(
    given: Any, filled: Any, space: Space, observed: Space | None, rest: Any = None
) -> Any:
    """Return a field that was matched to ``space`` as it was ``given``: in order and extent.

    What lay outside the space's grid stays as it was, or becomes ``rest``.
    """
    if not fields.is_field(given):
        return filled
    if hasattr(given, "data_vars"):
        ((name, field),) = given.data_vars.items()
        return given.assign({name: in_layout_of(field, filled, space, observed, rest)})
    field, values = fields.samples_first(given, space, observed, "X"), filled.data
    if (alignment := fields.alignment(field, space, observed, "X")) is not None:
        size = math.prod(field.shape[1:])
        used = alignment(np.arange(size).reshape(1, *field.shape[1:])).ravel()
        places = np.full(size, -1)
        places[used] = np.arange(len(used))
        values = values.reshape(len(values), -1)[:, places].reshape(field.shape)
        if len(used) < size:
            is_used = (places >= 0).reshape(field.shape[1:])
            values = np.where(is_used, values, field.data if rest is None else rest)
    order = [field.dims.index(dim) for dim in given.dims if dim in field.dims]
    return given.copy(deep=False, data=values.transpose(order).reshape(given.shape))


def _filled(like: Any, rows: Array, space: Space) -> Any:
    import narwhals.stable.v2 as nw

    frame = frames.opened(like)
    found = tuple(map(str, frame.columns))
    if space.names is None or (space.names == found and frames.is_all_floats(frame)):
        return frames.like_frame(rows, like, frame.columns)
    is_encoded = None not in find(found, space.names or ())
    owners = np.array(space.names if is_encoded else space.entry_columns)
    columns, levels = list(dict.fromkeys(owners.tolist())), dict(space.categories)
    changed = {}
    places = positions(found, columns, "X")
    for name, place, old in zip(columns, places, frames.columns_at(frame, places), strict=True):
        entries = rows[:, owners == name]
        if name in levels:
            changed[place] = _with_levels(old, levels[name], entries)
        elif old.dtype.is_float() or old.null_count():
            new = nw.new_series(old.name, entries[:, 0], backend=old.implementation)
            changed[place] = new.cast(old.dtype) if old.dtype.is_float() else new
    if not frames.is_pandas(frame):
        return frames.native(frame.with_columns(*changed.values()), like)
    frame = frame.copy(deep=False)
    for place, series in changed.items():
        frame.isetitem(place, series.to_native().set_axis(frame.index))
    return type(like).from_pandas(frame) if frames.is_arrow(like) else frame


def _with_levels(old: Any, levels: Sequence[str], scores: Array) -> Any:
    """Return a column of categories, with the level of the highest score for each sample."""
    import narwhals.stable.v2 as nw

    if (frames.coded(old).codes >= 0).all():
        return old
    present = {level_name(value): value for value in frames.distinct(old)}
    is_text = all(isinstance(value, str) for value in present.values())
    # A level that this column lacks takes the type of the others: text, a number or a boolean.
    spelled = [
        present[each] if each in present else each if is_text else json.loads(each.lower())
        for each in levels
    ]
    cells = [spelled[best] for best in scores.argmax(axis=1)]
    new = nw.new_series(old.name, cells, backend=old.implementation)
    if old.implementation.is_pandas() and (present or old.dtype in (nw.Categorical, nw.Enum)):
        own = old.to_native()
        if own.dtype == "category" and (added := sorted({*cells} - {*own.cat.categories})):
            own = own.cat.add_categories(added)
        return nw.from_native(new.to_native().astype(own.dtype), series_only=True)
    if old.dtype not in (nw.Categorical, nw.Enum):
        return new
    is_declared = old.dtype == nw.Enum and set(cells) <= set(old.dtype.categories)
    return new.cast(old.dtype if is_declared else nw.Categorical)
