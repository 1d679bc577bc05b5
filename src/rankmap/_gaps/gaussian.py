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
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, adjoint, squares
from rankmap._gaps.patterns import Group, grouped
from rankmap._maps.inversion import inverse_scales

_PROBES = 128


def adjoints(matrices: Array) -> Array:
    return (matrices.conj() if matrices.dtype.kind == "c" else matrices).mT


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

    def error_variances(self, group: Group) -> Array:
        """Return, for each pattern, the diagonal of that covariance."""
        return squares(self.error_roots(group)).sum(axis=1)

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
            variances[group.cells] = self.error_variances(group)[:, None, :]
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

    def error_covariances(self, pairs: Array, columns: Array, inverses: Array) -> Array:
        """Return the standardised errors' covariance for each pattern, given its ``P_mm⁻¹``."""
        errors = inverses
        if self.sandwich is not None:
            errors = inverses @ self.sandwich.take(pairs) @ inverses
        if self.inflation is None:
            return errors
        # No error grows past the entry's own spread, which the mean alone would leave.
        room = 1 / np.maximum(errors.diagonal(0, 1, 2).real, 1e-30)
        widening = np.sqrt(np.maximum(np.minimum(self.inflation[columns], room), 1))
        return errors * widening[:, :, None] * widening[:, None, :]

    def _errors(self, group: Group) -> Array:
        pairs = group.pairs(len(self.mean))
        return self.error_covariances(
            pairs, group.columns, np.linalg.inv(self.precision.take(pairs))
        )

    def error_variances(self, group: Group) -> Array:
        return np.abs(self._errors(group).diagonal(0, 1, 2)) * self.scales[group.columns] ** 2

    def error_roots(self, group: Group) -> Array:
        errors = self._errors(group)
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
        columns, count = group.columns, group.columns.shape[1]
        spread = np.sqrt(self.residual[columns]) * self.scales[columns]
        whitening = np.linalg.inv(np.linalg.cholesky(self._precisions(columns)))
        shared = whitening @ adjoints(self._whitened[columns] * spread[:, :, None])
        # Beyond _PROBES gaps, their own errors share rows, with random signs. That keeps each
        # variance exact, and the covariances right on average.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], count)
        own = np.zeros((len(columns), min(count, _PROBES), count))
        own[:, np.arange(count) % _PROBES, np.arange(count)] = signs * spread
        return np.concatenate([shared, own], axis=1)

    def surprise(self, rows: Array, gaps: Array) -> Array:
        # What the factors leave is seldom independent from entry to entry, or of one size in all
        # samples. So hide known values under the row's own gaps, moved along, and see how it does.
        size = len(self.mean)
        hidden = np.roll(gaps, size // 2 + math.isqrt(size) // 3, axis=1)
        hidden[:, :: max(size // _PROBES, 2)] = True
        hidden &= ~gaps & gaps.any(axis=1, keepdims=True)
        both, weights = gaps | hidden, hidden * inverse_scales(self.scales) ** 2
        errors = squares(np.where(hidden, self.filled(rows, both) - rows, 0))
        measured, expected = ((each * weights).sum(1) for each in (errors, self.variances(both)))
        return np.maximum(measured * inverse_scales(expected), 1)[:, None]


class RealParts(NamedTuple):
    """Complex rows, under a model of their real and imaginary parts in turn."""

    model: Gaussian

    def filled(self, rows: Array, gaps: Array) -> Array:
        return _joined(self.model.filled(_split(rows), gaps.repeat(2, axis=1)))

    def variances(self, gaps: Array) -> Array:
        parts = self.model.variances(gaps.repeat(2, axis=1))
        return parts[:, ::2] + parts[:, 1::2]

    def surprise(self, rows: Array, gaps: Array) -> Array | float:
        return self.model.surprise(_split(rows), gaps.repeat(2, axis=1))

    def variances_through(self, gaps: Array, linear: Callable[[Array], Array], size: int) -> Array:
        gaps = gaps.repeat(2, axis=1)
        return self.model.variances_through(gaps, lambda rows: linear(_joined(rows)), size)


def _split(rows: Array) -> Array:
    return np.ascontiguousarray(rows, complex).view(float)


def _joined(rows: Array) -> Array:
    return np.ascontiguousarray(rows).view(complex)
