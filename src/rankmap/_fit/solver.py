"""The one solver: ridge regression of targets T on inputs Z, at every rank.

With ``Wᴴ (ZᴴZ + ridge) W = I`` and the SVD ``Wᴴ ZᴴT = V Σ U``, the best map of rank r is
``z ↦ z (W V_r Σ_r) U_r``. Samples are rows, and all sums are over samples, not averages.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._linalg import lapack
from rankmap._linalg.svd import GRAM_RESOLUTION, SVD, Product, truncated_svd
from rankmap._maps.solution import Factors
from rankmap._moments.scatter import RESOLUTION, Gram, Scatter, gram_of


class Rows(NamedTuple):
    """A square root of the sums. ``targets is inputs`` for a map from a space to itself."""

    inputs: Array
    targets: Array
    rest: Array | float = 0.0

    @classmethod
    def of(cls, scatter: Scatter) -> Rows:
        root = scatter.root()
        if not len(root.rest):
            return cls(root.rows, root.rows)
        return cls(root.rows[:, : root.inputs], root.rows[:, root.inputs :], root.rest)


@dataclass(frozen=True, eq=False)
class Regression:
    data: Scatter | Rows
    least_ridge: float = 0.0
    """No ridge below this will be asked for."""
    offsets: tuple[Array, Array] | tuple[None, None] = (None, None)
    """The norm of what centring took from each input and each target."""
    _splits: dict[float, SVD] = field(default_factory=dict)
    _unsplit: dict[float, tuple[Array, Array]] = field(default_factory=dict)
    """What `full_rank` has worked out that `solve` can use."""

    @cached_property
    def rows(self) -> Rows:
        return self.data if isinstance(self.data, Rows) else Rows.of(self.data)

    @property
    def is_symmetric(self) -> bool:
        """Say whether the targets are the inputs, in which case they share their axes."""
        if isinstance(self.data, Gram):
            return not len(self.data.target_squares)
        return self.rows.targets is self.rows.inputs

    @cached_property
    def spectrum(self) -> SVD:
        """The SVD of the inputs, which serves every ridge."""
        return self._input_axes(None)

    @cached_property
    def _inputs(self) -> Product:
        return Product(self.rows.inputs)

    @cached_property
    def _targets(self) -> Product:
        return Product(self.rows.targets)

    def input_kernel(self) -> Array:
        return self._inputs.kernel()

    def _input_axes(self, rank: int | None) -> SVD:
        return truncated_svd(
            self._inputs,
            rank,
            resolution=GRAM_RESOLUTION if self.is_symmetric else RESOLUTION,
            ridge=self.least_ridge,
            offset=self.offsets[0],
        )

    @cached_property
    def coordinates(self) -> Array:
        """The targets along each of the inputs' axes."""
        if self.is_symmetric:
            return self.spectrum.right.mixed(self.spectrum.values).dense()
        return adjoint(self.spectrum.left) @ self.rows.targets

    @cached_property
    def unexplained(self) -> Array:
        """Each target's sum of squares that no linear map can explain."""
        targets, left = self.rows.targets, self.spectrum.left
        rest = np.zeros(targets.shape[1]) + self.rows.rest
        if self.is_symmetric or left.shape[1] == len(targets):
            return rest
        return rest + column_squares(targets - left @ self.coordinates)

    def filters(self, ridge: Array | float) -> tuple[Array, Array]:
        """Return the shares of each axis that the ridge keeps and discards, one row per ridge."""
        power, ridge = self.spectrum.values**2, np.asarray(ridge)[..., None]
        return power / (power + ridge), ridge / (power + ridge)

    def split(self, ridge: float, rank: int | None = None) -> SVD:
        """Return the SVD of the whitened cross moment, in the coordinates of the spectrum."""
        if ridge in self._splits:
            return self._splits[ridge].leading(rank)
        spectrum, kept = self.spectrum, np.sqrt(self.filters(ridge)[0])
        if self.is_symmetric:
            return SVD(np.eye(len(kept)), kept * spectrum.values, spectrum.right).leading(rank)
        if "coordinates" in vars(self) and not self._targets.is_wide:
            whitened = Product(kept[:, None] * self.coordinates)
        else:
            whitened = self._targets.mixed(adjoint(spectrum.left * kept))
        axes = self._target_axes(whitened, rank)
        if rank is None:
            self._splits.clear()
            self._splits[ridge] = axes
        return axes

    def _target_axes(self, whitened: Product, rank: int | None) -> SVD:
        # Whitening by a Gram matrix's factor amplifies the cross moment's rounding error.
        rounding = 100.0 if isinstance(self.data, Gram) else 1.0
        return truncated_svd(whitened, rank, rounding=rounding, offset=self.offsets[1])

    def solve(self, ridge: float, rank: int | None) -> Factors:
        """Return the best map of at most ``rank``, by the cheapest route that resolves it."""
        if self.is_symmetric:
            return self._solve_symmetric(ridge, rank)
        if (found := self._whitened(ridge)) is not None:
            upper, whitened = found
            axes = self._target_axes(Product(whitened), rank)
            encoder = lapack.solve_upper(upper, axes.left * axes.values)
        else:
            axes = self.split(ridge, rank)
            whitening = 1 / np.sqrt(self.spectrum.values**2 + ridge)
            weights = whitening[:, None] * axes.left * axes.values
            encoder = self.spectrum.right.mixed(adjoint(weights)).dense_adjoint()
        return Factors(encoder, axes.right.dense(copy=True), axes.values)

    def full_rank(self, ridge: float) -> Array | None:
        """Return the best map of any rank as one matrix, unless its factors would be smaller."""
        if (found := self._whitened(ridge)) is not None:
            self._unsplit[ridge] = found
            return lapack.solve_upper(*found)
        inputs, targets, _ = self.rows
        size, outputs = inputs.shape[1], targets.shape[1]
        least_rank = size * outputs / (size + outputs)
        if len(inputs) < least_rank:
            return None
        if (upper := self._kernel_root(ridge)) is not None:
            whitened = lapack.solve_upper(upper, targets, transposed=True)
            return adjoint(inputs) @ lapack.solve_upper(upper, whitened)
        values = self.spectrum.values
        if len(values) < least_rank:
            return None
        weights = (values / (values**2 + ridge))[:, None] * self.coordinates
        return self.spectrum.right.mixed(adjoint(weights)).dense_adjoint()

    def _may_skip_spectrum(self, ridge: float, spread: Array) -> bool:
        """Say whether it is still to be worked out, and no input varies only in its last bits."""
        offset = 0.0 if self.offsets[0] is None else self.offsets[0]
        is_rounding = (spread > 0) & (spread + ridge < (1e-15 * offset) ** 2)
        return "spectrum" not in vars(self) and not is_rounding.any()

    def _whitened(self, ridge: float) -> tuple[Array, Array] | None:
        """Return the inputs' Cholesky factor and the whitened cross moment, if they resolve it."""
        if (found := self._unsplit.pop(ridge, None)) is not None and "spectrum" not in vars(self):
            return found
        gram = self._resolved_gram(ridge)
        return None if gram is None else gram.whitened(ridge)

    def _resolved_gram(self, ridge: float) -> Gram | None:
        if isinstance(self.data, Gram):
            is_direct = self._may_skip_spectrum(ridge, self.data.input_squares)
            return self.data.resolved(ridge) if is_direct else None
        inputs = self.rows.inputs
        if len(inputs) >= 0.9 * inputs.shape[1] and self._may_skip_spectrum(
            ridge, column_squares(inputs)
        ):
            return gram_of(*self.rows).resolved(ridge)
        return None

    def _kernel_root(self, ridge: float) -> Array | None:
        """Return R with ``RᴴR = Z Zᴴ + ridge``, if the inputs are wide and it resolves them."""
        inputs = self.rows.inputs
        if not 0 < len(inputs) < inputs.shape[1]:
            return None
        if not self._may_skip_spectrum(ridge, column_squares(inputs)):
            return None
        kernel = self.input_kernel()
        least = RESOLUTION * float(np.linalg.norm(kernel))  # This norm bounds the eigenvalues.
        if ridge <= least and lapack.cholesky(kernel, ridge - least) is None:
            return None
        return lapack.cholesky(kernel, ridge)

    def _solve_symmetric(self, ridge: float, rank: int | None) -> Factors:
        power, decoder = self._leading_power(rank)
        kept = power / (power + ridge)
        encoder = adjoint(decoder) * kept if ridge else adjoint(decoder)
        return Factors(encoder, decoder, np.sqrt(power * kept))

    def _leading_power(self, rank: int | None) -> tuple[Array, Array]:
        fresh, data = "spectrum" not in vars(self), self.data
        if fresh and isinstance(data, Gram) and (rank or data.input_squares.all()):
            power, vectors = lapack.eigh(data.products, rank)
            if power[-1] > GRAM_RESOLUTION * power[0]:
                return power, adjoint(vectors)
        axes = self._input_axes(rank) if fresh and rank else self.spectrum.leading(rank)
        return axes.values**2, axes.right.dense(copy=True)
