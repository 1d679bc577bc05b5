"""Generalised cross-validation: the test error, estimated from the moments alone."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from rankmap._data.arrays import Array, squares
from rankmap._fit.least_squares import Spectrum
from rankmap._fit.selection import Choice, ridge_grid
from rankmap._linalg.tolerances import FEW_DIGITS, GRAM_ROUNDING
from rankmap._maps.ranks import first_minimum, head_sums, tail_sums
from rankmap._moments.scatter import Scatter
from rankmap._moments.statistics import Statistics

_NEGLIGIBLE = 10.0 ** np.arange(-24, 0, 1.5)
_LUCK = 5.0
"""A log error with f degrees of freedom is often too low by this over f, where f is small."""
_LEAST_GAP = 0.05
"""Singular values closer than this count as this far apart, or ties would cost without bound."""


@dataclass(frozen=True, eq=False)
class GCV:
    """Generalised cross-validation, taken separately along each of the decoder's directions.

    A direction that the map keeps is a ridge regression of its own. One that it drops is only
    centred. Choosing which to keep fits the noise too, and costs the degrees of freedom that
    Stein's lemma gives for a truncated SVD.
    """

    spectrum: Spectrum
    statistics: Statistics
    affine: bool
    targets: Scatter | None = None
    """Sums whose inputs are the targets. Without them, residuals are taken as uncorrelated."""
    _latest: dict[float, _Directions] = field(default_factory=dict, init=False)

    @property
    def full_rank(self) -> int:
        return min(self.spectrum.projected.shape)

    @property
    def least_share(self) -> float:
        # Correlated residuals, taken as uncorrelated, hide the noise in the directions that a map
        # keeps. And where least squares interpolates, the estimate can fall to zero by chance.
        return 1 / 4 if self.targets is None and self.freedom else 1 / 30

    @cached_property
    def _samples(self) -> float:
        return max(self.statistics.independent_count, len(self.spectrum.svd.values) + self.affine)

    @cached_property
    def freedom(self) -> float:
        """The residual degrees of freedom of least squares: none, if it interpolates."""
        return self._samples - self.affine - len(self.spectrum.svd.values)

    @cached_property
    def _residual_squares(self) -> Array:
        return self.spectrum.residual_squares * (self.freedom > 0)

    def _inflation(self, freedom: Array | float) -> Array:
        return (
            self._samples / np.where(np.greater(freedom, 0), freedom, 1.0)
        ) ** 2 / self.statistics.count

    def _effective(self, ridges: Any) -> Any:
        """Lift a ridge of zero where least squares interpolates: all vanishes, but has a limit."""
        values = self.spectrum.svd.values
        if self.freedom or not len(values):
            return ridges
        return np.maximum(ridges, GRAM_ROUNDING * values[-1] ** 2)

    def _left_out(self, ridges: Array | float, energy: Array, rest: Array | float) -> Array:
        """Return the leave-one-out error of each column of ``energy``, one row per ridge."""
        ridges = self._effective(ridges)
        discarded = self.spectrum.filters(ridges)[1]
        inflation = self._inflation(self.freedom + discarded.sum(axis=-1, keepdims=True))
        return inflation * (discarded**2 @ energy + rest)

    def scores(self, ridges: Array) -> tuple[Array, Array]:
        """Return the mean of the logarithms of this estimate and the evidence's, and this one's.

        This alone sometimes picks no ridge from few samples, and the evidence too much on
        spectra. Each target has its own logarithms, so that its unit does not matter.
        """
        energy, rest = squares(self.spectrum.coordinates), self._residual_squares
        if not (varying := self.spectrum.problem.varying_targets).any():
            return np.zeros(len(ridges)), np.zeros(len(ridges))
        if not varying.all():
            energy, rest = energy[:, varying], rest[varying]
        # Zero stands for every ridge that is too small to change the map.
        tried = self._effective(np.append(ridges[1] * _NEGLIGIBLE, ridges[1:]))
        discarded, least = self.spectrum.filters(tried)[1], np.finfo(float).tiny
        left_out = np.log(np.maximum(self._left_out(tried, energy, rest), least)).mean(axis=1)
        left_out += _LUCK / self._error_freedom(discarded)
        evidence = np.log(np.maximum(discarded @ energy + rest, least)).mean(axis=1)
        evidence -= np.log(discarded).sum(axis=1) / (self._samples - self.affine)
        scores = (left_out + evidence) / 2
        index = np.append(
            scores[: len(_NEGLIGIBLE)].argmin(), np.arange(len(_NEGLIGIBLE), len(tried))
        )
        return scores[index], left_out[index]

    def _error_freedom(self, discarded: Array) -> Array:
        """Apply Satterthwaite's rule: the residual is a weighted sum of independent squares."""
        left, spread = (self.freedom + each.sum(axis=-1) for each in (discarded, discarded**2))
        return np.divide(left**2, spread, out=np.ones_like(left), where=spread > 0)

    def uncertainty(self, ridge: float) -> tuple[float, float, float]:
        """Return the ridge in effect, a new sample's leverage, and the estimate's freedom."""
        ridge = float(self._effective(ridge))
        discarded = self.spectrum.filters(ridge)[1]
        if (left := self.freedom + discarded.sum()) <= 0:
            return ridge, 0.0, 1.0
        return ridge, self._samples / left - 1, float(self._error_freedom(discarded))

    def by_target(self, ridge: float) -> Array:
        """Return the estimate for each target at full rank."""
        return self._left_out(ridge, squares(self.spectrum.coordinates), self._residual_squares)

    def _directions(self, ridge: float) -> _Directions:
        if ridge in self._latest:  # The rank and then the ridge are chosen with the same decoder.
            return self._latest[ridge]
        svd = self.spectrum.whitened_svd(ridge)
        along = svd.left * svd.values / np.sqrt(self.spectrum.filters(ridge)[0])[:, None]
        decoder = svd.right.dense() if self._residual_squares.any() else None
        self._latest.clear()
        return self._latest.setdefault(ridge, self.directions(ridge, along, svd.values, decoder))

    def directions(
        self, ridge: float, along: Array, values: Array, decoder: Array | None
    ) -> _Directions:
        """Describe a decoder, from the targets' coordinates ``along`` it and its values."""
        energy = squares(along)
        rest = np.zeros(len(values)) if decoder is None else self._rest_along(decoder, energy)
        centring = self._inflation(self._samples - self.affine)
        kept, dropped = self._left_out(ridge, energy, rest), centring * (energy.sum(axis=0) + rest)
        outside = float(centring * max(self._residual_squares.sum() - rest.sum(), 0.0))
        return _Directions(energy, rest, values, kept, dropped, outside)

    def _rest_along(self, decoder: Array, energy: Array) -> Array:
        """Return the sum of squares that no linear map explains, along each decoder row."""
        if (
            self.targets is None or self._residual_squares.sum() < FEW_DIGITS * energy.sum()
        ):  # It cancels.
            return squares(decoder) @ self._residual_squares
        return np.maximum(self.targets.squares_along(decoder) - energy.sum(axis=0), 0.0)

    def _sensitivity(self, ridges: Array | float, directions: _Directions) -> Array:
        """Return the share of a direction's noise that turns into error when it is rotated."""
        kept = self.spectrum.filters(ridges)[0]
        return 2 / self._samples * (kept**2 @ directions.energy) / (kept @ directions.energy)

    def by_rank(self, ridge: float, directions: _Directions | None = None) -> Array:
        each = directions or self._directions(ridge)
        sensitivity = self._sensitivity(ridge, each)
        towards, away = each.couplings
        pairs = sensitivity[:, None] * towards + away * sensitivity
        # Rank r pays for each pair i < r <= j.
        rotation = np.triu(np.cumsum(pairs, axis=0), 1).sum(axis=1)
        rotation = np.append(0.0, rotation) + each.outside * head_sums(sensitivity)
        return each.outside + head_sums(each.kept) + tail_sums(each.dropped) + rotation

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        if rank is None or rank >= self.full_rank:
            energy = self.spectrum.energy[:, None]
            return self._left_out(ridges, energy, self._residual_squares.sum())[:, 0]
        each = self._directions(anchor)
        towards, away = (coupling[:rank, rank:] for coupling in each.couplings)
        exposure = np.concatenate([towards.sum(axis=1) + each.outside, away.sum(axis=0)])
        kept = self._left_out(ridges, each.energy[:, :rank], each.rest[:rank]).sum(axis=1)
        rotation = self._sensitivity(ridges, each) @ exposure
        return each.outside + kept + each.dropped[rank:].sum() + rotation

    def significant_ridge(self) -> Choice:
        """Return the best ridge at full rank, or zero unless the evidence of noise is clear.

        Where least squares interpolates, clean and noisy pairs both fit exactly, and the
        criterion is too uncertain to give up an exact answer for a small gain.
        """
        ridges = ridge_grid(self.spectrum.svd.values)
        errors = self.by_ridge(ridges, None, 0.0)
        is_doubtful = errors.min() > errors[0] * (1 - 2 / math.sqrt(self._samples))
        best = 0 if is_doubtful and not self.freedom else first_minimum(errors)
        curves = {"alphas": ridges, "alpha_errors": errors} if len(ridges) > 1 else {}
        return Choice(float(ridges[best]), None, curves)


@dataclass(frozen=True, eq=False)
class _Directions:
    energy: Array
    """Of the targets, along each input axis (rows) and decoder direction (columns)."""
    rest: Array
    values: Array
    kept: Array
    """The error in each direction if the map keeps it."""
    dropped: Array
    outside: float

    @cached_property
    def couplings(self) -> tuple[Array, Array]:
        """How much noise turns direction i towards a later j, and j towards i."""
        ratio = np.triu((self.values / self.values[:, None]) ** 2, 1)
        closeness = np.triu(1 / np.maximum(1 - ratio, _LEAST_GAP), 1)
        noise = np.minimum(self.kept, self.dropped)
        return closeness * noise, closeness * ratio * noise[:, None]
