"""Choosing the ridge and the rank from the statistics, with no refit per candidate."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, Protocol

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, squares
from rankmap._fit.solver import Regression, Rows
from rankmap._maps.ranks import errors_by_rank, first_minimum, head_sums, tail_sums
from rankmap._moments.scatter import Scatter

_STEPS_PER_DECADE = 8
_ROUNDS = 4


class Criterion(Protocol):
    """An estimate of the squared error of a new sample."""

    def by_rank(self, ridge: float) -> Array:
        """Return the estimate at rank 0, 1, 2, …"""

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        """Return the estimate for each ridge, keeping the decoder that ``anchor`` gives."""


class Choice(NamedTuple):
    ridge: float
    rank: int | None
    curves: dict[str, Array]


def ridge_grid(values: Array) -> Array:
    """Return zero, and ridges from well below the whole spectrum to well above it."""
    if not len(values):
        return np.zeros(1)
    lowest = math.floor(_STEPS_PER_DECADE * (2 * math.log10(values[-1] / values[0]) - 3) + 0.5)
    steps = np.arange(lowest, 3 * _STEPS_PER_DECADE + 1)
    return np.append(0.0, values[0] ** 2 * 10.0 ** (steps / _STEPS_PER_DECADE))


def choose(criterion: Criterion, ridges: Array, rank: int | Literal["auto"] | None) -> Choice:
    """Minimise the criterion over the ridges and, if asked, the rank, by turns."""
    by_ridge = criterion.by_ridge(ridges, None, 0.0)
    best, curves = first_minimum(by_ridge), {}
    chosen = None if rank == "auto" else rank
    tried: set[int] = set()
    while rank is not None and best not in tried and len(tried) < _ROUNDS:
        tried.add(best)
        if rank == "auto":
            curves["rank_errors"] = by_rank = criterion.by_rank(ridges[best])
            chosen = 1 + first_minimum(by_rank[1:]) if len(by_rank) > 1 else None
        by_ridge = criterion.by_ridge(ridges, chosen, ridges[best])
        best = first_minimum(by_ridge)
    if len(ridges) > 1:
        curves |= {"alphas": ridges, "alpha_errors": by_ridge}
    return Choice(float(ridges[best]), chosen, curves)


@dataclass(frozen=True, eq=False)
class GCV:
    """GCV cross-validation, taken separately along each of the decoder's directions.

    A direction that the map keeps is a ridge regression of its own. One that it drops is only
    centred. Choosing which to keep fits the noise too, and costs the degrees of freedom that
    Stein's lemma gives for a truncated SVD.
    """

    regression: Regression
    count: float
    independent_count: float
    affine: bool
    targets: Scatter | None = None
    """Sums whose inputs are the targets. Without them, residuals are taken as uncorrelated."""

    @cached_property
    def _samples(self) -> float:
        return max(self.independent_count, len(self.regression.spectrum.values) + self.affine)

    @cached_property
    def spare(self) -> float:
        """The degrees of freedom that least squares leaves: none, if it interpolates."""
        return self._samples - self.affine - len(self.regression.spectrum.values)

    @cached_property
    def _unexplained(self) -> Array:
        return self.regression.unexplained * (self.spare > 0)

    def _inflation(self, freedom: Array | float) -> Array:
        return (self._samples / np.where(np.greater(freedom, 0), freedom, 1.0)) ** 2 / self.count

    def _left_out(self, ridges: Array | float, energy: Array, rest: Array | float) -> Array:
        """Return the leave-one-out error of each column of ``energy``, one row per ridge."""
        if not self.spare and len(energy):  # Both factors vanish at zero, but have a limit.
            ridges = np.maximum(ridges, 1e-12 * self.regression.spectrum.values[-1] ** 2)
        discarded = self.regression.filters(ridges)[1]
        inflation = self._inflation(self.spare + discarded.sum(axis=-1, keepdims=True))
        return inflation * (discarded**2 @ energy + rest)

    def by_target(self, ridge: float) -> Array:
        """Return the estimate for each target at full rank."""
        return self._left_out(ridge, squares(self.regression.coordinates), self._unexplained)

    def _directions(self, ridge: float) -> _Directions:
        axes = self.regression.split(ridge)
        along = axes.left * axes.values / np.sqrt(self.regression.filters(ridge)[0])[:, None]
        decoder = axes.right.dense() if self._unexplained.any() else None
        return self.directions(ridge, along, axes.values, decoder)

    def directions(
        self, ridge: float, along: Array, values: Array, decoder: Array | None
    ) -> _Directions:
        """Describe a decoder, from the targets' coordinates ``along`` it and its values."""
        energy = squares(along)
        rest = np.zeros(len(values)) if decoder is None else self._rest_along(decoder, energy)
        centring = self._inflation(self._samples - self.affine)
        kept, dropped = self._left_out(ridge, energy, rest), centring * (energy.sum(axis=0) + rest)
        outside = float(centring * max(self._unexplained.sum() - rest.sum(), 0.0))
        return _Directions(energy, rest, values, kept, dropped, outside)

    def _rest_along(self, decoder: Array, energy: Array) -> Array:
        """Return the sum of squares that no linear map explains, along each decoder row."""
        if self.targets is None or self._unexplained.sum() < 1e-10 * energy.sum():  # It cancels.
            return squares(decoder) @ self._unexplained
        return np.maximum(self.targets.squares_along(decoder) - energy.sum(axis=0), 0.0)

    def _sensitivity(self, ridges: Array | float, directions: _Directions) -> Array:
        """Return the share of a direction's noise that turns into error when it is rotated."""
        kept = self.regression.filters(ridges)[0]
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
        if rank is None or rank >= min(self.regression.coordinates.shape):
            energy = column_squares(self.regression.coordinates.T)[:, None]
            return self._left_out(ridges, energy, self._unexplained.sum())[:, 0]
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
        if self.targets is not None or not self.spare:
            return ridges
        return ridges[ridges >= ridges[first_minimum(self.by_ridge(ridges, None, 0.0))] / 4]

    def significant_ridge(self) -> Choice:
        """Return the best ridge at full rank, or zero unless the evidence of noise is clear.

        Where least squares interpolates, clean and noisy pairs both fit exactly, and the
        criterion is too uncertain to give up an exact answer for a small gain.
        """
        choice = choose(self, ridge_grid(self.regression.spectrum.values), None)
        if choice.ridge and not self.spare:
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
        closeness = np.triu(1 / np.maximum(1 - ratio, 0.05), 1)  # The cap tames near ties.
        noise = np.minimum(self.kept, self.dropped)
        return closeness * noise, closeness * ratio * noise[:, None]


