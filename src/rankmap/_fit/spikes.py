"""The clean signal's covariance, from noisy samples alone.

The noisy covariance is modelled as a few strong directions, the spikes, plus a variance for each
cosine mode, which needs few samples to learn. What a mode has beyond the noise is signal.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy

from rankmap._data.arrays import Array, Shape, adjoint, column_squares, is_complex, squares
from rankmap._fit import noise_floor
from rankmap._fit.prior import Basis, ShrunkCovariance
from rankmap._linalg.svd import SVD, Product, truncated_svd
from rankmap._maps.filters import cosine_transform
from rankmap._moments.statistics import Statistics

_FOLDS = 5
_TRUSTS = np.array([1, 0.9, 0.7, 0.4, 0])


class Denoised(NamedTuple):
    mixture: ShrunkCovariance
    """Rows for the clean signal."""
    level: float
    """The noise's standard deviation."""
    unmodelled: float = 0.0
    """The squared error of each output that the rows and the level do not account for."""


def split_noise(
    rows: Array,
    statistics: Statistics,
    modes: int,
    *,
    smooth: bool,
    examples: Array | None = None,
) -> Denoised:
    """Split centred rows into signal and white noise. ``smooth`` adds the cosine modes.

    ``examples`` are distinct samples, as they came. They show flat regions and heavy tails,
    which moments hide.
    """
    shape = statistics.spaces[0].shape
    varying, axes = np.flatnonzero(column_squares(rows)), truncated_svd(Product(rows))
    # Replicates have noise of their own, so here each of them counts.
    size, freedom = len(varying), max(statistics.distinct - 1, len(axes.values))
    weight = statistics.count / (freedom + 1)  # Variances are this many times a sample's.
    examples = None if examples is None else math.sqrt(weight) * examples
    if min(freedom, size) < 2:
        raise ValueError(
            'noise="auto" needs at least three samples and two features that vary. '
            "Give noise a value."
        )
    if len(axes.values) < min(freedom, size) / 2:  # Noise would have filled the other directions.
        return Denoised(ShrunkCovariance(rows), 0.0)

    grid = shape if len(shape) > 1 and size == rows.shape[1] else (size,)
    basis = Basis.of(rows, grid, varying, size)
    evidence = rows, axes, basis, freedom
    if examples is not None and statistics.kept and np.ptp(statistics.kept.weights):
        even = examples - examples.mean(axis=0)  # Uneven weights spread the noise's eigenvalues.
        modal = Basis.of(even, grid, varying, size)
        evidence = even, truncated_svd(Product(even)), modal, len(even) - 1
    (bound, variance), has_floor = _level(*evidence, shape, examples)
    if not (has_floor or len(shape) > 1 or _is_smooth(basis.power)):
        # A table whose noise may be anything up to the bound: only leaving it alone is safe.
        identity = basis.appended(rows, basis.power / freedom, modes) if smooth else (rows, 0.0)
        return Denoised(ShrunkCovariance(identity[0], 0.0, identity[1]), 0.0, variance / weight)
    level = math.sqrt(variance / weight)
    if not smooth:
        count = int(np.sum(axes.values**2 > variance * noise_floor.upper_edge(freedom, size)))
        clean = math.sqrt(freedom) * _spikes(axes.leading(count), freedom, variance)
        return Denoised(ShrunkCovariance(clean), level, (bound - variance) / weight)

    trust, surprise = 1.0, 0.0
    if examples is not None and len(examples) >= max(freedom / 2, 2 * _FOLDS):
        held = Basis.of(examples, grid, varying, size).coefficients
        trust, surprise = _cross_validated(held, statistics.groups, grid, variance)
    spikes = math.sqrt(trust) * _factors(basis.coefficients, freedom, grid, variance)
    excess = _mode_variances(basis.power / freedom, spikes, freedom, grid, variance) - variance
    # A mode within two standard errors of the noise is left out, and counted as error.
    is_faint = excess < 2 * variance * math.sqrt(2 / max(freedom, noise_floor.POOLED_FREEDOM))
    faint, excess[is_faint] = excess[is_faint].sum() / size, 0.0

    clean = np.zeros((len(spikes), rows.shape[1]), rows.dtype)
    clean[:, varying] = math.sqrt(freedom) * cosine_transform(spikes, grid, inverse=True)
    mixed, omitted = basis.appended(clean, freedom * excess, modes)
    share = excess.sum() / (excess.sum() + squares(spikes).sum() or 1.0)
    unmodelled = bound - variance + max(faint, surprise)
    return Denoised(ShrunkCovariance(mixed, float(share), omitted), level, unmodelled / weight)


