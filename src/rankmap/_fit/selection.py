"""Choosing the ridge and the rank from an estimate of the test error, with no refit for each."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple, Protocol

import numpy as np

from rankmap._data.arrays import Array
from rankmap._maps.ranks import first_minimum, lowest_good_rank

_STEPS_PER_DECADE = 8
_ROUNDS = 4


class TestError(Protocol):
    """An estimate of the squared error of a new sample."""

    def by_rank(self, ridge: float) -> Array:
        """Return the estimate at rank 0, 1, 2, …"""

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        """Return the estimate for each ridge, keeping the decoder that ``anchor`` gives."""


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


def choose(error: TestError, ridges: Array, rank: int | Literal["auto"] | None) -> Choice:
    """Minimise the error over the ridges and, if asked, the rank, by turns."""
    by_ridge = error.by_ridge(ridges, None, 0.0)
    best, curves = first_minimum(by_ridge), {}
    chosen = None if rank == "auto" else rank
    tried: set[int] = set()
    while rank is not None and best not in tried and len(tried) < _ROUNDS:
        tried.add(best)
        if rank == "auto":
            curves["rank_errors"] = error.by_rank(ridges[best])
            chosen = lowest_good_rank(curves["rank_errors"])
        by_ridge = error.by_ridge(ridges, chosen, ridges[best])
        best = first_minimum(by_ridge)
    if len(ridges) > 1:
        curves |= {"alphas": ridges, "alpha_errors": by_ridge}
    return Choice(float(ridges[best]), chosen, curves)
