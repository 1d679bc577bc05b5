"""An unknown operator's SVD on the span of the training images, from pairs ``(x, F x)``."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rankmap._data.arrays import Array, adjoint, column_squares, squares
from rankmap._fit.assessment import Ladder, PairAssessor
from rankmap._fit.selection import GCV
from rankmap._fit.solver import Regression, Rows
from rankmap._linalg import lapack
from rankmap._linalg.svd import SVD, Product, truncated_svd
from rankmap._maps.inversion import Inversion, inverse_scales
from rankmap._maps.ranks import Rank, errors_by_rank, first_minimum, rank_for_share
from rankmap._maps.solution import Factors, Solution, fix_phases
from rankmap._moments.statistics import Statistics

_ONE_PASS = 1e-4
"""A Gram matrix with no eigenvalue below this share of the largest gives a basis to 1e-12."""


def _weighted(statistics: Statistics, inputs: Array | None, targets: Array | None) -> Regression:
    """Return the regression through the origin, in coordinates where both norms are plain."""
    rows = Rows.of(statistics.about(affine=False)[1])
    if inputs is not None:
        rows = rows._replace(inputs=rows.inputs * inputs)
    if targets is not None:
        rows = rows._replace(targets=rows.targets * targets, rest=rows.rest * targets**2)
    return Regression(rows)


def _orthonormal_pairs(regression: Regression, ridge: float) -> tuple[Product, Product]:
    """Return an orthonormal basis of the images' span, and the data of each basis image."""
    inputs, targets, _ = regression.rows
    mix = None
    if not ridge and "spectrum" not in vars(regression) and len(inputs) <= inputs.shape[1]:
        # Independent images need no spectrum.
        kernel = regression.input_kernel()
        scale = float(np.linalg.norm(kernel))
        if (mix := lapack.whitening(kernel, _ONE_PASS * scale)) is not None:
            return Product(inputs, mix), Product(targets, mix)
        mix = lapack.whitening(kernel, 1e-12 * scale)
    if mix is not None:
        images, data = mix @ inputs, mix @ targets
    else:
        values, basis = regression.spectrum.values, regression.spectrum.right
        data = (values / (values**2 + ridge))[:, None] * regression.coordinates
        if not len(values) or values[-1] ** 2 > _ONE_PASS * values[0] ** 2:
            return basis, Product(data)
        # Dividing by a singular value near rounding level would only amplify the data's rounding.
        # A direction of small features has small rounding errors too.
        images = basis.dense()
        usable = values > 1e-12 * np.sqrt(squares(images) @ column_squares(inputs) * len(values))
        images, data = (images, data) if usable.all() else (images[usable], data[usable])
    # A Gram matrix leaves the basis nearly orthonormal, so a second Cholesky factor finishes it.
    mix = lapack.whitening(images @ adjoint(images))
    return Product(images, mix), Product(data, mix)


@dataclass(eq=False)
class OperatorAssessor(PairAssessor):
    """For a map whose directions are ordered by the operator's singular values."""

    output_scales: Array | None = None

    @cached_property
    def triplets(self) -> tuple[Product, SVD]:
        """The basis of the images' span, and the SVD of its data."""
        images, data = _orthonormal_pairs(self.regression, self.ridge)
        return images, truncated_svd(data, resolution=1e-4, rounding=100.0)

    @cached_property
    def vectors(self) -> tuple[Array, Array]:
        images, axes = self.triplets
        return images.mixed(adjoint(axes.left)).dense(), axes.right.dense()

    @property
    def span(self) -> Array:
        """An orthonormal basis of the images' span. That of `triplets` would give them away."""
        basis, vectors = self.triplets[0], self.vectors[0]
        if len(vectors) == basis.shape[0]:
            return vectors
        along = self.regression.rows.inputs @ basis.dense_adjoint()
        return basis.mixed(adjoint(lapack.eigh(adjoint(along) @ along)[1])).dense()

    @cached_property
    def ladder(self) -> Ladder:
        (inputs, targets, rest), (images, data) = self.regression.rows, self.vectors
        codes = inputs @ adjoint(images) * self.triplets[1].values
        ideal = targets @ adjoint(data)
        floor = errors_by_rank(codes, targets, data)[-1] + np.sum(rest)
        drops = column_squares(ideal) - column_squares(ideal - codes)
        return Ladder(floor, drops, Product(data))

    @cached_property
    def error_pattern(self) -> Array:
        return self.full_rank_variance  # `LearnedOperator` adds what its rank leaves out.

    @cached_property
    def expected_curve(self) -> Array:
        data, values = self.vectors[1], self.triplets[1].values
        along = self.regression.coordinates @ adjoint(data)
        directions = self.criterion.directions(self.ridge, along, values, data)
        return self.criterion.by_rank(self.ridge, directions)


@dataclass(eq=False)
class Inverter:
    """The regression from data to images, worked out when the first query arrives."""

    forward: OperatorAssessor
    backward: Callable[[], Statistics]
    automatic: bool

    @cached_property
    def inversion(self) -> Inversion:
        forward, backward = self.forward, self.backward()
        image_scales = (
            forward.input_scales if isinstance(forward.input_scales, np.ndarray) else None
        )
        regression = _weighted(backward, forward.output_scales, image_scales)
        counts = backward.count, forward.independent_count
        ridge = (
            GCV(regression, *counts, affine=False).significant_ridge().ridge
            if self.automatic
            else 0.0
        )
        spectrum, span = regression.spectrum, forward.span
        is_exact = not forward.ridge and len(spectrum.values) == len(span)
        return Inversion(
            spectrum.right.dense(),
            spectrum.values,
            regression.coordinates,
            span,
            np.array([ridge, 0.0 if is_exact else ridge, backward.count]),
        )


def learn_operator(
    forward: Statistics,
    backward: Callable[[], Statistics],
    rank: Rank,
    alpha: float | None,
    image_weights: Array | None,
    data_weights: Array | None,
) -> tuple[Solution, Inverter]:
    """Return the forward map ``Ψ Θ Φᴴ``, and the means to invert it."""
    scales = [None if w is None else np.sqrt(w) for w in (image_weights, data_weights)]
    assessor = OperatorAssessor(
        _weighted(forward, *scales),
        alpha or 0.0,
        forward,
        affine=False,
        input_scales=1.0 if scales[0] is None else scales[0],
        output_scales=scales[1],
    )
    curves: dict[str, Array] = {}
    if alpha is None or rank == "auto":
        forward.require_frequencies("alpha" if alpha is None else "rank")
    if alpha is None:
        assessor.ridge, _, curves = assessor.criterion.significant_ridge()
    if rank == "auto":
        curves["rank_errors"] = errors = assessor.expected_curve
        rank = 1 + first_minimum(errors[1:]) if len(errors) > 1 else None
    elif isinstance(rank, float):
        rank = rank_for_share(assessor.risk_curve, rank)

    images, axes = assessor.triplets
    axes = axes.leading(rank)
    encoder = images.mixed(adjoint(axes.left * axes.values)).dense_adjoint()
    decoder = axes.right.dense(copy=True)
    fix_phases(factors := Factors(encoder, decoder, axes.values))
    if scales[0] is not None:
        encoder *= scales[0][:, None]
    if scales[1] is not None:
        decoder *= inverse_scales(scales[1])
    origins = np.zeros(len(encoder)), np.zeros(decoder.shape[1])
    solution = Solution(factors, *origins, assessor, {"alpha": assessor.ridge}, curves)
    return solution, Inverter(assessor, backward, automatic=alpha != 0)
