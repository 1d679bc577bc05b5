"""Expectation-maximisation: fill the gaps, estimate the covariance again, and repeat."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, Shape, adjoint
from rankmap._data.reduction import reduce_on_host
from rankmap._data.samples import Batch, Block
from rankmap._gaps import covariance
from rankmap._gaps.census import block_height
from rankmap._gaps.covariance import Evidence, Shrunk
from rankmap._gaps.gaussian import Dense
from rankmap._gaps.patterns import Group
from rankmap._maps.inversion import inverse_scales

_MOST_ROUNDS = 40
_SETTLED = 0.3
"""Rounds end when the moments have less than this share of their sampling error to go."""


class _Sums(NamedTuple):
    """Weighted sums over filled samples, in the units of the model that filled them."""

    weight: float
    weight_squares: float
    known: Array
    total: Array
    products: Array
    lost: Array

    def evidence(self, model: Dense) -> Evidence:
        step, units = self.total / self.weight, np.outer(model.scales, model.scales)
        filled = (self.products / self.weight - np.outer(step.conj(), step)) * units
        return Evidence(
            model.mean + step * model.scales,
            filled,
            self.lost / self.weight * units,
            self.weight**2 / self.weight_squares,  # Kish's effective number of samples.
            self.known / self.weight,
        )


def _add(parts: Iterable[_Sums]) -> _Sums:
    return _Sums(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]


def _expected(
    model: Dense, rows: Array, weights: Array, gaps: Array, groups: Iterable[Group]
) -> _Sums:
    standard, size = model.standardised(rows, gaps), len(model.mean)
    pull, lost = -standard @ model.precision, np.zeros(size * size, standard.dtype)
    for group in groups:
        inverses, errors = model.conditioned(group)
        standard[group.cells] = pull[group.cells] @ inverses
        errors *= weights[group.rows].sum(axis=1)[:, None, None]
        np.add.at(lost, group.pairs(size).ravel(), errors.ravel())
    total = weights @ standard
    standard *= np.sqrt(weights)[:, None]
    sums = weights @ ~gaps, total, adjoint(standard) @ standard, lost.reshape(size, size)
    return _Sums(weights.sum(), float(weights @ weights), *sums)


def _expected_of_block(model: Dense, _batch: Batch, block: Block) -> _Sums:
    rows, weights = block.joined()
    gaps = np.isnan(rows)
    return _expected(model, rows, weights, gaps, model.groups(gaps))


def _rounds(
    expect: Callable[[Dense], Evidence],
    evidence: Evidence,
    grid: Shape | None,
    variances: Array,
    most: int = _MOST_ROUNDS,
) -> tuple[Dense, Evidence]:
    """Return the last model that filled the samples, and their moments under it."""
    fit: Shrunk | None = None
    moved = math.inf
    for number in range(most):
        # A subset may not show that an entry varies.
        unseen = np.abs(evidence.covariance.diagonal()) < 1e-12 * variances
        evidence = evidence._replace(lost=evidence.lost + np.diag(unseen * variances))
        earlier, fit = fit, covariance.shrunk(evidence, grid, fit and fit.step)
        grid = grid if fit.is_smooth or number < 2 else None
        before, evidence = evidence, expect(fit.model)
        last, moved = moved, _movement(fit.model, before, evidence)
        if earlier is None:
            continue
        # The moments barely show a residual that is still falling by orders of magnitude.
        drift = np.abs(np.log((fit.errors + 1e-9) / (earlier.errors + 1e-9))).max()
        rate, sampling = min(moved / (last or 1.0), 0.9), 1 / math.sqrt(evidence.worth)
        if moved * rate / (1 - rate) < _SETTLED * sampling and drift < 0.1 + sampling:
            break
    assert fit is not None
    return fit.model, evidence


def _movement(model: Dense, before: Evidence, after: Evidence) -> float:
    """Return the typical change of a moment, in coordinates where the samples are white."""
    units = inverse_scales(model.scales)
    change = model.precision @ ((after.covariance - before.covariance) * np.outer(units, units))
    step = (after.mean - before.mean) * units
    total = np.sum(change * change.T) / len(step) + step @ model.precision @ step.conj()
    return math.sqrt(abs(total) / len(step))


def in_memory(
    rows: Array,
    weights: Array,
    mean: Array,
    variances: Array,
    grid: Shape | None = None,
    adjust: Callable[[Evidence], Evidence] = lambda evidence: evidence,
    rounds: int = _MOST_ROUNDS,
) -> tuple[Dense, Evidence]:
    """Run the rounds on ``rows``, from independent entries with this mean and these variances."""
    size, gaps = len(mean), np.isnan(rows)
    independent = Dense(mean, np.sqrt(variances), np.eye(size))
    groups = list(independent.groups(gaps))

    def expect(model: Dense) -> Evidence:
        return adjust(_expected(model, rows, weights, gaps, groups).evidence(model))

    sums = _expected(independent, rows, weights, gaps, [])  # The mean fills every gap.
    start = sums._replace(lost=np.diag(np.abs(sums.weight - sums.known))).evidence(independent)
    return _rounds(expect, adjust(start), grid, variances, rounds)


def in_blocks(
    batch: Batch, start: Evidence, variances: Array, grid: Shape | None
) -> tuple[Dense, Evidence]:
    """Run the rounds with one pass over the batch in each."""

    def expect(model: Dense) -> Evidence:
        summarise = partial(_expected_of_block, model)
        sums = reduce_on_host(batch, summarise, _add, height=block_height(batch), task="Fill gaps")
        return sums.evidence(model)

    return _rounds(expect, start, grid, variances)
