"""The problems. Each only decides which sums go to the solver."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rankmap._data.arrays import Array, column_squares
from rankmap._fit.assessment import Assessor, PairAssessor, SignalAssessor
from rankmap._fit.selection import Criterion, choose, ridge_grid
from rankmap._fit.signal import Forward, Signal, least_harmful
from rankmap._fit.solver import Regression, Rows
from rankmap._maps.noise import Noise
from rankmap._maps.ranks import Rank, rank_for_share
from rankmap._maps.solution import Factors, Solution, Unfactored, fix_phases
from rankmap._moments.scatter import Gram
from rankmap._moments.statistics import Statistics


def _solve(assessor: Assessor, rank: Rank, input_mean: Array, output_mean: Array) -> Solution:
    if isinstance(rank, float):
        rank = rank_for_share(assessor.risk_curve, rank)
    assert rank != "auto"
    regression, ridge, scales = assessor.regression, assessor.ridge, assessor.input_scales
    assessor.rank = rank

    def unscaled(matrix: Array) -> Array:
        return scales[:, None] * matrix if isinstance(scales, np.ndarray) else matrix

    def factorise() -> Factors:
        encoder, decoder, gains = regression.solve(ridge, rank)
        factors = Factors(unscaled(encoder), decoder, gains / math.sqrt(assessor.count))
        fix_phases(factors)
        return factors

    dense = regression.full_rank(ridge) if rank is None and not regression.is_symmetric else None
    matrix = factorise() if dense is None else Unfactored(unscaled(dense), factorise)
    return Solution(matrix, input_mean, output_mean, assessor)


def autoencode(statistics: Statistics, rank: Rank, affine: bool) -> Solution:
    """Map x to itself."""
    origin, scatter = statistics.about(affine)
    offset = math.sqrt(statistics.count) * np.abs(origin)
    regression = Regression(scatter, offsets=(offset, offset))
    return _solve(SignalAssessor(regression, 0.0, statistics, affine), rank, origin, origin)


def regress(
    statistics: Statistics,
    rank: Rank,
    alpha: float | None,
    affine: bool,
    criterion: Criterion | None = None,
    targets: Statistics | None = None,
) -> Solution:
    """Map inputs to targets. An ``alpha`` of None is chosen from the data.

    The ``targets``' own statistics show how the residuals correlate, which matters to a choice
    that involves the rank.
    """
    origin, scatter = statistics.about(affine)
    size = statistics.inputs
    offset = math.sqrt(statistics.count) * np.abs(origin)
    regression = Regression(scatter, alpha or 0.0, (offset[:size], offset[size:]))
    assessor = PairAssessor(regression, alpha or 0.0, statistics, affine)
    assessor.targets = targets.about(affine)[1] if targets else None
    curves: dict[str, Array] = {}
    if alpha is None or rank == "auto":
        statistics.require_frequencies("alpha" if alpha is None else "rank")
        ridges = ridge_grid(regression.spectrum.values) if alpha is None else np.array([alpha])
        goal = None if isinstance(rank, float) else rank
        if criterion is None and goal is not None:
            ridges = assessor.criterion.trusted(ridges)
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
    if noise is not None:
        signal, chosen = Signal.of(statistics, rows, forward, rank, affine, shrinkage), {}
    else:
        signal, level = Signal.of_noisy(statistics, rows, rank, affine, shrinkage)
        noise, chosen = Noise(np.array(level)), {"noise": level}
    mean = signal.image_mean if noise.mean is None else signal.image_mean + noise.mean

    def pose(signal: Signal) -> SignalAssessor:
        targets = signal.with_means(signal.rows, statistics.mean)
        is_symmetric = forward is None and (affine or noise.mean is None)
        inputs = targets if is_symmetric else signal.with_means(signal.images, mean)
        scales, ridge, root = _noise_terms(noise, inputs, count)
        if isinstance(scales, np.ndarray):
            inputs = inputs * scales
        if len(root):
            inputs = np.vstack([inputs, root])
            targets = np.vstack([targets, np.zeros((len(root), targets.shape[1]))])
        assessor = signal.assessor(Rows(inputs, targets), ridge)
        return replace(assessor, input_scales=scales, noise_rows=len(root), omitted=signal.omitted)

    chosen["shrinkage"], assessor = _posed(signal, pose, automatic=shrinkage is None)
    return replace(_solve(assessor, rank, affine * mean, affine * statistics.mean), chosen=chosen)


def imitate(
    statistics: Statistics, forward: Forward, rank: Rank, affine: bool, shrinkage: float | None
) -> Solution:
    """Map x to ``forward(x)``."""
    if shrinkage is None and isinstance(statistics.scatter, Gram):
        statistics.require_frequencies("shrinkage")
        shrinkage = 0.0  # The samples span their whole space, and leave a prior nothing to add.
    signal = Signal.of(statistics, statistics.scatter.root().rows, forward, rank, affine, shrinkage)

    def pose(signal: Signal) -> SignalAssessor:
        inputs = signal.with_means(signal.rows, statistics.mean)
        return signal.assessor(Rows(inputs, signal.with_means(signal.images, mean)), 0.0)

    mean = signal.image_mean
    weight, assessor = _posed(signal, pose, automatic=shrinkage is None)
    solution = _solve(assessor, rank, affine * statistics.mean, affine * mean)
    return replace(solution, chosen={"shrinkage": weight})


def _posed(
    signal: Signal, pose: Callable[[Signal], SignalAssessor], *, automatic: bool
) -> tuple[float, SignalAssessor]:
    if automatic and signal.shrinkage and signal.samples:
        return least_harmful(signal, pose)
    return signal.shrinkage, pose(signal)


def _noise_terms(noise: Noise, inputs: Array, count: float) -> tuple[Array | float, float, Array]:
    """Express noise as scales for the inputs, a ridge, and further input rows with no target."""
    height, size = inputs.shape
    deviation, no_rows = noise.deviation, np.empty((0, size))
    if noise.root is not None:
        return 1.0, 0.0, math.sqrt(count) * noise.root
    if deviation.min() == deviation.max():
        return 1.0, count * float(deviation.max()) ** 2, no_rows
    if deviation.min() == 0:
        if size <= max(2 * height, 1024):
            return 1.0, 0.0, np.diag(math.sqrt(count) * deviation)
        # Exact entries cannot be whitened, and wide data has no room for a square. A trace of
        # noise, a millionth of the entry's own spread, changes the map only in the twelfth digit.
        spread = np.sqrt(column_squares(inputs) / count)
        deviation = np.where(
            deviation > 0, deviation, 1e-6 * (spread + spread.mean()) + ~spread.any()
        )
    return 1 / deviation, count, no_rows
