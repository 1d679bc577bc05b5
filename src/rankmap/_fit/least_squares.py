"""What every problem comes down to: minimise ``‖Z A - T‖² + ridge ‖A‖²`` over matrices A.

Samples are rows, and all sums are over samples, not averages.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._linalg import lapack
from rankmap._linalg.svd import SVD, Product, truncated_svd
from rankmap._linalg.tolerances import (
    CENTRING_ERROR,
    GRAM_RESOLUTION,
    SOLVE_RESOLUTION,
    WHITENING_ERROR,
)
from rankmap._maps.filters import Filter
from rankmap._maps.inversion import inverse_scales
from rankmap._moments.scatter import Gram, Scatter
from rankmap._moments.statistics import Statistics

_SOME_TARGETS = 17
"""A mean of log errors over about this many targets picks nearly the ridge that all would."""


class Rows(NamedTuple):
    """A square-root factor of the sums. ``targets is inputs`` for a map from a space to itself."""

    inputs: Array
    targets: Array
    residual_squares: Array | float = 0.0
    """Each target's sum of squares in further rows, whose inputs are zero."""

    @classmethod
    def of(cls, scatter: Scatter) -> Rows:
        root = scatter.root()
        if not len(root.rest):
            return cls(root.rows, root.rows)
        return cls(root.rows[:, : root.inputs], root.rows[:, root.inputs :], root.rest)

    def scaled(self, inputs: Array | None, targets: Array | None) -> Rows:
        return Rows(
            times(self.inputs, inputs),
            times(self.targets, targets),
            times(times(self.residual_squares, targets), targets),
        )


def times(values: Array | float, scales: Array | None) -> Array:
    """Return the columns times their scales, of which None stands for ones."""
    return np.asarray(values) if scales is None else values * scales


