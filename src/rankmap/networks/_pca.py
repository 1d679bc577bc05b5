"""The PCA network."""

from __future__ import annotations

from array_api_compat import device

from rankmap._data.memory import require_memory
from rankmap.networks._arrays import Array, as_count, as_floats, largest
from rankmap.networks._gram_schmidt import QRNetwork

_GREATEST_DEPTH = 5000


class PCANetwork:
    """The "deep-deep" network: each layer is a `QRNetwork`, and replaces A = Q R by R Q.

    The coupling of two eigenvalues shrinks by their ratio at each layer, so close ones need
    many layers.

    Parameters
    ----------
    covariance : array of shape (n, n)
        A symmetric or Hermitian matrix with no negative eigenvalues.
    depth : int, optional
        The number of layers. By default they are added until the matrix is diagonal to rounding,
        and it is an error if 5000 are too few. Fix it when you take gradients.
    epsilon : float, default 0
        As for `GramSchmidtNetwork`. Above 0, each layer shrinks the eigenvalues a little.

    Attributes
    ----------
    values : array of shape (n,)
        The eigenvalues, in falling order.
    vectors : array of shape (n, n)
        The eigenvectors, one per row. Those of a zero eigenvalue may be zero.
    residual : scalar array
        The largest entry left below the diagonal, as a share of the largest in ``covariance``.
    layers : list of QRNetwork

    Examples
    --------
    >>> PCANetwork([[2, 1], [1, 2]]).values.round(12)
    array([3., 1.])
    """

    def __init__(
        self, covariance: Array, *, depth: int | None = None, epsilon: float = 0.0
    ) -> None:
        xp, (matrix,) = as_floats(covariance=covariance)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"covariance must be square, not of shape {tuple(matrix.shape)}.")
        size, rounding = matrix.shape[0], xp.finfo(matrix.dtype).eps
        peak = largest(xp, matrix)
        if xp.max(xp.abs(matrix - xp.conj(matrix.T))) > rounding**0.5 * peak:
            raise ValueError("covariance must equal its conjugate transpose, as X.T @ X does.")
        limit = _GREATEST_DEPTH if depth is None else as_count(depth, "depth")
        require_memory(
            limit * size**2 * xp.finfo(matrix.dtype).bits / 4,
            f"Keeping {limit} layers of size {size}",
            "Pass a smaller depth, or use rankmap.OperatorSVD.",
        )

        self.layers: list[QRNetwork] = []
        basis = xp.eye(size, dtype=matrix.dtype, device=device(matrix))
        for _ in range(limit):
            self.layers.append(layer := QRNetwork(matrix, epsilon=epsilon))
            matrix, basis = layer.r @ layer.q, basis @ layer.q
            self.residual = xp.max(xp.abs(xp.tril(matrix, k=-1))) / peak
            if depth is None and self.residual <= 16 * size * rounding:
                break
        else:
            if depth is None:
                raise ValueError(
                    f"{limit} layers did not separate the closest eigenvalues. Pass a depth to "
                    "accept an approximation, or use rankmap.OperatorSVD."
                )
        diagonal = xp.real(xp.linalg.diagonal(matrix))
        order = xp.argsort(-diagonal)
        self.values, self.vectors = xp.take(diagonal, order), xp.take(basis.T, order, axis=0)
