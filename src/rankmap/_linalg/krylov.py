"""A few leading eigenpairs of a large matrix, from matrix products alone.

LAPACK first makes the whole matrix tridiagonal, at a fraction of the speed of a product. A block
Krylov space reaches the same accuracy far sooner, if the spectrum decays.
"""

from __future__ import annotations

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._linalg.tolerances import GRAM_ROUNDING, TIED_EIGENVALUES

_GROWTH = 1.15
"""The space grows by this factor between checks of convergence."""
_HOPELESS = 1e9
"""Residuals this far above their tolerance, when they are usually done, mean a flat spectrum."""


def leading_eigenpairs(
    matrix: Array, count: int, *, is_root: bool = False
) -> tuple[Array, Array] | None:
    """Return the largest eigenvalues of a positive semidefinite matrix, and their columns.

    With ``is_root``, that is ``matrix @ matrixᴴ``, which is never formed. Return None if too many
    are wanted, or if they do not converge in good time.
    """
    # Narrow blocks need the fewest products in all, and wide ones make the fastest.
    size, width = len(matrix), min(max(count // 3, 8), 32)
    usual = 4 * count + 12 * width
    if size < (6 if is_root else 3) * usual:
        return None
    most, check = min(size // 3, 2 * usual), usual / 2
    basis, images = (np.empty((most, size), matrix.dtype) for _ in range(2))
    block = np.random.default_rng(0).standard_normal((width, size))
    for end in range(width, most + 1, width):
        earlier = basis[: end - width]
        for _ in range(2):  # The second pass removes the rounding error of the first.
            block = block - (block @ adjoint(earlier)) @ earlier
            block = np.linalg.qr(block.T)[0].T
        basis[end - width : end], block = block, block @ matrix
        images[end - width : end] = block = adjoint(matrix @ adjoint(block)) if is_root else block
        if end < min(check, most + 1 - width):
            continue
        values, rows, excess = _ritz_pairs(basis[:end], images[:end], count)
        if excess <= 1:
            return None if _has_tie(values, width) else (values, adjoint(rows).copy())
        if end >= usual and excess > _HOPELESS:
            return None
        check = _GROWTH * end
    return None


def _ritz_pairs(basis: Array, images: Array, count: int) -> tuple[Array, Array, float]:
    """Return the best eigenpairs in a space, and their largest residual over its tolerance."""
    values, mixes = np.linalg.eigh(images @ adjoint(basis))
    values, mixes = values[::-1][:count], adjoint(mixes[:, ::-1][:, :count])
    rows = mixes @ basis
    if values[0] <= 0:
        return values, rows, np.inf
    misses = (mixes @ images - values[:, None] * rows) / values[0]
    tolerances = 1e-12 * abs(values / values[0]) + 1e-14
    return values, rows, float(np.max(column_squares(misses.T) ** 0.5 / tolerances))


def _has_tie(values: Array, width: int) -> bool:
    """Say whether one value fills a block. The space may then have missed further copies of it."""
    values = values[values > GRAM_ROUNDING * values[0]]
    return bool((values[width - 1 :] > (1 - TIED_EIGENVALUES) * values[: 1 - width]).any())
