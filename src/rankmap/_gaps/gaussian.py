"""A Gaussian model of samples, and what it expects in their gaps.

With precision P, the best estimate of a centred row's missing entries m from its others o is
``-x_o P_om P_mm⁻¹``, and the error has covariance ``P_mm⁻¹``. Models work on entries in units of
their own spread, so that no unit matters. An entry with no spread is a constant.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankmap._data.arrays import Array, adjoint, squares
from rankmap._gaps.patterns import Group, grouped
from rankmap._maps.inversion import inverse_scales

_PROBES = 128
_MOST_LEVERAGE, _MOST_DILUTION = 0.9, 3.0


def adjoints(matrices: Array) -> Array:
    return (matrices.conj() if matrices.dtype.kind == "c" else matrices).mT


def probes(size: int) -> Array:
    """Return a square root of the identity. Beyond a limit, entries share rows, with random signs.

    That keeps the diagonal exact, and the rest right on average.
    """
    root, entries = np.zeros((min(size, _PROBES), size)), np.arange(size)
    root[entries % _PROBES, entries] = np.random.default_rng(0).choice([-1.0, 1.0], size)
    return root


def _inverses(matrices: Array) -> Array:
    """Invert positive definite matrices. By way of Cholesky, large ones take half the time."""
    if matrices.shape[-1] < 16:
        return np.linalg.inv(matrices)
    whitening = _inverse_triangles(np.linalg.cholesky(matrices))
    return adjoints(whitening) @ whitening


def _inverse_triangles(lower: Array) -> Array:
    """Invert lower triangles by halves, since NumPy has no batched triangular solve."""
    if (half := lower.shape[-1] // 2) <= 4:
        return np.linalg.inv(lower)
    result = np.zeros_like(lower)
    top = result[:, :half, :half] = _inverse_triangles(lower[:, :half, :half])
    bottom = result[:, half:, half:] = _inverse_triangles(lower[:, half:, half:])
    result[:, half:, :half] = -bottom @ (lower[:, half:, :half] @ top)
    return result


@dataclass(frozen=True, eq=False)
class Gaussian:
    """What the two forms of covariance share."""

    mean: Array
    scales: Array
    """Each entry's standard deviation."""

    def groups(self, gaps: Array) -> Iterator[Group]:
        raise NotImplementedError

    def fill_standardised(self, rows: Array, gaps: Array) -> None:
        """Replace the zeros in the gaps by their expected values."""
        raise NotImplementedError

    def error_roots(self, group: Group) -> Array:
        """Return, for each pattern, rows R such that ``RᴴR`` is its errors' covariance."""
        raise NotImplementedError

    def standardised(self, rows: Array, gaps: Array) -> Array:
        standard = rows - self.mean
        standard *= inverse_scales(self.scales)
        np.put(standard, np.flatnonzero(gaps), 0)
        return standard

    def filled(self, rows: Array, gaps: Array) -> Array:
        """Return rows with their expected values in the gaps, and the others untouched."""
        standard = self.standardised(rows, gaps)
        self.fill_standardised(standard, gaps)
        return np.where(gaps, standard * self.scales + self.mean, rows)

    def variances(self, gaps: Array) -> Array:
        """Return the squared error to expect of each filled value, and zero elsewhere."""
        variances = np.zeros(gaps.shape)
        for group in self.groups(gaps):
            variances[group.cells] = squares(self.error_roots(group)).sum(axis=1, keepdims=True)
        return variances

    def surprise(self, rows: Array, gaps: Array) -> Array | float:
        """Return a column of factors on each row's variances, where the model is too simple."""
        return 1.0

    def variances_through(self, gaps: Array, linear: Callable[[Array], Array], size: int) -> Array:
        """Return the squared error that filling adds to the ``size`` outputs of a linear map."""
        variances = np.zeros((len(gaps), size))
        for group in self.groups(gaps):
            (rows, columns), roots = group, self.error_roots(group)
            step = max(1, 2**21 // (roots.shape[1] * max(size, gaps.shape[1])))
            for part in (slice(start, start + step) for start in range(0, len(roots), step)):
                errors = np.zeros((*roots[part].shape[:2], gaps.shape[1]), roots.dtype)
                np.put_along_axis(errors, columns[part, None, :], roots[part], axis=2)
                mapped = linear(errors.reshape(-1, gaps.shape[1])).reshape(len(errors), -1, size)
                variances[rows[part]] = squares(mapped).sum(axis=1, keepdims=True)
        return variances


@dataclass(frozen=True, eq=False)
class Dense(Gaussian):
    """Any covariance, as its inverse."""

    precision: Array
    inflation: Array | None = None
    """How far each entry's squared error on new samples exceeds that on the model's own."""
    sandwich: Array | None = None
    """``P S P``, where a prior has moved the covariance ``P⁻¹`` away from the samples' own, S."""

    def groups(self, gaps: Array) -> Iterator[Group]:
        return grouped(gaps, lambda count: count**2)

    def fill_standardised(self, rows: Array, gaps: Array) -> None:
        pull = rows @ self.precision
        for group in self.groups(gaps):
            blocks = self.precision.take(group.pairs(len(self.mean)))
            rows[group.cells] = -np.linalg.solve(blocks.mT, pull[group.cells].mT).mT

    def residuals(self, rows: Array) -> Array:
        """Return what the other entries leave of each, in rows that the model was fitted to."""
        units = self.scales / self.precision.diagonal().real
        units = units if self.inflation is None else units * np.sqrt(self.inflation)
        return (rows - self.mean) * inverse_scales(self.scales) @ self.precision * units

    def conditioned(self, group: Group) -> tuple[Array, Array]:
        """Return each pattern's ``P_mm⁻¹``, and the covariance of its standardised errors."""
        pairs = group.pairs(len(self.mean))
        errors = inverses = _inverses(self.precision.take(pairs))
        if self.sandwich is not None:
            errors = inverses @ self.sandwich.take(pairs) @ inverses
        if self.inflation is None:
            return inverses, errors
        # No error grows past the entry's own spread, which the mean alone would leave.
        room = 1 / np.maximum(errors.diagonal(0, 1, 2).real, 1e-30)
        widening = np.sqrt(np.maximum(np.minimum(self.inflation[group.columns], room), 1))
        return inverses, errors * widening[:, :, None] * widening[:, None, :]

    def error_roots(self, group: Group) -> Array:
        _, errors = self.conditioned(group)
        try:
            roots = np.linalg.cholesky(errors)
        except np.linalg.LinAlgError:  # Few samples leave the sandwich singular.
            values, vectors = np.linalg.eigh(errors)
            roots = vectors * np.sqrt(np.maximum(values, 0))[:, None, :]
        return adjoints(roots) * self.scales[group.columns][:, None, :]


@dataclass(frozen=True, eq=False)
class LowRank(Gaussian):
    """The covariance ``factorsᴴ factors + diag(residual)``, for samples too wide for a square."""

    factors: Array
    residual: Array
    count: Array | None = None
    """One number: how many independent samples made the factors, if samples did."""

    @cached_property
    def _whitened(self) -> Array:
        """One row for each entry, since patterns pick entries."""
        return np.ascontiguousarray(adjoint(self.factors / np.sqrt(self.residual)))

    @cached_property
    def _information(self) -> Array:
        return adjoint(self._whitened) @ self._whitened

    def groups(self, gaps: Array) -> Iterator[Group]:
        height = len(self.factors) + _PROBES
        return grouped(gaps, lambda count: height * (count + height))

    def _precisions(self, columns: Array) -> Array:
        """Return the precision of the factors' weights, given the entries outside each pattern."""
        size, identity = len(self.mean), np.eye(len(self.factors))
        if 2 * columns.shape[1] <= size:
            lost = self._whitened[columns]
            return identity + self._information - adjoints(lost) @ lost
        is_known = np.ones((len(columns), size), bool)
        np.put_along_axis(is_known, columns, False, axis=1)
        kept = self._whitened[np.nonzero(is_known)[1].reshape(len(columns), -1)]
        return identity + adjoints(kept) @ kept

    def weights(self, rows: Array, gaps: Array) -> Array:
        """Return each standardised row's expected weights on the factors. Gaps hold zeros."""
        weights = rows @ (self._whitened / np.sqrt(self.residual)[:, None])
        whole = ~gaps.any(axis=1)
        precision = np.eye(len(self.factors)) + self._information
        weights[whole] = np.linalg.solve(precision.T, weights[whole].T).T
        for members, columns in self.groups(gaps):
            weights[members] = np.linalg.solve(self._precisions(columns).mT, weights[members].mT).mT
        return weights

    def fill_standardised(self, rows: Array, gaps: Array) -> None:
        np.copyto(rows, self.weights(rows, gaps) @ self.factors, where=gaps)

    def error_roots(self, group: Group) -> Array:
        columns = group.columns
        spread = np.sqrt(self.residual[columns]) * self.scales[columns]
        whitening = _inverse_triangles(np.linalg.cholesky(self._precisions(columns)))
        shared = whitening @ adjoints(self._whitened[columns] * spread[:, :, None])
        return np.concatenate([shared, probes(columns.shape[1]) * spread[:, None, :]], axis=1)

    def surprise(self, rows: Array, gaps: Array) -> Array:
        # What the factors leave is seldom independent from entry to entry, or of one size in all
        # samples. So hide known values under the row's own gaps, moved along, and see how it does.
        size = len(self.mean)
        trust = np.roll(gaps, size // 2 + math.isqrt(size) // 3, axis=1).astype(float)
        trust[:, :: max(size // _PROBES, 2)] += 1 / 8  # These decide only where gaps are few.
        trust *= ~gaps & gaps.any(axis=1, keepdims=True)
        both, weights = gaps | (trust > 0), trust * inverse_scales(self.scales) ** 2
        errors = squares(np.where(trust > 0, self.filled(rows, both) - rows, 0))
        measured, expected = ((each * weights).sum(1) for each in (errors, self.variances(both)))
        ratio = measured * inverse_scales(expected)
        return np.maximum(self._as_if_new(ratio, rows, gaps), 1)[:, None]

    def _as_if_new(self, ratio: Array, rows: Array, gaps: Array) -> Array:
        """Correct that ratio for rows that helped to make the factors.

        With leverage h, such a row shows only (1 - h)² of its squared error. That small residual
        also tells it from a new row, since the model keeps no record of its samples.
        """
        if self.count is None:
            return ratio
        standard, known = self.standardised(rows, gaps), ~gaps & (self.scales > 0)
        weights = self.weights(standard, gaps)
        shown = (squares(standard - weights @ self.factors) * known).sum(axis=1)
        shown *= inverse_scales(known @ self.residual)
        leverage = np.minimum(squares(weights).sum(axis=1) / self.count, _MOST_LEVERAGE)
        corrected = ratio / np.clip(shown, (1 - _MOST_LEVERAGE) ** 2, (1 - leverage) ** 2)
        # Nor can it show the errors of the factors, which rest on the known share of the samples.
        least = np.count_nonzero(self.scales) * inverse_scales(known.sum(axis=1, dtype=float))
        is_training = shown < 1 - len(self.factors) / self.count
        return np.where(
            is_training, np.maximum(corrected, np.minimum(least, _MOST_DILUTION)), ratio
        )
