"""An unknown operator's SVD on the span of the training images, from pairs ``(x, F x)``."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, squares
from rankmap._fit.diagnostics import Diagnostics
from rankmap._fit.factorise import Factorisation, Route, Squares
from rankmap._fit.gcv import GCV
from rankmap._fit.least_squares import LeastSquares
from rankmap._fit.posed import Posed, RiskByRank
from rankmap._fit.problems.base import Problem
from rankmap._linalg import lapack
from rankmap._linalg.svd import SVD, Product, truncated_svd
from rankmap._linalg.tolerances import GRAM_ROUNDING, ORTHONORMAL_RESOLUTION, WHITENING_ERROR
from rankmap._maps.inversion import Inversion
from rankmap._maps.leverage import Leverage
from rankmap._maps.ranks import errors_by_rank, lowest_good_rank
from rankmap._maps.solution import Factors
from rankmap._moments.gather import Copies
from rankmap._moments.gathered import Gathered
from rankmap._moments.statistics import Statistics


def _weighted(statistics: Statistics, inputs: Array | None, targets: Array | None) -> LeastSquares:
    """Return the regression through the origin, in coordinates where both norms are plain."""
    return LeastSquares(LeastSquares.of(statistics, affine=False).rows).scaled(inputs, targets)


def _orthonormal_pairs(posed: Posed) -> tuple[Product, Product]:
    """Return an orthonormal basis of the images' span, and the data of each basis image."""
    problem, mix = posed.least_squares, None
    inputs, targets, _ = problem.rows
    if not (posed.ridge or posed.searched) and len(inputs) <= inputs.shape[1]:
        kernel = problem.inputs.kernel()  # Independent images need no spectrum.
        scale = lapack.eigenvalue_bound(kernel)
        if (mix := lapack.whitening(kernel, ORTHONORMAL_RESOLUTION * scale)) is not None:
            return Product(inputs, mix), Product(targets, mix)
        mix = lapack.whitening(kernel, GRAM_ROUNDING * scale)
    if mix is not None:
        images, data = mix @ inputs, mix @ targets
    else:
        values, basis = problem.spectrum.svd.values, problem.spectrum.svd.right
        data = (values / (values**2 + posed.ridge))[:, None] * problem.spectrum.coordinates
        if not len(values) or values[-1] ** 2 > ORTHONORMAL_RESOLUTION * values[0] ** 2:
            return basis, Product(data)
        # Dividing by a singular value near rounding level would only amplify the data's rounding.
        # A direction of small features has small rounding errors too.
        images = basis.dense()
        scales = np.sqrt(squares(images) @ problem.input_squares * len(values))
        if not (usable := values > GRAM_ROUNDING * scales).all():
            images, data = images[usable], data[usable]
    # A Gram matrix leaves the basis nearly orthonormal, so a second Cholesky factor finishes it.
    mix = lapack.whitening(images @ adjoint(images))
    return Product(images, mix), Product(data, mix)


@dataclass(frozen=True, eq=False, kw_only=True)
class PosedOperator(Posed):
    """A regression whose directions are ordered by the operator's singular values."""

    gathered: Gathered
    allows_ridge: bool

    @cached_property
    def gcv(self) -> GCV:
        return GCV(self.least_squares.spectrum, self.statistics, affine=False)

    @cached_property
    def triplets(self) -> tuple[Product, SVD]:
        """The basis of the images' span, and the SVD of its data."""
        images, data = _orthonormal_pairs(self)
        options = {"resolution": ORTHONORMAL_RESOLUTION, "rounding": WHITENING_ERROR}
        return images, truncated_svd(data, **options)  # type: ignore[arg-type]

    @cached_property
    def vectors(self) -> tuple[Array, Array]:
        images, svd = self.triplets
        return images.mixed(adjoint(svd.left)).dense(), svd.right.dense()

    def factorise(self, rank: int | None) -> Factorisation:
        """Return the forward map ``Ψ Θ Φᴴ``."""
        images, svd = self.triplets[0], self.triplets[1].leading(rank)
        encoder = images.mixed(adjoint(svd.left * svd.values)).dense_adjoint()
        factors = Factors(encoder, svd.right.dense(copy=True), svd.values)
        inputs, targets, rest = self.least_squares.rows
        interpolates = rank is None and not self.ridge and images.shape[0] == len(inputs)

        def squares() -> Squares:
            missed = targets[:0] if interpolates else inputs @ encoder @ factors.decoder - targets
            return Squares(float(column_squares(missed).sum() + np.sum(rest)))

        return Factorisation(Route.OPERATOR, lambda: factors, squares)

    @cached_property
    def risk_by_rank(self) -> RiskByRank:
        (inputs, targets, rest), (images, data) = self.least_squares.rows, self.vectors
        codes = inputs @ adjoint(images) * self.triplets[1].values
        ideal = targets @ adjoint(data)
        floor = errors_by_rank(codes, targets, data)[-1] + np.sum(rest)
        drops = column_squares(ideal) - column_squares(ideal - codes)
        return RiskByRank(floor, drops, Product(data))

    def expected_by_rank(self) -> Array:
        data, values = self.vectors[1], self.triplets[1].values
        along = self.least_squares.spectrum.coordinates @ adjoint(data)
        return self.gcv.by_rank(self.ridge, self.gcv.directions(self.ridge, along, values, data))


