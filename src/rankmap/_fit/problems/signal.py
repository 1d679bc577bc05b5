"""The problems that start from clean samples x, an operator F and noise ε."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from rankmap._data.arrays import Array, as_parts, column_squares, is_complex, squares
from rankmap._fit.diagnostics import SignalDiagnostics
from rankmap._fit.hedge import Fallback, hedged
from rankmap._fit.least_squares import LeastSquares, Rows, times
from rankmap._fit.left_out import PosedSignal
from rankmap._fit.prior import MOST_MODES, mode_budget, with_prior
from rankmap._fit.problems.base import Problem
from rankmap._fit.shrinkage import cross_validated_shrinkage
from rankmap._fit.signal import Signal
from rankmap._fit.spikes import split_noise
from rankmap._fit.unexplained import with_filter, with_wiener_filter
from rankmap._fit.unseen import HANDFUL, Rare
from rankmap._maps.filters import cosine_transform
from rankmap._maps.noise import Noise, white_probes
from rankmap._maps.solution import Solution
from rankmap._moments.gather import Copies
from rankmap._moments.gathered import Gathered
from rankmap._moments.scatter import Gram
from rankmap._moments.statistics import Statistics

_SHARED = {"rank": None, "affine": True}
FEW_MODES = 384
_LIKE_A_FILTER = 0.9
"""An operator is nearly a filter if it keeps this share of the cosine modes' images in place."""
_SMALL_SQUARE = 1024
_TRACE_OF_NOISE = 1e-6
"""This share of an entry's own spread, as noise, changes the map only in the twelfth digit."""


