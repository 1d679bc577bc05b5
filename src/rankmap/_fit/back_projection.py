"""A wide inverse map whose operator is no filter, such as a scanner's or a downsampling.

The samples and the prior's strongest modes explain what they can of an observation. The rest is
back-projected and filtered. Held-out samples choose the prior's weight, and how many modes to add.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np

from rankmap._data.arrays import Array, as_parts, column_squares, squares
from rankmap._fit.least_squares import times
from rankmap._fit.left_out import PosedSignal
from rankmap._fit.passthrough import pooled_sums
from rankmap._fit.shrinkage import walk
from rankmap._fit.unexplained import held_out_rests
from rankmap._maps.filters import cosine_transform
from rankmap._maps.inversion import inverse_scales
from rankmap._maps.noise import Noise, white_probes

_FIRST_MODES = 160
_LEAK = 4.0
"""Omitted modes are far from white in the data, so they count as this many times their power."""
_STEP, _MOST_STEPS, _TIE = 20.0, 3, 0.005
_HEAVY = 0.99
_WORTH_MODES = 0.05
"""More modes must save this share of the error. The prior has seen the samples that judge them."""
_PROBES, _VISIBLE = 16, 0.01


def with_leak(posed: PosedSignal, observe: Callable[[Array], Array]) -> PosedSignal:
    """Count the omitted modes as more noise. The rows would otherwise be bent to explain them."""
    problem, size = posed.least_squares, posed.statistics.inputs
    white = white_probes(_PROBES, size)
    images = times(
        as_parts(observe(white)) if posed.is_real else observe(white), problem.input_scales
    )
    leak = _LEAK * posed.omitted / size * float(column_squares(images).mean())
    return replace(posed, ridge=posed.ridge + leak, leak=leak)


def with_likely_mean(
    posed: PosedSignal, is_free: Array, observe: Callable[[Array], Array]
) -> PosedSignal:
    """Take from the mean the detail that a few samples leave in it by chance (James–Stein).

    The map would otherwise add that detail to every output, wherever the operator hides it.
    """
    if not posed.affine:
        return posed
    shape, count = posed.statistics.spaces[0].shape, posed.statistics.independent_count
    mean = cosine_transform(posed.output_mean[None], shape)
    # What the rows explain is corrected by each observation, and needs no shrinking.
    chance = column_squares(cosine_transform(posed.left_out(posed.ridge)[0], shape)) / (count + 1)
    (chance, power), _ = pooled_sums(np.vstack([chance, squares(mean)]), shape, 1)
    step = -np.minimum(chance * inverse_scales(power), 1) * mean
    step = is_free * cosine_transform(step, shape, inverse=True)
    return replace(
        posed,
        input_mean=posed.input_mean + observe(step)[0],
        output_mean=posed.output_mean + step[0],
    )


def _error(posed: PosedSignal) -> float:
    if posed.passthrough_variance is not None:
        return float(posed.passthrough_variance.sum())
    return float((column_squares(posed.left_out(posed.ridge)[0]) + posed.noise_variance).sum())


def best_attempt(
    attempt: Callable[[float, int], PosedSignal], likeliest: float, most: int
) -> PosedSignal | None:
    """Return the best map that ``attempt`` makes of the prior's weight and up to ``most`` modes.

    It is None if the map had better have every mode.
    """
    trial = lru_cache(3)(lambda weight: attempt(weight, _FIRST_MODES))

    def is_better(weight: float, than: float) -> bool:
        return (1 - _TIE) * _error(trial(than)) > _error(trial(weight))

    # The error is often flat near the likeliest weight, and falls only far above it.
    start = _HEAVY if likeliest < _HEAVY and is_better(_HEAVY, likeliest) else likeliest
    best = trial(weight := walk(start, is_better, _STEP, _MOST_STEPS))
    trial.cache_clear()
    for modes in (4 * _FIRST_MODES, most):
        if modes == best.statistics.inputs:
            return None
        if _error(larger := attempt(weight, modes)) > (1 - _WORTH_MODES) * _error(best):
            break
        best = larger
    return best


def misses_what_shows(posed: PosedSignal, noise: Noise, observe: Callable[[Array], Array]) -> bool:
    """Say whether the map's held-out errors show clearly in the observations."""
    rest, missed = held_out_rests(posed)
    errors = (
        missed if posed.passthrough is None else missed - posed.through(posed.passthrough, rest)
    )
    some = white_probes(_PROBES, len(errors)) @ errors
    seen, rows = squares(observe(some)).sum(), posed.least_squares.rows
    usual_gain = squares(posed.least_squares.in_units(rows.inputs[posed.sample_rows])).sum()
    usual_gain /= squares(rows.targets[posed.sample_rows]).sum() or 1.0
    hidden = noise.variances(len(posed.input_mean)).sum()
    return bool(seen > hidden + _VISIBLE * usual_gain * squares(some).sum())
