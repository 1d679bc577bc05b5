"""How much new samples may vary in ways that a few training samples did not show."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._fit.least_squares import Rows
from rankmap._fit.prior import Basis
from rankmap._moments.statistics import Statistics

HANDFUL, ENOUGH = 4, 64
_SURPRISE, _TELLING = 16.0, 32
"""n alike samples leave ``_SURPRISE / n³`` of their variance unseen, and ``_TELLING`` none."""
_MOST_UNEVEN = 256.0
_QUIET = 0.01
_LEVEL_SHARE = 0.1
"""A handful may all be of one kind, such as sky, and leave this share of their mean² unseen."""


class Rare(NamedTuple):
    """The targets that were constant so far, or changed only rarely and slightly."""

    mask: Array
    variance: float
    """How much they will vary, in all. It is zero for a true mask or border."""

    @classmethod
    def of(cls, statistics: Statistics) -> Rare:
        """What entries did in only a few samples is what others will do next (Good–Turing)."""
        kept, variances = statistics.kept, statistics.target_variances
        is_constant = statistics.spaces[-1].present & (variances == 0)
        if not is_constant.any() or not kept or len(kept) < 3:
            return cls(is_constant, 0.0)
        samples = kept.rows(columns=slice(-len(variances), None))
        changes = np.minimum(*((samples != each).sum(axis=0) for each in samples[:2]))
        is_sparse = (changes > 0) & (2 * changes <= len(samples))
        times = changes[is_sparse] / kept.share(statistics.samples)
        # A change that was slight by chance says little of the size of the next.
        sizes = np.maximum(variances[is_sparse], variances.mean() / (4 * statistics.distinct))
        is_slight = (changes <= 2) | (variances < _QUIET * variances.mean())
        is_rare = is_slight & (2 * changes < len(samples)) & statistics.spaces[-1].present
        return cls(is_rare, float(sizes @ times**-2))


def _unevenness(statistics: Statistics, varying: Array) -> float:
    """Return how many times more detail the roughest sample has than a typical one."""
    if not statistics.kept:
        return 1.0
    columns = len(statistics.mean) - statistics.spaces[-1].size + varying
    samples = statistics.kept.rows(columns=columns) - statistics.mean[columns]
    detail = column_squares(np.diff(samples).T)
    return float(np.clip(detail.max() / (np.median(detail) or 1.0), 1.0, _MOST_UNEVEN))


def is_table(statistics: Statistics) -> bool:
    """Say whether these are pairs of flat samples, whose columns may differ in units."""
    return len(statistics.spaces) > 1 and len(statistics.spaces[1].shape) == 1


def unseen_variance(statistics: Statistics) -> Array:
    """Return the variance to allow for in each target that varies, beyond what it has shown."""
    variances, count = statistics.target_variances, statistics.independent_count
    varying = np.flatnonzero(variances)
    if count >= _TELLING or not len(varying) or is_table(statistics):
        return np.zeros(len(variances))
    basis = Basis.of(Rows.of(statistics.scatter).targets, None, varying, len(varying))
    are_spanned = len(statistics.spaces) > 1 and count > statistics.inputs + 1
    if are_spanned or basis.is_confined(count - 1):
        return np.zeros(len(variances))
    share = _SURPRISE / count**3 * (1 - (count / _TELLING) ** 2)
    unseen = share * math.sqrt(_unevenness(statistics, varying)) * variances[varying].mean()
    if count <= HANDFUL:
        unseen += _LEVEL_SHARE * squares(statistics.mean[-len(variances) :][varying]).mean()
    return unseen * (variances > 0)
