"""What a fit knows about its own errors. Each part is worked out when it is first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._fit.selection import GCV
from rankmap._fit.solver import Regression
from rankmap._linalg.svd import Product, truncated_svd
from rankmap._maps.novelty import COMPONENTS, Novelty
from rankmap._maps.ranks import tail_sums
from rankmap._moments.scatter import Scatter
from rankmap._moments.statistics import Statistics

_LEVERAGE_SCALES = np.geomspace(1e6, 1e-3, 64)


class Ladder(NamedTuple):
    """The sum of squared errors at full rank, and what leaving out each direction adds."""

    floor: float
    drops: Array
    decoder: Product


@dataclass(eq=False)
class Assessor:
    """The part of an assessment that every kind of fit shares."""

    regression: Regression
    ridge: float
    statistics: Statistics
    affine: bool
    input_scales: Array | float = 1.0
    rank: int | None = None

    @property
    def count(self) -> float:
        return self.statistics.count

    @property
    def independent_count(self) -> float:
        return self.statistics.independent_count

    @cached_property
    def ladder(self) -> Ladder:
        raise NotImplementedError

    @cached_property
    def full_rank_variance(self) -> Array:
        """The expected squared error of each output, on new samples, at full rank."""
        raise NotImplementedError

    @property
    def input_noise(self) -> float:
        """The white sum of squares that real inputs have beyond the regression's rows."""
        return 0.0

    @cached_property
    def risk_curve(self) -> Array:
        return (self.ladder.floor + tail_sums(self.ladder.drops)) / self.count

    @cached_property
    def expected_curve(self) -> Array:
        """The expected squared error of a new sample, at every rank."""
        return self.full_rank_variance.sum() + tail_sums(self.ladder.drops) / self.count

    @cached_property
    def error_pattern(self) -> Array:
        """How the error at the fitted rank is spread over the outputs, up to a factor."""
        if self.rank is None:
            return self.full_rank_variance
        _, drops, decoder = self.ladder
        unused = decoder[self.rank :].mixed(np.sqrt(np.maximum(drops[self.rank :], 0) / self.count))
        return self.full_rank_variance + column_squares(unused.dense())

    @cached_property
    def novelty(self) -> Novelty:
        rows, samples = self.regression.rows.inputs, self.independent_count
        power = (column_squares(rows) + self.input_noise) / self.count
        typical = np.median(power[power > 0]) if power.any() else 1.0
        is_table = len(self.statistics.spaces[0].shape) == 1  # Its columns may differ in units.
        scales = np.where(is_table & (power > 0), power, typical) ** -0.5
        wanted = int(min(COMPONENTS, len(power), max(samples // 4, 1)))
        if is_table:
            axes, unit = truncated_svd(Product(rows * scales), wanted), 1.0
        else:  # One scale for all entries leaves the axes as they are.
            axes, unit = self.regression.spectrum.leading(wanted), scales[0]
        directions = axes.right.dense(copy=True)
        noise = squares(directions) @ scales**2 * self.input_noise
        variances = ((unit * axes.values) ** 2 + noise) / self.count
        total = float(power @ scales**2)
        # SVD fitted to few samples leave more of a new sample than of those samples.
        inflation = (samples + len(variances)) / max(samples - len(variances) - 1, 1)
        outside = max(total - variances.sum(), 1e-10 * total, 1e-30) * inflation
        return Novelty(scales * self.input_scales, directions, np.append(variances, outside))


@dataclass(eq=False)
class PairAssessor(Assessor):
    """For a fit from pairs, whose ridge is a penalty and no part of the error."""

    targets: Scatter | None = None

    @cached_property
    def criterion(self) -> GCV:
        counts = self.count, self.independent_count
        return GCV(self.regression, *counts, self.affine, self.targets)

    @cached_property
    def ladder(self) -> Ladder:
        regression = self.regression
        discarded = regression.filters(self.ridge)[1]
        floor = regression.unexplained.sum() + discarded**2 @ column_squares(
            regression.coordinates.T
        )
        axes = regression.split(self.ridge)
        return Ladder(floor, (1 + discarded) @ squares(axes.left) * axes.values**2, axes.right)

    @cached_property
    def full_rank_variance(self) -> Array:
        return self.criterion.by_target(self.ridge)

    @cached_property
    def expected_curve(self) -> Array:
        return self.criterion.by_rank(self.ridge)


def _weighted_squares(weights: Array, regression: Regression) -> Array:
    coordinates = regression.coordinates
    return np.einsum("i,ij,ij->j", weights, coordinates, coordinates.conj()).real


def _left_out_inflation(freedom: float, unevenness: float) -> float:
    """Return how much leaving samples out multiplies their squared residuals.

    ``freedom`` is one minus their mean leverage. A sample of loudness τ has leverage
    ``γτ / (1 + γτ)``, so loud ones hide the most. τ is taken to have a gamma distribution.
    """
    if unevenness == 1:
        return freedom**-2
    loudness = scipy.special.gammaincinv(1 / (unevenness - 1), np.arange(0.5, 16) / 16)
    loudness = np.maximum(loudness / loudness.mean(), 1e-3)
    shares = 1 / (1 + _LEVERAGE_SCALES[:, None] * loudness)
    excess = shares.mean(axis=1) ** 2 / (shares**2 @ loudness / loudness.sum())
    return float(np.interp(freedom, shares.mean(axis=1), excess)) / freedom**2


@dataclass(eq=False)
class SignalAssessor(Assessor):
    """For a fit from clean samples, whose ridge is the noise on the observations."""

    sample_weights: Array | None = None
    """The weight of each leading row that comes from the samples. None means all, at weight one."""
    noise_rows: int = 0
    """The number of trailing rows that hold correlated noise."""
    omitted: float = 0.0

    @property
    def input_noise(self) -> float:
        return self.ridge

    @cached_property
    def ladder(self) -> Ladder:
        regression = self.regression
        axes = regression.split(self.ridge)
        floor = regression.unexplained.sum() + self.omitted
        if self.ridge:
            floor += regression.filters(self.ridge)[1] @ column_squares(regression.coordinates.T)
        return Ladder(floor, axes.values**2, axes.right)

    @cached_property
    def _training_errors(self) -> tuple[Array, Array, float]:
        """The errors due to noise and to the samples, and one minus the samples' mean leverage."""
        # The samples are rows of a ridge regression, so leaving one out divides its residual by
        # one minus its leverage. The mean leverage stands in for each, as in generalised
        # cross-validation. The noise needs no such correction: its moments are known.
        regression, spectrum = self.regression, self.regression.spectrum
        targets, coordinates = regression.rows.targets, regression.coordinates
        weights = np.ones(len(targets)) if self.sample_weights is None else self.sample_weights
        weights = weights[weights > 0]
        least = 1e-7 * spectrum.values[-1] ** 2 if len(spectrum.values) else 0.0
        kept, discarded = regression.filters(max(self.ridge, least))

        def residuals(part: slice) -> Array:
            return targets[part] - (spectrum.left[part] * kept) @ coordinates

        noise = _weighted_squares(kept * discarded, regression)
        noise *= bool(self.ridge)
        noise += column_squares(residuals(slice(len(targets) - self.noise_rows, None)))
        if not len(weights):  # The prior alone: its own error is all there is to go by.
            return noise, column_squares(residuals(slice(len(targets) - self.noise_rows))), 1.0
        own = slice(len(weights))
        leverage = column_squares(spectrum.left[own]) @ kept
        samples = max(self.independent_count, np.ceil(leverage - 1e-9) + self.affine)
        freedom = 1 - (self.affine + leverage) / samples
        return noise, (1 / weights) @ squares(residuals(own)), freedom if freedom > 0 else 1.0

    @property
    def noise_error(self) -> float:
        """The squared error that the noise causes at full rank."""
        return float(self._training_errors[0].sum()) / self.count

    @cached_property
    def held_out_errors(self) -> Array:
        """The expected squared error of each output of a new sample, at full rank."""
        noise, own, freedom = self._training_errors
        return (noise + _left_out_inflation(freedom, self.statistics.unevenness) * own) / self.count

    @cached_property
    def full_rank_variance(self) -> Array:
        # Few samples leave some outputs' errors far too small by chance. The covariance with its
        # prior spreads the error more evenly, so each output gets the larger of the two.
        held_out, regression = self.held_out_errors, self.regression
        discarded = regression.filters(self.ridge)[1]
        modelled = (regression.unexplained + _weighted_squares(discarded, regression)) / self.count
        return np.maximum(held_out, modelled * min(held_out.sum() / (modelled.sum() or 1.0), 1.0))

    @cached_property
    def expected_curve(self) -> Array:
        # At low rank the tail already holds most of what the samples' span misses.
        uncapped = self.full_rank_variance.sum() + tail_sums(self.ladder.drops) / self.count
        freedom = 1 - (np.arange(len(uncapped)) + self.affine) / self.independent_count
        cap = np.divide(self.risk_curve, freedom**2, out=uncapped.copy(), where=freedom > 0.5)
        return np.minimum(uncapped, cap)
