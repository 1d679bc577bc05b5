"""A truncated SVD at the speed of a Gram matrix and with the accuracy of LAPACK's."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, squares
from rankmap._linalg import lapack
from rankmap._linalg.krylov import leading_eigenpairs
from rankmap._linalg.tolerances import (
    CENTRING_ERROR,
    DOUBTFUL_RANK,
    EPSILON,
    GRADED_COLUMNS,
    GRAM_RESOLUTION,
    GRAM_ROUNDING,
    INDEPENDENT_ROWS,
)


@dataclass(frozen=True, eq=False)
class Product:
    """The matrix ``mix @ rows``, left unmultiplied because ``rows`` may be very wide."""

    rows: Array
    mix: Array | None = None
    _kernel: list[Array] = field(default_factory=list)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows if self.mix is None else self.mix), self.rows.shape[1]

    def mixed(self, left: Array) -> Product:
        """Return ``left @ self``. A vector stands for a diagonal matrix."""
        if self.mix is None:
            if left.ndim == 1:
                return Product(left[:, None] * self.rows)
            return Product(self.rows, left, self._kernel)
        mix = left[:, None] * self.mix if left.ndim == 1 else left @ self.mix
        return Product(self.rows, mix, self._kernel)

    def __getitem__(self, part: slice) -> Product:
        if self.mix is None:
            return Product(self.rows[part])
        return Product(self.rows, self.mix[part], self._kernel)

    @property
    def is_wide(self) -> bool:
        """Say whether working on the rows' inner products is the cheaper way."""
        return self.shape[1] >= 2 * self.shape[0]

    def dense(self, *, copy: bool = False) -> Array:
        if self.mix is None:
            return self.rows.copy() if copy else self.rows
        return self.mix @ self.rows

    def dense_adjoint(self) -> Array:
        return adjoint(self.rows) if self.mix is None else adjoint(self.rows) @ adjoint(self.mix)

    def compressed(self) -> tuple[Array, Product] | None:
        """Return a square matrix and orthonormal rows whose product this is, if that is cheap."""
        if self.mix is None:
            return None
        kernel = Product(self.rows, None, self._kernel).kernel()
        if (mix := lapack.whitening(kernel, INDEPENDENT_ROWS * kernel.diagonal().real)) is None:
            return None  # The rows are too close to dependent.
        square = self.mix @ adjoint(lapack.cholesky(kernel))
        return square, Product(self.rows, mix, self._kernel)

    def eigh(self, count: int | float | None) -> tuple[Array, Array]:
        """Return `lapack.eigh` of the kernel. A few eigenpairs cost less than forming it."""
        if self.mix is None and isinstance(count, int):
            found = leading_eigenpairs(self.rows, count, is_root=True)
            return found or lapack.eigh(self.kernel(), count)
        return lapack.eigh(self.kernel(), count)

    def kernel(self) -> Array:
        """Return the inner products of the rows."""
        if not self._kernel:
            self._kernel.append(self.rows @ adjoint(self.rows))
        return (
            self._kernel[0] if self.mix is None else self.mix @ self._kernel[0] @ adjoint(self.mix)
        )


@dataclass(frozen=True, eq=False)
class SVD:
    """``left @ diag(values) @ right``, with orthonormal columns and rows."""

    left: Array
    values: Array
    right: Product

    def leading(self, rank: int | None) -> SVD:
        return SVD(self.left[:, :rank], self.values[:rank], self.right[:rank])


