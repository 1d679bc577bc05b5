"""Held-out error at every rank, from one pass over the samples."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._data.reduction import reduce_rows
from rankmap._data.samples import Batch, Block
from rankmap._data.threads import Advance
from rankmap._maps.noise import Noise
from rankmap._maps.ranks import errors_by_rank, first_minimum, head_sums
from rankmap._maps.solution import Solution

MakePairs: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""Turns clean samples into inputs and targets."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Errors on held-out samples. Each is the mean squared error of one whole sample.

    Attributes
    ----------
    errors : ndarray
        The map's error at rank 0, 1, 2, … up to its own.
    mean_error : float
        The error of predicting the training targets' mean.
    unchanged_error : float or None
        The error of returning the input, where it has the target's shape.
    variance : float
        The held-out targets' squared distance from their own mean.
    energy : float
        Their squared norm.
    count : float
        The number of samples, or their total weight.
    size : int
        The values in one target. Divide an error by it for the error per pixel.
    """

    errors: Array
    mean_error: float
    unchanged_error: float | None
    variance: float
    energy: float
    count: float
    size: int

    @property
    def error(self) -> float:
        """The error at the map's own rank."""
        return float(self.errors[-1])

    @property
    def r2(self) -> float:
        """The variance-weighted R²."""
        return 1 - self.error / self.variance if self.variance else float(self.error == 0)

    def smallest_rank(self, within: float = 0.01) -> int:
        """Return the lowest rank whose error is within this fraction of the least."""
        return first_minimum(self.errors, within)


class _Sums(NamedTuple):
    weight: float
    errors: Array
    about_mean: Array
    squares_about_mean: float
    energy: float
    unchanged: float


def _add(parts: list[_Sums]) -> _Sums:
    return _Sums(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class Evaluator:
    """A map with its decoder orthonormal, and how to make its inputs and targets."""

    encoder: Array
    decoder: Array
    input_mean: Array
    output_mean: Array
    training_mean: Array
    scales: Array
    make_pairs: MakePairs | None
    comparable: bool

    @classmethod
    def of(
        cls,
        solution: Solution,
        training_mean: Array,
        scales: Array | None,
        make_pairs: MakePairs | None,
        comparable: bool,
    ) -> Evaluator:
        decoder = solution.decoder if scales is None else solution.decoder * scales
        scales = np.ones(decoder.shape[1]) if scales is None else scales
        means = solution.input_mean, solution.output_mean, training_mean
        return cls(solution.encoder, decoder, *means, scales, make_pairs, comparable)

    def _summarise(self, batch: Batch, rows: range, advance: Advance) -> _Sums:
        total = _Sums(0.0, np.zeros(len(self.decoder) + 1), np.zeros(len(self.scales)), 0, 0, 0)
        for block in batch.blocks(rows, max(256, 2**19 // batch.width)):
            parts: list[Array] = [np.asarray(part, batch.dtype) for part in block.on_host()]
            if not all(np.isfinite(part).all() for part in parts):
                batch.refuse_nonfinite(block.span)
            total = _add([total, self._sums(block, parts)])
            advance(len(block.span))
        return total

    def _sums(self, block: Block, parts: list[Array]) -> _Sums:
        inputs, targets = parts if self.make_pairs is None else self.make_pairs(parts[0])
        roots = np.ones(len(block)) if block.weights is None else np.sqrt(block.weights)
        scales = self.scales if block.weights is None else roots[:, None] * self.scales
        is_plain = (scales == 1).all()

        def scaled(rows: Array) -> Array:
            return rows if is_plain else rows * scales

        codes = (inputs - self.input_mean) @ self.encoder
        codes *= roots[:, None]
        wanted = about_mean = scaled(targets - self.output_mean)
        if not np.array_equal(self.output_mean, self.training_mean):
            about_mean = scaled(targets - self.training_mean)
        return _Sums(
            len(block) if block.weights is None else block.weights.sum(),
            errors_by_rank(codes, wanted, self.decoder),
            roots @ about_mean,
            column_squares(about_mean).sum(),
            column_squares(scaled(targets)).sum(),
            column_squares(scaled(inputs - targets)).sum() if self.comparable else 0.0,
        )

    def __call__(self, batch: Batch, noise: Noise | None) -> Evaluation:
        """Evaluate on ``batch``, as if the inputs also had ``noise``, averaged over all draws."""
        sums = reduce_rows(batch, self._summarise, _add, grain=1024, task="Evaluate")
        if not sums.weight:
            raise ValueError("every sample_weight is zero. Give some sample a weight.")
        errors, drift, mean_error, energy, unchanged = (
            np.divide(part, sums.weight) for part in sums[1:]
        )
        if noise is not None:
            errors = errors + head_sums(noise.variance_through(self.encoder))
            unchanged += noise.total_variance(len(self.encoder))
        variance = mean_error - squares(drift).sum()
        return Evaluation(
            errors,
            float(mean_error),
            float(unchanged) if self.comparable else None,
            float(variance) if variance > 1e-14 * mean_error else 0.0,
            float(energy),
            float(sums.weight),
            len(self.scales),
        )
