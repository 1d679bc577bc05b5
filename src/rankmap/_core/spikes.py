"""Telling signal from white noise of unknown level, by the spectrum of noisy samples alone."""

from __future__ import annotations

import math

import numpy as np

from rankmap._core.arrays import Array, column_squares
from rankmap._core.axes import Product, principal_axes
from rankmap._core.ranks import tail_sums


def without_noise(rows: Array, count: float) -> tuple[Array, float]:
    """Return rows for the clean signal, and the noise's standard deviation.

    White noise fills a band of eigenvalues whose upper edge the Marchenko–Pastur law gives. The
    signal is the fewest leading components that leave the next one inside that band.
    """
    axes = principal_axes(Product(rows))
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
    return clean.dense(), math.sqrt(variance)