def _level(
    rows: Array, axes: SVD, basis: Basis, freedom: float, shape: Shape, examples: Array | None
) -> tuple[noise_floor.Level, bool]:
    """Return the least of the bounds on the noise, and whether the spectrum ends in a floor."""
    bulk, complex_ = noise_floor.bulk_of(axes.values**2, freedom, basis.dimension), is_complex(rows)
    powers = column_squares(rows).reshape(shape), basis.power.reshape(basis.shape or -1)
    levels = [noise_floor.quietest_entries(power, freedom, complex_=complex_) for power in powers]
    if examples is not None:
        levels.append(noise_floor.flattest_tiles(examples.reshape(-1, *shape)))
    level = min(bulk.level, *levels)
    return level, bulk.is_floor and bulk.variance < 2 * level.estimate  # Or the bulk is not white.


def _is_smooth(mode_power: Array) -> bool:
    """Say whether flat samples are signals, whose neighbouring entries are alike."""
    quarter = len(mode_power) // 4
    return quarter >= 16 and np.mean(mode_power[1:quarter]) > 8 * np.mean(mode_power[-quarter:])


def _spikes(axes: SVD, freedom: float, variance: float) -> Array:
    """Return rows for the covariance that new samples have along ``axes``, less white noise's."""
    # Noise inflates each spike and tilts its direction. Undo the one, and discount for the other.
    aspect = axes.right.shape[1] / freedom
    excess = axes.values**2 / (freedom * variance) - 1 - aspect
    strength = np.maximum(excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0)), 0) / 2
    usable = np.maximum(strength**2 - aspect, 0) / (strength + aspect)
    return axes.right.mixed(np.sqrt(variance * usable)).dense()


def _mode_variances(
    total: Array, spikes: Array, freedom: float, grid: Shape, noise: float
) -> Array:
    """Return what the spikes leave of each mode's variance, averaged with its neighbours'."""
    side = noise_floor.window(freedom, len(grid)) | 1
    rest = (total - column_squares(spikes)).reshape(grid)
    for axis in range(len(grid)):  # A running mean would lose the quiet modes to rounding.
        rest = scipy.ndimage.convolve1d(rest, np.full(side, 1 / side), axis)
    return np.maximum(rest.ravel(), noise)


def _factors(coefficients: Array, freedom: float, grid: Shape, noise: float) -> Array:
    """Return the spikes that stand out once the modes' own variances are made equal."""
    total, spikes = column_squares(coefficients) / freedom, coefficients[:0]
    for _ in range(3):
        scales = np.sqrt(_mode_variances(total, spikes, freedom, grid, noise))
        axes = truncated_svd(Product(coefficients / scales))
        bulk = noise_floor.bulk_of(axes.values**2, freedom, len(total))
        spikes = _spikes(axes.leading(bulk.spikes), freedom, bulk.variance) * scales
    return spikes


def _cross_validated(
    coefficients: Array, groups: Array, grid: Shape, noise: float
) -> tuple[float, float]:
    """Return the share of the spikes to trust, and how far the error exceeds the model's.

    A few loud samples pass for spikes, which new samples do not share. With P the noisy
    precision, the map is ``I - σ² P``, and Stein's unbiased estimate of its error needs no clean
    samples: ``σ⁴ ‖P y‖² - 2 σ⁴ tr P + p σ²``.
    """
    count, size = coefficients.shape
    # Folds keep replicates together, and go by norms, so that the samples' order does not matter.
    by_norm = np.argsort(np.bincount(groups, column_squares(coefficients.T)), kind="stable")
    folds = np.argsort(by_norm)[groups] % _FOLDS
    norms, traces = np.zeros((2, len(_TRUSTS)))
    for fold in np.unique(folds):
        train = coefficients[folds != fold]
        mean, freedom = train.mean(axis=0), len(train) - 1
        train, test = train - mean, coefficients[folds == fold] - mean
        total, spikes = column_squares(train) / freedom, _factors(train, freedom, grid, noise)
        for index, trust in enumerate(_TRUSTS):
            kept = math.sqrt(trust) * spikes
            weights = noise / _mode_variances(total, kept, freedom, grid, noise)
            scaled = kept * weights  # By Woodbury's identity, σ² P = diag(weights) - scaledᴴ dual.
            dual = np.linalg.solve(noise * np.eye(len(kept)) + scaled @ adjoint(kept), scaled)
            norms[index] += squares(test * weights - test @ adjoint(scaled) @ dual).sum()
            traces[index] += len(test) * noise * (weights.sum() - np.vdot(scaled, dual).real)
    best = int(np.argmin(norms - 2 * traces))
    return float(_TRUSTS[best]), max(float(norms[best] - traces[best]), 0.0) / (count * size)
