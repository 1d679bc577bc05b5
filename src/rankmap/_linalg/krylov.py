"""A few leading eigenpairs of a large matrix, from matrix products alone.

LAPACK first makes the whole matrix tridiagonal, at a fraction of the speed of a product. A block
Krylov space reaches the same accuracy far sooner, if the spectrum decays.
"""

from __future__ import annotations

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares

_STEPS_PER_CHECK = 3


def leading_eigenpairs(matrix: Array, count: int) -> tuple[Array, Array] | None:
    """Return the largest eigenvalues of a positive semidefinite matrix, and their columns.

    Return None if too many are wanted, or if they do not converge in good time.
    """
    size, width = len(matrix), count + max(16, count // 4)
    steps = min(size // (2 * width), 24)
    if steps < 15:
        return None
    basis, images = (np.empty((steps * width, size), matrix.dtype) for _ in range(2))
    block, earlier = np.random.default_rng(0).standard_normal((width, size)), np.inf
    for step in range(1, steps + 1):
        new, known = slice((step - 1) * width, step * width), slice(step * width)
        for _ in range(2):  # The second pass removes the rounding error of the first.
            block = block - (block @ adjoint(basis[: new.start])) @ basis[: new.start]
            block = np.linalg.qr(block.T)[0].T
        basis[new] = block
        block = np.matmul(block, matrix, out=images[new])
        if step % _STEPS_PER_CHECK:
            continue

        values, mixes = np.linalg.eigh(images[known] @ adjoint(basis[known]))
        values, mixes = values[::-1][:count], adjoint(mixes[:, ::-1][:, :count])
        if values[0] <= 0:
            return None
        rows = mixes @ basis[known]
        misses = (mixes @ images[known] - values[:, None] * rows) / values[0]
        excess = np.max(column_squares(misses.T) ** 0.5 / (1e-12 * abs(values / values[0]) + 1e-14))
        if excess <= 1:
            return values, np.ascontiguousarray(adjoint(rows))
        # Convergence speeds up as it goes, so only a far miss at the present rate is hopeless.
        if excess * min(excess / earlier, 1) ** ((steps - step) / _STEPS_PER_CHECK) > 1e4:
            return None
        earlier = excess
    return None
