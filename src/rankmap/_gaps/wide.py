"""Filling the gaps of samples that are too wide for a full covariance.

The table is turned on its side. Each entry's values are then one draw from a Gaussian over the
samples, whose covariance is small, and is learned from the many entries by the same rounds.
"""

from __future__ import annotations

import math

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.threads import reporter
from rankmap._gaps import em
from rankmap._gaps.covariance import Evidence
from rankmap._gaps.gaussian import reciprocal

_TOGETHER = 320
"""The most samples that fill one another. The cost of each grows with the square of this."""
_ENTRIES_PER_SAMPLE = 16
_FREE_MEAN = 10.0
"""The variance of a shift that all samples share, which leaves each entry's mean free."""


def fill_wide(rows: Array, mean: Array, variances: Array, restored: slice) -> None:
    """Fill the gaps in place, given the mean and variance of each entry's known values.

    Filled values vary too little, and no square can hold the difference here. The ``restored``
    entries get it back by a stretch of what the other samples do not explain of known values.
    """
    varying = np.random.default_rng(0).permutation(np.flatnonzero(variances))
    constant = np.flatnonzero(variances == 0)
    rows[:, constant] = mean[constant]
    is_restored = np.zeros(len(mean), bool)
    is_restored[restored] = True
    centre, scales = mean[varying, None], np.sqrt(variances[varying, None])
    teams = math.ceil(len(rows) / _TOGETHER)
    with reporter.get()("Fill gaps", len(rows)) as advance:
        for team in (rows[first::teams] for first in range(teams)):
            entries = team.T[varying]
            gaps = np.isnan(entries)
            if gaps.any():
                filled, residuals = _filled((entries - centre) / scales, gaps)
                stretch = np.sqrt(reciprocal(1 - gaps.mean(axis=1))) - 1
                entries += (stretch * is_restored[varying])[:, None] * scales * residuals
                team.T[varying] = np.where(gaps, filled * scales + centre, entries)
            advance(len(team))


def _filled(entries: Array, gaps: Array) -> tuple[Array, Array]:
    """Return the entries filled, and what is left of each value by those of the other samples."""
    size = entries.shape[1]
    subset = entries[: _ENTRIES_PER_SAMPLE * _TOGETHER]
    start = np.zeros(size, entries.dtype), np.ones(size)
    model, _ = em.in_memory(subset, np.ones(len(subset)), *start, adjust=_with_free_mean)
    standard = model.standardised(entries, gaps)
    model.fill_standardised(standard, gaps)
    residuals = standard @ (model.precision * (model.scales / model.precision.diagonal()))
    return standard * model.scales + model.mean, residuals


def _with_free_mean(evidence: Evidence) -> Evidence:
    def centred(matrix: Array) -> Array:
        matrix = matrix - matrix.mean(axis=0)
        return matrix - matrix.mean(axis=1, keepdims=True)

    filled = centred(evidence.filled) + _FREE_MEAN
    return evidence._replace(filled=filled, lost=centred(evidence.lost))
