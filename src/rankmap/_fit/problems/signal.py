"""The four problems that start from clean samples x, an operator F and noise ε."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from rankmap._data.arrays import Array, column_squares
from rankmap._fit.diagnostics import PosedSignal, SignalDiagnostics
from rankmap._fit.least_squares import LeastSquares, Rows, times
from rankmap._fit.prior import ShrunkCovariance, with_prior
from rankmap._fit.problems.base import Problem
from rankmap._fit.signal import Signal, checked_shrinkage
from rankmap._fit.spikes import split_noise
from rankmap._maps.noise import Noise
from rankmap._moments.gathered import Gathered
from rankmap._moments.scatter import Gram

_SHARED = {"rank": None, "affine": True}
_SMALL_SQUARE = 1024
_TRACE_OF_NOISE = 1e-6
"""This share of an entry's own spread, as noise, changes the map only in the twelfth digit."""


@dataclass(frozen=True, eq=False, kw_only=True)
class AutoencoderProblem(Problem):
    """Map x to itself."""

    kind = "autoencoder"
    defaults = _SHARED
    diagnostics = SignalDiagnostics

    def pose(self, gathered: Gathered) -> PosedSignal:
        statistics, mean = gathered.forward, self.affine * gathered.forward.mean
        return PosedSignal(
            statistics=statistics,
            least_squares=LeastSquares.of(statistics, self.affine),
            affine=self.affine,
            input_mean=mean,
            output_mean=mean,
            rank=self.given_rank,
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithPrior(Problem):
    diagnostics = SignalDiagnostics

    shrinkage: float | None

    def pose(self, gathered: Gathered) -> PosedSignal:
        statistics = gathered.forward
        if self.shrinkage is None:
            statistics.require_frequencies("shrinkage")
        rows = statistics.scatter.root().rows
        covariance = with_prior(rows, statistics, self.shrinkage, self.given_rank)
        signal = Signal.of(statistics, covariance, len(rows), self.observe)
        if self.shrinkage is None and signal.shrinkage and signal.samples:
            return checked_shrinkage(signal, self.pose_signal)
        return self.pose_signal(signal)

    def pose_signal(self, signal: Signal) -> PosedSignal:
        noise, count = self.noise or Noise(np.zeros(())), signal.statistics.count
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
        scales, ridge, root = _noise_terms(noise, inputs, count)
        inputs = times(inputs, scales)
        if len(root):
            inputs = np.vstack([inputs, root])
            targets = np.vstack([targets, np.zeros((len(root), targets.shape[1]))])
        weights = np.full(signal.samples, 1 - signal.shrinkage)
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
            sample_weights=weights if self.affine else np.append(1.0, weights),
            noise_rows=len(root),
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class ForwardProblem(_WithPrior):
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
class InverseProblem(_WithPrior):
    """Map ``F x + ε`` to x."""

    kind = "inverse"
    defaults: ClassVar[dict[str, Any]] = {"operator": None, "noise": None} | ForwardProblem.defaults
    observed = "inputs"


@dataclass(frozen=True, eq=False, kw_only=True)
class DenoiserProblem(_WithPrior):
    """Map ``x + ε`` to x. With no ``noise``, the samples are noisy, and its level is estimated."""

    kind = "denoiser"
    defaults: ClassVar[dict[str, Any]] = {"noise": None, **_SHARED, "shrinkage": "auto"}

    def pose(self, gathered: Gathered) -> PosedSignal:
        if self.noise is not None:
            return super().pose(gathered)
        statistics, rank = gathered.forward, self.given_rank
        statistics.require_frequencies("noise")
        rows = statistics.scatter.root().rows
        clean: ShrunkCovariance
        clean, level, _ = split_noise(rows, statistics, rank, smooth=self.shrinkage is None)
        if self.shrinkage:
            clean = with_prior(clean.rows, statistics, self.shrinkage, rank)
        level *= math.sqrt(statistics.independent_count / statistics.count)
        # These rows are a model and no longer samples, so none can be left out.
        signal = Signal.of(statistics, clean, 0, self.observe)
        posed = replace(self, noise=Noise(np.array(level))).pose_signal(signal)
        return replace(posed, chosen={"noise": level} | posed.chosen)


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