@dataclass(frozen=True, eq=False)
class LeastSquares:
    sums: Gram | Rows
    least_ridge: float = 0.0
    """No ridge below this will be asked for."""
    input_offsets: Array | None = None
    """The norm of what centring took from each input."""
    target_offsets: Array | None = None
    input_scales: Array | None = None
    """What each column has been multiplied by. The map is given back in the data's units."""
    target_scales: Array | None = None

    @classmethod
    def of(cls, statistics: Statistics, affine: bool, least_ridge: float = 0.0) -> LeastSquares:
        """Return the regression of the targets, or else of the inputs, on the inputs."""
        origin, scatter = statistics.about(affine)
        offsets = math.sqrt(statistics.count) * np.abs(origin)
        sums = scatter if isinstance(scatter, Gram) else Rows.of(scatter)
        size, outputs = statistics.inputs, statistics.spaces[-1].size
        return cls(sums, least_ridge, offsets[:size], offsets[-outputs:])

    def scaled(self, inputs: Array | None, targets: Array | None = None) -> LeastSquares:
        """Return the problem with each column multiplied by its scale."""
        if inputs is None and targets is None:
            return self
        offsets = (self.input_offsets, inputs), (self.target_offsets, targets)
        moved = (None if offset is None else times(offset, scales) for offset, scales in offsets)
        if isinstance(self.sums, Gram) and inputs is not None and targets is None:
            sums: Gram | Rows = self.sums.scaled(inputs)
        else:
            sums = self.rows.scaled(inputs, targets)
        return LeastSquares(sums, self.least_ridge, *moved, inputs, targets)  # type: ignore[call-arg]

    def in_units(self, rows: Array) -> Array:
        """Return rows of inputs as they were before they were scaled."""
        return rows if self.input_scales is None else rows * inverse_scales(self.input_scales)

    @cached_property
    def rows(self) -> Rows:
        return self.sums if isinstance(self.sums, Rows) else Rows.of(self.sums)

    @cached_property
    def inputs(self) -> Product:
        return Product(self.rows.inputs)

    @cached_property
    def input_squares(self) -> Array:
        if isinstance(self.sums, Gram):
            return self.sums.input_squares
        return column_squares(self.sums.inputs)

    @property
    def target_total(self) -> float:
        if self.is_symmetric:
            return float(self.input_squares.sum())
        if isinstance(self.sums, Gram):
            return float(self.sums.target_squares.sum())
        return float(column_squares(self.sums.targets).sum() + np.sum(self.sums.residual_squares))

    @property
    def varying_targets(self) -> Array:
        if isinstance(self.sums, Gram):
            return self.sums.target_squares > 0
        return np.logical_or(self.sums.targets.any(axis=0), self.sums.residual_squares > 0)

    def some_targets(self) -> Array:
        """Return the numbers of a few targets that vary, to speak for all where those cost much."""
        varying = np.flatnonzero(self.varying_targets)
        return varying[:: len(varying) // _SOME_TARGETS + 1]

    @property
    def is_symmetric(self) -> bool:
        """Say whether the targets are the inputs, in which case they share their axes."""
        if isinstance(self.sums, Gram):
            return not len(self.sums.target_squares)
        return self.sums.targets is self.sums.inputs

    def has_false_variance(self, ridge: float) -> bool:
        """Say whether an input varies only in its last bits, which only an SVD sets aside."""
        offsets = 0.0 if self.input_offsets is None else self.input_offsets
        spread = self.input_squares
        return bool(((spread > 0) & (spread + ridge < (CENTRING_ERROR * offsets) ** 2)).any())

    def input_svd(self, rank: int | float | None) -> SVD:
        """Return the inputs' leading triplets. From a Gram matrix, the left vectors are empty."""
        resolution = GRAM_RESOLUTION if self.is_symmetric else SOLVE_RESOLUTION
        known = None
        if isinstance(self.sums, Gram) and not self.has_false_variance(0.0):
            power, vectors = known = lapack.eigh_of_varying(self.sums.own, rank)
            if len(power) and power[-1] > resolution * power[0]:
                return SVD(vectors[:0], np.sqrt(power), Product(adjoint(vectors)))
        options = {"ridge": self.least_ridge, "offset": self.input_offsets, "known": known}
        return truncated_svd(self.inputs, rank, resolution=resolution, **options)  # type: ignore[arg-type]

    def target_svd(self, whitened: Product, rank: int | None) -> SVD:
        rounding = WHITENING_ERROR if isinstance(self.sums, Gram) else 1.0
        return truncated_svd(whitened, rank, rounding=rounding, offset=self.target_offsets)

    @cached_property
    def spectrum(self) -> Spectrum:
        svd, bare = self.input_svd(None), replace(self)  # A copy, so that the two form no cycle.
        if self.is_symmetric:
            return Spectrum(bare, svd, svd.right.mixed(svd.values), np.zeros(svd.right.shape[1]))
        targets = self.rows.targets
        residual = np.zeros(targets.shape[1]) + self.rows.residual_squares
        if isinstance(self.sums, Gram) and not len(svd.left):
            cross = svd.right.dense() @ self.sums.cross
            return Spectrum(bare, svd, Product(cross / svd.values[:, None]), residual)
        projected = Product(targets, adjoint(svd.left))
        if len(svd.values) < len(targets):
            residual += column_squares(targets - svd.left @ projected.dense())
        return Spectrum(bare, svd, projected, residual)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The SVD ``Z = U S V`` and the targets along it, which serve every ridge and every rank."""

    problem: LeastSquares
    svd: SVD
    projected: Product
    """``Uᴴ T``."""
    residual_squares: Array
    """Each target's sum of squares that no linear map can explain."""
    _latest: dict[float, SVD] = field(default_factory=dict, init=False)

    @property
    def axes(self) -> Array:
        """V, multiplied out."""
        return self.svd.right.dense()

    @cached_property
    def coordinates(self) -> Array:
        """``Uᴴ T``, multiplied out."""
        return self.projected.dense()

    @cached_property
    def energy(self) -> Array:
        """The targets' sum of squares along each of the inputs' axes."""
        return (
            self.svd.values**2 if self.problem.is_symmetric else column_squares(self.coordinates.T)
        )

    @cached_property
    def target_squares(self) -> Array:
        return column_squares(self.coordinates) + self.residual_squares

    def filters(self, ridge: Array | float) -> tuple[Array, Array]:
        """Return the shares of each axis that the ridge keeps and discards, one row per ridge."""
        power, ridge = self.svd.values**2, np.asarray(ridge)[..., None]
        return power / (power + ridge), ridge / (power + ridge)

    def squares(self, ridge: float) -> tuple[float, float]:
        """Return ``‖Z A - T‖²`` and ``ridge ‖A‖²`` at full rank."""
        kept, discarded = self.filters(ridge)
        residual = self.residual_squares.sum() + discarded**2 @ self.energy
        return float(residual), float(kept * discarded @ self.energy)

    def less(self, passthrough: Filter) -> Spectrum:
        """Return the spectrum for what a filter of the inputs leaves of the targets."""
        passed = passthrough(self.problem.in_units(self.axes))
        return replace(
            self, projected=Product(self.coordinates - self.svd.values[:, None] * passed)
        )

    def factors(self, ridge: float) -> list[Array]:
        """Return ``Vᴴ`` and ``V A``, whose product is the ridge regression A at full rank."""
        return [adjoint(self.axes), self.weights(ridge)]

    def weights(self, ridge: float) -> Array:
        return (self.svd.values / (self.svd.values**2 + ridge))[:, None] * self.coordinates

    def whitened_svd(self, ridge: float, rank: int | None = None) -> SVD:
        """Return the SVD of the whitened cross-covariance, whose right vectors are the decoder."""
        if rank is None and (known := self._latest.get(ridge)) is not None:
            return known  # The very result that would be worked out again.
        kept = np.sqrt(self.filters(ridge)[0])
        if self.problem.is_symmetric:
            return SVD(np.eye(len(kept)), kept * self.svd.values, self.svd.right).leading(rank)
        whitened = self.projected if self.projected.is_wide else Product(self.coordinates)
        svd = self.problem.target_svd(whitened.mixed(kept), rank)
        if rank is None:
            self._latest.clear()
            self._latest[ridge] = svd
        return svd
