"""The best linear estimate next to the borders of an image, where no convolution gives it.

The filters for the top and the bottom have the shape (2, taps, depth, height): each of the
``depth`` rows nearest a border is a sum of correlations of ``height`` observed rows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from rankmap._data.arrays import Array
from rankmap._local.spectra import conjugate_gradients, period, transfer

if TYPE_CHECKING:
    from rankmap.operators._convolution import Mode

NONE = np.zeros((2, 0, 0, 0), np.float32)
_MOST_STEPS = 40


def border_filters(
    kernel: Array, mode: Mode, lags: Array, noise: float, radii: Sequence[int]
) -> list[Array]:
    """Return the filters across rows and across columns, for this autocorrelation and variance."""
    return [
        _top_and_bottom(kernel, mode, lags, noise, radii),
        _top_and_bottom(kernel.T, mode, lags.T, noise, radii[::-1]),
    ]


def _top_and_bottom(
    kernel: Array, mode: Mode, lags: Array, noise: float, radii: Sequence[int]
) -> Array:
    # Along a straight border nothing changes, so each frequency along it has moments of its own.
    from scipy import fft
    from scipy.linalg import toeplitz

    from rankmap.operators import Convolution

    (depth, radius), height = radii, 2 * radii[0]
    size, length = height + len(kernel), period(radius, kernel.shape[1], lags.shape[1])
    gains, spectra = (np.array([transfer(row, (length,)) for row in a]).T for a in (kernel, lags))
    columns = np.pad(spectra[:, len(lags) // 2 :], ((0, 0), (0, size)))[:, :size]
    covariances = np.array([toeplitz(column) for column in columns])
    # How each row of the kernel alone would move the rows of an image.
    moves = [Convolution(size, row, mode).apply(np.eye(size)).T for row in np.eye(len(kernel))]
    blurs, places = np.tensordot(gains, moves, 1), np.arange(radius, -radius - 1, -1)

    def taps_of(spectrum: Array) -> Array:
        return fft.irfft(spectrum, length, axis=0)[places][None]

    def times(matrices: Array, taps: Array) -> Array:
        placed = np.zeros((length, depth, height), np.float32)
        placed[places] = taps[0]
        return taps_of(fft.rfft(placed, axis=0) @ matrices)

    sides = []
    for way in (1, -1):
        blur, covariance = blurs[:, ::way, ::way][:, :height], covariances[:, ::way, ::way]
        cross = covariance @ blur.conj().swapaxes(1, 2)
        power = blur @ cross + noise * np.eye(height)
        normal, inverse = (partial(times, a.astype("F")) for a in (power, np.linalg.inv(power)))
        wanted = taps_of(cross[:, :depth]).astype(np.float32)
        tolerance = 1e-4 * depth * lags.max()
        sides.append(conjugate_gradients(normal, wanted, _MOST_STEPS, inverse, tolerance)[0])
    return np.array(sides)


def with_row_sums(filters: Array, total: float) -> Array:
    """Return filters that turn a constant image into this multiple of it."""
    _, taps, _, height = filters.shape
    return filters + (np.float32(total) - filters.sum((1, 3), keepdims=True)) / (taps * height)


def corrected(plain: Array, padded: Array, filters: Sequence[Array]) -> Array:
    """Return a convolution's result with its borders replaced, across the rows and the columns.

    ``padded`` is what was convolved, with a margin of at least half the filters' taps.
    """
    result = plain.copy()
    for axis, sides in enumerate(filters, 1):
        _, taps, depth, height = sides.shape
        if not taps or plain.shape[axis] < height:
            continue
        before, after, rows = (each.swapaxes(1, axis) for each in (plain, result, padded))
        top, left = np.subtract(rows.shape, before.shape)[1:3] // 2 - (0, taps // 2)
        rows = rows[:, top : rows.shape[1] - top, left : rows.shape[2] - left]
        for side, way in zip(sides, (1, -1), strict=True):
            exact = _near_border(side, rows[:, ::way])
            after[:, ::way][:, :depth] += exact - before[:, ::way][:, :depth]
    return result


def _near_border(filters: Array, rows: Array) -> Array:
    """Return the estimate at the border where the rows start. They are wider by the filters."""
    taps, depth, height = filters.shape
    samples, _, width, channels = rows.shape
    strip = np.ascontiguousarray(rows[:, :height].transpose(1, 0, 3, 2)).reshape(height, -1)
    result, length = np.zeros((depth, strip.shape[1]), np.float32), strip.shape[1] - taps + 1
    for tap, weights in enumerate(filters):
        result[:, :length] += weights @ strip[:, tap : tap + length]
    result = result.reshape(depth, samples, channels, width)
    return result.transpose(1, 0, 3, 2)[:, :, : width - taps + 1]
