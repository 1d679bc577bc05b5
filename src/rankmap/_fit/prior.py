"""The smooth prior, ``(1 - t) S_sample + t S_smooth``, as extra rows of a square root.

``S_smooth`` is diagonal in the cosine basis of the sample's shape or, for features with no order,
in the features themselves. It has the samples' own variance in each mode.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy

from rankmap._data.arrays import Array, Shape, column_squares
from rankmap._data.memory import require_memory
from rankmap._fit.passthrough import window
from rankmap._linalg import lapack
from rankmap._linalg.tolerances import CANCELLATION
from rankmap._maps.filters import cosine_transform
from rankmap._moments.kept import PLENTIFUL
from rankmap._moments.statistics import Statistics

MOST_MODES = 2560
_MODE_BYTES = 2**30
_STRENGTHS = 10.0 ** np.arange(-8, 7, 1 / 8)


class ShrunkCovariance(NamedTuple):
    rows: Array
    """The weighted samples, followed by the weighted modes."""
    weight: float = 0.0
    omitted: float = 0.0
    """The prior's sum of squares in the modes that the budget left out."""


def mode_budget(rank: float | None) -> int:
    """Return how many modes the prior may add to wide samples, for a map of this rank."""
    return min(MOST_MODES, max(1024, 4 * rank)) if isinstance(rank, int) else MOST_MODES


