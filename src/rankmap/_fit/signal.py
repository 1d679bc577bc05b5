"""Clean samples with the smooth prior mixed in, and the check that the prior does no harm."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, column_squares
from rankmap._data.memory import require_memory
from rankmap._fit.assessment import SignalAssessor
from rankmap._fit.prior import with_prior
from rankmap._fit.solver import Regression, Rows
from rankmap._fit.spikes import without_noise
from rankmap._maps.ranks import Rank
from rankmap._moments.statistics import Statistics

Forward: TypeAlias = Callable[[Array], Array]
"""A linear operator, acting on flat rows."""

_TRIAL_MODES = 512


@dataclass(frozen=True, eq=False)
class Signal:
    statistics: Statistics
    affine: bool
    rows: Array
    """The weighted samples, followed by the prior's weighted modes."""
    images: Array
    """The rows after the operator, or the rows themselves."""
    image_mean: Array
    samples: int
    shrinkage: float
    omitted: float
    unevenness: float

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        rows: Array,
        forward: Forward | None,
        rank: Rank,
        affine: bool,
        shrinkage: float | None,
    ) -> Signal:
        """Mix the prior into centred rows. A shrinkage of None is the likeliest one."""
        if shrinkage is None:
            statistics.require_frequencies("shrinkage")
        limit = rank if isinstance(rank, int) else None
        mixed, *prior = with_prior(rows, statistics, shrinkage, limit)
        images, mean = _through(forward, mixed, statistics.mean)
        return cls(statistics, affine, mixed, images, mean, len(rows), *prior)

    @classmethod
    def of_noisy(
        cls, statistics: Statistics, rows: Array, rank: Rank, affine: bool, shrinkage: float | None
    ) -> tuple[Signal, float]:
        """Return the signal in noisy rows, and the standard deviation of their noise."""
        statistics.require_frequencies("noise")
        limit = rank if isinstance(rank, int) else None
        mixture, level = without_noise(rows, statistics, limit, smooth=shrinkage is None)
        if shrinkage:
            mixture = with_prior(mixture.rows, statistics, shrinkage, limit)
        # These rows are a model and no longer samples, so none can be left out.
        clean, *prior = mixture
        signal = cls(statistics, affine, clean, clean, statistics.mean, 0, *prior)
        return signal, level * math.sqrt(statistics.independent_count / statistics.count)

    def reweighted(self, shrinkage: float, modes: int | None, *, in_place: bool = False) -> Signal:
        """Return the signal with another weight of the prior, and perhaps fewer of its modes."""
        height = len(self.rows) if modes is None else min(len(self.rows), self.samples + modes)
        height = height if shrinkage else self.samples
        rows, images = self.rows[:height], self.images[:height]
        if shrinkage != self.shrinkage:
            scales = np.full((height, 1), math.sqrt(shrinkage / self.shrinkage))
            scales[: self.samples] = math.sqrt((1 - shrinkage) / (1 - self.shrinkage))
            rows = np.multiply(scales, rows, out=rows if in_place else None)
            if self.images is not self.rows:
                images = np.multiply(scales, images, out=images if in_place else None)
        images = rows if self.images is self.rows else images
        omitted = self.omitted * shrinkage / self.shrinkage
        return replace(self, rows=rows, images=images, shrinkage=shrinkage, omitted=omitted)

    def with_means(self, rows: Array, mean: Array) -> Array:
        """Turn covariances into second moments if the map has no offset."""
        return rows if self.affine else np.vstack([math.sqrt(self.statistics.count) * mean, rows])

    def assessor(self, rows: Rows, ridge: float) -> SignalAssessor:
        statistics, weights = self.statistics, np.full(self.samples, 1 - self.shrinkage)
        return SignalAssessor(
            Regression(rows, ridge),
            ridge,
            statistics,
            self.affine,
            sample_weights=weights if self.affine else np.append(1.0, weights),
        )


def _through(forward: Forward | None, rows: Array, mean: Array) -> tuple[Array, Array]:
    if forward is None:
        return rows, mean
    mean = forward(mean[None])[0]
    require_memory(
        2 * len(rows) * mean.nbytes,
        f"passing {len(rows)} directions through an operator with {len(mean)} outputs",
        "Use an operator with fewer outputs, or fewer samples.",
    )
    images = forward(rows) if len(rows) else np.empty((0, len(mean)))
    if not np.isfinite(column_squares(images).sum() + np.abs(mean).sum()):
        raise ValueError("the operator returned NaN or infinity for finite samples.")
    return images, mean


class _Trial(NamedTuple):
    error: float
    shrinkage: float
    assessor: SignalAssessor


def least_harmful(
    signal: Signal, pose: Callable[[Signal], SignalAssessor]
) -> tuple[float, SignalAssessor]:
    """Keep the likeliest shrinkage if it beats none. Otherwise, find a lower one that does.

    The likelihood weighs all directions alike, and the error only those above the noise. Where a
    few strong directions spread over every mode, the prior lets noise through for no gain.
    """
    is_wide = len(signal.rows) < signal.rows.shape[1]
    modes = max(_TRIAL_MODES, signal.samples) if is_wide else None

    def trial(shrinkage: float) -> _Trial:
        assessor = pose(signal.reweighted(shrinkage, modes))
        return _Trial(float(assessor.held_out_errors.sum()), shrinkage, assessor)

    best = trial(signal.shrinkage)
    # Where a few samples are far louder than the rest, the estimates flatter a weak prior. Only
    # the error from noise is certain, so that must make most of the case against the prior.
    is_reliable = signal.unevenness <= 1.2 or best.assessor.noise_error > 0.7 * best.error
    if is_reliable and (plain := trial(0.0)).error <= best.error:
        best = plain
        scale = column_squares(signal.images).sum() / signal.statistics.count
        for divisor in (4, 16, 64) if plain.error > 1e-12 * scale else ():
            if (lower := trial(signal.shrinkage / divisor)).error < best.error:
                best = lower
            elif best is not plain:
                break
    if best.shrinkage and modes is not None and signal.samples + modes < len(signal.rows):
        return best.shrinkage, pose(signal.reweighted(best.shrinkage, None, in_place=True))
    return best.shrinkage, best.assessor
