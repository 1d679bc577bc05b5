"""Choosing the ridge and the rank from an estimate of the test error, with no refit for each."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, Protocol

import numpy as np

from rankmap._data.arrays import Array
from rankmap._linalg.tolerances import FEW_DIGITS
from rankmap._maps.ranks import first_minimum, lowest_good_rank

_STEPS_PER_DECADE = 8
_ROUNDS = 4
_SLIGHT = 0.01
"""A ridge whose log criterion is within this of the best serves as well to start from."""
_DOUBT, _CLEAR = 0.1, 0.3
"""Measured log errors tie if they lie within this over √n: for two ridges, and for two scalings."""
TIE = 1e-9


class TestError(Protocol):
    """An estimate of the squared error of a new sample."""

    @property
    def full_rank(self) -> int: ...

    @property
    def least_share(self) -> float:
        """How far a choice with a rank may take the ridge below the best at full rank."""

    def scores(self, ridges: Array) -> tuple[Array, Array]:
        """Return the logarithms of the criterion for the ridge at full rank, and of the error."""

    def by_rank(self, ridge: float) -> Array:
        """Return the estimate at rank 0, 1, 2, …"""

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        """Return the estimate for each ridge, keeping the decoder that ``anchor`` gives."""


class Search(NamedTuple):
    """The best of some ridges at full rank."""

    ridges: Array
    best: int
    log_error: float
    correction: float
    """What leaving out kept rows adds to that."""
    excess: Array
    """How far each ridge's log criterion is above the best one's."""


class Choice(NamedTuple):
    ridge: float
    rank: int | None
    curves: dict[str, Array]


def ridge_grid(values: Array) -> Array:
    """Return zero, and ridges from well below the whole spectrum to well above it."""
    if not len(values):
        return np.zeros(1)
    lowest = math.floor(_STEPS_PER_DECADE * (2 * math.log10(values[-1] / values[0]) - 3) + 0.5)
    steps = np.arange(lowest, 3 * _STEPS_PER_DECADE + 1)
    return np.append(0.0, values[0] ** 2 * 10.0 ** (steps / _STEPS_PER_DECADE))


def search(error: TestError, ridges: Array, corrections: Array | None, samples: float) -> Search:
    """Return the best of the ridges that the log errors, with their corrections, leave open."""
    criterion, errors = error.scores(ridges) if len(ridges) > 1 else np.zeros((2, 1))
    measured = 0 * errors if corrections is None else errors + corrections
    is_plausible = measured <= measured.min() + _DOUBT / math.sqrt(samples)
    # Ties go to the least ridge.
    best = int(np.argmax(is_plausible & (criterion <= criterion[is_plausible].min() + TIE)))
    excess = np.maximum(criterion - criterion[best], ~is_plausible * (measured - measured[best]))
    correction = 0.0 if corrections is None else float(corrections[best])
    return Search(ridges, best, float(errors[best]), correction, excess)


def advantage(one: Search, other: Search, samples: float) -> float:
    """Return how much lower one's log error is. Corrections count where they show it clearly."""
    estimated = other.log_error - one.log_error
    measured = estimated + other.correction - one.correction
    return measured if abs(measured) > _CLEAR / math.sqrt(samples) else estimated


def with_rank(error: TestError, found: Search, rank: int | Literal["auto"] | None) -> Choice:
    """From the best ridge at full rank, choose the ridge and, if asked, the rank, by turns."""
    ridges, best, excess = found.ridges, found.best, found.excess
    errors = error.by_ridge(ridges, None, 0.0)
    # The curve shows what was minimised, through the estimated error at its least.
    is_clean = errors[best] <= FEW_DIGITS * errors[-1]
    shown = at_full_rank = ridges, errors if is_clean else errors[best] * np.exp(excess)
    lowest = int(np.searchsorted(ridges, error.least_share * ridges[best]))
    # The turns minimise the summed error. Starting at its least usually spares one of them.
    if rank is not None and excess[start := lowest + first_minimum(errors[lowest:])] < _SLIGHT:
        best = start
    chosen, curves, tried = None if rank == "auto" else rank, {}, set[int]()
    while rank is not None and best not in tried and len(tried) < _ROUNDS:
        tried.add(best)
        if rank == "auto":
            curves["rank_errors"] = error.by_rank(ridges[best])
            chosen = lowest_good_rank(curves["rank_errors"])
        if chosen is None or chosen >= error.full_rank:
            best, shown = found.best, at_full_rank
        else:
            shown = ridges[lowest:], error.by_ridge(ridges[lowest:], chosen, ridges[best])
            best = lowest + first_minimum(shown[1])
    if len(ridges) > 1:
        curves |= {"alphas": shown[0], "alpha_errors": shown[1]}
    return Choice(float(ridges[best]), chosen, curves)
