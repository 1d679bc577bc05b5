"""An operator learned from pairs: its SVD, its inverse, and how far to trust them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, adjoint, column_squares
from rankmap._data.labelled import as_modes, labelled
from rankmap._data.left_out import marked
from rankmap._data.mapping import map_samples, require_finite, result_type
from rankmap._data.reduction import reduce_on_host
from rankmap._data.samples import Batch, Block
from rankmap._data.space import Space
from rankmap._maps.inversion import Inversion, inverse_scales, outside_share
from rankmap._maps.solution import Solution
from rankmap._models.low_rank_map import LowRankMap, read_only
from rankmap._models.metadata import FitMetadata

_BLOCK = 256


class Residuals(NamedTuple):
    """How far each learned triplet (θ, φ, ψ) is from being one of the operator's own.

    Attributes
    ----------
    residuals : ndarray
        ``‖F*ψ - θφ‖``.
    bounds : ndarray
        Some singular value of F, or zero, lies within this distance of θ.
    proven : bool
        Whether the bounds are certain. They are estimates if they come from held-out pairs, or if
        only the adjoint could be applied and the fit does not reproduce its pairs.
    """

    residuals: Array
    bounds: Array
    proven: bool


@dataclass(frozen=True, eq=False, repr=False)
class LearnedOperator(LowRankMap):
    """The SVD of an operator F on the span of the training images.

    From clean pairs, each singular value is a lower bound on F's own, and exact when F*F maps
    that span into itself. `predict` maps images to data, and `solve` maps data to images.
    """

    _has_uncorrelated_codes = False
    _in_precision: dict[Any, Inversion] = field(default_factory=dict)

    @property
    def _inversion(self) -> Inversion:
        return cast(Inversion, self._solution.diagnostics.inversion)

    @cached_property
    def _scales(self) -> tuple[Array, Array]:
        """The square roots of the weights on images and on data."""
        images, data = self._metadata.image_weights, self._metadata.data_weights
        return (
            np.ones(self._metadata.inputs.size) if images is None else images**0.5,
            np.ones(self._metadata.outputs.size) if data is None else data**0.5,
        )

    @cached_property
    def _image_axes(self) -> Array:
        """The image vectors, in coordinates where the weights are one."""
        return adjoint(self.encoder / self.singular_values) * inverse_scales(self._scales[0])

    def _error_pattern(self) -> Array:
        # An operator's codes are correlated, so measure what its rank drops on the training data.
        inversion, kept = self._inversion, self.decoder * self._scales[1]
        data = inversion.values[:, None] * inversion.data_axes
        dropped = column_squares(data - data @ adjoint(kept) @ kept) / inversion.ridges[-1]
        return super()._error_pattern() * column_squares(kept) + dropped

    @property
    def image_vectors(self) -> Any:
        """The vectors φ, one per row, each shaped like an image."""
        vectors = self._image_axes * inverse_scales(self._scales[0])
        return as_modes(read_only(vectors), self._metadata.inputs)

    @property
    def data_vectors(self) -> Any:
        """The vectors ψ, with ``F φ = θ ψ``, one per row, each shaped like one sample of data."""
        return self.modes

    def solve(
        self, data: Any, *, noise: float | Literal["auto"] = "auto", rank: int | float | None = None
    ) -> Any:
        """Return the image that best explains each sample of data.

        Parameters
        ----------
        data : array of shape (n, *output_shape)
        noise : float or "auto", default "auto"
            The standard deviation of the noise on the data. "auto" estimates it for each sample.
            Zero, after a fit with ``alpha=0``, gives the plain decoder ``Σ ⟨y, ψ⟩ φ / θ``.
        rank : int or float, optional
            Keep only the components along this many leading image vectors.
        """
        model = self.with_rank(rank)
        variance = self._variance(noise)
        image_scales, data_scales = self._scales
        samples = self._samples(data, self._metadata.outputs, "data")
        dtype = result_type(samples.values, np.iscomplexobj(self.encoder))
        plain = variance == 0 and self.parameters["alpha"] == 0
        is_truncated = model.parameters["rank"] is not None
        weighted = (
            self._metadata.data_weights is not None or self._metadata.image_weights is not None
        )

        def on_rows(rows: AnyArray, _out: Array | None) -> AnyArray:
            require_finite(rows)
            values = arrays.to_numpy(rows)
            values = values * data_scales if weighted else values
            if plain:
                codes = values @ adjoint(model.decoder * data_scales) / model.singular_values
                images = codes @ model._image_axes
            else:
                images = self._regress(values, variance)
                if is_truncated:
                    images = images @ adjoint(model._image_axes) @ model._image_axes
            images = images * inverse_scales(image_scales) if weighted else images
            return arrays.beside(marked(images, self._metadata.inputs.left_out), rows)

        if not plain:
            self._inversion  # noqa: B018  # Once, before the threads would each work it out.
        images = map_samples(on_rows, samples, self.input_shape, dtype, task="Solve", height=_BLOCK)
        return labelled(images, samples, self._metadata.inputs)

    def _variance(self, noise: object) -> float | None:
        if isinstance(noise, str) and noise == "auto":
            return None
        level = float(noise) if isinstance(noise, Real) and not isinstance(noise, bool) else -1
        if not 0 <= level < math.inf:
            raise ValueError(
                f'noise is {noise!r}, but must be a standard deviation of zero or more, or "auto".'
            )
        return level**2 * float(np.mean(self._scales[1] ** 2))

    def _regress(self, data: Array, variance: float | None) -> Array:
        dtype = result_type(data, np.iscomplexobj(self.encoder))
        if dtype not in self._in_precision:
            self._in_precision[dtype] = self._inversion.astype(dtype)
        return self._in_precision[dtype].solve(data.astype(dtype, copy=False), variance)

    def outside_span(self, data: Any = None, *, images: Any = None) -> AnyArray:
        """Return the fraction of each query's norm that lies outside the training pairs' span.

        The pairs say nothing about that part. Give either ``data``, as for `solve`, or
        ``images``, as for `predict`.
        """
        if (data is None) == (images is None):
            raise TypeError("outside_span takes either data or images.")
        if images is None:
            samples = self._samples(data, self._metadata.outputs, "data")
            scales, basis = self._scales[1], self._inversion.data_axes
        else:
            samples = self._samples(images, self._metadata.inputs, "images")
            scales, basis = self._scales[0], self._inversion.image_span

        def on_rows(rows: AnyArray, _out: Array | None) -> AnyArray:
            require_finite(rows)
            return arrays.beside(
                outside_share(arrays.to_numpy(rows) * scales, basis)[:, None], rows
            )

        double = arrays.widest_float(samples.values)
        shares = map_samples(on_rows, samples, (), double, task="Project", height=_BLOCK)
        return labelled(shares, samples, Space(()))

    def residuals(self, X: Any = None, y: Any = None, *, adjoint: Any = None) -> Residuals:
        """Return each triplet's residual and error bound.

        Parameters
        ----------
        X, y : arrays, optional
            Held-out images and their data. About thirty images of white noise estimate every
            residual. Images of the training kind probe only the directions that they cover.
        adjoint : matrix, linear operator or function, optional
            The conjugate transpose of F, with no weights, in place of held-out pairs.
        """
        if (adjoint is None) == (X is None) or (X is None) != (y is None):
            raise TypeError("residuals takes either held-out pairs X and y, or adjoint.")
        if adjoint is None:
            residuals = self._probed(self._held_out(X, y))
            return Residuals(residuals, residuals / math.sqrt(2), proven=False)

        from rankmap.operators import as_operator

        wanted = len(self.encoder), self.decoder.shape[1]
        if tuple(getattr(adjoint, "shape", wanted)) != wanted:
            raise ValueError(
                f"adjoint has shape {adjoint.shape}, but must have shape {wanted}. "
                "Pass the conjugate transpose of the operator, which maps data to images."
            )
        backward = as_operator(adjoint, self.output_shape)
        if backward.shape[0] != len(self.encoder):
            raise ValueError(
                f"adjoint returns {backward.shape[0]} values, but images have {len(self.encoder)}. "
                "Pass the operator from data to images."
            )
        (image_scales, data_scales), values = self._scales, self.singular_values[:, None]
        back = backward.apply(self.decoder * data_scales**2).reshape(self.rank, -1)
        first = column_squares((back * inverse_scales(image_scales) - values * self._image_axes).T)
        try:
            ahead = backward.apply_adjoint(self._image_axes * inverse_scales(image_scales))
        except TypeError:  # A plain function goes one way only.
            is_clean = self.risk_curve[-1] <= 1e-20 * self.risk_curve[0]
            return Residuals(first**0.5, (first / 2) ** 0.5, proven=bool(is_clean))
        misses = (ahead.reshape(self.rank, -1) - values * self.decoder) * data_scales
        return Residuals(first**0.5, ((first + column_squares(misses.T)) / 2) ** 0.5, proven=True)

    def _probed(self, batch: Batch) -> Array:
        """Estimate ``‖ρ‖`` from ``⟨ρ, x⟩ = ⟨ψ, y⟩ - θ ⟨φ, x⟩``."""
        (image_scales, data_scales), span = self._scales, self._inversion.image_span
        # The residual is orthogonal to the span, so only the probes' parts outside it count.
        room = int(np.count_nonzero(image_scales)) - len(span)
        data_axes = adjoint(self.decoder * data_scales**2)

        def summarise(batch: Batch, block: Block) -> Array:
            images, data = block.parts
            with np.errstate(invalid="ignore"):
                misfit = column_squares(data @ data_axes - images @ self.encoder)
                images = images * image_scales
                outside = images - images @ adjoint(span) @ span if room else images
            sums = np.append(misfit, [column_squares(outside).sum(), column_squares(images).sum()])
            if not np.isfinite(sums).all():
                batch.refuse_nonfinite(block.span)
            return sums

        sums = reduce_on_host(batch, summarise, np.add.reduce, height=_BLOCK, task="Probe")
        misfit, (reach, total) = sums[:-2], sums[-2:]
        if reach <= 1e-20 * total:
            raise ValueError(
                "the held-out images lie in the span of the training images, so they cannot show "
                "what the fit missed. Use other images, such as white noise."
            )
        return np.sqrt(misfit / reach * (room or len(span)))


def as_model(solution: Solution, metadata: FitMetadata) -> LowRankMap:
    return (LearnedOperator if metadata.kind == "operator" else LowRankMap)(solution, metadata)
