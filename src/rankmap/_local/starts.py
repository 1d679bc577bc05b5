"""Choosing a first estimate, and fitting it to pairs of observed and clean batches."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._local import crops
from rankmap._local.deconvolution import Deconvolution, deconvolutions
from rankmap._local.estimates import (
    BackProjection,
    FirstEstimate,
    Interpolation,
    RegularisedInverse,
    observe,
)
from rankmap._local.fitting import mean_squared_error
from rankmap._local.spectra import correlation, short_filter, transfer, with_sum

if TYPE_CHECKING:
    from rankmap.operators import Convolution, Operator

Start = TypeVar("Start", bound=FirstEstimate)
Pairs: TypeAlias = Sequence[tuple[Array, Array]]

_FILTER_BANDS = 8
_FALSE_ALARMS = 0.04
"""The share of observations that follow the border rule, but are taken for crops."""
_LEAST_RINGING = 1.005


def error_of(start: FirstEstimate, pairs: Pairs) -> float:
    return mean_squared_error((start(seen) for seen, _ in pairs), [clean for _, clean in pairs])


def _best(starts: Iterable[Start], pairs: Pairs) -> Start:
    return min(starts, key=lambda each: error_of(each, pairs))


def wiener_filter(pairs: Pairs) -> Deconvolution:
    """Return the best stationary filter from observations to targets of the same size."""
    lags = correlation((observed, observed) for observed, _ in pairs)
    power = transfer(lags, lags.shape).real.clip(0)
    cross = transfer(correlation((clean, observed) for observed, clean in pairs), lags.shape)
    radii = tuple(n // 6 for n in lags.shape)
    wiener, _ = short_filter(cross, power + 1e-9 * power.max() + 1e-20, lags.shape, radii)
    unit = np.ones((1,) * lags.ndim)
    return Deconvolution(unit, "reflect", with_sum(wiener, 1.0), unit)


def deconvolution(blur: Convolution, pairs: Pairs) -> Deconvolution:
    """Return the Wiener filter for a known blur, with the clean samples' spectrum."""
    lags = correlation((clean, clean) for _, clean in pairs)
    blurred = (observe(blur, clean) for _, clean in pairs)
    noise = mean_squared_error(blurred, [observed for observed, _ in pairs])
    shortest = min(pairs[0][1].shape[1:-1])
    best = _best(deconvolutions(blur.kernel, blur.mode, lags, noise, shortest), pairs)
    return replace(best, most_ringing=_most_ringing(best, pairs, noise)) if best.lags.size else best


def _most_ringing(start: Deconvolution, pairs: Pairs, noise: float) -> float:
    """Return the ringing that few observations exceed if they follow the border rule.

    Parts cut at random give even a single image many borders. Volumes vary less, and need fewer.
    """
    rng, shape = np.random.default_rng(0), pairs[0][1].shape[1:-1]
    side, count = (128, 48) if len(shape) < 3 else (32, 12)
    lengths = np.array([min(side, n - n // 4) for n in shape])
    samples = [x for _, clean in pairs for x in clean if (lengths <= x.shape[:-1]).all()]
    trials = []
    for index in rng.integers(len(samples), size=count):
        corner = rng.integers(samples[index].shape[:-1] - lengths + 1)
        blurred = observe(start.blur, samples[index][None, *map(slice, corner, corner + lengths)])
        observed = blurred + noise**0.5 * rng.standard_normal(blurred.shape, np.float32)
        trials.append(crops.ringing(crops.examine_whole(start, observed)))
    return max(float(np.quantile(trials, 1 - _FALSE_ALARMS)), _LEAST_RINGING)


def back_projection(operator: Operator, pairs: Pairs) -> BackProjection:
    """Return the back-projection whose window on the ramp filter has the least error."""
    observed, clean = pairs[0]
    detectors = observed.shape[2]
    offsets = np.fft.fftfreq(2 * detectors, 1 / (2 * detectors)).round()
    ramp = np.where(offsets % 2, -1 / (np.pi * abs(offsets).clip(1)) ** 2, (offsets == 0) / 4)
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
    return _best(starts, few)


def fit_start(operator: Operator | None, factors: Shape, pairs: Pairs) -> FirstEstimate:
    """Return the first estimate for this operator, or for pairs alone."""
    if operator is not None:
        from rankmap.operators import Convolution, Radon

        if isinstance(operator, Radon):
            return back_projection(operator, pairs)
        if operator.has_shape:
            return regularised_inverse(operator, pairs)
        if isinstance(operator, Convolution):
            return deconvolution(operator, pairs)
    starts = Interpolation(factors, centred=True), Interpolation(factors, centred=False)
    return _best(starts, pairs[:1])


def plain_baseline(start: FirstEstimate, pairs: Pairs) -> FirstEstimate:
    """Return what one would do without a local map."""
    if isinstance(start, Interpolation) and max(start.factors) == 1:
        return wiener_filter(pairs)
    return start
