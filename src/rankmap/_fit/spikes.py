"""Telling signal from white noise of unknown level, by the spectrum of noisy samples alone."""

from __future__ import annotations

import math

import numpy as np

from rankmap._data.arrays import Array, column_squares
from rankmap._fit.prior import Basis, Mixture
from rankmap._linalg.svd import Product, truncated_svd
from rankmap._maps.ranks import tail_sums
from rankmap._moments.statistics import Statistics


def without_noise(
    rows: Array, statistics: Statistics, rank: int | None, *, smooth: bool
) -> tuple[Mixture, float]:
    """Return rows for the clean signal, and the noise's standard deviation.

    Signal too weak to stand out of the spectrum may still stand out in the cosine basis, which
    does not have to be learned. ``smooth`` adds those modes.
    """
    shape, count = statistics.spaces[0].shape, statistics.independent_count
    clean, variance = _spikes(rows, count)
    varying = np.flatnonzero(column_squares(rows))
    if not variance or not smooth:
        return Mixture(clean), math.sqrt(variance)

    is_grid = len(shape) > 1 and len(varying) == rows.shape[1]
    grid, freedom = shape if is_grid else (len(varying),), count - 1
    basis = Basis.of(rows, grid, varying, len(varying))
    # Weak signal inflates the spectrum's estimate. In smooth samples it spares the finest modes.
    fineness = np.ravel(sum(np.ix_(*(np.arange(length) / length for length in grid))))
    finest = basis.power[np.argsort(fineness)[-max(len(fineness) // 8, 1) :]]
    variance = min(variance, finest.mean() / freedom * (1 + math.sqrt(2 / freedom / len(finest))))

    # A few loud samples pass for spikes, which new samples will not share.
    clean = clean / statistics.unevenness
    explained = Basis.of(clean, grid, varying, len(varying)).power if len(clean) else 0.0
    remainder = basis.power - explained - freedom * variance
    remainder[remainder < 2 * math.sqrt(2 * freedom) * variance] = 0.0  # Two standard errors.
    mixed, omitted = basis.appended(clean, remainder, rank)
    share = remainder.sum() / (remainder.sum() + np.sum(explained) or 1.0)
    return Mixture(mixed, float(share), omitted), math.sqrt(variance)


def _spikes(rows: Array, count: float) -> tuple[Array, float]:
    """Return rows for the signal that stands out of the spectrum, and the noise's variance.

    White noise fills a band of eigenvalues whose upper edge the Marchenko–Pastur law gives. The
    signal is the fewest leading components that leave the next one inside that band.
    """
    axes = truncated_svd(Product(rows))
    power, size = axes.values**2, int(np.count_nonzero(column_squares(rows)))
    freedom = max(count - 1, len(power))
    if min(freedom, size) < 2:
        raise ValueError(
            'noise="auto" needs at least three samples and two features that vary. '
            "Give noise a value."
        )
    if len(power) < min(freedom, size) / 2:  # Noise would have filled the other directions.
        return rows, 0.0

    spikes = np.arange(len(power))
    height, width = freedom - spikes, size - spikes
    variances = tail_sums(power)[:-1] / (height * width)
    edges = (np.sqrt(height) + np.sqrt(width)) ** 2
    # The largest noise eigenvalue strays past the edge by about this Tracy–Widom scale.
    margins = edges ** (2 / 3) * (height * width) ** (-1 / 6)
    signal = int(np.argmax(power <= variances * (edges + margins)))
    variance = variances[signal]

    # Noise inflates each spike and tilts its direction. Undo the one, and discount for the other.
    aspect = size / freedom
    excess = power[:signal] / (freedom * variance) - 1 - aspect
    strength = (excess + np.sqrt(np.maximum(excess**2 - 4 * aspect, 0))) / 2
    usable = np.maximum(strength**2 - aspect, 0) / np.maximum(strength + aspect, aspect)
    clean = axes.right[:signal].mixed(np.sqrt(freedom * variance * usable * (strength > 0)))
    return clean.dense(), float(variance)
