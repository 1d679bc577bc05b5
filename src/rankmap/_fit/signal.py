"""Clean samples with the smooth prior mixed in, and the check that the prior does no harm."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankmap._data.arrays import Array, column_squares
from rankmap._data.memory import require_memory
from rankmap._fit.diagnostics import PosedSignal, SignalDiagnostics
from rankmap._fit.prior import ShrunkCovariance
from rankmap._moments.statistics import Statistics

_TRIAL_MODES = 512


@dataclass(frozen=True, eq=False)
class Signal:
    statistics: Statistics
    images: Array
    """The rows after the operator, or the rows themselves."""
    image_mean: Array
    samples: int
    rows: Array
    """The weighted samples, followed by the prior's weighted modes."""
    shrinkage: float
    omitted: float
    unevenness: float

    @classmethod
    def of(
        cls,
        statistics: Statistics,
        covariance: ShrunkCovariance,
        samples: int,
        observe: Callable[[Array], Array],
    ) -> Signal:
        rows, mean = covariance.rows, observe(statistics.mean[None])[0]
        require_memory(
            2 * len(rows) * mean.nbytes,
            f"passing {len(rows)} directions through an operator with {len(mean)} outputs",
            "Use an operator with fewer outputs, or fewer samples.",
        )
        images = observe(rows) if len(rows) else np.empty((0, len(mean)))
        if not np.isfinite(column_squares(images).sum() + np.abs(mean).sum()):
            raise ValueError("the operator returned NaN or infinity for finite samples.")
        return cls(statistics, images, mean, samples, *covariance)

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


def checked_shrinkage(signal: Signal, pose: Callable[[Signal], PosedSignal]) -> PosedSignal:
    """Keep the likeliest shrinkage if it beats none. Otherwise, find a lower one that does."""
    is_wide = len(signal.rows) < signal.rows.shape[1]
    modes = max(_TRIAL_MODES, signal.samples) if is_wide else None

    def trial(shrinkage: float) -> tuple[float, float, SignalDiagnostics]:
        found = SignalDiagnostics(pose(signal.reweighted(shrinkage, modes)), None)
        return float(found.held_out_errors.sum()), shrinkage, found

    best = trial(signal.shrinkage)
    is_reliable = signal.unevenness <= 1.2 or best[2].noise_error > 0.7 * best[0]
    if is_reliable and (plain := trial(0.0))[0] <= best[0]:
        best = plain
        scale = column_squares(signal.images).sum() / signal.statistics.count
        for divisor in (4, 16, 64) if plain[0] > 1e-12 * scale else ():
            if (lower := trial(signal.shrinkage / divisor))[0] < best[0]:
                best = lower
            elif best is not plain:
                break
    return pose(signal.reweighted(best[1], None, in_place=True))
