"""Noticing an input whose noise or range is unlike that of the training inputs."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rankmap._data.arrays import Array

NOISE_MARGIN = 1.2
"""How far an input's noise may lie outside that of every training sample."""
_MOST_BLOCKS, _FEWEST_BLOCKS, _KNOTS = 400, 16, 8


class UnlikeInputWarning(UserWarning):
    """An input of a local map has other noise, or another range, than the map was fitted for."""


def _blocks(batch: Array) -> tuple[Array, Array]:
    """Return the mean, and the power of the finest detail, of some blocks of each sample."""
    lengths = batch.shape[1:-1]
    long = [axis for axis, length in enumerate(lengths) if length >= 6]
    side = {1: 64, 2: 10}.get(len(long), 6)
    block = [min(length, side) if axis in long else 1 for axis, length in enumerate(lengths)]
    apart = (prod(lengths) / prod(block) / _MOST_BLOCKS) ** (1 / len(lengths))
    blocks = sliding_window_view(batch.real, block, tuple(range(1, len(block) + 1)))
    blocks = blocks[:, *(slice(None, None, int(n * max(apart, 1))) for n in block)]
    # With the blocks along the last axis, every step below runs over long rows.
    detail = blocks = np.moveaxis(blocks, range(len(block) + 1), range(-len(block) - 1, 0)).copy()
    for axis in long:
        detail = np.diff(detail, 2, axis=axis + 1)
    within = tuple(range(len(block) + 1))
    means, powers = blocks.mean(axis=within), np.square(detail).mean(axis=within)
    return means.reshape(len(batch), -1), powers.reshape(len(batch), -1) * bool(long)


class Likeness(NamedTuple):
    """What the training inputs were like, in working units."""

    brightness: Array
    powers: Array
    """The power of the finest detail in quiet blocks of each brightness, which is mostly noise."""
    levels: Array
    """The least typical level of any sample, and the greatest quiet level. See `_levels`."""
    span: Array
    """The darkest and the brightest block."""

    @classmethod
    def of(cls, batches: Sequence[Array], noisy: bool) -> Likeness:
        parts = list(map(_blocks, batches))
        means, powers = (np.concatenate([part[side].ravel() for part in parts]) for side in (0, 1))
        order = np.argsort(means[powers > 0])
        bins = np.array_split(order, np.clip(len(order) // 100, 1, _KNOTS)) if len(order) else []
        knots = [
            (np.median(means[powers > 0][b]), np.quantile(powers[powers > 0][b], 0.25))
            for b in bins
        ]
        span = np.array([means.min(), means.max()], float)
        brightness, quiet_powers = np.array(knots or [(0.0, 1.0)], float).T
        likeness = cls(brightness, quiet_powers, np.array([0.0, 1e30]), span)
        quiet, typical = np.concatenate([likeness._levels(*part) for part in parts], axis=1)
        if not (known := typical > 0).any():
            return likeness
        # Without noise, the finest detail is texture, which differs far more between samples.
        low, high = (typical[known].min(), quiet.max()) if noisy else (0.0, 4 * typical.max())
        return likeness._replace(levels=np.array([low, high], float))

    def _levels(self, means: Array, powers: Array) -> Array:
        """Return each sample's noise over the training inputs', in quiet and in typical blocks.

        Texture raises the typical level, and clipping lowers the quiet one. Constant blocks,
        such as padding, say nothing. With too few others, both levels are zero.
        """
        ratios = np.sort(powers / np.interp(means, self.brightness, self.powers), axis=1)
        varying = np.count_nonzero(ratios, axis=1)
        places = -1 - (np.array([[0.9], [0.5]]) * (varying - 1)).astype(int)
        return np.sqrt(ratios[np.arange(len(ratios)), places]) * (varying >= _FEWEST_BLOCKS)

    def difference(self, batch: Array) -> tuple[int, str] | None:
        """Return the first sample that is unlike the training inputs, and how it is."""
        means, powers = _blocks(batch)
        (darkest, brightest), (least, most) = self.span, self.levels
        width, spread = (
            brightest - darkest + most * (most < 1e30) * self.powers.max() ** 0.5,
            np.ptp(means, axis=1),
        )
        quiet, typical = self._levels(means, powers)
        outside = (means.min(axis=1) < darkest - width) | (means.max(axis=1) > brightest + width)
        narrow = (
            (spread > 0) & (spread < (brightest - darkest) / 200) & (typical > 0) & (least == 0)
        )
        noisier = quiet > NOISE_MARGIN * most
        quieter = (typical > 0) & (typical < least / NOISE_MARGIN)
        if not (unlike := outside | narrow | noisier | quieter).any():
            return None
        first = int(unlike.argmax())
        if outside[first]:
            return first, "values far outside the range of the training inputs"
        if narrow[first]:
            return first, "a far narrower range of values than the training inputs"
        level = np.sqrt(quiet[first] * typical[first])
        return first, f"about {level:.2g} times the noise of the training inputs"
