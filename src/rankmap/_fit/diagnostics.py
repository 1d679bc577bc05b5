"""What a fit knows about its own errors. Each part is worked out when it is first asked for."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from rankmap._data.arrays import Array, column_squares, squares, weighted_squares
from rankmap._fit.factorise import Factorisation
from rankmap._fit.gcv import GCV
from rankmap._fit.least_squares import times
from rankmap._fit.leave_one_out import LeaveOneOut
from rankmap._fit.left_out import PosedSignal
from rankmap._fit.pairs import PosedPairs, PosedPassthrough
from rankmap._fit.posed import Posed
from rankmap._linalg.svd import Product, truncated_svd
from rankmap._linalg.tolerances import CENTRING_ERROR, FEW_DIGITS, GRAM_ROUNDING, SAFE_DIFFERENCE
from rankmap._maps.leverage import Leverage
from rankmap._maps.novelty import COMPONENTS, Novelty
from rankmap._maps.ranks import at_rank, tail_sums

_EXACT_LEVERAGE = 256
"""With more axes than this, the leverage keeps the leading ones and averages over the others."""
_COVERAGE = 0.975
_LITTLE_FREEDOM = 6.0


def _student_factor(freedom: float) -> float:
    """Return how much a variance must grow for 95% bars, if it rests on this much freedom."""
    # Real errors have heavier tails than a Gaussian, so their variance is known half as well.
    # With very little freedom, Student's own tails already allow for that.
    freedom = max(freedom / 2, min(freedom, _LITTLE_FREEDOM), 1.0)
    quantile = scipy.special.stdtrit(min(freedom, 1e15), _COVERAGE)
    return float(quantile / scipy.special.ndtri(_COVERAGE)) ** 2


@dataclass(frozen=True, eq=False)
class Diagnostics:
    posed: Posed
    rank: int | None
    found: Factorisation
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
    def leverage(self) -> Leverage:
        raise NotImplementedError

    @cached_property
    def expected_error(self) -> float:
        return at_rank(self.expected_curve, self.rank)

    @cached_property
    def quick_risk(self) -> float | None:
        """What the map leaves of the targets, with no need of the spectrum, unless that cancels."""
        if self.found.squares is None:
            return None
        posed, (residual, penalty, total) = self.posed, self.found.squares()
        left = residual + posed.ridge_is_noise * penalty
        is_safe = left >= SAFE_DIFFERENCE * total
        return (left + posed.omitted) / posed.statistics.count if is_safe else None

    @property
    def risk(self) -> float:
        risk = self.quick_risk
        return at_rank(self.risk_curve, self.rank) if risk is None else risk

    @cached_property
    def risk_curve(self) -> Array:
        curve = self.posed.risk_curve
        if (risk := self.quick_risk) is not None:  # The two ways differ in their last digits.
            rank = len(curve) - 1 if self.rank is None else min(self.rank, len(curve) - 1)
            curve[:rank], curve[rank:] = (
                np.maximum(curve[:rank], risk),
                np.minimum(curve[rank:], risk),
            )
            curve[rank] = risk
        return curve

    @property
    def known_risks(self) -> Array:
        return self.risk_curve

    @cached_property
    def error_pattern(self) -> Array:
        """How the error at the fitted rank is spread over the outputs, up to a factor."""
        if self.rank is None:
            return self.full_rank_variance
        _, drops, decoder = self.posed.risk_by_rank
        lost = np.maximum(drops[self.rank :], 0) / self.posed.statistics.count
        return self.full_rank_variance + weighted_squares(lost, decoder[self.rank :].dense())

    @cached_property
    def novelty(self) -> Novelty:
        problem, statistics = self.posed.least_squares, self.posed.statistics
        samples, noise = statistics.independent_count, self.posed.ridge_is_noise * self.posed.ridge
        power = (problem.input_squares + noise) / statistics.count
        if self.posed.is_real:  # Both parts of a complex input take one scale.
            power = power.reshape(-1, 2).mean(axis=1).repeat(2)
        typical = np.median(power[power > 0]) if power.any() else 1.0
        is_table = len(statistics.spaces[0].shape) == 1  # Its columns may differ in units.
        is_table = is_table or (problem.input_scales is not None and not noise)
        scales = np.where(is_table & (power > 0), power, typical) ** -0.5
        wanted = int(min(COMPONENTS, len(power), max(samples // 4, 1)))
        values, axes = self._scaled_axes(scales, wanted)
        variances = (values**2 + squares(axes) @ scales**2 * noise) / statistics.count
        total = float(power @ scales**2)
        # Axes fitted to few samples leave more of a new sample than of those samples.
        inflation = (samples + len(variances)) / max(samples - len(variances) - 1, 1)
        outside = max(total - variances.sum(), FEW_DIGITS * total, 1e-30) * inflation
        return Novelty(self._in_units(scales), self._as_given(axes), np.append(variances, outside))

    def _scaled_axes(self, scales: Array, count: int) -> tuple[Array, Array]:
        """Return the leading singular values and axes of the inputs times their scales."""
        problem = self.posed.least_squares
        if np.ptp(scales):
            svd, unit = truncated_svd(Product(problem.rows.inputs * scales), count), 1.0
        else:  # One scale for all entries leaves the axes as they are.
            svd, unit = problem.spectrum.svd.leading(count), scales[0]
        return unit * svd.values, svd.right.dense(copy=True)

    def _as_given(self, axes: Array) -> Array:
        return np.ascontiguousarray(axes).view(complex) if self.posed.is_real else axes

    def _in_units(self, scales: Array) -> Array:
        """Return scales for inputs as they come. A constant's gets that of a typical input."""
        scales = times(scales, self.posed.least_squares.input_scales)
        scales = scales[::2] if self.posed.is_real else scales
        return np.where(scales > 0, scales, np.median(scales[scales > 0]) if scales.any() else 1.0)

    def _leverage_by_novelty(self, typical: float, freedom: float) -> Leverage:
        """Return the leverage that is ``typical`` of new samples, and grows as their novelty."""
        scales, axes, variances = self.novelty
        is_complete = variances[-1] < SAFE_DIFFERENCE * variances.sum()
        shares = np.append(np.full(len(axes), 1 / max(len(axes), 1)), not is_complete)
        share = min(typical, 1.0) / (1 + min(typical, 1.0))  # Noise's own error never shrinks.
        weights = np.append(share * shares / (shares.sum() or 1.0) / variances, 1 - share)
        return Leverage(scales, axes, weights * _student_factor(freedom))


