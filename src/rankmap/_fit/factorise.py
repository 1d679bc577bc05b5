"""The one solver: ridge regression of targets T on inputs Z, at every rank.

With ``Wᴴ (ZᴴZ + ridge) W = I`` and the SVD ``Wᴴ ZᴴT = V Σ U``, the best map of rank r is
``z ↦ z (W V_r Σ_r) U_r``. The routes differ only in how they find W.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import cache, partial, reduce
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares
from rankmap._fit.least_squares import LeastSquares, Spectrum
from rankmap._linalg import lapack
from rankmap._linalg.svd import SVD, Product
from rankmap._linalg.tolerances import SOLVE_RESOLUTION
from rankmap._maps.filters import Filter
from rankmap._maps.solution import Factors
from rankmap._moments.scatter import Gram, gram_of

_NEARLY_SQUARE = 0.9
"""With this many rows for each input, the inputs' Gram matrix costs no more than the rows'."""


class Route(Enum):
    PRINCIPAL_AXES = "the inputs' leading axes, which the targets share"
    CHOLESKY = "the Cholesky factor of the inputs' Gram matrix"
    KERNEL = "the Cholesky factor of the rows' inner products"
    SPECTRUM = "the SVD of the inputs"
    OPERATOR = "an orthonormal basis of the images, and the SVD of its data"


class Squares(NamedTuple):
    residual: float
    """``‖Z A - T‖²``."""
    penalty: float = 0.0
    """``ridge ‖A‖²``."""
    total: float = 0.0
    """If the residual was found by subtraction, what from. Its rounding is relative to that."""


class Factorisation(NamedTuple):
    route: Route
    factors: Callable[[], Factors]
    """Works out the encoder and decoder."""
    squares: Callable[[], Squares] | None = None
    """Works out the sums from which the risk follows."""
    product: list[Array] | None = None
    """Matrices whose product is the map, where those are quicker to find than its factors."""
    filter: Filter | None = None
    """A filter of the input, which the map adds to that product."""


def factorise(
    problem: LeastSquares, ridge: float, rank: int | float | None, *, searched: bool = False
) -> Factorisation:
    """Return the best map of at most ``rank``, by the cheapest route that resolves it.

    ``searched`` says that the settings were chosen from the spectrum, which is then paid for.
    Where the targets are the inputs, the rank may be a share of their sum of squares.
    """
    if problem.is_symmetric and rank is not None and not searched:
        return _by_axes(problem, problem.input_svd(rank), ridge)
    assert not isinstance(rank, float)
    if problem.is_symmetric:
        return _by_axes(problem, problem.spectrum.svd.leading(rank), ridge)

    is_direct = not searched and not problem.has_false_variance(ridge)
    if is_direct and (gram := _resolved_gram(problem, ridge)) is not None:
        upper, whitened = gram.whitened(ridge)
        factors = partial(_by_cholesky, problem, upper, whitened, rank)
        if rank is not None:
            return _factored(Route.CHOLESKY, factors, problem, ridge)
        dense = lapack.solve_upper(upper, whitened)
        squares = partial(_by_subtraction, problem, ridge, whitened, dense)
        return Factorisation(Route.CHOLESKY, factors, squares, [dense])

    inputs, targets, rest = problem.rows
    # Up to twice the size of its factors, the dense matrix is quicker to find than they are.
    is_dense = rank is None and _fills(2 * len(inputs), inputs.shape[1], targets.shape[1])
    if is_direct and is_dense and (root := _kernel_factor(problem.inputs, ridge)) is not None:
        dual = lapack.solve_upper(root, lapack.solve_upper(root, targets, transposed=True))
        dense = adjoint(adjoint(dual) @ inputs)  # This order is the faster for few targets.
        return Factorisation(
            Route.KERNEL,
            lambda: by_spectrum(problem.spectrum, ridge, None, dense=False).factors(),
            lambda: Squares(_sum(ridge * dual) + float(np.sum(rest)), ridge * _sum(dense)),
            [dense],
        )
    return by_spectrum(problem.spectrum, ridge, rank, searched=searched)


def _by_axes(problem: LeastSquares, svd: SVD, ridge: float) -> Factorisation:
    def factors() -> Factors:
        power, decoder = svd.values**2, svd.right.dense(copy=True)
        kept = power / (power + ridge)
        encoder = adjoint(decoder) * kept if ridge else adjoint(decoder)
        return Factors(encoder, decoder, np.sqrt(power * kept))

    return _factored(Route.PRINCIPAL_AXES, factors, problem, ridge)


def by_spectrum(
    spectrum: Spectrum,
    ridge: float,
    rank: int | None,
    *,
    searched: bool = False,
    dense: bool = True,
) -> Factorisation:
    values, axes = spectrum.svd.values, spectrum.svd.right

    def factors() -> Factors:
        svd = spectrum.whitened_svd(ridge, None if searched else rank).leading(rank)
        weights = svd.left * svd.values / np.sqrt(values**2 + ridge)[:, None]
        encoder = axes.mixed(adjoint(weights)).dense_adjoint()
        return Factors(encoder, svd.right.dense(copy=True), svd.values)

    if not (dense and rank is None and _fills(*axes.shape, spectrum.projected.shape[1])):
        return _factored(Route.SPECTRUM, factors, spectrum.problem, ridge)
    matrix = axes.mixed(adjoint(spectrum.weights(ridge))).dense_adjoint()
    return Factorisation(
        Route.SPECTRUM, factors, lambda: Squares(*spectrum.squares(ridge)), [matrix]
    )


def ridge_regression(gram: Gram, ridge: float, rank: int | None = None) -> Array:
    """Return the matrix A of at most ``rank`` that minimises ``‖Z A - T‖² + ridge ‖A‖²``."""
    found = factorise(LeastSquares(gram, ridge), ridge, rank)
    return reduce(np.matmul, found.product or found.factors()[:2])


def _sum(matrix: Array) -> float:
    return float(column_squares(matrix).sum())


def _fills(rank: int, inputs: int, outputs: int) -> bool:
    """Say whether factors of this rank are as large as their product."""
    return rank * (inputs + outputs) >= inputs * outputs


def _by_subtraction(problem: LeastSquares, ridge: float, fitted: Array, matrix: Array) -> Squares:
    """``fitted`` is any matrix whose squares sum to ``‖Z A‖² + ridge ‖A‖²``."""
    total, penalty = problem.target_total, ridge * _sum(matrix) if ridge else 0.0
    return Squares(total - _sum(fitted) - penalty, penalty, total)


def _factored(
    route: Route, find: Callable[[], Factors], problem: LeastSquares, ridge: float
) -> Factorisation:
    factors = cache(find)

    def squares() -> Squares:
        encoder, _, values = factors()
        return _by_subtraction(problem, ridge, values[None], encoder)

    return Factorisation(route, factors, squares)


def _resolved_gram(problem: LeastSquares, ridge: float) -> Gram | None:
    if isinstance(problem.sums, Gram):
        return problem.sums.resolved(ridge)
    height, size = problem.inputs.shape
    return gram_of(*problem.rows).resolved(ridge) if height >= _NEARLY_SQUARE * size else None


def _kernel_factor(inputs: Product, ridge: float) -> Array | None:
    """Return R with ``RᴴR = Z Zᴴ + ridge``, if the inputs are wide and it resolves them."""
    if not 0 < inputs.shape[0] < inputs.shape[1]:
        return None
    kernel = inputs.kernel()
    least = SOLVE_RESOLUTION * lapack.eigenvalue_bound(kernel)
    if ridge <= least and lapack.cholesky(kernel, ridge - least) is None:
        return None
    return lapack.cholesky(kernel, ridge)


def _by_cholesky(problem: LeastSquares, upper: Array, whitened: Array, rank: int | None) -> Factors:
    svd = problem.target_svd(Product(whitened), rank)
    encoder = lapack.solve_upper(upper, svd.left * svd.values)
    return Factors(encoder, svd.right.dense(copy=True), svd.values)
