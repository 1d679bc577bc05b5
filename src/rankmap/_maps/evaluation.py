"""Held-out errors, at every rank, from one pass over the samples."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import Context
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rankmap._data.arrays import Array, column_squares, squares
from rankmap._data.left_out import LeftOut, marked
from rankmap._data.reduction import reduce_on_host
from rankmap._data.samples import Batch, Block
from rankmap._maps.noise import Noise
from rankmap._maps.ranks import errors_by_rank, first_minimum, head_sums
from rankmap._maps.solution import Solution

_BLOCK_VALUES = 2**19
_CANCELLED = 1e-14
"""A variance below this share of the squares that it was taken from is rounding."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Errors on held-out samples. Each is the mean squared error of one whole sample.

    Attributes
    ----------
    error : float
        The error of ``predict``.
    errors : ndarray
        The error at rank 0, 1, 2, … up to the map's own, of its low-rank part alone. It is empty
        for a local map.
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
    size : float
        The values in one target, on average. Divide an error by it for the error per pixel.
    """

    error: float
    errors: Array
    mean_error: float
    unchanged_error: float | None
    variance: float
    energy: float
    count: float
    size: float

    @property
    def r2(self) -> float:
        """The variance-weighted R²."""
        return 1 - self.error / self.variance if self.variance else float(self.error == 0)

    def smallest_rank(self, within: float = 0.01) -> int:
        """Return the lowest rank whose error is within this fraction of the least."""
        if not len(self.errors):
            raise ValueError("this map has no ranks to choose from. Its error is in `error`.")
        return first_minimum(self.errors, within)


class Ranks(NamedTuple):
    """At rank r, the output is ``transform(x)[:, :r] @ decoder[:r] + offset``."""

    transform: Callable[[Array], Array]
    decoder: Array
    """Flat rows, orthonormal under the evaluator's weights."""
    offset: Array


class Sums(NamedTuple):
    """Sums over weighted samples. All but the first two have an entry for each column."""

    weight: float
    by_rank: Array
    known: Array
    misses: Array
    drift: Array
    about_mean: Array
    energy: Array
    unchanged: Array
    signal: Array
    """Of the inputs' positive parts, which set the level of photon noise."""

    @classmethod
    def total(cls, parts: Iterable[Sums]) -> Sums:
        return cls(*map(sum, zip(*parts, strict=True)))  # type: ignore[arg-type]

    @property
    def about_own_mean(self) -> Array:
        spread = self.about_mean - squares(self.drift) / np.where(self.known, self.known, 1)
        return spread * (spread > _CANCELLED * self.about_mean)


