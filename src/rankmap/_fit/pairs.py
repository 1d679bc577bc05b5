"""A regression on pairs, in one of the ways of posing it, with its estimate of the test error."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, squares
from rankmap._fit.cross_validation import CrossValidation, replicate_folds
from rankmap._fit.factorise import Factorisation, by_spectrum
from rankmap._fit.gcv import GCV
from rankmap._fit.least_squares import LeastSquares, Spectrum
from rankmap._fit.leave_one_out import LeaveOneOut
from rankmap._fit.posed import Posed, RiskByRank
from rankmap._fit.selection import Search, ridge_grid, search
from rankmap._linalg.svd import Product
from rankmap._linalg.tolerances import FEW_DIGITS
from rankmap._maps.filters import Filter
from rankmap._moments.gathered import Gathered
from rankmap._moments.kept import PLENTIFUL
from rankmap._moments.statistics import Statistics


@dataclass(frozen=True, eq=False)
class Pairs:
    problem: LeastSquares
    gathered: Gathered
    affine: bool
    targets: Statistics | None
    """The targets' own statistics."""
    passthrough: Filter | None = None
    """If given, the regression explains only what this filter of the inputs leaves."""
    plain: Pairs | None = None
    """The same pairs without that filter."""

    def passing(self, passthrough: Filter) -> Pairs:
        return replace(self, passthrough=passthrough, plain=self)

    @cached_property
    def spectrum(self) -> Spectrum:
        spectrum = self.problem.spectrum
        return spectrum if self.passthrough is None else spectrum.less(self.passthrough)

    @cached_property
    def test_error(self) -> GCV | CrossValidation:
        """Measured on folds where they are given or samples are replicated, and else estimated."""
        statistics = self.gathered.forward
        if self.plain and self.passthrough and isinstance(self.plain.test_error, CrossValidation):
            return self.plain.test_error.less(self.passthrough)
        if folds := self.gathered.folds or replicate_folds(statistics):
            samples = min(statistics.independent_count, self.gathered.groups or math.inf)
            are_given = bool(self.gathered.folds)
            return CrossValidation.of(
                folds, self.problem, self.affine, statistics, samples, are_given
            )
        targets = self.targets.about(self.affine)[1] if self.targets else None
        return GCV(self.spectrum, statistics, self.affine, targets)

    @property
    def are_scarce(self) -> bool:
        return self.gathered.forward.independent_count < PLENTIFUL * self.gathered.forward.inputs

    @property
    def are_clean(self) -> bool:
        """Say whether a linear map gives the targets to rounding, with samples to spare."""
        spectrum = self.spectrum
        is_exact = spectrum.residual_squares <= FEW_DIGITS * spectrum.target_squares
        samples = self.gathered.forward.independent_count
        return bool(is_exact.all()) and samples > len(spectrum.svd.values) + self.affine

    @cached_property
    def _ridges(self) -> Array:
        return ridge_grid(self.spectrum.svd.values)

    @cached_property
    def _corrections(self) -> Array | None:
        """Of the estimated log errors. They follow from the leverages, which no filter changes."""
        if self.plain:
            return self.plain._corrections
        if self.are_scarce and self.gathered.forward.examples and isinstance(self.test_error, GCV):
            return LeaveOneOut.of_some(self.test_error).corrections(self._ridges)
        return None

    def search(self, ridge: float | None) -> Search:
        samples = self.gathered.forward.independent_count
        if ridge is not None:
            return Search(np.array([ridge]), 0, 0.0, 0.0, np.zeros(1))
        return search(self.test_error, self._ridges, self._corrections, samples)


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedPairs(Posed):
    pairs: Pairs


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedPassthrough(PosedPairs):
    """The ridge pulls the map toward a filter of the input, and not toward zero."""

    @property
    def _filter(self) -> Filter:
        assert self.pairs.passthrough is not None
        return self.pairs.passthrough

    @property
    def has_rest(self) -> bool:
        """Whether too few samples leave part of the inputs' space unseen."""
        rank = len(self.pairs.spectrum.svd.values)
        is_limited = rank + self.affine >= self.statistics.independent_count
        return is_limited and rank < int(np.count_nonzero(self.least_squares.input_squares))

    @cached_property
    def _errors(self) -> Array:
        """The training errors along the inputs' axes."""
        spectrum = self.pairs.spectrum
        return spectrum.filters(self.ridge)[1][:, None] * spectrum.coordinates

    @cached_property
    def _fitted(self) -> Spectrum:
        """The regression of the fitted values. It needs no ridge, and gives the low-rank part."""
        spectrum = self.least_squares.spectrum
        return replace(spectrum, projected=Product(spectrum.coordinates - self._errors))

    def factorise(self, rank: int | None) -> Factorisation:
        found = by_spectrum(self._fitted, 0.0, rank, searched=True, dense=not self.has_rest)
        found = self.per_sample(found._replace(squares=None))
        if not self.has_rest:
            return found
        return found._replace(product=self.pairs.spectrum.factors(self.ridge), filter=self._filter)

    @cached_property
    def risk_by_rank(self) -> RiskByRank:
        spectrum, decoder = self.least_squares.spectrum, self._fitted.whitened_svd(0.0).right
        along = partial(lambda axes, rows: column_squares(rows @ axes), adjoint(decoder.dense()))
        floor = spectrum.residual_squares.sum() + squares(self._errors).sum() + self.omitted
        return RiskByRank(floor, along(spectrum.coordinates) - along(self._errors), decoder)

    def with_likely_offset(self) -> PosedPassthrough:
        """Discount as much of the difference of the means as chance explains (James–Stein).

        From a few pairs, that difference would otherwise add its own noise to every output.
        """
        gains = float(np.mean(self._filter.gains))
        posed = replace(self, chosen=self.chosen | {"passthrough": gains})
        difference = self.input_mean - self.output_mean
        if not difference.any():
            return posed
        rows, statistics = self.least_squares.rows, self.statistics
        inputs = self.least_squares.in_units(rows.inputs)

        def by_chance(step: Array, outputs: Array) -> Array:
            chance = squares(outputs - rows.targets).sum() + np.sum(rows.residual_squares)
            chance /= statistics.count * max(statistics.independent_count - 1, 1)
            return step * min(chance / (squares(step).sum() or 1.0), 1.0)

        # Under a gain far from one, inputs differ from targets by signal, which is no chance.
        shift = by_chance(
            self._filter(by_chance(difference, inputs)[None])[0], self._filter(inputs)
        )
        omitted = statistics.count * float(squares(shift).sum())
        return replace(posed, output_mean=self.output_mean + shift, omitted=omitted)