@dataclass(frozen=True, eq=False, kw_only=True)
class WithPrior(Problem):
    diagnostics = SignalDiagnostics
    copies = Copies(10, 0, 11)

    shrinkage: float | None

    def pose(self, gathered: Gathered) -> PosedSignal:
        return self.with_modes(gathered.forward, self.modes(gathered.forward))

    def with_modes(self, statistics: Statistics, modes: int) -> PosedSignal:
        if self.shrinkage is None:
            statistics.require_frequencies("shrinkage")
        rows = statistics.scatter.root().rows
        may_vary = self.constants_may_vary(statistics)
        covariance = with_prior(rows, statistics, self.shrinkage, modes, all_vary=may_vary)
        signal = Signal.of(statistics, covariance, len(rows), self.observe)
        posed = self.pose_signal(signal, rows)
        # Uneven noise mixes the omitted modes into the others. The trials would fend that off with
        # too weak a prior, and lose what the filter then cannot give back.
        is_uneven = posed.least_squares.input_scales is not None
        is_mixed = is_uneven and posed.omitted and self.may_pass(statistics)
        if self.shrinkage is None and signal.shrinkage and not is_mixed:
            weight = cross_validated_shrinkage(posed)
            if weight != signal.shrinkage:
                posed = self.pose_signal(signal.reweighted(weight), rows)
        is_wide = statistics.independent_count <= statistics.inputs
        if self.may_pass(statistics) and is_wide and (posed.omitted or not posed.shrinkage):
            return self._with_passthrough(posed)
        return posed

    def solve(self, gathered: Gathered) -> Solution:
        solution, statistics = super().solve(gathered), gathered.forward
        level = solution.chosen.get("noise")
        known = replace(self, noise=Noise(np.array(level))) if level else self
        if solution.is_real or not known.may_pass(statistics):
            return solution
        return hedged(solution, statistics, partial(known._fallback, statistics), self.observe)

    def _fallback(self, statistics: Statistics) -> Fallback:
        assert self.noise is not None
        rows = Rows.of(statistics.scatter)
        clean = np.vstack([statistics.mean, rows.inputs / math.sqrt(statistics.count)])
        seen = self.observe(clean)
        noise, misses = self.noise.at(seen[0].real), seen - clean
        offset = misses[0] if noise.mean is None else misses[0] + noise.mean
        return Fallback(squares(offset) + column_squares(misses[1:]) + noise.variances(len(offset)))

    def may_pass(self, statistics: Statistics) -> bool:
        """Say whether the map may pass the rest of its input through."""
        shape = statistics.spaces[0].shape
        is_alike = self.operator is None or self.operator.output_shape == shape
        return self.rank is None and self.shrinkage is None and self.noise is not None and is_alike

    def constants_may_vary(self, statistics: Statistics) -> bool:
        """Say whether holding entries constant, as they were so far, costs over their noise."""
        is_free = self.rank is None and self.shrinkage is None and self.noise is not None
        is_hedged = self.operator is None and statistics.inputs <= MOST_MODES  # Entry by entry.
        if not is_free or is_hedged:
            return False
        if statistics.independent_count <= HANDFUL:  # So few often agree by chance.
            return True
        if not self.may_pass(statistics):
            return False
        assert self.noise is not None
        noise = self.noise.at(statistics.mean.real).deviation ** 2
        return bool(
            Rare.of(statistics).variance > np.sum(noise * (statistics.target_variances == 0))
        )

    def modes(self, statistics: Statistics) -> int:
        """Return how many of the prior's modes to add. A filter does the work of most of them."""
        if self.rank is not None:
            return mode_budget(self.given_rank)
        size = statistics.inputs
        if not self.may_pass(statistics):
            return size if size <= 2 * MOST_MODES else MOST_MODES
        return FEW_MODES if size > MOST_MODES and self._is_filter(statistics) else MOST_MODES

    def _is_filter(self, statistics: Statistics) -> bool:
        """Say whether each cosine mode's gain is much the same, whatever the other modes do."""
        if self.operator is None:
            return True
        shape, signs = statistics.spaces[0].shape, white_probes(2, statistics.inputs)
        images = self.observe(cosine_transform(signs, shape, inverse=True))
        gains = signs * cosine_transform(images, shape)
        return bool(np.vdot(*gains).real > _LIKE_A_FILTER * squares(gains).sum() / 2)

    def _with_passthrough(self, posed: PosedSignal) -> PosedSignal:
        """Add the best filter for what the rows do not explain, if held-out samples gain."""
        if posed.is_real or not posed.samples or posed.shrinkage == 1 or self.noise is None:
            return posed
        problem, noise = posed.least_squares, self.noise_in(posed)
        if posed.held_out is not None:
            return with_filter(posed, noise)
        scale = 1 / math.sqrt(1 - posed.shrinkage)
        inputs, targets = (scale * side[posed.sample_rows] for side in problem.rows[:2])
        variances = noise.variances(inputs.shape[1])
        return with_wiener_filter(posed, problem.in_units(inputs), targets, variances)

    def noise_in(self, posed: PosedSignal) -> Noise:
        assert self.noise is not None
        return self.noise.at(posed.input_mean.real)

    def pose_signal(self, signal: Signal, root: Array | None = None) -> PosedSignal:
        count = signal.statistics.count
        noise = (self.noise or Noise(np.zeros(()))).at(signal.image_mean)
        means = (
            signal.image_mean + (0 if noise.mean is None else noise.mean),
            signal.statistics.mean,
        )
        inputs, targets = sides = signal.images, signal.rows
        if not self.affine:  # One more row turns covariances into second moments.
            inputs, targets = (
                np.vstack([math.sqrt(count) * mean, rows])
                for mean, rows in zip(means, sides, strict=True)
            )
            inputs = targets if sides[0] is sides[1] and noise.mean is None else inputs
        if self.observed == "outputs":
            inputs, targets, means = targets, inputs, means[::-1]
        is_real = self.observed == "inputs" and is_complex(inputs) and not is_complex(targets)
        if is_real:  # Only the real and imaginary parts apart let the map use the conjugate too.
            inputs, noise = as_parts(inputs), noise.in_parts()
        scales, ridge, extra = _noise_terms(noise, inputs, count)
        inputs = times(inputs, scales)
        if len(extra):
            inputs = np.vstack([inputs, extra])
            targets = np.vstack([targets, np.zeros((len(extra), targets.shape[1]))])
        return PosedSignal(
            statistics=signal.statistics,
            least_squares=LeastSquares(Rows(inputs, targets), ridge, input_scales=scales),
            affine=self.affine,
            input_mean=self.affine * means[0],
            output_mean=self.affine * means[1],
            rank=self.given_rank,
            ridge=ridge,
            ridge_is_noise=True,
            omitted=0.0 if self.observed == "outputs" else signal.omitted,
            chosen={"shrinkage": signal.shrinkage},
            samples=signal.samples,
            shrinkage=signal.shrinkage,
            noise_rows=len(extra),
            root=root,
            is_real=is_real,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ForwardProblem(WithPrior):
    """Map x to ``F x``."""

    kind = "forward"
    defaults: ClassVar[dict[str, Any]] = {"operator": None, **_SHARED, "shrinkage": "auto"}
    observed = "outputs"

    def pose(self, gathered: Gathered) -> PosedSignal:
        if self.shrinkage is None and isinstance(gathered.forward.scatter, Gram):
            # The samples span their whole space, and leave a prior nothing to add.
            gathered.forward.require_frequencies("shrinkage")
            return replace(self, shrinkage=0.0).pose(gathered)
        return super().pose(gathered)


@dataclass(frozen=True, eq=False, kw_only=True)
class DenoiserProblem(WithPrior):
    """Map ``x + ε`` to x. With no ``noise``, the samples are noisy, and its level is estimated."""

    kind = "denoiser"
    defaults: ClassVar[dict[str, Any]] = {"noise": None, **_SHARED, "shrinkage": "auto"}

    def pose(self, gathered: Gathered) -> PosedSignal:
        if self.noise is not None:
            return super().pose(gathered)
        statistics, kept = gathered.forward, gathered.forward.kept
        statistics.require_frequencies("noise")
        rows = statistics.scatter.root().rows
        known = replace(self, noise=Noise(np.zeros(())))
        modes, examples = known.modes(statistics), kept.rows() if kept else None
        clean, level, unmodelled = split_noise(
            rows, statistics, modes, smooth=self.shrinkage is None, examples=examples
        )
        if self.shrinkage:
            clean = with_prior(clean.rows, statistics, self.shrinkage, modes)
        # These rows are a model and no longer samples, so none can be left out.
        signal = Signal.of(statistics, clean, 0, self.observe)
        posed = replace(self, noise=Noise(np.array(level))).pose_signal(signal)
        posed = replace(posed, chosen={"noise": level} | posed.chosen, unmodelled=unmodelled)
        if not known.may_pass(statistics):
            return posed
        return with_wiener_filter(posed, rows, rows, level**2, is_noise_shared=True)


def _noise_terms(noise: Noise, inputs: Array, count: float) -> tuple[Array | None, float, Array]:
    """Express noise as scales for the inputs, a ridge, and further input rows with no target."""
    height, size = inputs.shape
    deviation, no_rows = noise.deviation, np.empty((0, size))
    if noise.root is not None:
        return None, 0.0, math.sqrt(count) * noise.root
    if deviation.min() == deviation.max():
        return None, count * float(deviation.max()) ** 2, no_rows
    if deviation.min() == 0:
        if size <= max(2 * height, _SMALL_SQUARE):
            return None, 0.0, np.diag(math.sqrt(count) * deviation)
        # Exact entries cannot be whitened, and wide data has no room for a square.
        spread = np.sqrt(column_squares(inputs) / count)
        trace = _TRACE_OF_NOISE * (spread + spread.mean()) + ~spread.any()
        deviation = np.where(deviation > 0, deviation, trace)
    return 1 / deviation, count, no_rows
