"""The first estimate and the data step for a convolution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from math import ceil, prod
from typing import TYPE_CHECKING

import numpy as np

from rankmap._data.arrays import Array, Shape, squares
from rankmap._local.estimates import FirstEstimate, observe
from rankmap._local.spectra import conjugate_gradients, short_filter, transfer, with_sum

if TYPE_CHECKING:
    from rankmap.operators import Operator
    from rankmap.operators._convolution import Mode

LEAST_NOISE = 2e-3
"""In units of the targets' spread. An inverse for less would blow up the rounding to 8 bits."""
STEP_TRUST = 1.0
"""The data step takes the estimate's squared error to be this many times the Wiener filter's."""
WIDTHS = (0.7, 1, 1.5, 2.2, 3.2, 4.5, 6.5)
"""The Wiener filters to try, as multiples of the kernel's size."""
STEP_WIDTH = 0.7
WORTH_WIDENING = 0.02
"""The share of the error that a wider Wiener filter must save."""
DEEPEST_BORDER = 48
_LARGEST_GRID = 2**21


def _no_filters() -> Array:
    return np.zeros((2, 0, 0, 0), np.float32)


@dataclass(frozen=True, eq=False)
class Deconvolution(FirstEstimate):
    """The Wiener filter, with the step ``(FᵀF + λ)⁻¹ Fᵀ (y − F x)``, both as short convolutions."""

    kind, name = "deconvolution", "Wiener filter"
    kernel: Array
    mode: Mode
    wiener: Array
    step: Array
    continued: bool = False
    """Whether the observation is continued past its borders by blurring it once more.

    After a lopsided blur, a mirrored observation is not that of a mirrored sample, and rings.
    """
    row_filters: Array = field(default_factory=_no_filters)
    column_filters: Array = field(default_factory=_no_filters)
    """What replaces the Wiener filter at the borders of an image. See `_border_filters`."""

    @cached_property
    def _convolutions(self) -> tuple[Operator, ...]:
        from rankmap.operators import Convolution  # Only now, since this imports SciPy.

        # Nothing is known of the residual past the border.
        step = Convolution(None, self.step, "wrap" if self.periodic else "constant")
        return (
            Convolution(None, self.kernel, self.mode),
            Convolution(None, self.wiener, self.mode),
            step,
        )

    @property
    def periodic(self) -> bool:  # type: ignore[override]
        return self.mode == "wrap"

    @property
    def factors(self) -> Shape:
        return (1,) * self.wiener.ndim

    def __call__(self, observed: Array) -> Array:
        from rankmap.operators._convolution import PAD_MODES

        blur, wiener, _ = self._convolutions
        if not self.continued:
            return observe(wiener, observed)
        margins = [0, *self.reach(0), 0]
        inside = tuple(slice(m, m + n) for m, n in zip(margins, observed.shape, strict=True))
        padded = np.pad(observed, np.column_stack([margins] * 2), PAD_MODES[self.mode])
        padded = observe(blur, padded) / np.float32(self.kernel.sum())
        padded[inside] = observed
        plain = observe(wiener, padded)[inside]
        estimate = plain.copy()
        for axis, filters in enumerate((self.row_filters, self.column_filters), 1):
            _, taps, depth, height = filters.shape
            if not taps or observed.shape[axis] < height:
                continue
            along = inside[3 - axis]
            wide = slice(along.start - taps // 2, along.stop + taps // 2)
            rows = padded.swapaxes(1, axis)[:, inside[axis], wide]
            for side, way in zip(filters, (1, -1), strict=True):
                before, after = (
                    a.swapaxes(1, axis)[:, ::way][:, :depth] for a in (plain, estimate)
                )
                after += _near_border(side, rows[:, ::way]) - before
        return estimate

    def data_step(self, observed: Array, estimate: Array) -> list[Array]:
        blur, _, step = self._convolutions
        return [observe(step, observed - observe(blur, estimate))]

    def reach(self, stages: int) -> Shape:
        blur, wiener, step = (np.array(a.shape) // 2 for a in (self.kernel, self.wiener, self.step))
        return tuple((wiener + self.continued * blur + stages * (blur + step)).tolist())


def _period(radius: int, taps: int, lags: int) -> int:
    """Return the length of a periodic grid on which the moments of a filter do not wrap around."""
    return 16 * ceil(max(2 * radius + taps + lags / 2, lags + 2 * taps) / 16)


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


def _border_filters(
    kernel: Array, mode: Mode, lags: Array, noise: float, radii: Sequence[int]
) -> Array:
    """Return the best linear estimate of the rows next to the top and the bottom of an image.

    The result has the shape (2, taps, depth, height): each of ``depth`` rows is a sum of
    correlations of ``height`` observed rows. Along a straight border nothing changes, so each
    frequency along it has moments of its own.
    """
    from scipy import fft
    from scipy.linalg import toeplitz

    from rankmap.operators import Convolution

    (depth, radius), height = radii, 2 * radii[0]
    size, length = height + len(kernel), _period(radius, kernel.shape[1], lags.shape[1])
    gains, spectra = (np.array([transfer(row, (length,)) for row in a]).T for a in (kernel, lags))
    columns = np.pad(spectra[:, len(lags) // 2 :], ((0, 0), (0, size)))[:, :size]
    covariances = np.array([toeplitz(column) for column in columns])
    # How each row of the kernel alone would move the rows of an image.
    moves = np.array(
        [Convolution(size, row, mode).apply(np.eye(size)).T for row in np.eye(len(kernel))]
    )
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
        normal, inverse = (
            partial(times, each.astype(np.complex64)) for each in (power, np.linalg.inv(power))
        )
        (taps,) = conjugate_gradients(
            normal, taps_of(cross[:, :depth]).astype(np.float32), 12, inverse
        )
        sides.append(taps)
    filters = np.array(sides)
    if mode != "constant":
        filters += (1 / kernel.sum() - filters.sum((1, 3), keepdims=True)) / (len(places) * height)
    return filters.astype(np.float32)


def deconvolutions(
    kernel: Array, mode: Mode, lags: Array, noise: float, shortest: int
) -> list[Deconvolution]:
    """Return the Wiener filter with each treatment of the borders, the plainest first.

    ``lags`` is the clean samples' autocorrelation, and ``noise`` the noise's variance.
    Border filters must fit into the ``shortest`` length of a training piece.
    """
    kernel = kernel.reshape(kernel.shape + (1,) * (lags.ndim - kernel.ndim))
    noise += LEAST_NOISE**2 * abs(kernel).sum() ** 2 + 1e-30
    variance, found = lags[tuple(n // 2 for n in lags.shape)], None
    is_even = all(np.allclose(kernel, np.flip(kernel, axis)) for axis in range(kernel.ndim))
    is_stationary = mode == "wrap" or (is_even and mode in ("mirror", "reflect"))
    deepest = min(DEEPEST_BORDER, shortest // 2) if kernel.ndim == 2 and not is_stationary else 0
    for width in WIDTHS:
        radii = tuple(ceil(width * (taps / 2 + 3)) for taps in kernel.shape)
        grid = tuple(map(_period, radii, kernel.shape, lags.shape))
        is_deep = found and max(found[2]) <= deepest < max(radii)
        if found and (prod(grid) > _LARGEST_GRID or is_deep):
            break
        blur, prior = transfer(kernel, grid), transfer(lags, grid).real.clip(0)
        wiener, explained = short_filter(
            prior * blur.conj(), prior * squares(blur) + noise, grid, radii
        )
        error = max(variance - explained, 1e-12)
        if found and error > (1 - WORTH_WIDENING) * found[0]:
            break
        found = error, wiener, radii, grid, blur
    assert found is not None
    error, wiener, radii, grid, blur = found
    near = tuple(
        min(radius, ceil(STEP_WIDTH * taps) + 2)
        for radius, taps in zip(radii, kernel.shape, strict=True)
    )
    step, _ = short_filter(blur.conj(), squares(blur) + noise / (STEP_TRUST * error), grid, near)
    if abs(kernel.sum()) < 0.1 * abs(blur).max():  # The mean is not observed.
        return [Deconvolution(kernel, mode, wiener, step)]
    plain = Deconvolution(kernel, mode, with_sum(wiener, 1 / kernel.sum()), step)
    if is_stationary:
        return [plain]
    continued = replace(plain, continued=True)
    if max(radii) > deepest:
        return [plain, continued]
    rows = _border_filters(kernel, mode, lags, noise, radii)
    columns = _border_filters(kernel.T, mode, lags.T, noise, radii[::-1])
    return [plain, continued, replace(continued, row_filters=rows, column_filters=columns)]