def truncated_svd(
    matrix: Product,
    rank: int | float | None = None,
    *,
    resolution: float = GRAM_RESOLUTION,
    ridge: float = 0.0,
    rounding: float = 1.0,
    offset: Array | None = None,
    known: tuple[Array, Array] | None = None,
) -> SVD:
    """Return up to ``rank`` singular triplets, leaving out those that are only rounding error.

    Parameters
    ----------
    rank
        A fraction asks for the fewest triplets that hold that share of the sum of squares.
    resolution
        Trust the Gram matrix for eigenvalues down to this fraction of the largest.
    ridge
        What the caller will add to each eigenvalue, which hides errors in the small ones.
    rounding
        The matrix's own error, in units of a backward-stable computation's.
    offset
        The norm of what centring took from each column, whose rounding error stayed behind.
    known
        `lapack.eigh` of the columns' Gram matrix at this rank, if the caller has it.
    """
    height, width = matrix.shape
    if matrix.mix is not None and not matrix.is_wide:
        matrix = Product(matrix.dense())
    tall = height > width or known is not None
    wide = Product(adjoint(matrix.rows)) if tall else matrix
    values, left = known or wide.eigh(rank)
    if not len(values) or values[0] <= 0:
        return SVD(np.empty((height, 0)), np.empty(0), Product(np.empty((0, width))))

    rank = len(values) if isinstance(rank, float) else rank
    # Through a mix, rounding is relative to the rows before they were mixed.
    top = values[0] if wide.mix is None else max(values[0], _mixed_scale(wide))
    if values[-1] > max(resolution * top - ridge, GRAM_ROUNDING * top):
        values = np.sqrt(values)
        svd = SVD(left, values, wide.mixed(adjoint(left / values)))
        return _adjoint(svd) if tall else svd

    if (compressed := matrix.compressed()) is not None:
        square, basis = compressed
        svd = truncated_svd(Product(square), rank, resolution=resolution, rounding=rounding)
        return SVD(svd.left, svd.values, basis.mixed(svd.right.dense()))

    dense = matrix.dense()
    tolerance = rounding * EPSILON * (16 + 4 * math.sqrt(max(height, width)))
    if (graded := _graded_svd(dense, rounding, offset)) is not None:
        return graded.leading(rank)
    rows = adjoint(dense) if tall else dense
    if len(values) < len(rows) or wide.mix is not None:
        values, left = lapack.eigh(rows @ adjoint(rows))
    svd = _refined(rows, values, left, max(resolution, GRAM_RESOLUTION), tolerance)
    svd = _adjoint(svd) if tall else svd
    if offset is not None and len(offset) and offset.max() > svd.values[0] / math.sqrt(width):
        right = svd.right.rows
        real = svd.values**2 > CENTRING_ERROR**2 * (squares(right) @ offset**2)
        if not real.all():
            svd = SVD(svd.left[:, real], svd.values[real], Product(right[real]))
    return svd.leading(rank)


def _mixed_scale(matrix: Product) -> float:
    assert matrix.mix is not None
    return float((squares(matrix.mix) @ column_squares(matrix.rows.T)).max())


def _adjoint(svd: SVD) -> SVD:
    return SVD(adjoint(svd.right.dense()), svd.values, Product(adjoint(svd.left)))


def _refined(rows: Array, values: Array, left: Array, resolution: float, tolerance: float) -> SVD:
    """Complete a Gram matrix's eigenvectors with a true SVD of the part that it cannot resolve."""
    split = int(np.count_nonzero(values > resolution * values[0]))
    rotated = adjoint(left) @ rows
    strong, weak = rotated[:split], rotated[split:]
    # Rounding left a trace of the strong rows in the weak ones. The rotation that removes it is
    # so slight that its first-order form is exact.
    angles = weak @ adjoint(strong) / values[:split]
    weak -= angles @ strong
    strong_left = left[:, :split] + left[:, split:] @ angles
    noise = tolerance * math.sqrt(values[0])
    weak_left, weak_values = left[:, :0], np.empty(0)
    if np.linalg.norm(weak) > noise:
        strong += adjoint(angles) @ weak
        turn, weak_values, weak_right = lapack.svd(weak)
        count = int(np.count_nonzero(weak_values > noise))
        weak_values, weak[:count] = weak_values[:count], weak_right[:count]
        weak_left = (left[:, split:] - left[:, :split] @ adjoint(angles)) @ turn[:, :count]
    strong_values = np.sqrt(column_squares(strong.T))
    strong /= strong_values[:, None]
    # Normalising the weakest rows magnified what little of the strong ones was left in them.
    weak = weak[: len(weak_values)]
    weak -= weak @ adjoint(strong) @ strong
    found = np.minimum.accumulate(np.concatenate([strong_values, weak_values]))  # Orders ties.
    return SVD(np.hstack([strong_left, weak_left]), found, Product(rotated[: len(found)]))


def _graded_svd(matrix: Array, rounding: float, offset: Array | None) -> SVD | None:
    """Return the SVD of a matrix that is ill-conditioned only through its columns' units.

    A small feature is not a zero feature, so its rank is judged with all columns at one scale.
    """
    norms = np.sqrt(column_squares(matrix))
    if offset is not None:  # A column that varies only in its last bits is a constant.
        norms[norms < CENTRING_ERROR * offset] = 0.0
    if not norms.any() or norms[norms > 0].min() > GRADED_COLUMNS * norms.max():
        return None
    scales = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    scaled = matrix * scales
    spectrum = lapack.eigenvalues(scaled)
    if (
        (spectrum > DOUBTFUL_RANK[0] * spectrum[0]) & (spectrum < DOUBTFUL_RANK[1] * spectrum[0])
    ).any():
        return None
    offset = None if offset is None else offset * scales
    svd = truncated_svd(Product(scaled), rounding=rounding, offset=offset)
    turn, values, right = lapack.graded_svd(svd.values[:, None] * svd.right.dense() * norms)
    return SVD(svd.left @ turn, values, Product(right))
