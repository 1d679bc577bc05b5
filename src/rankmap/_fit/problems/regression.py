"""The map from inputs to targets, learned from pairs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._data.space import Space
from rankmap._fit.diagnostics import PairDiagnostics
from rankmap._fit.hedge import Fallback, hedged
from rankmap._fit.least_squares import LeastSquares, Rows
from rankmap._fit.pairs import Pairs, PosedPairs, PosedPassthrough
from rankmap._fit.passthrough import ALIKE, LEAST_GAIN, best_filter
from rankmap._fit.problems.base import Problem
from rankmap._fit.selection import TIE, Choice, Search, advantage, with_rank
from rankmap._linalg.tolerances import CENTRING_ERROR
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.solution import Solution
from rankmap._moments.gather import Copies
from rankmap._moments.gathered import Backward, Gathered
from rankmap._moments.statistics import Statistics

_CHEAP_TARGETS = 2048
"""The targets' own moments are worth their cost up to this many, or to twice the inputs."""
_SIGNIFICANT = 4.0
"""A difference of the means counts beyond this many times its own variance."""
_LIKE_SPREADS = 0.3, 1.8
"""Scaling gains nothing where the log spreads have this standard deviation and range, or less."""


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionProblem(Problem):
    kind = "regression"
    defaults: ClassVar[dict[str, Any]] = {
        "rank": None,
        "alpha": "auto",
        "scale": "auto",
        "affine": True,
        "cv": None,
    }
    diagnostics = PairDiagnostics
    copies = Copies(6, 14, 10)
    is_paired = True

    alpha: float | None
    scale: bool | None

    @property
    def is_direct(self) -> bool:
        return bool(self.alpha) and self.rank != "auto"

    def backward(self, spaces: tuple[Space, ...]) -> Backward:
        # How the residuals correlate matters to a choice that involves the rank.
        chooses = self.rank == "auto" or (self.alpha is None and isinstance(self.rank, int))
        is_cheap = spaces[1].size <= max(2 * spaces[0].size, _CHEAP_TARGETS)
        return "targets" if chooses and is_cheap else None

    def pose(self, gathered: Gathered) -> PosedPairs:
        statistics, rank = gathered.forward, self.rank
        targets = gathered.backward("targets") if self.backward(statistics.spaces) else None
        problem = LeastSquares.of(statistics, self.affine, self.alpha or 0.0)
        pairs = Pairs(problem, gathered, self.affine, targets)
        pairs = _standardised(pairs) if self.scale else pairs
        choice = Choice(self.alpha or 0.0, None, {})
        if searched := self.alpha is None or rank == "auto":
            statistics.require_frequencies("alpha" if self.alpha is None else "rank")
            pairs, search = self._best(pairs)
            choice = with_rank(pairs.test_error, search, None if isinstance(rank, float) else rank)
        mean = self.affine * statistics.mean
        is_scaled = pairs.problem.input_scales is not None
        posed = (PosedPairs if pairs.passthrough is None else PosedPassthrough)(
            statistics=statistics,
            least_squares=pairs.problem,
            affine=self.affine,
            input_mean=mean[: statistics.inputs],
            output_mean=mean[statistics.inputs :],
            rank=choice.rank if isinstance(rank, str) else rank,
            ridge=choice.ridge,
            chosen={"alpha": choice.ridge, "scale": is_scaled},
            curves=choice.curves,
            searched=searched,
            pairs=pairs,
        )
        return posed.with_likely_offset() if isinstance(posed, PosedPassthrough) else posed

    def solve(self, gathered: Gathered) -> Solution:
        solution, statistics = super().solve(gathered), gathered.forward
        if not self._may_pass(statistics):
            return solution
        count = statistics.independent_count
        difference = -np.subtract(*np.split(statistics.mean, 2))

        def fallback() -> Fallback:
            """Return the input plus as much of the means' difference as chance cannot explain."""
            rows = Rows.of(statistics.scatter)
            spread = column_squares(rows.inputs - rows.targets) + rows.residual_squares
            spread, offsets = spread / statistics.count, squares(difference)
            if count <= 2 or not self.affine:
                return Fallback(spread + offsets)
            chance = spread / (count - 1)
            shares = (
                (chance * units).sum() / ((offsets * units).sum() or 1.0)
                for units in (1.0, inverse_scales(spread + offsets))
            )
            kept = max(1 - _SIGNIFICANT * min(shares), 0.0)
            errors = spread + (1 - kept) ** 2 * offsets + 2 * kept * chance
            return Fallback(errors, kept * difference)

        return hedged(solution, statistics, fallback, self.observe)

    def _may_pass(self, statistics: Statistics) -> bool:
        inputs, outputs = statistics.spaces
        is_free = self.alpha is None and self.rank is None
        return is_free and inputs.shape == outputs.shape and inputs.size > 1

    def _best(self, pairs: Pairs) -> tuple[Pairs, Search]:
        """Return the way of posing the pairs, and its ridge, that promise the least error."""
        best, search = pairs, pairs.search(self.alpha)
        for other, margin in self._alternatives(pairs):
            found, needed = other.search(None), TIE + (0 if best.passthrough else margin)
            if advantage(found, search, pairs.gathered.forward.independent_count) > needed:
                best, search = other, found
        return best, search

    def _alternatives(self, pairs: Pairs) -> Iterator[tuple[Pairs, float]]:
        """Yield other ways of posing the pairs, and how much each must lower the log error."""
        statistics = pairs.gathered.forward
        samples, inputs = statistics.independent_count, statistics.spaces[0]
        if self.alpha is not None or not pairs.are_scarce or pairs.are_clean:
            return  # No ridge makes a difference.
        scalings = [pairs]
        if self.scale is None and _spreads_differ(pairs.problem.input_squares):
            scalings.append(_standardised(pairs))
            yield scalings[-1], 0.0
        if self._may_pass(statistics):
            rows = LeastSquares.of(statistics, self.affine).rows
            is_table = len(inputs.shape) == 1
            passed, share = best_filter(
                rows.inputs,
                rows.targets,
                inputs.shape,
                samples,
                rest=rows.residual_squares,
                relative=is_table,
            )
            # A gain for each entry is fitted on the very rows that then judge it.
            optimism = 0.0 if passed.by_mode or np.ptp(passed.gains) == 0 else 2 / samples
            for scaling in scalings if share < ALIKE else ():
                yield scaling.passing(passed), optimism - math.log(1 - LEAST_GAIN)


def _spreads_differ(input_squares: Array) -> bool:
    logs = np.log(input_squares[input_squares > 0]) / 2
    return bool(len(logs) and (logs.std() > _LIKE_SPREADS[0] or np.ptp(logs) > _LIKE_SPREADS[1]))


def _standardised(pairs: Pairs) -> Pairs:
    """Return the pairs with each input in units of its own spread."""
    problem, count = pairs.problem, pairs.gathered.forward.count
    assert problem.input_offsets is not None
    norms: Array = np.sqrt(problem.input_squares)
    norms[norms < CENTRING_ERROR * problem.input_offsets] = 0.0
    return replace(pairs, problem=problem.scaled(math.sqrt(count) * inverse_scales(norms)))
