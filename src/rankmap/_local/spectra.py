"""Stationary statistics, and the short filters that they give.

A filter of finite reach lets a tile of an image give the same values as the whole.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce
from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rankmap._data.arrays import Array, Shape

_WINDOWS = {1: 256, 2: 32, 3: 12}
_MOST_STEPS = 300


def _about_zero(lengths: Shape) -> tuple[Array, ...]:
    """Return the index of a centred kernel's entries in a periodic array."""
    return np.ix_(*(np.arange(-(n // 2), n - n // 2) for n in lengths))


def transfer(kernel: Array, grid: Shape) -> Array:
    """Return a convolution's gains on a periodic grid, at the frequencies of a real FFT."""
    placed = np.zeros(grid)
    placed[_about_zero(kernel.shape)] = kernel
    return np.fft.rfftn(placed)


def period(radius: int, taps: int, lags: int) -> int:
    """Return the length of a periodic grid on which the moments of a filter do not wrap around."""
    return 16 * ceil(max(2 * radius + taps + lags / 2, lags + 2 * taps) / 16)


def correlation(pairs: Iterable[tuple[Array, Array]]) -> Array:
    """Return the kernel whose gains are the cross-spectrum of two sides, by Welch's method."""
    total, count = np.zeros(()), 0
    for pair in pairs:
        axes = tuple(range(2 - pair[0].ndim, 0))
        window = _WINDOWS.get(len(axes), 4)
        lengths, doubled = [min(n, window) for n in pair[0].shape[1:-1]], (2 * window,) * len(axes)
        taper = reduce(np.multiply.outer, [np.hanning(n + 2)[1:-1] for n in lengths])
        spectra = []
        for side in pair[: 1 + (pair[1] is not pair[0])]:
            windows = sliding_window_view(np.moveaxis(side, -1, 1), lengths, axes)
            windows = windows[:, :, *(slice(None, None, n) for n in lengths)].reshape(-1, *lengths)
            spectra.append(np.fft.rfftn(windows * (taper / np.linalg.norm(taper)), doubled, axes))
        total = total + np.fft.irfftn((spectra[0] * spectra[-1].conj()).sum(axis=0), doubled, axes)
        count += len(spectra[0])
    return np.fft.fftshift(total / count)


def conjugate_gradients(
    normal: Callable[[Array], Array],
    wanted: Array,
    steps: int,
    preconditioner: Callable[[Array], Array] = np.asarray,
    tolerance: float = 0.0,
) -> Array:
    """Solve ``normal(x) = wanted`` for each entry along the first axis, starting from zero.

    It stops early once the squared residual, under the preconditioner, is below ``tolerance``.
    """

    def dots(first: Array, second: Array) -> Array:
        return (first * second).sum(axis=tuple(range(1, first.ndim)), keepdims=True)

    solution, residual = np.zeros_like(wanted), wanted
    direction = preconditioner(residual)
    size = dots(residual, direction)
    tiny = np.finfo(size.dtype).eps ** 2 * size + 1e-30  # Past convergence, the steps fade.
    for _ in range(steps):
        turned = normal(direction)
        length = size / (dots(direction, turned) + tiny)
        solution += length * direction
        residual = residual - length * turned
        better = preconditioner(residual)
        previous, size = size, dots(residual, better)
        direction = better + size / (previous + tiny) * direction
        if size.max() < tolerance:
            break
    return solution


def short_filter(cross: Array, power: Array, grid: Shape, radii: Shape) -> tuple[Array, float]:
    """Return the kernel with these radii that is nearest ``cross / power``, and what it explains.

    The distance is weighted by ``power``, so with a cross-spectrum and the input's spectrum this is
    the best such filter. Cutting the Wiener filter short can give many times its error.
    """
    taps, axes = tuple(2 * radius + 1 for radius in radii), range(len(grid))

    def kernel_of(gains: Array) -> Array:
        return np.fft.irfftn(gains, grid, axes)[_about_zero(taps)][None]

    wanted = kernel_of(cross)
    (kernel,) = conjugate_gradients(
        lambda each: kernel_of(transfer(each[0], grid) * power),
        wanted,
        _MOST_STEPS,
        lambda each: kernel_of(transfer(each[0], grid) / power),
        tolerance=1e-5 * float(np.mean(abs(cross) ** 2 / power)),
    )
    return kernel, float(np.vdot(kernel, wanted))


def with_sum(kernel: Array, total: float) -> Array:
    """Return a kernel with this gain at frequency zero: a brighter image is then treated alike."""
    return kernel + (total - kernel.sum()) / kernel.size
