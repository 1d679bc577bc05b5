"""The test error, measured on folds whose moments were kept apart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._data.samples import Batch, Samples
from rankmap._fit.least_squares import LeastSquares, Rows, Spectrum
from rankmap._linalg.tolerances import FEW_DIGITS
from rankmap._maps.filters import Filter
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.ranks import errors_by_rank
from rankmap._moments.folds import Fold, gather_folds
from rankmap._moments.scatter import SquareRoot
from rankmap._moments.statistics import Statistics

_FOLDS = 10
_TILT = 1e-5
"""Far above rounding, and far below any real difference between two groups' spreads."""


def replicate_folds(statistics: Statistics) -> tuple[Fold, ...]:
    """Return folds of the kept rows that keep replicates together, or none if there are none."""
    if (kept := statistics.examples) is None:
        return ()
    # Folds of a small share of the items would choose the settings for too few samples.
    if not statistics.independent_count / 2 <= statistics.groups.max() + 1 < len(kept):
        return ()
    inputs, targets = np.hsplit(rows := kept.rows(), [statistics.inputs])
    batch = Batch.of(Samples.of(inputs, "X"), Samples.of(targets, "y"), kept.weights)
    # Groups are dealt out by their targets' spread, since hashes change with units and rounding.
    # A slight tilt by every column breaks the ties of discrete targets.
    scores = (rows - rows.mean(axis=0)) * inverse_scales(rows.std(axis=0))
    tilt = _TILT * scores.real @ np.cos(np.cumsum(scores.any(axis=0)) ** 2)
    spread = np.bincount(statistics.groups, column_squares(scores[:, statistics.inputs :].T) + tilt)
    which = np.argsort(np.argsort(spread, kind="stable"))[statistics.groups] % _FOLDS
    splits = [(np.flatnonzero(which != n), np.flatnonzero(which == n)) for n in np.unique(which)]
    return gather_folds(batch, splits)[1]


