"""What a fit knows about its own errors. Each part is worked out when it is first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._fit.gcv import GCV
from rankmap._fit.least_squares import times
from rankmap._fit.posed import Posed
from rankmap._linalg.svd import Product, truncated_svd
from rankmap._linalg.tolerances import SOLVE_RESOLUTION
from rankmap._maps.novelty import COMPONENTS, Novelty
from rankmap._maps.ranks import tail_sums

_LEVERAGE_SCALES = np.geomspace(1e6, 1e-3, 64)


@dataclass(frozen=True, eq=False)
class Diagnostics:
    posed: Posed
    rank: int | None
    inversion = None

    @cached_property
    def full_rank_variance(self) -> Array:
        """The expected squared error of each output, on new samples, at full rank."""
        raise NotImplementedError

    @cached_property
    def expected_curve(self) -> Array:
        """The expected squared error of a new sample, at every rank."""
        raise NotImplementedError

    @cached_property
    def risk_curve(self) -> Array:
        return self.posed.risk_curve

    @cached_property
    def error_pattern(self) -> Array:
        """How the error at the fitted rank is spread over the outputs, up to a factor."""
        if self.rank is None:
            return self.full_rank_variance
        _, drops, decoder = self.posed.risk_by_rank
        lost = np.maximum(drops[self.rank :], 0) / self.posed.statistics.count
        return self.full_rank_variance + lost @ squares(decoder[self.rank :].dense())

    @cached_property
    def novelty(self) -> Novelty:
        problem, statistics = self.posed.least_squares, self.posed.statistics
        samples, noise = statistics.independent_count, self.posed.ridge_is_noise * self.posed.ridge
        power = (problem.input_squares + noise) / statistics.count
        typical = np.median(power[power > 0]) if power.any() else 1.0
        is_table = len(statistics.spaces[0].shape) == 1  # Its columns may differ in units.
        scales = np.where(is_table & (power > 0), power, typical) ** -0.5
        wanted = int(min(COMPONENTS, len(power), max(samples // 4, 1)))
        if is_table:
            svd, unit = truncated_svd(Product(problem.rows.inputs * scales), wanted), 1.0
        else:  # One scale for all entries leaves the axes as they are.
            svd, unit = problem.spectrum.svd.leading(wanted), scales[0]
        axes = svd.right.dense(copy=True)
        variances = (
            (unit * svd.values) ** 2 + squares(axes) @ scales**2 * noise
        ) / statistics.count
        total = float(power @ scales**2)
        # Axes fitted to few samples leave more of a new sample than of those samples.
        inflation = (samples + len(variances)) / max(samples - len(variances) - 1, 1)
        outside = max(total - variances.sum(), 1e-10 * total, 1e-30) * inflation
        return Novelty(times(scales, problem.input_scales), axes, np.append(variances, outside))


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedPairs(Posed):
    test_error: GCV


class PairDiagnostics(Diagnostics):
    posed: PosedPairs

    @cached_property
    def full_rank_variance(self) -> Array:
        return self.posed.test_error.by_target(self.posed.ridge)

    @cached_property
    def expected_curve(self) -> Array:
        return self.posed.test_error.by_rank(self.posed.ridge)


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


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedSignal(Posed):
    sample_weights: Array | None = None
    """The weight of each leading row that comes from the samples. None means all, at weight one."""
    noise_rows: int = 0
    """The number of trailing rows that hold correlated noise."""


class SignalDiagnostics(Diagnostics):
    posed: PosedSignal

    @cached_property
    def _training_errors(self) -> tuple[Array, Array, float]:
        """The errors due to noise and to the samples, and one minus the samples' mean leverage."""
        # The samples are rows of a ridge regression, so leaving one out divides its residual by
        # one minus its leverage. The mean leverage stands in for each, as in generalised
        # cross-validation. The noise needs no such correction: its moments are known.
        posed, spectrum = self.posed, self.posed.least_squares.spectrum
        targets, svd = posed.least_squares.rows.targets, spectrum.svd
        weights = np.ones(len(targets)) if posed.sample_weights is None else posed.sample_weights
        weights = weights[weights > 0]
        least = SOLVE_RESOLUTION * svd.values[-1] ** 2 if len(svd.values) else 0.0
        kept, discarded = spectrum.filters(max(posed.ridge, least))
        left = (
            svd.left
            if len(svd.left) == len(targets)
            else targets @ svd.right.dense_adjoint() / svd.values
        )

        def residuals(part: slice) -> Array:
            return targets[part] - (left[part] * kept) @ spectrum.coordinates

        noise = bool(posed.ridge) * (kept * discarded) @ squares(spectrum.coordinates)
        noise += column_squares(residuals(slice(len(targets) - posed.noise_rows, None)))
        if not len(weights):  # The prior alone: its own error is all there is to go by.
            return noise, column_squares(residuals(slice(len(targets) - posed.noise_rows))), 1.0
        own = slice(len(weights))
        leverage = column_squares(left[own]) @ kept
        samples = max(posed.statistics.independent_count, np.ceil(leverage - 1e-9) + posed.affine)
        freedom = 1 - (posed.affine + leverage) / samples
        return noise, (1 / weights) @ squares(residuals(own)), freedom if freedom > 0 else 1.0

    @property
    def noise_error(self) -> float:
        return float(self._training_errors[0].sum()) / self.posed.statistics.count

    @cached_property
    def held_out_errors(self) -> Array:
        """The expected squared error of each output of a new sample, at full rank."""
        (noise, own, freedom), statistics = self._training_errors, self.posed.statistics
        return (
            noise + _left_out_inflation(freedom, statistics.unevenness) * own
        ) / statistics.count

    @cached_property
    def full_rank_variance(self) -> Array:
        # Few samples leave some outputs' errors far too small by chance. The covariance with its
        # prior spreads the error more evenly, so each output gets the larger of the two.
        held_out, spectrum = self.held_out_errors, self.posed.least_squares.spectrum
        discarded = spectrum.filters(self.posed.ridge)[1] @ squares(spectrum.coordinates)
        modelled = (spectrum.residual_squares + discarded) / self.posed.statistics.count
        return np.maximum(held_out, modelled * min(held_out.sum() / (modelled.sum() or 1.0), 1.0))

    @cached_property
    def expected_curve(self) -> Array:
        # At low rank the tail already holds most of what the samples' span misses.
        posed, statistics = self.posed, self.posed.statistics
        lost = tail_sums(posed.risk_by_rank.drops) / statistics.count
        uncapped = self.full_rank_variance.sum() + lost
        freedom = 1 - (np.arange(len(uncapped)) + posed.affine) / statistics.independent_count
        cap = np.divide(self.risk_curve, freedom**2, out=uncapped.copy(), where=freedom > 0.5)
        return np.minimum(uncapped, cap)
