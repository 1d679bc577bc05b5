"""Filling the gaps of samples that are too wide for a full covariance.

The table is turned on its side. Each entry's values are then one draw from a Gaussian over the
samples, whose covariance is small, and is learned from the many entries by the same rounds.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.threads import reporter
from rankmap._gaps import covariance, em
from rankmap._gaps.covariance import Evidence
from rankmap._gaps.gaussian import Dense
from rankmap._gaps.smooth import Smooth, smoothed

_TOGETHER = 320
"""The most samples that fill one another. The cost of each grows with the square of this."""
_ENTRIES_PER_SAMPLE = 16
_FOLDS = 4
_ROUNDS = 20
"""Only where most values are missing do more rounds help, and then by about 2%."""
_LONGEST_RUN, _LEAST_WORTH = 8, 1.5
"""A run of gaps counts as one entry, up to this length, and down to so many for each sample."""
_FREE_MEAN = 10.0
"""The variance of a shift that all samples share, which leaves each entry's mean free."""


def fill_wide(
    rows: Array, mean: Array, variances: Array, stretch: Array, grid: Shape | None
) -> None:
    """Fill the gaps in place, given the mean and variance of each entry's known values.

    What the other samples leave of each known value grows by its entry's share in ``stretch``.
    """
    rows[:, variances == 0] = mean[variances == 0]
    varying = np.flatnonzero(variances)
    some = np.random.default_rng(0).permutation(len(varying))[: _ENTRIES_PER_SAMPLE * _TOGETHER]
    centre, scales = mean[varying, None], np.sqrt(variances[varying, None])
    teams, run = math.ceil(len(rows) / _TOGETHER), _run_length(np.isnan(rows))
    with reporter.get()("Fill gaps", len(rows)) as advance:
        for team in (rows[first::teams] for first in range(teams)):
            if (missing := np.isnan(team)).any():
                entries, gaps = team.T[varying], missing.T[varying]
                standard = (entries - centre) / scales
                model = _model_of_entries(standard[some], run)
                standard = model.filled(standard, gaps)
                team.T[varying] = np.where(gaps, standard * scales + centre, entries)
                if grid and not _refill_from_neighbours(team, missing, grid):
                    grid = None
                growth = ~gaps * (stretch[varying, None] * scales)
                team.T[varying] += growth * model.residuals(standard)
            advance(len(team))


def _refill_from_neighbours(rows: Array, gaps: Array, grid: Shape) -> bool:
    """Fill again, each fold with a model of the others, and say whether neighbours help."""
    for fold in (np.s_[first::_FOLDS] for first in range(_FOLDS if len(rows) >= _FOLDS else 0)):
        others = np.delete(rows, fold, axis=0)
        others -= (mean := others.mean(axis=0))
        others /= math.sqrt(len(others))
        model = smoothed(covariance.factored(mean, others, len(others)), others, grid)
        if not isinstance(model, Smooth):
            return False
        rows[fold] = model.filled(rows[fold], gaps[fold])
    return True


def _run_length(gaps: Array) -> float:
    """Return how much longer the runs of gaps are than if they were scattered, within limits."""
    starts = np.count_nonzero(gaps[:, 1:] > gaps[:, :-1])
    return float(np.clip(gaps.sum() * (1 - gaps.mean()) / max(starts, 1), 1, _LONGEST_RUN))


def _model_of_entries(entries: Array, run: float) -> Dense:
    count, size = entries.shape
    start = np.zeros(size, entries.dtype), np.ones(size)
    # Neighbours say much the same. That matters where they go missing together, as under a cloud.
    worth = min(max(count / run, _LEAST_WORTH * size), count)
    adjust = partial(_adjusted, worth)
    return em.in_memory(entries, np.ones(count), *start, adjust=adjust, rounds=_ROUNDS)[0]


def _adjusted(worth: float, evidence: Evidence) -> Evidence:
    def centred(matrix: Array) -> Array:
        matrix = matrix - matrix.mean(axis=0)
        return matrix - matrix.mean(axis=1, keepdims=True)

    filled = centred(evidence.filled) + _FREE_MEAN
    return evidence._replace(filled=filled, lost=centred(evidence.lost), worth=worth)
