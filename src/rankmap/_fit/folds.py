"""Statistics for each fold of a cross-validation, gathered with as few passes as possible."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.samples import Batch
from rankmap._fit.selection import Fold, HeldOut
from rankmap._fit.solver import Regression, Rows
from rankmap._moments import scatter
from rankmap._moments.gather import gather
from rankmap._moments.statistics import Statistics, merge

Splits: TypeAlias = Sequence[tuple[Array, Array]]
"""The indices of the training and of the held-out samples, for each fold."""


def gather_folds(batch: Batch, splits: Splits, affine: bool) -> tuple[Statistics, HeldOut]:
    """Return the statistics of the whole batch, and the criterion that its folds give."""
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

    folds = []
    for (rows, _), test in zip(splits, tests, strict=True):
        if not len(rows) or not (train := pooled(rows)).count:
            raise ValueError("a fold of cv has no training samples. Use another splitter.")
        origin, spread = train.about(affine)
        shift = scatter.SquareRoot.of(
            math.sqrt(test.count) * (test.mean - origin)[None], test.inputs
        )
        folds.append(Fold(Regression(spread), Rows.of(test.scatter.root() + shift)))
    held_out = sum(test.count for test in tests)
    if not held_out:
        raise ValueError("cv holds no samples out. Use another splitter.")
    return pooled(np.arange(len(batch))), HeldOut(folds, held_out)
