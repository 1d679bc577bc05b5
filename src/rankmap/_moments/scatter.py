"""The two forms of a sum of outer products: a Gram matrix, and a square root of one.

Columns are the inputs Z followed by the targets T. Both forms hold ZᴴZ, ZᴴT and the diagonal of
TᴴT, which is all that a regression needs. A Gram matrix is the faster to gather, but squares the
condition number, so it is kept only while it resolves the data.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._linalg import lapack
from rankmap._linalg.tolerances import CANCELLATION, SOLVE_RESOLUTION


@dataclass(frozen=True, eq=False)
class Gram:
    products: Array
    """``[ZᴴZ, ZᴴT]``."""
    target_squares: Array
    floor: Array | float = 0.0
    """A proven bound, ``ZᴴZ ⪰ diag(floor)``, that spares a stream from checking every batch."""

    @property
    def inputs(self) -> int:
        return len(self.products)

    @property
    def own(self) -> Array:
        return self.products[:, : self.inputs]

    @property
    def cross(self) -> Array:
        return self.products[:, self.inputs :]

    @property
    def input_squares(self) -> Array:
        return self.products.diagonal().real

    def __add__(self, other: Gram) -> Gram:
        return Gram(
            self.products + other.products,
            self.target_squares + other.target_squares,
            self.floor + other.floor,
        )

    def gram(self) -> Gram:
        return self

    def squares_along(self, directions: Array) -> Array:
        """Return the inputs' sum of squares along each row of ``directions``."""
        turned = directions @ self.own
        return np.einsum("ij,ij->i", turned, directions.conj()).real

    def scaled(self, inputs: Array) -> Gram:
        """Return the sums with each input multiplied by its scale."""
        products = self.products * inputs[:, None]
        products[:, : self.inputs] *= inputs
        return Gram(products, self.target_squares, self.floor * inputs**2)

    def without_targets(self) -> Gram:
        return Gram(self.own, np.empty(0), self.floor)

    def _cholesky(self, shift: Array | float) -> Array | None:
        # A constant input has an empty row and column: a one on the diagonal sets it aside.
        shifts = np.where(self.input_squares > 0, shift, 1.0)
        return lapack.cholesky(self.own, shifts)

    def resolved(self, ridge: float = 0.0) -> Gram | None:
        """Return this matrix if, with the ridge added, it resolves every direction."""
        needed = SOLVE_RESOLUTION * self.input_squares
        if (10 * self.floor + ridge >= needed).all():
            return self
        if self._cholesky(ridge - needed) is None:
            return None
        return self if ridge else replace(self, floor=needed)

    def has_margin(self, share: float) -> bool:
        """Say whether no input or target follows from the inputs to within this share of it."""
        if (upper := self._cholesky(-share * self.input_squares)) is None:
            return False
        explained = lapack.solve_upper(upper, self.cross, transposed=True)
        return bool((column_squares(explained) <= (1 - share) * self.target_squares).all())

    def whitened(self, ridge: float = 0.0) -> tuple[Array, Array]:
        """Return R with ``RᴴR = ZᴴZ + ridge``, and ``R⁻ᴴ ZᴴT``, from a resolved matrix."""
        upper = self._cholesky(ridge)
        if upper is None:
            raise ValueError("the statistics hold a covariance that is not positive semidefinite.")
        return upper, lapack.solve_upper(upper, self.cross, transposed=True)

    def root(self) -> SquareRoot:
        upper, targets = self.whitened()
        rows = np.hstack([upper, targets]) if targets.size else upper
        varying = self.input_squares > 0
        rest = self.target_squares - column_squares(targets)
        rest[rest < CANCELLATION * self.target_squares] = 0.0
        return SquareRoot((rows if varying.all() else rows[varying],), self.inputs, rest)


@dataclass(frozen=True, eq=False)
class SquareRoot:
    blocks: tuple[Array, ...]
    """Rows ``[Z, T]``, in pieces, so that a stream does not copy them at every batch."""
    inputs: int
    rest: Array
    """Each target's sum of squares in rows whose inputs are zero."""

    @classmethod
    def of(cls, rows: Array, inputs: int) -> SquareRoot:
        return cls((rows,), inputs, np.zeros(rows.shape[1] - inputs))

    @property
    def height(self) -> int:
        return sum(map(len, self.blocks))

    @cached_property
    def rows(self) -> Array:
        return self.blocks[0] if len(self.blocks) == 1 else np.vstack(self.blocks)

    def __add__(self, other: SquareRoot) -> SquareRoot:
        return SquareRoot(self.blocks + other.blocks, self.inputs, self.rest + other.rest)

    def root(self) -> SquareRoot:
        return self

    def gram(self) -> Gram:
        return gram_of(self.rows[:, : self.inputs], self.rows[:, self.inputs :], self.rest)

    def squares_along(self, directions: Array) -> Array:
        return column_squares(self.rows[:, : self.inputs] @ adjoint(directions))

    def without_targets(self) -> SquareRoot:
        return SquareRoot.of(self.rows[:, : self.inputs], self.inputs)

    def compact(self) -> SquareRoot:
        """Return the same sums in no more rows than there are inputs."""
        if self.height <= self.inputs:
            return self
        rows, below = lapack.triangularise(self.rows, self.inputs)
        return SquareRoot((rows,), self.inputs, self.rest + column_squares(below))


Scatter: TypeAlias = Gram | SquareRoot


def gram_of(inputs: Array, targets: Array, rest: Array | float = 0.0) -> Gram:
    size = inputs.shape[1]
    products = np.empty((size, size + targets.shape[1]), np.result_type(inputs, targets))
    # A single row, as in every merge, is an outer product: broadcasting does that fastest.
    multiply = np.multiply if len(inputs) == 1 else np.matmul
    multiply(adjoint(inputs), inputs, out=products[:, :size])
    multiply(adjoint(inputs), targets, out=products[:, size:])
    return Gram(products, column_squares(targets) + rest)


def picked(values: Array, places: Array) -> Array:
    """Return the entries at ``places`` along the last axis, and zero for a place of -1."""
    return np.where(places < 0, 0, values[..., places])


def rearranged(scatter: Scatter, columns: Array, inputs: int) -> Scatter:
    """Return the scatter of the `picked` columns, of which the first ``inputs`` are inputs."""
    targets = np.maximum(columns[inputs:] - scatter.inputs, -1)
    if isinstance(scatter, SquareRoot):
        return SquareRoot((picked(scatter.rows, columns),), inputs, picked(scatter.rest, targets))
    products = picked(picked(scatter.products.T, columns[:inputs]).T, columns)
    return Gram(products, picked(scatter.target_squares, targets))


def add_fast(parts: list[Scatter]) -> Gram:
    """Add as Gram matrices, whether or not the sum resolves the data."""
    roots = [part for part in parts if isinstance(part, SquareRoot)]
    grams = [part for part in parts if isinstance(part, Gram)]
    if roots:
        grams.append(sum(roots[1:], roots[0]).gram())
    return sum(grams[1:], grams[0])


def add_stably(parts: list[Scatter]) -> SquareRoot:
    """Add as square roots. Any Gram matrix among the parts must be resolved."""
    return sum((part.root() for part in parts[1:]), parts[0].root()).compact()


def add(parts: list[Scatter]) -> Scatter:
    """Add in the fastest form that loses nothing."""
    height = sum(part.height if isinstance(part, SquareRoot) else part.inputs for part in parts)
    if height < parts[0].inputs:
        return add_stably(parts)
    return add_fast(parts).resolved() or add_stably(parts)
