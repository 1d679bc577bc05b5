"""The problems. Each only decides which sums go to the solver."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from rankmap._core.arrays import Array, column_squares
from rankmap._core.assessment import Assessor, PairAssessor, SignalAssessor
from rankmap._core.memory import require_memory
from rankmap._core.noise import Noise
from rankmap._core.prior import with_prior
from rankmap._core.ranks import Rank, rank_for_share
from rankmap._core.selection import Criterion, choose, ridge_grid
from rankmap._core.solution import Solution, fix_phases
from rankmap._core.solver import Regression, Rows
from rankmap._core.spikes import without_noise
from rankmap._core.statistics import Statistics

Forward: TypeAlias = Callable[[Array], Array]
"""A linear operator, acting on flat rows."""


def _solve(assessor: Assessor, rank: Rank, input_mean: Array, output_mean: Array) -> Solution:
    if isinstance(rank, float):
        rank = rank_for_share(assessor.risk_curve, rank)
    assert rank != "auto"
    encoder, gains, decoder = assessor.regression.solve(assessor.ridge, rank)
    if isinstance(assessor.input_scales, np.ndarray):
        encoder = assessor.input_scales[:, None] * encoder
    assessor.rank = len(gains)
    values = gains / math.sqrt(assessor.count)
    return Solution(*fix_phases(encoder, decoder), values, input_mean, output_mean, assessor)


def autoencode(statistics: Statistics, rank: Rank, affine: bool) -> Solution:
    """Map x to itself."""
    origin, scatter = statistics.about(affine)
    offset = math.sqrt(statistics.count) * np.abs(origin)
    regression = Regression(scatter, offsets=(offset, offset))
    is_table = len(statistics.spaces[0].shape) == 1
    counts = statistics.count, statistics.independent_count
    return _solve(SignalAssessor(regression, 0.0, *counts, affine, is_table), rank, origin, origin)


def regress(
    statistics: Statistics,
    rank: Rank,
    alpha: float | None,
    affine: bool,
    criterion: Criterion | None = None,
) -> Solution:
    """Map inputs to targets. An ``alpha`` of None is chosen from the data."""
    origin, scatter = statistics.about(affine)
    size = statistics.inputs
    offset = math.sqrt(statistics.count) * np.abs(origin)
    regression = Regression(scatter, alpha or 0.0, (offset[:size], offset[size:]))
    is_table = len(statistics.spaces[0].shape) == 1
    counts = statistics.count, statistics.independent_count
    assessor = PairAssessor(regression, alpha or 0.0, *counts, affine, is_table)
    curves: dict[str, Array] = {}
    if alpha is None or rank == "auto":
        statistics.require_frequencies("alpha" if alpha is None else "rank")
        ridges = ridge_grid(regression.spectrum.values) if alpha is None else np.array([alpha])
        goal = None if isinstance(rank, float) else rank
        assessor.ridge, best, curves = choose(criterion or assessor.criterion, ridges, goal)
        rank = best if rank == "auto" else rank
    solution = _solve(assessor, rank, origin[:size], origin[size:])
    return replace(solution, chosen={"alpha": assessor.ridge}, curves=curves)


def recover(
    statistics: Statistics,
    forward: Forward | None,
    noise: Noise | None,
    rank: Rank,
    affine: bool,
    shrinkage: float | None,
) -> Solution:
    """Map ``forward(x) + noise`` to x. With no ``forward``, this denoises.

    A ``noise`` of None is estimated, from samples that are then taken to be noisy. A
    ``shrinkage`` of None is chosen from the data.
    """
    count, rows = statistics.count, statistics.scatter.root().rows
    chosen = {}
    if noise is None:
        statistics.require_frequencies("noise")
        rows, level = without_noise(rows, statistics.independent_count)
        chosen["noise"] = level * math.sqrt(statistics.independent_count / count)
        noise = Noise(np.array(chosen["noise"]))
    signal = _Signal(statistics, rows, rank, affine, shrinkage)
    observed, mean = signal.through(forward)
    if noise.mean is not None:
        mean = mean + noise.mean
    inputs, targets = signal.with_means(observed, mean), signal.with_means(signal.rows, signal.mean)
    if forward is None and (affine or noise.mean is None):
        inputs = targets

    scales, ridge, root = _noise_terms(noise, inputs, count)
    if isinstance(scales, np.ndarray):
        inputs = inputs * scales
    if len(root):
        inputs = np.vstack([inputs, root])
        targets = np.vstack([targets, np.zeros((len(root), targets.shape[1]))])
    assessor = signal.assessor(Rows(inputs, targets), ridge, input_scales=scales)
    assessor.noise_rows, assessor.omitted = len(root), signal.omitted
    solution = _solve(assessor, rank, affine * mean, affine * signal.mean)
    return replace(solution, chosen=chosen | {"shrinkage": signal.shrinkage})


def imitate(
    statistics: Statistics, forward: Forward, rank: Rank, affine: bool, shrinkage: float | None
) -> Solution:
    """Map x to ``forward(x)``."""
    signal = _Signal(statistics, statistics.scatter.root().rows, rank, affine, shrinkage)
    images, mean = signal.through(forward)
    rows = Rows(signal.with_means(signal.rows, signal.mean), signal.with_means(images, mean))
    solution = _solve(signal.assessor(rows, 0.0), rank, affine * signal.mean, affine * mean)
    return replace(solution, chosen={"shrinkage": signal.shrinkage})


def _noise_terms(noise: Noise, inputs: Array, count: float) -> tuple[Array | float, float, Array]:
    """Express noise as scales for the inputs, a ridge, and further input rows with no target."""
    height, size = inputs.shape
    deviation, no_rows = noise.deviation, np.empty((0, size))
    if noise.root is not None:
        return 1.0, 0.0, math.sqrt(count) * noise.root
    if deviation.min() == deviation.max():
        return 1.0, count * float(deviation.max()) ** 2, no_rows
    if deviation.min() == 0:
        if size <= 2 * height:
            return 1.0, 0.0, np.diag(math.sqrt(count) * deviation)
        # Exact entries cannot be whitened, and wide data has no room for a square. A trace of
        # noise, a millionth of the entry's own spread, changes the map only in the twelfth digit.
        spread = np.sqrt(column_squares(inputs) / count)
        deviation = np.where(
            deviation > 0, deviation, 1e-6 * (spread + spread.mean()) + ~spread.any()
        )
    return 1 / deviation, count, no_rows


class _Signal:
    """Clean samples' centred rows, with the smooth prior mixed in."""

    def __init__(
        self, statistics: Statistics, rows: Array, rank: Rank, affine: bool, shrinkage: float | None
    ) -> None:
        if shrinkage is None:
            statistics.require_frequencies("shrinkage")
        self.statistics, self.mean, self.affine = statistics, statistics.mean, affine
        self.rows, self.shrinkage, self.omitted = with_prior(
            rows,
            statistics.spaces[0].shape,
            statistics.independent_count,
            shrinkage,
            rank if isinstance(rank, int) else None,
        )
        self.sample_weights = np.full(len(rows), 1 - self.shrinkage)
        if not affine:
            self.sample_weights = np.append(1.0, self.sample_weights)

    def through(self, forward: Forward | None) -> tuple[Array, Array]:
        """Return the images of the rows and of the mean."""
        if forward is None:
            return self.rows, self.mean
        mean = forward(self.mean[None])[0]
        require_memory(
            2 * len(self.rows) * mean.nbytes,
            f"passing {len(self.rows)} directions through an operator with {len(mean)} outputs",
            "Use an operator with fewer outputs, or fewer samples.",
        )
        images = forward(self.rows) if len(self.rows) else np.empty((0, len(mean)))
        if not np.isfinite(column_squares(images).sum() + np.abs(mean).sum()):
            raise ValueError("the operator returned NaN or infinity for finite samples.")
        return images, mean

    def with_means(self, rows: Array, mean: Array) -> Array:
        """Turn covariances into second moments if the map has no offset."""
        return rows if self.affine else np.vstack([math.sqrt(self.statistics.count) * mean, rows])

    def assessor(
        self, rows: Rows, ridge: float, input_scales: Array | float = 1.0
    ) -> SignalAssessor:
        statistics = self.statistics
        return SignalAssessor(
            Regression(rows, ridge),
            ridge,
            statistics.count,
            statistics.independent_count,
            self.affine,
            is_table=len(statistics.spaces[0].shape) == 1,
            input_scales=input_scales,
            sample_weights=self.sample_weights,
        )
