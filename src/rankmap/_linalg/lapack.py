"""The LAPACK calls, with the fallbacks that their failures need."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import numpy as np
import scipy  # It loads its submodules on first use, and applying a map needs none.

from rankmap._data.arrays import Array, adjoint, is_complex
from rankmap._data.blas import serial_blas
from rankmap._linalg.krylov import leading_eigenpairs


def _lapack(name: str, matrix: Array) -> Any:
    return getattr(scipy.linalg.lapack, ("z" if is_complex(matrix) else "d") + name)


def _without_contention(matrix: Array) -> AbstractContextManager[None]:
    # NumPy and SciPy each keep BLAS threads spinning after a call. A short SciPy call is faster
    # on one thread than fighting NumPy's for the cores.
    return serial_blas() if 64 < min(matrix.shape) < 1200 else nullcontext()


def cholesky(matrix: Array, shift: Array | float = 0.0) -> Array | None:
    """Return upper-triangular R with ``RᴴR = matrix + diag(shift)``, or None if there is none."""
    work = np.array(matrix, order="C")
    work.flat[:: len(work) + 1] += shift
    if not work.size:
        return work
    potrf = _lapack("potrf", work)
    with _without_contention(work):
        factor, failed = potrf(work.T, lower=True, overwrite_a=True)
    return None if failed else factor.T


def solve_upper(upper: Array, right: Array, *, transposed: bool = False) -> Array:
    """Return ``R⁻¹ right``, or ``R⁻ᴴ right`` if transposed."""
    if not right.size:
        return right
    (trsm,) = scipy.linalg.get_blas_funcs(("trsm",), (upper, right))
    # BLAS sees the transposes of row-major arrays, so solve from the right and copy neither.
    with _without_contention(upper):
        return trsm(1.0, upper.T, right.T, side=1, lower=True, trans_a=2 * transposed).T


def whitening(kernel: Array, margin: Array | float = 0.0) -> Array | None:
    """Return W with ``W kernel Wᴴ = I``, unless ``kernel - diag(margin)`` is not positive."""
    if np.any(margin) and cholesky(kernel, -margin) is None:
        return None
    if (upper := cholesky(kernel)) is None or not upper.size:
        return upper
    with _without_contention(upper):
        return _lapack("trtri", upper)(upper.T, lower=True, overwrite_c=True)[0].conj()


def eigh(matrix: Array, count: int | float | None = None) -> tuple[Array, Array]:
    """Return the ``count`` largest eigenvalues, largest first, and their vectors as columns.

    A fraction asks for the fewest that hold that share of the trace.
    """
    size = len(matrix)
    if count and not isinstance(count, float) and size > 100 and count < size // 4:
        if (found := leading_eigenpairs(matrix, count)) is not None:
            return found
        top = (size - count, size - 1)
        with _without_contention(matrix), suppress(np.linalg.LinAlgError):
            values, vectors = scipy.linalg.eigh(matrix, subset_by_index=top, check_finite=False)
            if len(values) == count:  # On ties, the partial solver can return too few.
                return values[::-1], np.ascontiguousarray(vectors[:, ::-1])
    try:
        values, vectors = np.linalg.eigh(matrix)
    except np.linalg.LinAlgError:
        values, vectors = scipy.linalg.eigh(matrix, driver="ev")
    if isinstance(count, float):
        count = 1 + int(np.count_nonzero(np.cumsum(values[::-1]) < count * values.sum()))
    return values[::-1][:count], np.ascontiguousarray(vectors[:, ::-1][:, :count])


def eigh_of_varying(gram: Array, count: int | float | None) -> tuple[Array, Array]:
    """Return `eigh` of a Gram matrix, less the eigenvectors of its empty rows and columns."""
    if (varying := gram.diagonal().real > 0).all():
        return eigh(gram, count)
    values, found = eigh(gram[np.ix_(varying, varying)], count)
    vectors = np.zeros((len(gram), len(values)), found.dtype)
    vectors[varying] = found
    return values, vectors


def eigenvalue_bound(matrix: Array) -> float:
    """Return the Frobenius norm. Unlike NumPy's, that of BLAS does not overflow."""
    return float(scipy.linalg.norm(matrix.ravel(), check_finite=False))


def eigenvalues(rows: Array) -> Array:
    """Return the squared singular values, largest first, to the accuracy of a Gram matrix."""
    tall = rows if rows.shape[0] > rows.shape[1] else adjoint(rows)
    return np.maximum(np.linalg.eigvalsh(adjoint(tall) @ tall)[::-1], 0.0)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD, from the slower driver if divide-and-conquer does not converge."""
    try:
        return np.linalg.svd(matrix, full_matrices=False)
    except np.linalg.LinAlgError:
        return scipy.linalg.svd(matrix, full_matrices=False, lapack_driver="gesvd")


def graded_svd(rows: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD of a wide matrix whose columns differ vastly in scale.

    Sorting and pivoting put the scales in order, and QR iteration then finds even the smallest
    values to high relative accuracy.
    """
    order = np.argsort(-np.abs(rows).max(axis=0))
    basis, upper, pivots = scipy.linalg.qr(adjoint(rows[:, order]), mode="economic", pivoting=True)
    left, values, right = scipy.linalg.svd(adjoint(upper), lapack_driver="gesvd")
    left, right = left[np.argsort(pivots)], (right @ adjoint(basis))[:, np.argsort(order)]
    # A small column's entries in the strong vectors are more accurate from the column itself.
    is_small = np.abs(rows).max(axis=0) < 1e-3 * values[:, None]
    return left, values, np.divide(adjoint(left) @ rows, values[:, None], right, where=is_small)


def triangularise(rows: Array, leading: int) -> tuple[Array, Array]:
    """Rotate ``rows`` until the first ``leading`` columns are zero below row ``leading``.

    Returns the rows above that line, and the other columns of those below it.
    """
    work = np.array(rows, order="F")
    geqrt, gemqrt = _lapack("geqrt", work), _lapack("gemqrt", work)
    reflectors, blocks, _ = geqrt(min(64, leading), work[:, :leading], overwrite_a=True)
    others = work[:, leading:]
    if others.size:
        transpose = "C" if is_complex(work) else "T"
        others, _ = gemqrt(reflectors, blocks, others, trans=transpose, overwrite_c=True)
    return np.hstack([np.triu(reflectors[:leading]), others[:leading]]), others[leading:]
