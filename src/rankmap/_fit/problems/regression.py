"""The map from inputs to targets, learned from pairs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from rankmap._data.space import Space
from rankmap._fit.cross_validation import CrossValidation
from rankmap._fit.diagnostics import PairDiagnostics, PosedPairs
from rankmap._fit.gcv import GCV
from rankmap._fit.least_squares import LeastSquares
from rankmap._fit.problems.base import Problem
from rankmap._fit.selection import Choice, choose, ridge_grid
from rankmap._moments.gathered import Backward, Gathered

_CHEAP_TARGETS = 2048
"""The targets' own moments are worth their cost up to this many, or to twice the inputs."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionProblem(Problem):
    kind = "regression"
    defaults: ClassVar[dict[str, Any]] = {"rank": None, "alpha": "auto", "affine": True, "cv": None}
    diagnostics = PairDiagnostics
    is_paired = True

    alpha: float | None

    def backward(self, spaces: tuple[Space, ...]) -> Backward:
        # How the residuals correlate matters to a choice that involves the rank.
        chooses = self.rank == "auto" or (self.alpha is None and isinstance(self.rank, int))
        is_cheap = spaces[1].size <= max(2 * spaces[0].size, _CHEAP_TARGETS)
        return "targets" if chooses and is_cheap else None

    def pose(self, gathered: Gathered) -> PosedPairs:
        statistics, rank = gathered.forward, self.rank
        problem = LeastSquares.of(statistics, self.affine, self.alpha or 0.0)
        targets = gathered.backward("targets") if self.backward(statistics.spaces) else None
        gcv = GCV(
            problem, statistics, self.affine, targets.about(self.affine)[1] if targets else None
        )
        choice = Choice(self.alpha or 0.0, None, {})
        if searched := self.alpha is None or rank == "auto":
            statistics.require_frequencies("alpha" if self.alpha is None else "rank")
            goal = None if isinstance(rank, float) else rank
            ridges = np.array([choice.ridge])
            ridges = ridge_grid(problem.spectrum.svd.values) if self.alpha is None else ridges
            if gathered.folds:
                choice = choose(CrossValidation.of(gathered.folds, self.affine), ridges, goal)
            else:
                choice = choose(gcv, ridges if goal is None else gcv.trusted(ridges), goal)
        means = np.split(self.affine * statistics.mean, [statistics.inputs])
        return PosedPairs(
            statistics=statistics,
            least_squares=problem,
            affine=self.affine,
            input_mean=means[0],
            output_mean=means[1],
            rank=choice.rank if isinstance(rank, str) else rank,
            ridge=choice.ridge,
            chosen={"alpha": choice.ridge},
            curves=choice.curves,
            searched=searched,
            test_error=gcv,
        )
