"""Categories as numbers: an entry for each level, which is one for that level and else zero.

No level is singled out as the baseline, so a ridge treats them all alike. Levels are text, and
are sorted, so that neither the order of the samples nor their library changes a model.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.memory import require_memory
from rankmap._data.shapes import some

Categories: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]
"""The name of each column that is a category, and its levels."""


class Coded(NamedTuple):
    """A column of labels: the distinct ones, and which each sample has, or -1 for none."""

    levels: Sequence[str]
    codes: Array

    @classmethod
    def of(cls, cells: Sequence[str], missing: Container[str]) -> Coded:
        """Code a column of text. Spaces around a level do not count."""
        texts = {cell: cell.strip() for cell in set(cells)}
        levels = sorted({text for text in texts.values() if text not in missing})
        place = {level: index for index, level in enumerate(levels)}
        code = {cell: place.get(text, -1) for cell, text in texts.items()}
        return cls(levels, np.fromiter(map(code.__getitem__, cells), int, len(cells)))


def level_name(value: Any) -> str:
    """Return a level as text. A gap makes pandas turn whole numbers into floats: 3.0 is 3."""
    is_whole = isinstance(value, float) and value.is_integer()
    return str(int(value) if is_whole else value)


def entry_names(columns: Iterable[str], categories: Categories) -> tuple[str, ...]:
    """Return the name of each entry of an encoded row.

    >>> entry_names(["mass", "sex"], (("sex", ("f", "m")),))
    ('mass', 'sex=f', 'sex=m')
    """
    if not categories:
        return tuple(columns)
    entries = {column: [f"{column}={level}" for level in levels] for column, levels in categories}
    names = tuple(name for column in columns for name in entries.get(column, [column]))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"{some(repeated)} would name more than one column or level. Rename the columns."
        )
    return names


def pooled(first: Categories, second: Categories) -> Categories:
    """Return the first categories, with the levels of both."""
    others = dict(second)
    return tuple(
        (column, tuple(sorted({*levels, *others.get(column, ())}))) for column, levels in first
    )


def encoded(
    columns: Sequence[tuple[str, Array | Coded]], categories: Categories, label: str
) -> Array:
    """Return named columns as one matrix, with each category spread over its levels."""
    levels, first = dict(categories), columns[0][1]
    count = len(first.codes if isinstance(first, Coded) else first)
    widths = [len(levels[name]) if isinstance(cells, Coded) else 1 for name, cells in columns]
    kinds = {cells.dtype for _, cells in columns if not isinstance(cells, Coded)}
    dtype = np.result_type(bool, *kinds)
    dtype = np.dtype(float) if levels and dtype.kind not in "fc" else dtype
    require_memory(
        count * sum(widths) * dtype.itemsize,
        f"{label}, as {count} rows of {sum(widths)} numbers,",
        "Each level of a category takes a column: drop those that only identify samples."
        if levels
        else "Work on slices.",
    )
    matrix, start = np.empty((count, sum(widths)), dtype, order="F"), 0
    for (name, cells), width in zip(columns, widths, strict=True):
        if isinstance(cells, Coded):
            _indicate(cells, levels[name], matrix[:, start : start + width], name, label)
        else:
            matrix[:, start] = cells
        start += width
    return matrix


def _indicate(cells: Coded, levels: Sequence[str], out: Array, column: str, label: str) -> None:
    place = {level: index for index, level in enumerate(levels)}
    if unseen := sorted(level for level in cells.levels if level not in place):
        raise ValueError(
            f"column {column!r} of {label} holds {some(unseen)}, which the fit never saw. Its "
            f"levels are {some(levels, 10)}. Remove those samples, or fit on some that have it."
        )
    places = np.array([*(place[level] for level in cells.levels), -1])[cells.codes]
    np.equal(np.arange(len(levels))[:, None], places, out=out.T)
    out[places < 0] = np.nan
