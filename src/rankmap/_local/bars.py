"""Turning the experts' average RMS error into error bars that cover what they should."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array

_SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.85, 0.95])
"""The quantiles at which values are cut into groups."""
_NARROW_GROUPS = 3
_FEWEST_VALUES, _MANY_VALUES = 1000, 200_000
_ENOUGH_VALUES = 2**20


class Calibration(NamedTuple):
    """Each table has some values in its first row, and the factor for each in its second."""

    by_brightness: Array = np.ones((2, 1))
    by_spread: Array = np.ones((2, 1))

    def __call__(self, spread: Array, estimate: Array) -> Array:
        if self.by_brightness.shape[1] > 1:
            spread = spread * np.interp(estimate, *self.by_brightness)
        return (spread * np.interp(spread, *self.by_spread)).astype(np.float32)

    @classmethod
    def fit(
        cls, batches: Sequence[tuple[Array, Array, Array]], by_brightness: bool, values: int
    ) -> Calibration:
        """Return the factors for batches of spreads, estimates and targets.

        With them, 1.96 bars cover 95% of the errors, where bars are narrow and where they are wide.
        A fit from few ``values`` has seen few kinds of error, and aims for up to 97%.
        """
        from scipy.ndimage import gaussian_gradient_magnitude

        slope = partial(gaussian_gradient_magnitude, sigma=1, axes=range(1, batches[0][2].ndim - 1))
        every = 1 + sum(target.size for *_, target in batches) // _ENOUGH_VALUES
        spreads, estimates, targets, slopes = np.hstack(
            [[side.ravel()[::every] for side in (*batch, slope(batch[2]))] for batch in batches]
        )
        misses, brightness = abs(estimates - targets) / 1.96, np.ones((2, 1))
        margin = 0.02 / (1 + values / _MANY_VALUES)

        def factor_for(ratios: Array, coverage: float) -> float:
            return max(float(np.quantile(ratios, coverage + margin)), 0.1)

        if by_brightness:
            ratios = misses / np.maximum(spreads, 1e-20)
            knots = [
                (np.median(estimates[g]), factor_for(ratios[g], 0.95)) for g in _groups(estimates)
            ]
            brightness = np.array(knots).T
            spreads = cls(brightness)(spreads, estimates)

        is_flat, ratios = slopes <= np.quantile(slopes, 0.25), misses / np.maximum(spreads, 1e-20)
        knots = []
        for index, group in enumerate(groups := _groups(spreads)):
            factor, flat = factor_for(ratios[group], 0.95), group[is_flat[group]]
            # Texture fainter than the noise looks flat. The same bars must serve it and what is
            # truly flat, so they go between too narrow for one and too wide for the other.
            if index < _NARROW_GROUPS < len(groups) and len(flat):
                factor = min(
                    factor, max(factor_for(ratios[flat], 0.955), factor_for(ratios[group], 0.92))
                )
            knots.append((np.median(spreads[group]), factor))
        return cls(brightness, np.array(knots).T)


def _groups(values: Array) -> list[Array]:
    """Return the places of the smallest values, the next, and so on. A few make one group."""
    order = np.argsort(values)
    if len(order) < _FEWEST_VALUES or np.ptp(values) < 0.2 * abs(values).max():
        return [order]
    return np.split(order, (_SHARES * len(order)).astype(int))
