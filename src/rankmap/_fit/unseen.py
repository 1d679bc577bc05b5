"""How much new samples may vary in ways that a few training samples did not show."""

from __future__ import annotations

import numpy as np

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._fit.least_squares import Rows
from rankmap._fit.prior import Basis
from rankmap._moments.statistics import Statistics

HANDFUL, ENOUGH = 4, 64
_SURPRISE, _HALVING = 0.1, 2.0
"""n alike samples leave unseen ``_SURPRISE / (2^((n - 1) / _HALVING) - 1)`` of their variance."""
_MOST_UNEVEN = 16.0
_LEVEL_SHARE = 0.1
"""A handful may all be of one kind, such as sky, and leave this share of their mean² unseen."""


def rare_variance(statistics: Statistics) -> float:
    """Return how much the targets that were constant so far will vary, in all.

    What entries did in only a sample or two is what others will do in the next (Good–Turing).
    """
    kept, variances = statistics.kept, statistics.target_variances
    if variances.all() or not kept or len(kept) < 3:
        return 0.0
    samples = kept.rows(columns=slice(-len(variances), None))
    changes = np.minimum(*((samples != each).sum(axis=0) for each in samples[:2]))
    # A change that was slight by chance says little of the size of the next.
    least = variances.mean() / (4 * len(samples))
    return float(np.maximum(variances, least) @ np.select([changes == 1, changes == 2], [1, 0.25]))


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


def _surprise(statistics: Statistics) -> Array:
    """Return the variance to allow for in each target that varies, beyond what it has shown."""
    variances, count = statistics.target_variances, statistics.independent_count
    varying, unseen = np.flatnonzero(variances), np.zeros(len(variances))
    are_spanned = len(statistics.spaces) > 1 and count > statistics.inputs + 1
    if not 1 < count <= ENOUGH or not len(varying) or are_spanned:
        return unseen
    basis = Basis.of(Rows.of(statistics.scatter).targets, None, varying, len(varying))
    if not basis.is_confined(count - 1):
        share = _SURPRISE * _unevenness(statistics, varying) / (2 ** ((count - 1) / _HALVING) - 1)
        unseen[varying] = share * variances[varying]
        if count <= HANDFUL:
            unseen[varying] += _LEVEL_SHARE * squares(statistics.mean[-len(variances) :][varying])
    if not is_table(statistics):
        unseen[varying] = unseen[varying].mean()
    return unseen


def unseen_variance(statistics: Statistics) -> Array:
    """Return the variance to allow for in each target. It is zero for those that stay constant."""
    is_constant = statistics.spaces[-1].present & (statistics.target_variances == 0)
    rare = rare_variance(statistics) / max(int(is_constant.sum()), 1)
    return _surprise(statistics) + rare * is_constant
