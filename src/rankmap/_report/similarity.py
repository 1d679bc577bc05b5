"""The structural similarity index (Wang, Bovik, Sheikh and Simoncelli, 2004)."""

from __future__ import annotations

import math

import numpy as np

from rankmap._data.arrays import Array

_WINDOW = 7
_STRIP_VALUES = 2**17  # They stay in the cache.


def ssim(outputs: Array, targets: Array, peak: float | Array, axes: int) -> Array:
    """Return each sample's mean SSIM, over uniform windows along its first ``axes`` axes.

    ``peak`` is the range of the values: one number, or one for each sample.
    """
    from scipy.ndimage import uniform_filter

    sides = [min(_WINDOW, side - 1 + side % 2) for side in targets.shape[1 : 1 + axes]]
    inner = (slice(None), *(slice(side // 2, -(side // 2) or None) for side in sides))
    unbiased = (size := math.prod(sides)) / max(size - 1, 1)

    def mean(values: Array) -> Array:
        return uniform_filter(values, sides, axes=tuple(range(1, 1 + axes)))[inner]

    peaks = np.reshape(peak, (-1, *[1] * (targets.ndim - 1)))
    total, count = np.zeros(len(targets)), 0
    height = max(4 * _WINDOW, _STRIP_VALUES // targets[:, 0].size)
    for start in range(0, targets.shape[1] - sides[0] + 1, height):
        strip = np.s_[:, start : start + height + sides[0] - 1]
        x, y = (np.divide(side[strip], peaks, dtype=float) for side in (outputs, targets))
        mean_x, mean_y = mean(x), mean(y)
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        covariance = unbiased * (mean(x * y) - product)
        variances = unbiased * (mean(x * x + y * y) - squares)
        luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
        index = luminance * (2 * covariance + 0.03**2) / (variances + 0.03**2)
        total += index.reshape(len(index), -1).sum(axis=1)
        count += index[0].size
    return total / count
