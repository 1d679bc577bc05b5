"""Statistics for each fold of a cross-validation, gathered with as few passes as possible."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.samples import Batch
from rankmap._moments import scatter
from rankmap._moments.gather import gather
from rankmap._moments.statistics import Statistics, merge

Splits: TypeAlias = Sequence[tuple[Array, Array]]
"""The indices of the training and of the held-out samples, for each fold."""


class Fold(NamedTuple):
    train: Statistics
    test: Statistics


def gather_folds(batch: Batch, splits: Splits) -> tuple[Statistics, tuple[Fold, ...]]:
    """Return the statistics of the whole batch, and of its folds."""
    tests = [gather(batch.only(test)) for _, test in splits]

    def pooled(rows: Array) -> Statistics:
        # Adding the held-out sets that the rows contain is as cheap as subtracting one from the
        # total, and cannot cancel.
        wanted, parts = np.bincount(rows, minlength=len(batch)), []
        for (_, test), statistics in zip(splits, tests, strict=True):
            remaining = wanted - np.bincount(test, minlength=len(batch))
            if remaining.min() >= 0:
                wanted = remaining
                parts.append(statistics)
        if wanted.any():
            parts.append(gather(batch.only(np.repeat(np.arange(len(batch)), wanted))))
        return merge(parts, scatter.add)

    if not all(len(rows) and batch.only(rows).weights.any() for rows, _ in splits):  # type: ignore[union-attr]
        raise ValueError("a fold of cv has no training samples. Use another splitter.")
    if not sum(test.count for test in tests):
        raise ValueError("cv holds no samples out. Use another splitter.")
    folds = (Fold(pooled(rows), test) for (rows, _), test in zip(splits, tests, strict=True))
    return pooled(np.arange(len(batch))), tuple(folds)
