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
    shape, entry_power = statistics.spaces[0].shape, column_squares(rows)
    varying, axes = np.flatnonzero(entry_power), truncated_svd(Product(rows))
    size, freedom = len(varying), max(statistics.independent_count - 1, len(axes.values))
    if min(freedom, size) < 2:
        raise ValueError(
            'noise="auto" needs at least three samples and two features that vary. '
            "Give noise a value."
        )
    if len(axes.values) < min(freedom, size) / 2:  # Noise would have filled the other directions.
        return Denoised(ShrunkCovariance(rows), 0.0)

    grid = shape if len(shape) > 1 and size == rows.shape[1] else (size,)
    basis, complex_ = Basis.of(rows, grid, varying, size), is_complex(rows)
    bulk = noise_floor.bulk_of(axes.values**2, freedom, size)
    bound, variance = min(
        bulk.level,
        noise_floor.quietest_entries(entry_power.reshape(shape), freedom, complex_=complex_),
        noise_floor.quietest_entries(basis.power.reshape(grid), freedom, complex_=complex_),
        noise_floor.UNKNOWN
        if examples is None
        else noise_floor.flattest_tiles(examples.reshape(-1, *shape)),
    )
    has_floor = bulk.is_floor and bulk.variance < 2 * variance  # Or the bulk is not white.
    if not (has_floor or len(shape) > 1 or _is_smooth(basis.power)):
        # A table whose noise may be anything up to the bound: only leaving it alone is safe.
        identity = basis.appended(rows, basis.power / freedom, modes) if smooth else (rows, 0.0)
        return Denoised(ShrunkCovariance(identity[0], 0.0, identity[1]), 0.0, variance)
    if not smooth:
        count = int(np.sum(axes.values**2 > variance * noise_floor.upper_edge(freedom, size)))
        clean = math.sqrt(freedom) * _spikes(axes.leading(count), freedom, variance)
        return Denoised(ShrunkCovariance(clean), math.sqrt(variance), bound - variance)

    trust, surprise = 1.0, 0.0
    if examples is not None and len(examples) >= max(freedom / 2, 2 * _FOLDS):
        held = Basis.of(examples, grid, varying, size).coefficients
        trust, surprise = _cross_validated(held, grid, variance)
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
    return Denoised(ShrunkCovariance(mixed, float(share), omitted), math.sqrt(variance), unmodelled)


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


def _cross_validated(coefficients: Array, grid: Shape, noise: float) -> tuple[float, float]:
    """Return the share of the spikes to trust, and how far the error exceeds the model's.

    A few loud samples pass for spikes, which new samples do not share. With P the noisy
    precision, the map is ``I - σ² P``, and Stein's unbiased estimate of its error needs no clean
    samples: ``σ⁴ ‖P y‖² - 2 σ⁴ tr P + p σ²``.
    """
    count, size = coefficients.shape
    # Folds go by the samples' norms, so that their order does not matter.
    ordered = coefficients[np.argsort(column_squares(coefficients.T), kind="stable")]
    norms, traces = np.zeros((2, len(_TRUSTS)))
    for fold in range(_FOLDS):
        train = np.delete(ordered, np.s_[fold::_FOLDS], axis=0)
        mean, freedom = train.mean(axis=0), len(train) - 1
        train, test = train - mean, ordered[fold::_FOLDS] - mean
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