@dataclass(frozen=True, eq=False)
class Fold:
    """A regression on some samples, and the square root of the others' sums about its origin."""

    regression: Regression
    held_out: Rows

    @cached_property
    def _whitened(self) -> Array:
        spectrum = self.regression.spectrum
        return self.held_out.inputs @ adjoint(spectrum.right.dense()) / spectrum.values

    def by_rank(self, ridge: float) -> Array:
        axes, kept = self.regression.split(ridge), self.regression.filters(ridge)[0]
        codes = (self._whitened * np.sqrt(kept)) @ (axes.left * axes.values)
        errors = errors_by_rank(codes, self.held_out.targets, axes.right.dense())
        return errors + np.sum(self.held_out.rest)

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        inputs, targets, fitted = self._whitened, self.held_out.targets, self.regression.coordinates
        fixed = float(np.sum(self.held_out.rest))
        if rank is not None:
            decoder = self.regression.split(anchor).right[:rank].dense()
            fitted, inside = fitted @ adjoint(decoder), targets @ adjoint(decoder)
            fixed, targets = fixed + column_squares(targets - inside @ decoder).sum(), inside
        # The error is a quadratic form in the filters, so all ridges cost one product.
        kept, total = self.regression.filters(ridges)[0], column_squares(targets).sum()
        linear = ((adjoint(inputs) @ targets) * fitted.conj()).sum(axis=1).real
        quadratic = ((adjoint(inputs) @ inputs) * (fitted @ adjoint(fitted)).T).real
        errors = total - 2 * kept @ linear + ((kept @ quadratic) * kept).sum(axis=1)
        for index in np.flatnonzero(errors < 1e-10 * total):  # Here that form cancels.
            errors[index] = column_squares(targets - (inputs * kept[index]) @ fitted).sum()
        return errors + fixed


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Cross-validation on explicit folds."""

    folds: list[Fold]
    count: float

    def by_rank(self, ridge: float) -> Array:
        curves = [fold.by_rank(ridge) for fold in self.folds]
        length = max(map(len, curves))
        padded = [np.pad(curve, (0, length - len(curve)), mode="edge") for curve in curves]
        return np.sum(padded, axis=0) / self.count

    def by_ridge(self, ridges: Array, rank: int | None, anchor: float) -> Array:
        curves = [fold.by_ridge(ridges, rank, anchor) for fold in self.folds]
        return np.sum(curves, axis=0) / self.count
