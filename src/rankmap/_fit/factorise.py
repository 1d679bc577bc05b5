"""The one solver: ridge regression of targets T on inputs Z, at every rank.

With ``Wᴴ (ZᴴZ + ridge) W = I`` and the SVD ``Wᴴ ZᴴT = V Σ U``, the best map of rank r is
``z ↦ z (W V_r Σ_r) U_r``. The routes differ only in how they find W.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, adjoint
from rankmap._fit.least_squares import LeastSquares, Spectrum
from rankmap._linalg import lapack
from rankmap._linalg.svd import SVD, Product
from rankmap._linalg.tolerances import SOLVE_RESOLUTION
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


class Factorisation(NamedTuple):
    route: Route
    factors: Callable[[], Factors]
    """Works out the encoder and decoder."""
    dense: Array | None = None
    """Their product, where that is quicker to find and no larger."""


def factorise(
    problem: LeastSquares, ridge: float, rank: int | None, *, searched: bool = False
) -> Factorisation:
    """Return the best map of at most ``rank``, by the cheapest route that resolves it.

    ``searched`` says that the settings were chosen from the spectrum, which is then paid for.
    """
    if problem.is_symmetric:
        svd = problem.spectrum.svd if searched or rank is None else problem.input_svd(rank)
        return Factorisation(Route.PRINCIPAL_AXES, partial(_by_axes, svd.leading(rank), ridge))

    is_direct = not searched and not problem.has_false_variance(ridge)
    if is_direct and (gram := _resolved_gram(problem, ridge)) is not None:
        upper, whitened = gram.whitened(ridge)
        dense = lapack.solve_upper(upper, whitened) if rank is None else None
        factors = partial(_by_cholesky, problem, upper, whitened, rank)
        return Factorisation(Route.CHOLESKY, factors, dense)

    def by_spectrum() -> Factors:
        spectrum = problem.spectrum
        svd = spectrum.whitened_svd(ridge, None if searched else rank).leading(rank)
        return _by_spectrum(spectrum, svd, ridge)

    inputs, targets, _ = problem.rows
    break_even = inputs.shape[1] * targets.shape[1] / (inputs.shape[1] + targets.shape[1])
    if rank is None and len(inputs) >= break_even:
        if is_direct and (upper := _kernel_factor(problem.inputs, ridge)) is not None:
            dual = lapack.solve_upper(upper, lapack.solve_upper(upper, targets, transposed=True))
            return Factorisation(Route.KERNEL, by_spectrum, adjoint(inputs) @ dual)
        spectrum = problem.spectrum
        if len(values := spectrum.svd.values) >= break_even:
            weights = (values / (values**2 + ridge))[:, None] * spectrum.coordinates
            transposed = spectrum.svd.right.mixed(adjoint(weights))
            return Factorisation(Route.SPECTRUM, by_spectrum, transposed.dense_adjoint())
    return Factorisation(Route.SPECTRUM, by_spectrum)


def ridge_regression(gram: Gram, ridge: float, rank: int | None = None) -> Array:
    """Return the matrix A of at most ``rank`` that minimises ``‖Z A - T‖² + ridge ‖A‖²``."""
    _, factors, dense = factorise(LeastSquares(gram, ridge), ridge, rank)
    return np.matmul(*factors()[:2]) if dense is None else dense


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
    least = SOLVE_RESOLUTION * float(np.linalg.norm(kernel))  # This norm bounds the eigenvalues.
    if ridge <= least and lapack.cholesky(kernel, ridge - least) is None:
        return None
    return lapack.cholesky(kernel, ridge)


def _by_axes(svd: SVD, ridge: float) -> Factors:
    power, decoder = svd.values**2, svd.right.dense(copy=True)
    kept = power / (power + ridge)
    encoder = adjoint(decoder) * kept if ridge else adjoint(decoder)
    return Factors(encoder, decoder, np.sqrt(power * kept))


def _by_cholesky(problem: LeastSquares, upper: Array, whitened: Array, rank: int | None) -> Factors:
    svd = problem.target_svd(Product(whitened), rank)
    encoder = lapack.solve_upper(upper, svd.left * svd.values)
    return Factors(encoder, svd.right.dense(copy=True), svd.values)


def _by_spectrum(spectrum: Spectrum, svd: SVD, ridge: float) -> Factors:
    weights = svd.left * svd.values / np.sqrt(spectrum.svd.values**2 + ridge)[:, None]
    encoder = spectrum.svd.right.mixed(adjoint(weights)).dense_adjoint()
    return Factors(encoder, svd.right.dense(copy=True), svd.values)
