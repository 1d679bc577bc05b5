"""The row labels of frames, series and fields, which all keep them in a pandas index."""

from __future__ import annotations

from typing import Any

import numpy as np

from rankmap._data import fields, frames
from rankmap._data.arrays import Array
from rankmap._data.matching import Labels, row_order


def row_index(values: Any) -> Any:
    """Return the index that labels the rows, or None: whole numbers with no name only count."""
    if fields.is_field(values):
        index = values.indexes.get(values.dims[0]) if values.ndim else None
    else:
        values = frames.with_stored_index(values)
        index = values.index if hasattr(type(values), "loc") else None
    is_several = hasattr(index, "levels")
    if index is None or (not is_several and index.name is None and index.dtype.kind in "iu"):
        return None
    return index.compute() if hasattr(index, "compute") else index


def labels_of(index: Any) -> Labels:
    """Return each level of an index as text."""
    labels: dict[str, list[str]] = {}
    for number in range(index.nlevels):
        level = index.get_level_values(number)
        level = level.tz_convert("UTC") if getattr(level, "tz", None) else level
        name = f"level {number}" if level.name is None and number else str(level.name or "")
        labels[name] = list(map(str, level.astype(str).tolist()))
    return labels


def order_of(values: Any, samples: Any, label: str, samples_label: str) -> Array | None:
    """Return the row of ``values`` for each sample, or None if they go together by position."""
    if values is None or samples is None or (theirs := row_index(values)) is None:
        return None
    if (ours := row_index(samples)) is None or ours.equals(theirs):
        return None
    if len(ours) == len(theirs) and ours.is_unique and theirs.is_unique:
        # The same labels in another order, which pandas finds ten times as fast.
        same_kind = ours.names == theirs.names and ours.dtype == theirs.dtype
        if same_kind and (places := theirs.get_indexer(ours)).min() >= 0:
            return places
    order = row_order(labels_of(ours), labels_of(theirs), samples_label, label)
    return None if order is None else np.array(order)