@dataclass(frozen=True, eq=False)
class Basis:
    shape: Shape | None
    """The grid of the cosine transform, or None for the features themselves."""
    features: Array
    """The features that the grid holds."""
    coefficients: Array
    power: Array
    dimension: int
    """The number of features that vary."""

    @classmethod
    def of(cls, rows: Array, shape: Shape | None, features: Array, dimension: int) -> Basis:
        coefficients = rows if len(features) == rows.shape[1] else rows[:, features]
        if shape is not None:
            coefficients = cosine_transform(coefficients, shape)
        power = column_squares(coefficients)
        if shape is not None:
            power[power < 1e-28 * power.max()] = 0.0
        return cls(shape, features, coefficients, power, dimension)

    @cached_property
    def _spectrum(self) -> Array:
        """The eigenvalues of the samples' covariance, whitened by the prior's."""
        used = self.power > 0
        spectrum = lapack.eigenvalues(self.coefficients[:, used] / np.sqrt(self.power[used]))
        spectrum[spectrum < CANCELLATION * spectrum[0]] = 0.0
        return spectrum[: self.dimension]

    def is_confined(self, count: float) -> bool:
        """Say whether the samples stop well short of full rank, and so show their whole span."""
        return bool(np.count_nonzero(self._spectrum) < 0.85 * min(count, self.dimension))

    def evidence(self, count: int) -> tuple[float, float]:
        """Return the greatest log marginal likelihood, and the weight t that attains it.

        The covariance has an inverse-Wishart prior with mean ``S_smooth`` and ``ν + p + 1``
        degrees of freedom, which gives ``t = ν / (ν + n)``. The samples are worth n = ``count``.
        """
        used, dimension = self.power > 0, self.dimension
        size = min(dimension, int(used.sum()))
        # Where replicates count once, the small eigenvalues are those of their differences.
        spectrum = self._spectrum[:count] * (count * used.sum() / self._spectrum[:count].sum())
        strengths = _STRENGTHS
        likelihood = (
            _log_gamma_ratios(*sorted((count, size)))
            - count * size / 2 * np.log(strengths)
            - (strengths + size + 1 + count) / 2 * np.log1p(spectrum / strengths[:, None]).sum(1)
            - count / 2 * np.log(self.power[used]).sum()
        )
        best = int(likelihood.argmax())
        weight = strengths[best] / (strengths[best] + count) if best else 0.0
        return (float(likelihood[best]) if used.sum() >= dimension else math.inf), float(weight)

    def pooled_power(self, count: float) -> Array:
        """Return each mode's median power among its neighbours, which one sample hardly moves."""
        if self.shape is None:
            return self.power
        grid, sides = self.power.reshape(self.shape), window(self.shape, count)
        pooled = scipy.ndimage.median_filter(grid, sides, mode="nearest")
        lowest = tuple(slice(side // 2) for side in sides)  # These tower over their neighbours.
        pooled[lowest] = np.maximum(pooled[lowest], grid[lowest])
        return pooled.ravel()

    def appended(self, rows: Array, power: Array, most: int) -> tuple[Array, float]:
        """Return ``rows`` above the strongest modes, and the ``power`` of the modes left out."""
        # Where the samples already fill a square, one more square costs little.
        size = rows.shape[1]
        is_square = len(self.coefficients) >= self.dimension
        budget = size if is_square else min(most, _MODE_BYTES // (8 * size))
        order = np.argsort(-power, kind="stable")[: np.count_nonzero(power)]
        modes, omitted = order[:budget], order[budget:]
        height = len(rows) + len(modes)
        require_memory(
            rows.itemsize * height * 8 * (size + min(height, size)),  # With what saving it takes.
            f"a fit with {len(modes)} modes of the smooth prior",
            "Ask for a lower rank, or set shrinkage=0.",
        )
        mixed = np.zeros((height, size), rows.dtype)
        mixed[: len(rows)] = rows
        self._write_modes(modes, np.sqrt(power[modes]), mixed[len(rows) :])
        return mixed, float(power[omitted].sum())

    def _write_modes(self, modes: Array, scales: Array, out: Array) -> None:
        if self.shape is None:
            out[np.arange(len(modes)), self.features[modes]] = scales
            return
        columns = slice(None) if len(self.features) == out.shape[1] else self.features
        frequencies = np.unravel_index(modes, self.shape)
        for start in range(0, len(modes), 256):
            part = slice(start, start + 256)
            waves = scales[part, None]
            for length, frequency in zip(self.shape, frequencies, strict=True):
                factor = _cosines(length, frequency[part])
                waves = (waves[:, :, None] * factor[:, None, :]).reshape(len(factor), -1)
            out[part, columns] = waves


@lru_cache(maxsize=4)
def _log_gamma_ratios(fewer: int, more: int) -> Array:
    """Return the evidence's ratio of multivariate gamma functions. It is symmetric in p and n."""
    halves = (_STRENGTHS[:, None] + 2 + np.arange(fewer)) / 2
    return (scipy.special.gammaln(halves + more / 2) - scipy.special.gammaln(halves)).sum(axis=1)


def _cosines(length: int, frequencies: Array) -> Array:
    """Return rows of the orthonormal DCT-II matrix."""
    impulses = np.zeros((len(frequencies), length))
    impulses[np.arange(len(frequencies)), frequencies] = 1.0
    return scipy.fft.idct(impulses, norm="ortho")


def with_prior(
    rows: Array,
    statistics: Statistics,
    weight: float | None,
    modes: int,
    *,
    all_vary: bool = False,
    pooled: bool = False,
) -> ShrunkCovariance:
    """Mix the prior into centred rows. A weight of None is chosen by marginal likelihood."""
    size, shape, count = rows.shape[1], statistics.spaces[0].shape, statistics.independent_count
    if weight == 0 or (weight is None and count >= PLENTIFUL * size):
        return ShrunkCovariance(rows)
    varies = column_squares(rows) > 0
    varying = np.flatnonzero(varies)
    if not len(varying):
        return ShrunkCovariance(rows, weight or 0.0)

    freedom = max(round(count - 1), 1)
    if len(shape) > 1:
        basis = Basis.of(rows, shape, np.arange(size), len(varying))
    else:  # A table or a signal: the likelihood tells which.
        bases = [Basis.of(rows, grid, varying, len(varying)) for grid in (None, (len(varying),))]
        basis = max(bases, key=lambda basis: basis.evidence(freedom)[0])
    if weight is None:
        weight = 0.0 if basis.is_confined(freedom) else basis.evidence(freedom)[1]
    if not weight:
        return ShrunkCovariance(rows)

    power = basis.pooled_power(count) if pooled else basis.power
    mixed, omitted = basis.appended(math.sqrt(1 - weight) * rows, weight * power, modes)
    if not all_vary:
        mixed[:, ~varies] = 0.0  # A constant feature stays constant.
    return ShrunkCovariance(mixed, weight, omitted)
