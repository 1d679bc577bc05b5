"""The map from observations back to the samples that they were made from."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from rankmap._fit.back_projection import (
    best_attempt,
    misses_what_shows,
    with_leak,
    with_likely_mean,
)
from rankmap._fit.left_out import PosedSignal
from rankmap._fit.prior import MOST_MODES, with_prior
from rankmap._fit.problems.signal import FEW_MODES, ForwardProblem, WithPrior
from rankmap._fit.signal import Signal
from rankmap._fit.unexplained import with_filter
from rankmap._moments.gathered import Gathered
from rankmap._moments.statistics import Statistics


@dataclass(frozen=True, eq=False, kw_only=True)
class InverseProblem(WithPrior):
    """Map ``F x + ε`` to x."""

    kind = "inverse"
    defaults: ClassVar[dict[str, Any]] = {"operator": None, "noise": None} | ForwardProblem.defaults
    observed = "inputs"

    def pose(self, gathered: Gathered) -> PosedSignal:
        statistics = gathered.forward
        most, is_free = self.modes(statistics), self.rank is None and self.shrinkage is None
        is_wide = max(statistics.independent_count - 1, MOST_MODES) < statistics.inputs
        if not (is_free and is_wide) or most == FEW_MODES:
            return self.with_modes(statistics, most)
        if self.as_matrix is None:
            return self._back_projecting(statistics, most) or self.with_modes(statistics, most)

        # Code has no adjoint that a file could hold. Its matrix has, but is slow to measure.
        assert self.operator is not None
        observations = self.operator.shape[0] * (1 + (self.operator.dtype.kind == "c"))
        # With as many modes as observations, no error would show in those.
        modes = min(most, observations // 4)
        if observations <= MOST_MODES // 4:
            return self.with_modes(statistics, most)
        trial = self.with_modes(statistics, modes)
        if misses_what_shows(trial, self.noise_in(trial), self.observe):
            measured = replace(self, operator=self.as_matrix(self.operator))
            if posed := measured._back_projecting(statistics, most):
                return posed
        return trial if modes == most else self.with_modes(statistics, most)

    def _back_projecting(self, statistics: Statistics, most: int) -> PosedSignal | None:
        statistics.require_frequencies("shrinkage")
        rows, may_vary = statistics.scatter.root().rows, self.constants_may_vary(statistics)
        if not (likeliest := with_prior(rows, statistics, None, 0).weight):
            return None

        def attempt(weight: float, modes: int) -> PosedSignal:
            covariance = with_prior(rows, statistics, weight, modes, all_vary=may_vary, pooled=True)
            posed = self.pose_signal(
                Signal.of(statistics, covariance, len(rows), self.observe), rows
            )
            return with_filter(with_leak(posed, self.observe), self.noise_in(posed), self.operator)

        best = best_attempt(attempt, likeliest, most)
        return best and with_likely_mean(
            best, np.logical_or(rows.any(axis=0), may_vary), self.observe
        )