@dataclass(frozen=True, eq=False)
class _Fold:
    """A regression on some samples, and the square root of the others' sums about its origin."""

    spectrum: Spectrum
    held_out: Rows

    @cached_property
    def _whitened(self) -> Array:
        svd = self.spectrum.svd
        return self.held_out.inputs @ adjoint(svd.right.dense()) / svd.values

    def less(self, passthrough: Filter) -> _Fold:
        inputs, targets, rest = self.held_out
        passed = passthrough(self.spectrum.problem.in_units(inputs))
        return _Fold(self.spectrum.less(passthrough), Rows(inputs, targets - passed, rest))

    def by_target(self, ridge: float, columns: Array | slice = slice(None)) -> Array:
        weights = self.spectrum.filters(ridge)[0][:, None] * self.spectrum.coordinates[:, columns]
        _, targets, rest = self.held_out
        rest = np.broadcast_to(rest, targets.shape[1])[columns]
        return column_squares(targets[:, columns] - self._whitened @ weights) + rest

    def leverage(self, ridge: float) -> float:
        """Return the sum of ``xᴴ (ZᴴZ + ridge)⁻¹ x`` over the held-out samples."""
        along, power = column_squares(self._whitened), self.spectrum.svd.values**2
        away = max(column_squares(self.held_out.inputs).sum() - along @ power, 0.0)
        return float(along @ self.spectrum.filters(ridge)[0] + away / ridge)

    def by_rank(self, ridge: float) -> Array:
        svd, kept = self.spectrum.whitened_svd(ridge), self.spectrum.filters(ridge)[0]
        codes = (self._whitened * np.sqrt(kept)) @ (svd.left * svd.values)
        errors = errors_by_rank(codes, self.held_out.targets, svd.right.dense())
        return errors + np.sum(self.held_out.residual_squares)

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        inputs, targets, fitted = self._whitened, self.held_out.targets, self.spectrum.coordinates
        fixed = float(np.sum(self.held_out.residual_squares))
        if rank is not None:
            decoder = self.spectrum.whitened_svd(anchor).right[:rank].dense()
            fitted, inside = fitted @ adjoint(decoder), targets @ adjoint(decoder)
            fixed, targets = fixed + column_squares(targets - inside @ decoder).sum(), inside
        # The error is a quadratic form in the filters, so all ridges cost one product.
        kept, total = self.spectrum.filters(ridges)[0], column_squares(targets).sum()
        linear = ((adjoint(inputs) @ targets) * fitted.conj()).sum(axis=1).real
        quadratic = ((adjoint(inputs) @ inputs) * (fitted @ adjoint(fitted)).T).real
        errors = total - 2 * kept @ linear + ((kept @ quadratic) * kept).sum(axis=1)
        for index in np.flatnonzero(errors < FEW_DIGITS * total):  # Here that form cancels.
            errors[index] = column_squares(targets - (inputs * kept[index]) @ fitted).sum()
        return errors + fixed


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Cross-validation on explicit folds."""

    folds: list[_Fold]
    count: float
    """The held-out samples' total weight."""
    samples: float
    """How many of them are independent."""
    weight: float
    """That of one independent sample."""
    judges: Array
    """Targets whose log errors choose the ridge, whatever their units. If none, the sum does."""
    least_share = 0.0

    @classmethod
    def of(
        cls,
        folds: Sequence[Fold],
        whole: LeastSquares,
        affine: bool,
        statistics: Statistics,
        samples: float,
        are_given: bool,
    ) -> CrossValidation:
        # A subset of the samples is weighted up, so that a ridge means the same as for them all.
        factor = 1 if are_given else statistics.count / (folds[0].train.count + folds[0].test.count)
        posed = []
        for fold in folds:
            train, test = fold if factor == 1 else (each.weighted(factor) for each in fold)
            shift = math.sqrt(test.count) * (test.mean - affine * train.mean)
            held_out = Rows.of(test.scatter.root() + SquareRoot.of(shift[None], test.inputs))
            spectrum = LeastSquares.of(train, affine).scaled(whole.input_scales).spectrum
            posed.append(_Fold(spectrum, held_out.scaled(whole.input_scales, None)))
        count = factor * sum(test.count for _, test in folds)
        share = min(count / statistics.count, 1.0)
        weight = statistics.count / statistics.independent_count
        return cls(
            posed, count, share * samples, weight, whole.some_targets()[: 0 if are_given else None]
        )

    @property
    def full_rank(self) -> int:
        return max(min(fold.spectrum.projected.shape) for fold in self.folds)

    def less(self, passthrough: Filter) -> CrossValidation:
        return replace(self, folds=[fold.less(passthrough) for fold in self.folds])

    def scores(self, ridges: Array) -> tuple[Array, Array]:
        if len(self.judges):
            found = [
                [fold.by_target(ridge, self.judges) for fold in self.folds] for ridge in ridges
            ]
            totals = np.sum(found, axis=1)
        else:
            totals = self.by_ridge(ridges, None, 0.0)[:, None]
        errors = np.log(np.maximum(totals, np.finfo(float).tiny)).mean(axis=1)
        return errors, errors

    def uncertainty(self, ridge: float) -> tuple[float, float, float]:
        """Return the ridge in effect, a new sample's leverage, and the estimate's freedom."""
        spectra = [fold.spectrum.svd for fold in self.folds if len(fold.spectrum.svd.values)]
        # With no ridge, an input's distance from the samples' span counts as their weakest axis.
        ridge = ridge or min((svd.values[-1] ** 2 for svd in spectra), default=1.0)
        total = sum(fold.leverage(ridge) for fold in self.folds)
        return ridge, self.weight * total / self.count + 1 / max(self.samples, 1), self.samples - 1

    def by_target(self, ridge: float) -> Array:
        return np.sum([fold.by_target(ridge) for fold in self.folds], axis=0) / self.count

    def by_rank(self, ridge: float) -> Array:
        curves = [fold.by_rank(ridge) for fold in self.folds]
        length = max(map(len, curves))
        padded = [np.pad(curve, (0, length - len(curve)), mode="edge") for curve in curves]
        return np.sum(padded, axis=0) / self.count

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        curves = [fold.by_ridge(ridges, rank, anchor) for fold in self.folds]
        return np.sum(curves, axis=0) / self.count
