"""Generalised cross-validation: the test error, estimated from the moments alone."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, squares
from rankmap._fit.least_squares import LeastSquares, Spectrum
from rankmap._fit.selection import Choice, choose, ridge_grid
from rankmap._linalg.tolerances import FEW_DIGITS, GRAM_ROUNDING
from rankmap._maps.ranks import first_minimum, head_sums, tail_sums
from rankmap._moments.scatter import Scatter
from rankmap._moments.statistics import Statistics

_LEAST_GAP = 0.05
"""Singular values closer than this count as this far apart, or ties would cost without bound."""


@dataclass(frozen=True, eq=False)
class GCV:
    """GCV cross-validation, taken separately along each of the decoder's directions.

    A direction that the map keeps is a ridge regression of its own. One that it drops is only
    centred. Choosing which to keep fits the noise too, and costs the degrees of freedom that
    Stein's lemma gives for a truncated SVD.
    """

    problem: LeastSquares
    statistics: Statistics
    affine: bool
    targets: Scatter | None = None
    """Sums whose inputs are the targets. Without them, residuals are taken as uncorrelated."""

    @property
    def spectrum(self) -> Spectrum:
        return self.problem.spectrum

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

    def _left_out(self, ridges: Array | float, energy: Array, rest: Array | float) -> Array:
        """Return the leave-one-out error of each column of ``energy``, one row per ridge."""
        if not self.freedom and len(energy):  # Both factors vanish at zero, but have a limit.
            ridges = np.maximum(ridges, GRAM_ROUNDING * self.spectrum.svd.values[-1] ** 2)
        discarded = self.spectrum.filters(ridges)[1]
        inflation = self._inflation(self.freedom + discarded.sum(axis=-1, keepdims=True))
        return inflation * (discarded**2 @ energy + rest)

    def by_target(self, ridge: float) -> Array:
        """Return the estimate for each target at full rank."""
        return self._left_out(ridge, squares(self.spectrum.coordinates), self._residual_squares)

    def _directions(self, ridge: float) -> _Directions:
        svd = self.spectrum.whitened_svd(ridge)
        along = svd.left * svd.values / np.sqrt(self.spectrum.filters(ridge)[0])[:, None]
        decoder = svd.right.dense() if self._residual_squares.any() else None
        return self.directions(ridge, along, svd.values, decoder)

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
        towards, away = each.couplings()
        pairs = sensitivity[:, None] * towards + away * sensitivity
        # Rank r pays for each pair i < r <= j.
        rotation = np.triu(np.cumsum(pairs, axis=0), 1).sum(axis=1)
        rotation = np.append(0.0, rotation) + each.outside * head_sums(sensitivity)
        return each.outside + head_sums(each.kept) + tail_sums(each.dropped) + rotation

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        if rank is None or rank >= min(self.spectrum.coordinates.shape):
            energy = self.spectrum.energy[:, None]
            return self._left_out(ridges, energy, self._residual_squares.sum())[:, 0]
        each = self._directions(anchor)
        towards, away = (coupling[:rank, rank:] for coupling in each.couplings())
        exposure = np.concatenate([towards.sum(axis=1) + each.outside, away.sum(axis=0)])
        kept = self._left_out(ridges, each.energy[:, :rank], each.rest[:rank]).sum(axis=1)
        rotation = self._sensitivity(ridges, each) @ exposure
        return each.outside + kept + each.dropped[rank:].sum() + rotation

    def trusted(self, ridges: Array) -> Array:
        """Return the ridges that a choice with a rank may take.

        Correlated residuals, taken as uncorrelated, hide the noise in the directions that a map
        keeps. The ridge then must not fall far below the best at full rank, which they spare.
        """
        if self.targets is not None or not self.freedom:
            return ridges
        return ridges[ridges >= ridges[first_minimum(self.by_ridge(ridges, None, 0.0))] / 4]

    def significant_ridge(self) -> Choice:
        """Return the best ridge at full rank, or zero unless the evidence of noise is clear.

        Where least squares interpolates, clean and noisy pairs both fit exactly, and the
        criterion is too uncertain to give up an exact answer for a small gain.
        """
        choice = choose(self, ridge_grid(self.spectrum.svd.values), None)
        if choice.ridge and not self.freedom:
            errors = choice.curves["alpha_errors"]
            if errors.min() > errors[0] * (1 - 2 / math.sqrt(self._samples)):
                return choice._replace(ridge=0.0)
        return choice


class _Directions(NamedTuple):
    energy: Array
    """Of the targets, along each input axis (rows) and decoder direction (columns)."""
    rest: Array
    values: Array
    kept: Array
    """The error in each direction if the map keeps it."""
    dropped: Array
    outside: float

    def couplings(self) -> tuple[Array, Array]:
        """Return how much noise turns direction i towards a later j, and j towards i."""
        ratio = np.triu((self.values / self.values[:, None]) ** 2, 1)
        closeness = np.triu(1 / np.maximum(1 - ratio, _LEAST_GAP), 1)
        noise = np.minimum(self.kept, self.dropped)
        return closeness * noise, closeness * ratio * noise[:, None]
