"""``rankmap apply --impute`` on a table: the user's own columns, with their gaps filled."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.matching import positions
from rankmap._data.space import Space
from rankmap._io.dataset import Dataset


def completed_table(table: Dataset, space: Space, filled: Array) -> Dataset:
    """Return ``table`` with the columns of ``space`` taken from ``filled``, and the rest kept.

    A category gets its likeliest level.
    """
    columns = dict(zip(table.columns or (), np.asarray(table.values).T, strict=True))
    labels, levels = dict(table.labels), dict(space.categories)
    offered, wanted = [*columns, *labels, *table.empty_columns], space.columns or ()
    for name, place in zip(wanted, positions(offered, wanted, table.source), strict=True):
        own, entries = offered[place], filled[:, np.array(space.entry_columns) == name]
        if name not in levels:
            columns[own] = entries[:, 0]
            continue
        cells = np.array(levels[name])[entries.argmax(axis=1)]
        if own in columns:
            columns[own] = cells.astype(float)
        else:
            labels[own] = tuple(cells.tolist())
    values = np.column_stack(list(columns.values()))
    return replace(table, values=values, columns=tuple(columns), labels=labels)
