"""The level of white noise in samples, from the noisy samples alone.

Along any direction, the samples vary by the noise's variance plus the signal's. So the quietest
directions of every family bound the noise from above, and the least bound is the estimate: the
spectrum's last eigenvectors, single entries, cosine modes, and the fine detail of flat regions.
Too high a level erases signal, while too low a one only leaves some noise behind.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from rankmap._data.arrays import Array, is_complex, squares
from rankmap._maps.ranks import tail_sums

POOLED_FREEDOM = 64
"""Neighbours are pooled until their sum of squares has this many degrees of freedom."""
_TILE_FREEDOM = 16
_TELLING_CELLS = 1500
"""With less freedom than this, a slowly falling spectrum passes for a flat one."""
_FEWEST_CELLS = 120
"""With less than this, even a steep one does."""
_DOUBT = 0.02
"""The chance that a bound is too low."""


class Level(NamedTuple):
    """A variance. Levels sort by their bounds, so a vague one cannot win by luck."""

    bound: float
    estimate: float


UNKNOWN = Level(math.inf, math.inf)


class Bulk(NamedTuple):
    """The eigenvalues that white noise accounts for."""

    spikes: int
    """How many stand above the others."""
    variance: float
    freedom: float
    is_floor: bool
    """Whether they pile up at one level, unlike the tail of a signal's own spectrum."""

    @property
    def level(self) -> Level:
        return Level(self.variance * (1 + 2 * math.sqrt(2 / self.freedom)), self.variance)


def upper_edge(height: Array | float, width: Array | float) -> Array:
    """Return the largest squared singular value to expect of a matrix of unit white noise."""
    edge = (np.sqrt(height) + np.sqrt(width)) ** 2  # The Marchenko–Pastur law's.
    return edge + edge ** (2 / 3) * (height * width) ** (-1 / 6)  # One Tracy–Widom scale more.


def bulk_of(power: Array, freedom: float, size: int) -> Bulk:
    """Split a scatter's eigenvalues after the fewest spikes that leave the rest white."""
    spikes = np.arange(len(power))
    height, width, left = freedom - spikes, size - spikes, len(power) - spikes
    variances = tail_sums(power)[:-1] / (height * width)
    edges = variances * upper_edge(height, width)
    # John's test of sphericity notices a steady decline that stays below the edge.
    relative = power / power[0]
    spread = left * tail_sums(relative**2)[:-1] / tail_sums(relative)[:-1] ** 2 - 1
    is_flat = np.maximum(height, width) * spread <= left + 7
    count = int(np.argmax((power <= edges) & is_flat))

    # A floor lies below a clear gap, or holds far more eigenvalues than an equal band above it.
    cells, root = float(height[count] * width[count]), math.sqrt(height[count] / width[count])
    band = ((root + 1) / max(abs(root - 1), (root + 1) / 2)) ** 2
    above = power[:count] / edges[count]
    has_gap = count > 0 and above[-1] > 4 and left[count] >= 2 and cells >= _FEWEST_CELLS
    is_floor = has_gap or (cells >= _TELLING_CELLS and left[count] >= 2 * np.sum(above < band) + 2)
    return Bulk(count, float(variances[count]), cells, bool(is_floor))


def window(freedom: float, axes: int, wanted: int = POOLED_FREEDOM) -> int:
    """Return the side of a window whose entries together have the ``wanted`` freedom."""
    return math.ceil((wanted / freedom) ** (1 / axes) - 1e-9)


def _pooled(power: Array, side: int, axes: Sequence[int]) -> tuple[Array, int]:
    """Return the sums over tiles that reach the end of each axis, and the entries in a tile."""
    entries = 1
    for axis in axes:
        length = power.shape[axis]
        step = min(side, length)
        power = np.add.reduceat(power, np.arange(length % step, length, step), axis=axis)
        entries *= step
    return power, entries


def _quietest(sums: Array, freedom: float, least_share: float, *, complex_: bool) -> Level:
    """Return the level at which pure noise would have the low quantiles of these sums."""
    sums = np.sort(sums[sums > 0])
    if not len(sums):
        return UNKNOWN
    orders = np.unique(np.ceil(np.geomspace(least_share, 0.5, 8) * len(sums))).astype(int)
    # The k-th least of m values lies at a quantile that follows a beta law.
    shares = scipy.special.betaincinv(orders, len(sums) - orders + 1, [[_DOUBT], [0.5]])
    shape = freedom if complex_ else freedom / 2
    levels = sums[orders - 1] * shape / (freedom * scipy.special.gammaincinv(shape, shares))
    return Level(*map(float, levels[:, levels[0].argmin()]))


def quietest_entries(power: Array, freedom: float, *, complex_: bool) -> Level:
    """Return the level in the quietest of a grid of sums of squares, alone or with neighbours."""
    pooled, entries = _pooled(power, window(freedom, power.ndim), range(power.ndim))
    return min(
        _quietest(power, freedom, 0.02, complex_=complex_),
        _quietest(pooled, freedom * entries, 0.02, complex_=complex_),
    )


def flattest_tiles(samples: Array) -> Level:
    """Return the level of the finest differences, in the tiles where those are smallest."""
    axes = [axis for axis in range(1, samples.ndim) if samples.shape[axis] > 4]  # Not channels.
    if not axes:
        return UNKNOWN
    for axis in axes:
        lines = np.moveaxis(samples, axis, 0)
        samples = np.moveaxis((lines[1::2] - lines[:-1:2]) / math.sqrt(2), 0, axis)
    sums, entries = _pooled(squares(samples), window(1, len(axes), _TILE_FREEDOM), axes)
    # Clipping quietens the noise in a few tiles, so the very flattest do not count.
    return _quietest(sums, entries, 0.05, complex_=is_complex(samples))
