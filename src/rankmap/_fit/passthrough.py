"""The filter through which a map passes what its samples cannot teach it."""

from __future__ import annotations

import math

import numpy as np
import scipy

from rankmap._data.arrays import Array, Shape, column_squares
from rankmap._linalg.tolerances import FEW_DIGITS
from rankmap._maps.filters import Filter, cosine_transform
from rankmap._maps.inversion import inverse_scales

LEAST_GAIN = 0.02
"""The share of the held-out error that passing the input through must save."""
ALIKE = 0.9
"""Targets are unlike their inputs if passing those through leaves more of them than this."""

_POOLED = 200
"""Neighbouring modes are pooled until a gain rests on this many values."""
_CHANNELS = 4
_ROUNDING = 1e-24


def _sums(inputs: Array, targets: Array) -> Array:
    """Return each column's input power, cross power and target power."""
    cross = np.einsum("ij,ij->j", inputs.conj(), targets).real
    return np.stack([column_squares(inputs), cross, column_squares(targets)])


def window(shape: Shape, samples: float) -> Shape:
    """Return the sides of the block of neighbouring modes that share an estimate."""
    axes = sum(length > _CHANNELS for length in shape)
    side = math.ceil((_POOLED / samples) ** (1 / max(axes, 1))) | 1
    return tuple(side if length > _CHANNELS else 1 for length in shape)


def pooled_sums(sums: Array, shape: Shape, samples: float) -> tuple[Array, int]:
    sides = window(shape, samples)
    sums = sums.reshape(-1, *shape)
    for axis, side in enumerate(sides, 1):  # A running mean would lose the quiet modes to rounding.
        sums = scipy.ndimage.convolve1d(sums, np.ones(side), axis)
    return sums.reshape(len(sums), -1), math.prod(map(min, sides, shape))


def best_filter(
    inputs: Array,
    targets: Array,
    shape: Shape,
    samples: float,
    *,
    rest: Array | float = 0.0,
    noise: Array | float = 0.0,
    is_noise_shared: bool = False,
    relative: bool = False,
    by_entry: bool = True,
) -> tuple[Filter, float]:
    """Return the best filter, and the share of the targets that it leaves.

    It has a gain of one, some other gain, a gain for each entry, or a gain for each mode.

    Parameters
    ----------
    rest
        Each target's sum of squares in further rows, whose inputs are zero.
    noise
        The sum of squares of white noise on each entry of the inputs, which the rows do not hold.
    is_noise_shared
        The inputs do hold that noise, and so do the targets, which should not.
    relative
        Judge each column by its own error, as for a table.
    by_entry
        Whether to try a gain for each entry.
    """
    held = np.array([[0], [-1], [-1]] if is_noise_shared else [[1], [0], [0]])
    entries = _sums(inputs, targets) + held * noise
    entries[2] += rest
    if relative:
        unexplained = entries[2] - entries[1] ** 2 * inverse_scales(entries[0])
        entries *= inverse_scales(np.maximum(unexplained, FEW_DIGITS * entries[2]))
    size = inputs.shape[1]
    # Each has the sums by which it is judged, those that give its gains, and how many it pools.
    options: list[tuple[Array, Array, float, bool]] = [
        (entries, np.ones((2, 1)), math.inf, False),
        (entries, entries.sum(axis=1, keepdims=True), size, False),
    ]
    if by_entry:
        options.append((entries, entries, 1, False))
    if not relative:
        waves = cosine_transform(inputs, shape)
        modes = _sums(waves, waves if targets is inputs else cosine_transform(targets, shape))
        modes += held * np.mean(noise)
        modes[2] += np.mean(rest)
        sums, width = pooled_sums(modes[:2], shape, samples)
        sums[:, sums[0] < _ROUNDING * sums[0].max()] = 0.0  # An operator may hide a mode.
        options.append((modes, sums, width, True))

    found = []
    for (power, cross, total), pooled, neighbours, by_mode in options:
        gains = np.broadcast_to(pooled[1] * inverse_scales(pooled[0]), size)
        gains = np.maximum(gains, 0) if is_noise_shared else gains.copy()
        error = np.sum(total - 2 * gains * cross + gains**2 * power)
        # A gain flatters the values that it was fitted to, and errs on new ones.
        freedom = max(samples - 1, 1) * neighbours
        error = error * (1 + 1 / (freedom - 2)) / (1 - 1 / freedom) if freedom > 2 else math.inf
        share = float(error / total.sum()) if total.sum() > 0 else 1.0
        found.append((Filter(gains.reshape(shape) if by_mode else gains, by_mode), share))
    least = min(share for _, share in found)
    return next(each for each in found if each[1] <= least + 1e-9)