class PairDiagnostics(Diagnostics):
    posed: PosedPairs

    @cached_property
    def _uncertainty(self) -> tuple[float, float, float, float]:
        """A correction of the estimated error, and what `GCV.uncertainty` returns."""
        error, examples = self.posed.pairs.test_error, self.posed.statistics.examples
        correction, (ridge, typical, freedom) = 1.0, error.uncertainty(self.posed.ridge)
        if isinstance(error, GCV) and examples and np.ptp(examples.weights):
            correction, typical = LeaveOneOut(error, slice(None)).with_uneven_weights(ridge)
        return correction, ridge, typical, freedom

    @cached_property
    def full_rank_variance(self) -> Array:
        posed = self.posed
        # A target that follows exactly from the inputs still has a rounding error.
        size = posed.pairs.spectrum.target_squares / posed.statistics.count
        rounding = GRAM_ROUNDING**2 * size + (CENTRING_ERROR * abs(posed.output_mean)) ** 2
        return self._uncertainty[0] * posed.pairs.test_error.by_target(posed.ridge) + rounding

    @cached_property
    def expected_error(self) -> float:
        if self.rank is None:
            return float(self.full_rank_variance.sum())
        return at_rank(self.expected_curve, self.rank)

    @cached_property
    def expected_curve(self) -> Array:
        posed, pairs = self.posed, self.posed.pairs
        if not isinstance(posed, PosedPassthrough):
            return self._uncertainty[0] * pairs.test_error.by_rank(posed.ridge)
        lost = tail_sums(np.maximum(posed.risk_by_rank.drops, 0)) / posed.statistics.count
        if not posed.has_rest or pairs.plain is None:
            return self.expected_error + lost
        # The low-rank part alone does as well as a plain regression, and no worse than the mean.
        plain = pairs.plain.search(None)
        errors = pairs.plain.test_error.by_ridge(plain.ridges[[plain.best, -1]], None, 0.0)
        return errors[0] + (errors[1] - errors[0]) * lost / (lost[0] or 1.0)

    @cached_property
    def leverage(self) -> Leverage:
        """``1 + 1/n + xᴴ (ZᴴZ + ridge)⁻¹ x``, over its mean on the held-out samples."""
        posed, statistics = self.posed, self.posed.statistics
        svd, samples = posed.least_squares.spectrum.svd, statistics.independent_count
        _, ridge, typical, freedom = self._uncertainty
        size, power, weight = statistics.inputs, svd.values**2, statistics.count / samples
        count = len(power) if len(power) <= _EXACT_LEVERAGE else COMPONENTS
        along, base = weight / (power[:count] + ridge), 1 + posed.affine / samples
        if count < len(power):
            rest = typical + 1 - base - along @ power[:count] / statistics.count
            distance = power[count:].sum() / statistics.count * samples / max(samples - count, 1)
            away = max(rest / distance, along[-1])
        else:  # Samples to spare show that inputs stay in their span.
            is_limited = count < size and count + posed.affine >= samples and ridge > 0
            away = weight / ridge if is_limited else 0.0
        weights = np.append(along, [away, base]) / (1 + typical)
        # Held-out groups may lie far out. No input's error is below that of the training samples.
        trained = posed.pairs.spectrum.squares(posed.ridge)[0] / statistics.count
        least = min(trained / (self.full_rank_variance.sum() or 1.0), 1.0)
        if least > weights[-1]:
            weights *= (1 - least) / (1 - weights[-1])
            weights[-1] = least
        weights *= _student_factor(freedom)
        scales = times(np.ones(size), posed.least_squares.input_scales)
        return Leverage(scales, svd.right[:count].dense(copy=True), weights)