@dataclass(frozen=True, eq=False)
class Evaluator:
    """Adds up a map's errors. Targets that are NaN are gaps, and count for nothing."""

    training_mean: Array
    comparable: bool
    """Whether inputs can stand in for targets."""
    ranks: Ranks | None = None
    weights: Array | None = None
    """Of each column, in the norm that errors are measured in."""
    left_out: LeftOut | None = None

    def sums(
        self, inputs: Array, targets: Array, outputs: Array | None, weights: Array | None = None
    ) -> Sums:
        """Sum over a block. Without ``outputs``, the error is that of the highest rank."""
        size, nothing = len(self.training_mean), np.zeros(0)
        targets = targets.reshape(-1, size)
        gaps = np.isnan(targets) if np.isnan(targets.sum()) else None
        counts = np.ones(len(targets)) if weights is None else weights

        def known(rows: Array) -> Array:
            return rows if gaps is None else np.where(gaps, 0, rows)

        def summed(rows: Array) -> Array:
            return (
                column_squares(known(rows)) if weights is None else weights @ squares(known(rows))
            )

        centred, unchanged = targets - self.training_mean, nothing
        if self.comparable:
            given = inputs.reshape(-1, size)
            if np.isnan(given.sum()):
                given = np.where(np.isnan(given), self.training_mean, given)
            unchanged = summed(given - targets)
        return Sums(
            counts.sum(),
            nothing if self.ranks is None else self._by_rank(inputs, targets, gaps, weights),
            np.full(size, counts.sum()) if gaps is None else counts @ ~gaps,
            nothing if outputs is None else summed(outputs.reshape(-1, size) - targets),
            counts @ known(centred),
            summed(centred),
            summed(targets),
            unchanged,
            nothing,
        )

    @cached_property
    def _axes(self) -> Array:
        assert self.ranks is not None
        decoder = self.ranks.decoder
        return decoder if self.weights is None else decoder * np.sqrt(self.weights)

    def _by_rank(
        self, inputs: Array, targets: Array, gaps: Array | None, weights: Array | None
    ) -> Array:
        assert self.ranks is not None
        codes, wanted = self.ranks.transform(inputs), targets - self.ranks.offset
        if self.weights is not None:
            wanted = wanted * np.sqrt(self.weights)
        if weights is not None:
            codes, wanted = (part * np.sqrt(weights)[:, None] for part in (codes, wanted))
        if gaps is None:
            return errors_by_rank(codes, wanted, self._axes)
        # Aim at zero in the gaps, and then take back the error that each rank makes there.
        errors = errors_by_rank(codes, np.where(gaps, 0, wanted), self._axes)
        for column in np.flatnonzero(gaps.any(axis=0) & self._axes.any(axis=0)):
            errors[1:] -= column_squares((codes[gaps[:, column]] * self._axes[:, column]).cumsum(1))
        return np.maximum(errors, 0)

    def evaluation(self, sums: Sums, count: int | None = None) -> Evaluation:
        """Return the errors of one sample, with its gaps counted like its known values.

        Where the rows that were summed are pixels, ``count`` says of how many samples.
        """
        if not sums.weight:
            raise ValueError("every sample_weight is zero. Give some sample a weight.")
        weights = np.ones(len(sums.known)) if self.weights is None else self.weights
        if not weights @ sums.known:
            raise ValueError("every target is missing, so there is no error to measure.")
        rows = sums.weight / count if count else 1
        share = rows * weights @ (sums.known > 0) / (weights @ sums.known)

        def mean(columns: Array) -> float:
            return float(share * (weights @ columns))

        return Evaluation(
            mean(sums.misses) if len(sums.misses) else float(share * sums.by_rank[-1]),
            share * sums.by_rank,
            mean(sums.about_mean),
            mean(sums.unchanged) if self.comparable else None,
            mean(sums.about_own_mean),
            mean(sums.energy),
            float(count or sums.weight),
            rows * int(np.count_nonzero(sums.known)),
        )

    def total(
        self,
        batch: Batch,
        predict: Callable[[Array], Array] | None,
        clean_pairs: Callable[[Array], tuple[Array, Array]] | None = None,
        noise: Noise | None = None,
    ) -> Sums:
        """Sum over pairs, or over the ``clean_pairs`` of samples, with no ``noise`` yet.

        ``predict`` is None where the highest rank is the whole map, which saves a product.
        """
        *others, last = batch.sides
        prepare = last.prepare  # It waits until the gaps are noted.

        def of_block(batch: Batch, block: Block) -> Sums:
            parts, gaps = list(block.parts), None
            if prepare is not None:
                gaps, parts[-1] = np.isnan(parts[-1]), prepare(parts[-1])
            if not all(np.isfinite(part).all() for part in parts):
                for side, rows in zip(batch.sides, parts, strict=True):
                    side.refuse_nonfinite(rows, block.span.start)
            inputs, targets = parts if clean_pairs is None else clean_pairs(parts[0])
            if gaps is not None and targets is parts[-1]:
                targets = np.where(gaps, np.nan, targets)
            outputs = None if predict is None else predict(inputs)
            sums = self.sums(inputs, marked(targets, self.left_out), outputs, block.weights)
            if noise is None or noise.gain is None:
                return sums
            return sums._replace(signal=block.counts @ np.fmax(inputs, 0))

        def quietly(batch: Batch, block: Block) -> Sums:
            # In a context of their own, the map's methods open no progress bars.
            return Context().run(of_block, batch, block)

        unprepared = Batch((*others, replace(last, prepare=None)), batch.weights)
        height = max(256, _BLOCK_VALUES // batch.width)
        return reduce_on_host(unprepared, quietly, Sums.total, height=height, task="Evaluate")


def with_noise(clean: Evaluation, sums: Sums, noise: Noise, solution: Solution) -> Evaluation:
    """Add to the errors on clean inputs what ``noise`` on them causes, over all its draws."""
    noise = noise.at(sums.signal / sums.weight)
    # A real part has half the variance of circular noise.
    by_rank = head_sums(noise.variance_through(solution.encoder)) / (1 + solution.is_real)
    own, unchanged = float(by_rank[-1]), clean.unchanged_error
    if solution.filter is not None:
        first, second = solution.matrix.product
        own = noise.error_through(first, second, solution.filter) / (1 + solution.is_real)
    if unchanged is not None:
        unchanged += noise.variances(len(sums.known)).sum() * np.mean(sums.known > 0)
    errors = clean.errors + by_rank
    return replace(clean, error=clean.error + own, errors=errors, unchanged_error=unchanged)


def evaluate_each(triples: Iterable[tuple[Array, Array, Array]], training_mean: Any) -> Evaluation:
    """Evaluate a map with no ranks, from the input, output and target of samples of any sizes.

    ``training_mean`` is one number, or one for each channel.
    """
    mean = np.atleast_1d(np.asarray(training_mean, float))
    evaluator, parts, count, comparable = Evaluator(mean, comparable=True), [], 0, True
    for inputs, outputs, targets in triples:
        count += 1
        if inputs.shape != targets.shape:
            comparable, inputs = False, targets
        sides = [side.reshape(-1, len(mean)) for side in (inputs, targets, outputs)]
        for start in range(0, len(sides[0]), _BLOCK_VALUES):
            given, wanted, made = (side[start:][:_BLOCK_VALUES].astype(float) for side in sides)
            parts.append(evaluator.sums(given, wanted, made))
    return replace(evaluator, comparable=comparable).evaluation(Sums.total(parts), count)
