"""Noticing an input whose noise or range is unlike that of the training inputs."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rankmap._data.arrays import Array

NOISE_MARGIN = 1.15
"""How far a large input's noise may lie outside that of every training sample."""
TEXTURE_MARGIN = 4.0
"""Without noise the finest detail is texture, which differs far more between samples."""
_WIDEST_NOISE = 6.0
"""The quartiles of the blocks' powers have a ratio of about 2 for noise, and more for texture."""
_MOST_BLOCKS, _FEWEST_BLOCKS, _GROUP, _KNOTS = 400, 8, 64, 8


class UnlikeInputWarning(UserWarning):
    """An input of a local map has other noise, or another range, than the map was fitted for."""


class _Blocks(NamedTuple):
    """Small blocks of each sample. Every field has the shape (samples, blocks)."""

    means: Array
    powers: Array
    """Of the finest detail, which is mostly noise."""
    clipped: Array

    @classmethod
    def of(cls, batch: Array) -> _Blocks:
        lengths = batch.shape[1:-1]
        long = [axis for axis, length in enumerate(lengths) if length >= 6]
        side = {1: 64, 2: 10}.get(len(long), 6)
        block = [min(length, side) if axis in long else 1 for axis, length in enumerate(lengths)]
        apart = max(prod(lengths) / prod(block) / _MOST_BLOCKS, 1) ** (1 / len(lengths))
        windows = sliding_window_view(batch.real, block, tuple(range(1, len(block) + 1)))
        windows = windows[:, *(slice(None, None, int(n * apart)) for n in block)]
        # With the blocks along the last axis, every step below runs over long rows.
        within = tuple(range(len(block) + 1))
        values = np.moveaxis(windows, within, range(-len(within), 0))
        detail = values = values.reshape(
            -1, *block, len(batch), prod(windows.shape[1 : len(within)])
        )
        # The channels' mean shows noise that they share, as in a grey image stored as colour.
        detail = detail.mean(axis=0, keepdims=True)
        for axis in long:
            detail = np.diff(detail, 4 if block[axis] >= 8 else 2, axis=axis + 1)
        ends = values.max(axis=within[1:]), -values.min(axis=within[1:])
        clipped = np.any([end == end.max(axis=-1, keepdims=True) for end in ends], axis=(0, 1))
        return cls(
            values.mean(axis=within), np.square(detail).mean(axis=within) * bool(long), clipped
        )


def _quantiles(ratios: Array, share: float) -> tuple[Array, Array]:
    """Return the root of a quantile of each row's nonzero entries, and a factor for its error."""
    counts = np.count_nonzero(ratios, axis=1)
    places = -1 - ((1 - share) * (counts - 1)).astype(int)
    levels = np.sqrt(np.sort(ratios, axis=1)[np.arange(len(ratios)), places])
    return np.where(counts < _FEWEST_BLOCKS, np.nan, levels), 1 + 0.8 / np.sqrt(counts + 1)


class Likeness(NamedTuple):
    """What the training inputs were like, in working units."""

    brightness: Array
    powers: Array
    """That of the finest detail, in quiet blocks of each brightness."""
    levels: Array
    """The least typical level of noise and nearly the greatest quiet one, or 0 for no bound."""
    span: Array
    """The darkest and the brightest block."""

    @classmethod
    def of(cls, batches: Sequence[Array], is_noisy: bool) -> Likeness:
        parts = list(map(_Blocks.of, batches))
        every = _Blocks(
            *(np.concatenate([a.ravel() for a in side]) for side in zip(*parts, strict=True))
        )
        span, varying = np.array([every.means.min(), every.means.max()], float), every.powers > 0
        if np.count_nonzero(varying) < _FEWEST_BLOCKS:
            return cls(np.zeros(1), np.ones(1), np.zeros(2), span)
        means, powers = every.means[varying], every.powers[varying]
        bins = np.array_split(np.argsort(means), np.clip(len(means) // 100, 1, _KNOTS))
        knots = np.array([(np.median(means[b]), np.quantile(powers[b], 0.25)) for b in bins], float)
        likeness = cls(knots[:, 0], knots[:, 1], np.zeros(2), span)
        lower, upper = np.quantile(powers / np.interp(means, *knots.T), (0.25, 0.75))
        is_noisy = is_noisy and upper < _WIDEST_NOISE * lower
        # Samples with few blocks are judged several together.
        size = min(max(_GROUP, parts[0].means.shape[1]), len(varying))
        groups = _Blocks(*(side[: len(side) // size * size].reshape(-1, size) for side in every))
        (quiet, _), (typical, _) = likeness._noise_levels(groups)
        least = np.fmin.reduce(typical, initial=1.0)
        most = np.quantile(np.fmax(quiet, 1.0), 0.97 if is_noisy else 1.0, method="higher")
        bounds = [least, most] if is_noisy else [0.0, TEXTURE_MARGIN * most]
        return likeness._replace(levels=np.array(bounds, float))

    def _noise_levels(self, blocks: _Blocks) -> list[tuple[Array, Array]]:
        """Return each sample's noise over the training inputs', in quiet and in typical blocks.

        Texture cannot raise the first by much, and clipping cannot lower the second. Constant
        blocks, such as padding, say nothing.
        """
        ratios = blocks.powers / np.interp(blocks.means, self.brightness, self.powers)
        return [_quantiles(ratios, 0.1), _quantiles(ratios * ~blocks.clipped, 0.5)]

    def difference(self, batch: Array) -> tuple[int, str] | None:
        """Return the first sample that is unlike the training inputs, and how it is."""
        blocks, (darkest, brightest), (least, most) = _Blocks.of(batch), self.span, self.levels
        (quiet, quiet_error), (typical, typical_error) = self._noise_levels(blocks)
        # In working units the targets have a spread of 1.
        room, low, high = max(brightest - darkest, 4), blocks.means.min(1), blocks.means.max(1)
        outside = (low < darkest - room) | (high > brightest + room)
        noisier = (quiet > NOISE_MARGIN * quiet_error * most) & (most > 0)
        quieter = NOISE_MARGIN * typical_error * typical < least
        narrow = (typical > 0) & (high - low < (brightest - darkest) / 200) & (least == 0)
        if not (unlike := outside | noisier | quieter | narrow).any():
            return None
        first = int(unlike.argmax())
        if outside[first]:
            return first, "values far outside the range of the training inputs"
        if narrow[first]:
            return first, "a far narrower range of values than the training inputs"
        # The powers are those of the lower quartile, which lies between the two levels.
        level = np.sqrt(quiet[first] * np.fmax(typical[first], quiet[first]))
        return first, f"about {float(f'{level:.2g}'):g} times the noise of the training inputs"