class OperatorDiagnostics(Diagnostics):
    posed: PosedOperator

    @cached_property
    def error_pattern(self) -> Array:
        return self.posed.gcv.by_target(self.posed.ridge)  # `LearnedOperator` adds the rank's part.

    @cached_property
    def leverage(self) -> Leverage:
        return self._leverage_by_novelty(*self.posed.gcv.uncertainty(self.posed.ridge)[1:])

    @cached_property
    def expected_curve(self) -> Array:
        return self.posed.expected_by_rank()

    @cached_property
    def inversion(self) -> Inversion:  # type: ignore[override]
        """The regression from data to images."""
        posed, forward = self.posed, self.posed.least_squares
        backward = posed.gathered.backward("pairs")
        assert backward is not None
        problem = _weighted(backward, forward.target_scales, forward.input_scales)
        gcv = GCV(problem.spectrum, posed.statistics, affine=False)
        ridge = gcv.significant_ridge().ridge if posed.allows_ridge else 0.0
        svd, span = problem.spectrum.svd, self._span()
        is_exact = not posed.ridge and len(svd.values) == len(span)
        ridges = np.array([ridge, 0.0 if is_exact else ridge, backward.count])
        return Inversion(svd.right.dense(), svd.values, problem.spectrum.coordinates, span, ridges)

    def _span(self) -> Array:
        """An orthonormal basis of the images' span. That of `triplets` would give them away."""
        basis, vectors = self.posed.triplets[0], self.posed.vectors[0]
        if len(vectors) == basis.shape[0]:
            return vectors
        along = self.posed.least_squares.rows.inputs @ basis.dense_adjoint()
        return basis.mixed(adjoint(lapack.eigh(adjoint(along) @ along)[1])).dense()


@dataclass(frozen=True, eq=False, kw_only=True)
class OperatorProblem(Problem):
    kind = "operator"
    defaults: ClassVar[dict[str, Any]] = {
        "rank": None,
        "alpha": "auto",
        "image_weights": None,
        "data_weights": None,
    }
    diagnostics = OperatorDiagnostics
    copies = Copies(10, 10, 12)
    is_paired = needs_both_directions = True

    alpha: float | None

    def pose(self, gathered: Gathered) -> PosedOperator:
        statistics, weights = gathered.forward, (self.image_weights, self.data_weights)
        problem = _weighted(statistics, *(None if w is None else np.sqrt(w) for w in weights))
        ridge = self.alpha
        curves: dict[str, Array] = {}
        if ridge is None or self.rank == "auto":
            statistics.require_frequencies("alpha" if ridge is None else "rank")
        if ridge is None:
            ridge, _, curves = GCV(problem.spectrum, statistics, affine=False).significant_ridge()
        posed = PosedOperator(
            statistics=statistics,
            least_squares=problem,
            affine=False,
            input_mean=np.zeros(statistics.inputs),
            output_mean=np.zeros(statistics.spaces[1].size),
            rank=self.given_rank,
            ridge=ridge,
            chosen={"alpha": ridge},
            curves=curves,
            searched=self.alpha is None,
            gathered=gathered,
            allows_ridge=self.alpha != 0,
        )
        if self.rank != "auto":
            return posed
        errors = posed.expected_by_rank()
        return replace(
            posed, rank=lowest_good_rank(errors), curves=curves | {"rank_errors": errors}
        )
