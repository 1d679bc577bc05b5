"""Stationary statistics, and the short filters that they give."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rankmap._data.arrays import Array, Shape

TAIL_SHARE = 1e-5
"""The share of a filter's energy that cutting it short may lose along each axis."""
_WINDOW = 32


def _centred(values: Array, lengths: Shape) -> Array:
    """Return the index of offsets about zero in a periodic array."""
    return np.ix_(*(np.arange(-(n // 2), n - n // 2) for n in lengths))  # type: ignore[return-value]


def transfer(kernel: Array, grid: Shape) -> Array:
    """Return the gain of a convolution at each frequency of a periodic grid."""
    placed = np.zeros(grid, kernel.dtype)
    placed[_centred(placed, kernel.shape)] = kernel
    return np.fft.fftn(placed)


def cross_spectrum(pairs: Iterable[tuple[Array, Array]], grid: Shape) -> Array:
    """Return the mean of ``first × conj(second)`` at each frequency, by Welch's method."""
    total, count, axes = np.zeros(grid, complex), 0, tuple(range(-len(grid), 0))
    for pair in pairs:
        lengths = tuple(
            min(n, g // 2, _WINDOW) for n, g in zip(pair[0].shape[1:], grid, strict=False)
        )
        taper = reduce(np.multiply.outer, [np.hanning(n + 2)[1:-1] for n in lengths])
        taper = (taper / np.linalg.norm(taper)).astype(np.float32)
        # Twice the window holds every lag, so the spectrum moves to a finer grid exactly.
        doubled = tuple(2 * n for n in lengths)

        def spectra(batch: Array, lengths: Shape = lengths, taper: Array = taper) -> Array:
            windows = sliding_window_view(np.moveaxis(batch, -1, 1), lengths, axes)
            windows = windows[:, :, *(slice(None, None, n) for n in lengths)].reshape(-1, *lengths)
            return np.fft.rfftn(windows * taper, [2 * n for n in lengths], axes)

        first = spectra(pair[0])
        second = first if pair[1] is pair[0] else spectra(pair[1])
        lags = np.fft.irfftn((first * second.conj()).sum(axis=0, dtype=complex), doubled, axes)
        total += transfer(np.fft.fftshift(lags), grid)
        count += len(first)
    return total / count


def short_filter(gains: Array, widest: Shape) -> Array:
    """Return a kernel with nearly these gains, and exactly that at frequency zero.

    A kernel of finite reach lets a tile of an image give the same values as the whole.
    """
    kernel = np.fft.ifftn(gains).real
    kernel = kernel[_centred(kernel, tuple(2 * radius + 1 for radius in widest))]
    for axis, radius in enumerate(widest):
        energies = np.moveaxis(kernel**2, axis, 0).reshape(2 * radius + 1, -1).sum(axis=1)
        tails = np.cumsum(energies + energies[::-1])[:radius]
        cut = int(np.searchsorted(tails, TAIL_SHARE * energies.sum()))
        kernel = kernel.take(np.arange(cut, 2 * radius + 1 - cut), axis)
    return kernel + (gains.flat[0].real - kernel.sum()) / kernel.size
