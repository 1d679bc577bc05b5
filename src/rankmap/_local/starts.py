"""Choosing a first estimate, and fitting it to pairs of observed and clean batches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, Shape, squares
from rankmap._local.estimates import (
    BackProjection,
    Deconvolution,
    FirstEstimate,
    Interpolation,
    RegularisedInverse,
    WholeSample,
    observe,
)
from rankmap._local.spectra import cross_spectrum, short_filter, transfer

if TYPE_CHECKING:
    from rankmap.operators import Operator

Pairs: TypeAlias = Sequence[tuple[Array, Array]]

LEAST_NOISE = 2e-3
"""In units of the targets' spread. An inverse for less would blow up the rounding to 8 bits."""
STEP_TRUST = 2.0
"""The data step takes the estimate's squared error to be this many times the Wiener filter's."""
_FILTER_BANDS = 8


def _mean_square(parts: Sequence[Array]) -> float:
    return sum(float(squares(part).sum(dtype=float)) for part in parts) / sum(
        part.size for part in parts
    )


def error_of(start: FirstEstimate, pairs: Pairs) -> float:
    return _mean_square([start(observed) - clean for observed, clean in pairs])


def _noise_variance(operator: Operator, pairs: Pairs) -> float:
    return _mean_square([observed - observe(operator, clean) for observed, clean in pairs])


def wiener_filter(pairs: Pairs) -> Deconvolution:
    """Return the best stationary filter from observations to targets of the same size."""
    axes = pairs[0][0].ndim - 2
    grid = (64 if axes < 3 else 16,) * axes
    power = cross_spectrum(((observed, observed) for observed, _ in pairs), grid).real
    cross = cross_spectrum(((clean, observed) for observed, clean in pairs), grid)
    gains = cross / (power + 1e-9 * power.max() + 1e-30)
    gains.flat[0] = 1
    unit = np.ones((1,) * axes)
    return Deconvolution(short_filter(gains, tuple(n // 4 for n in grid)), unit, unit, "reflect")


def deconvolution(operator: Operator, kernel: Array, mode: str, pairs: Pairs) -> Deconvolution:
    """Return the Wiener filter for a known kernel, with the spectrum of the clean samples."""
    axes = pairs[0][0].ndim - 2
    kernel = kernel.reshape(kernel.shape + (1,) * (axes - kernel.ndim))
    widest = tuple(3 * taps // 2 + 8 for taps in kernel.shape)
    grid = tuple(4 * radius for radius in widest)
    blur = transfer(kernel, grid)
    noise = _noise_variance(operator, pairs) + LEAST_NOISE**2 * squares(blur).max() + 1e-30
    prior = cross_spectrum(((clean, clean) for _, clean in pairs), grid).real.clip(0)
    seen = prior * squares(blur) + noise
    wiener = prior * blur.conj() / seen
    if abs(blur.flat[0]) > 0.1 * abs(blur).max():
        wiener.flat[0] = 1 / blur.flat[0]  # A brighter image is then restored alike.
    error = np.mean(prior * noise / seen) + 1e-12
    step = blur.conj() / (squares(blur) + noise / (STEP_TRUST * error))
    return Deconvolution(short_filter(wiener, widest), kernel, short_filter(step, widest), mode)


def back_projection(operator: Operator, pairs: Pairs) -> BackProjection:
    """Return the back-projection whose window on the ramp filter has the least error."""
    observed, clean = pairs[0]
    detectors = observed.shape[2]
    offsets = np.fft.fftfreq(2 * detectors, 1 / (2 * detectors)).round()
    ramp = np.where(
        offsets % 2, -1 / (np.pi * np.maximum(abs(offsets), 1)) ** 2, (offsets == 0) / 4
    )
    places = np.linspace(0, 1, detectors + 1) ** 0.5 * (_FILTER_BANDS - 1)
    bands = np.fft.rfft(ramp).real * (1 - abs(places - np.arange(_FILTER_BANDS)[:, None])).clip(0)
    start = BackProjection(operator, clean.shape[1:], bands[0])
    images = np.array([replace(start, gains=band)(observed).ravel() for band in bands], float)
    weights = np.linalg.lstsq(images @ images.T, images @ clean.ravel(), rcond=1e-10)[0]
    return replace(start, gains=weights @ bands)


def regularised_inverse(operator: Operator, pairs: Pairs) -> RegularisedInverse:
    """Return the inverse whose weight on smoothness has the least error."""
    observed, clean = pairs[0]
    start = RegularisedInverse(operator, clean.shape[1:], 0.0)
    probe = np.random.default_rng(0).standard_normal(clean[:1].shape, np.float32)
    for _ in range(4):  # Power iteration, for the operator's largest gain.
        probe = start._normal(probe / (np.linalg.norm(probe) + 1e-30))
    few = [(observed[:4], clean[:4])]
    weights = np.linalg.norm(probe) * np.geomspace(1e-4, 3, 10)
    starts = (replace(start, smoothness=float(weight)) for weight in weights)
    return min(starts, key=lambda each: error_of(each, few))


def fit_start(operator: Operator | None, factors: Shape, pairs: Pairs) -> FirstEstimate:
    """Return the first estimate for this operator, or for pairs alone."""
    if operator is not None:
        from rankmap.operators import Convolution, Radon

        if isinstance(operator, Radon):
            return back_projection(operator, pairs)
        if operator.has_shape:
            return regularised_inverse(operator, pairs)
        if isinstance(operator, Convolution):
            return deconvolution(operator, operator.kernel, operator.mode, pairs)
    starts = Interpolation(factors, centred=True), Interpolation(factors, centred=False)
    return min(starts, key=lambda each: error_of(each, pairs[:1]))


def plain_baseline(start: FirstEstimate, pairs: Pairs) -> FirstEstimate:
    """Return what one would do without a local map."""
    if isinstance(start, Interpolation) and max(start.factors) == 1:
        return wiener_filter(pairs)
    assert isinstance(start, Interpolation | Deconvolution | WholeSample)
    return start
