"""Sorting samples by their gaps, so that each group takes one batched LAPACK call."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array

_GROUP_VALUES = 2**19
_WORTH_SHARING = 2048
"""From this many values in their matrices, samples with the same gaps repay a call of their own."""


class Group(NamedTuple):
    """Some patterns of equally many gaps, each shared by equally many samples."""

    rows: Array
    """Of shape (patterns, samples)."""
    columns: Array
    """Of shape (patterns, gaps)."""

    @property
    def cells(self) -> tuple[Array, Array]:
        """The index of the gaps, of shape (patterns, samples, gaps)."""
        return self.rows[:, :, None], self.columns[:, None, :]

    def pairs(self, size: int) -> Array:
        """Return the flat index of each pattern's block in a square matrix."""
        return size * self.columns[:, :, None] + self.columns[:, None, :]


def grouped(gaps: Array, values_for: Callable[[int], int]) -> Iterator[Group]:
    """Yield every sample that has gaps once. A pattern of m gaps takes ``values_for(m)`` values."""
    counts, size = np.count_nonzero(gaps, axis=1), gaps.shape[1]
    order = np.argsort(counts.astype(np.min_scalar_type(size)), kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(counts[order])) + 1):
        if not (count := int(counts[rows[0]])):
            continue
        values = values_for(count)
        columns = (np.flatnonzero(gaps[rows]) % size).reshape(len(rows), count)
        if len(rows) > 1 and len(rows) * values >= _WORTH_SHARING:
            alone = np.ones(len(rows), bool)
            for members in _repeats(columns, max(2, _WORTH_SHARING // values)):
                alone[members] = False
                yield Group(rows[members][None], columns[members[:1]])
            rows, columns = rows[alone], columns[alone]
        step = max(1, _GROUP_VALUES // values)
        for start in range(0, len(rows), step):
            yield Group(rows[start : start + step, None], columns[start : start + step])


def _repeats(columns: Array, least: int) -> list[Array]:
    """Return the indices of each set of at least ``least`` equal rows."""
    as_bytes = columns.view(f"V{columns[0].nbytes}").ravel()  # These sort faster than rows do.
    _, pattern, counts = np.unique(as_bytes, return_inverse=True, return_counts=True)
    return [np.flatnonzero(pattern == each) for each in np.flatnonzero(counts >= least)]
