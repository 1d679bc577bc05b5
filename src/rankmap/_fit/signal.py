"""Clean samples with the smooth prior mixed in."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rankmap._data.arrays import Array, column_squares
from rankmap._data.memory import require_memory
from rankmap._fit.prior import ShrunkCovariance
from rankmap._moments.statistics import Statistics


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

    def reweighted(self, shrinkage: float) -> Signal:
        """Return the signal with another weight of the prior. It takes over this one's arrays."""
        height = len(self.rows) if shrinkage else self.samples
        scales = np.full((height, 1), math.sqrt(shrinkage / self.shrinkage))
        scales[: self.samples] = math.sqrt((1 - shrinkage) / (1 - self.shrinkage))
        rows, images = self.rows[:height], self.images[:height]
        rows *= scales
        if self.images is self.rows:
            images = rows
        elif not np.may_share_memory(rows, images):
            images *= scales
        omitted = self.omitted * shrinkage / self.shrinkage
        return replace(self, rows=rows, images=images, shrinkage=shrinkage, omitted=omitted)
