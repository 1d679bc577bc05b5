"""The test error, measured on folds whose moments were kept apart."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._fit.least_squares import LeastSquares, Rows, Spectrum
from rankmap._linalg.tolerances import FEW_DIGITS
from rankmap._maps.ranks import errors_by_rank
from rankmap._moments.folds import Fold
from rankmap._moments.scatter import SquareRoot


@dataclass(frozen=True, eq=False)
class _Fold:
    """A regression on some samples, and the square root of the others' sums about its origin."""

    spectrum: Spectrum
    held_out: Rows

    @cached_property
    def _whitened(self) -> Array:
        svd = self.spectrum.svd
        return self.held_out.inputs @ adjoint(svd.right.dense()) / svd.values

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

    @classmethod
    def of(cls, folds: Sequence[Fold], affine: bool) -> CrossValidation:
        posed = []
        for train, test in folds:
            shift = math.sqrt(test.count) * (test.mean - affine * train.mean)
            held_out = Rows.of(test.scatter.root() + SquareRoot.of(shift[None], test.inputs))
            posed.append(_Fold(LeastSquares.of(train, affine).spectrum, held_out))
        return cls(posed, sum(test.count for _, test in folds))

    def by_rank(self, ridge: float) -> Array:
        curves = [fold.by_rank(ridge) for fold in self.folds]
        length = max(map(len, curves))
        padded = [np.pad(curve, (0, length - len(curve)), mode="edge") for curve in curves]
        return np.sum(padded, axis=0) / self.count

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        curves = [fold.by_ridge(ridges, rank, anchor) for fold in self.folds]
        return np.sum(curves, axis=0) / self.count