class SignalDiagnostics(Diagnostics):
    posed: PosedSignal

    @cached_property
    def _left_out(self) -> tuple[Array, float]:
        """Each output's held-out squared error at full rank, and a new sample's leverage."""
        posed = self.posed
        if posed.samples != 0 and posed.shrinkage < 1:
            residuals, leverage = posed.left_out(posed.ridge)
            return column_squares(residuals) + posed.noise_variance, leverage
        # The rows are a model alone, whose own error is all there is to go by.
        return self._modelled + posed.omitted / posed.statistics.count / len(self._modelled), 0.0

    @cached_property
    def _modelled(self) -> Array:
        spectrum = self.posed.least_squares.spectrum
        discarded = weighted_squares(spectrum.filters(self.posed.ridge)[1], spectrum.coordinates)
        return (spectrum.residual_squares + discarded) / self.posed.statistics.count

    def _evened(self, held_out: Array) -> Array:
        # Few samples leave some outputs' errors far too small by chance. The covariance with its
        # prior spreads the error more evenly, so each output gets the larger of the two.
        modelled = self._modelled * min(held_out.sum() / (self._modelled.sum() or 1.0), 1.0)
        return np.maximum(held_out, modelled) + self.posed.unmodelled

    @cached_property
    def full_rank_variance(self) -> Array:
        whole = self.posed.passthrough_variance
        return self._evened(self._left_out[0] if whole is None else whole)

    @cached_property
    def expected_error(self) -> float:
        if self.posed.passthrough is not None:
            return float(self.full_rank_variance.sum())
        return at_rank(self.expected_curve, self.rank)

    @cached_property
    def expected_curve(self) -> Array:
        posed, statistics = self.posed, self.posed.statistics
        lost = tail_sums(posed.risk_by_rank.drops) / statistics.count
        freedom = 1 - (np.arange(len(lost)) + posed.affine) / statistics.independent_count

        def on_new_samples(errors: Array) -> Array:
            """Axes that were fitted to the samples leave more of a new one than of those."""
            return np.divide(errors, freedom**2, out=np.full(len(lost), np.inf), where=freedom > 0)

        floor = self._evened(self._left_out[0]).sum()
        curve = floor + (lost if posed.shrinkage else on_new_samples(lost))
        has_replicates = statistics.independent_count < statistics.distinct
        spans = len(lost) > np.count_nonzero(posed.least_squares.input_squares)
        if spans or not has_replicates or posed.held_out:  # Else a twin has flattered the floor.
            curve[-1] = floor
        # At low rank the tail already holds most of what the samples' span misses.
        cap = on_new_samples(self.risk_curve + posed.unmodelled * len(self._modelled))
        return np.maximum(np.minimum.accumulate(np.minimum(curve, cap)), floor)

    @cached_property
    def leverage(self) -> Leverage:
        posed = self.posed
        freedom = posed.statistics.independent_count - posed.affine
        if self.rank is None and not (posed.ridge or posed.shrinkage or posed.noise_rows):
            # All the error lies outside the samples' span, where their weakest axes must tell it.
            gcv = GCV(posed.least_squares.spectrum, posed.statistics, posed.affine)
            freedom = gcv.uncertainty(0.0)[2]
        return self._leverage_by_novelty(self._left_out[1], freedom)
