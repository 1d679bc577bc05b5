"""Mergeable statistics: a count, means, and the scatter about them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce

import numpy as np

from rankmap._data.arrays import Array, column_squares
from rankmap._data.samples import Batch
from rankmap._data.shapes import format_size, same_space
from rankmap._data.space import Space
from rankmap._moments import scatter as scatters
from rankmap._moments.kept import KeptRows, are_ample, budget
from rankmap._moments.replicates import chance_weight, replicate_groups
from rankmap._moments.scatter import Scatter, SquareRoot

POPULATION = 2.0**60
"""The count that stands for moments which are known exactly."""


@dataclass(frozen=True, eq=False)
class Statistics:
    spaces: tuple[Space, ...]
    """The inputs' space, and for pairs the targets'."""
    count: float
    mean: Array
    scatter: Scatter
    samples: float
    """How many rows were seen, whatever their weights, less any that are known to be repeats."""
    kept: KeptRows | None = None

    @classmethod
    def empty(cls, batch: Batch, kept: KeptRows | None) -> Statistics:
        nothing = SquareRoot.of(np.empty((0, batch.width)), batch.inputs)
        return cls(batch.spaces, 0.0, np.zeros(batch.width), nothing, 0, kept)

    @property
    def inputs(self) -> int:
        return self.scatter.inputs

    @cached_property
    def target_variances(self) -> Array:
        """Those of the targets, or else of the inputs."""
        scatter, size = self.scatter, self.spaces[-1].size
        if isinstance(scatter, SquareRoot):
            rest = scatter.rest if len(scatter.rest) else 0.0
            return (column_squares(scatter.rows[:, -size:]) + rest) / self.count
        return np.append(scatter.input_squares, scatter.target_squares)[-size:] / self.count

    @property
    def distinct(self) -> float:
        """The number of samples, with exact repeats counted once."""
        return len(self.kept) / self.kept.share(self.samples) if self.kept else self.samples

    @cached_property
    def groups(self) -> Array:
        """For each kept row, a number that it shares only with its replicates."""
        assert self.kept is not None
        targets, share = len(self.mean) - self.inputs, self.kept.share(self.samples)
        return replicate_groups(self.kept, self.inputs, targets, share)

    @cached_property
    def independent_count(self) -> float:
        """The number of samples, with repeats and replicates counted once.

        A sample is predicted perfectly by its twin, which would pass for evidence that no
        regularisation is needed.
        """
        if not self.kept:
            return self.samples
        if self._chance_weight:
            return self.count / self._chance_weight
        sizes, share = np.bincount(self.groups), self.kept.share(self.samples)
        once, twice = np.count_nonzero(sizes == 1), np.count_nonzero(sizes == 2)
        if share >= 1 or not once:
            return len(sizes)
        # Items with one kept row speak for those with none (Chao's estimate).
        return len(sizes) + once**2 / (2 * twice + once * share / (1 - share))

    @cached_property
    def _chance_weight(self) -> float | None:
        return chance_weight(self.kept, self.inputs, self.distinct) if self.kept else None

    @property
    def examples(self) -> KeptRows | None:
        """The kept rows, if holding them out tells more than the moments do."""
        is_idle = self._chance_weight or are_ample(self.independent_count, self.inputs)
        return self.kept if self.kept and not is_idle else None

    def compact(self) -> Statistics:
        """Return the same statistics in no more rows than there are inputs."""
        is_tall = isinstance(self.scatter, SquareRoot) and self.scatter.height > self.inputs
        return replace(self, scatter=self.scatter.root().compact()) if is_tall else self

    def without_rows(self) -> Statistics:
        """Return the moments alone, with what the kept rows showed of the number of samples."""
        return replace(self, samples=float(self.independent_count), kept=None)

    def weighted(self, factor: float) -> Statistics:
        root = self.scatter.root()
        root = SquareRoot((math.sqrt(factor) * root.rows,), self.inputs, factor * root.rest)
        return Statistics(self.spaces, factor * self.count, self.mean, root, self.samples)

    def about(self, affine: bool) -> tuple[Array, Scatter]:
        """Return an origin, the mean or zero, and the scatter about it."""
        if affine:
            return self.mean, self.scatter
        offset = SquareRoot.of(math.sqrt(self.count) * self.mean[None], self.inputs)
        if isinstance(self.scatter, SquareRoot):  # One more row is not worth another factorisation.
            return np.zeros_like(self.mean), self.scatter + offset
        return np.zeros_like(self.mean), scatters.add([self.scatter, offset])

    def without_targets(self) -> Statistics:
        mean, scatter = self.mean[: self.inputs], self.scatter.without_targets()
        return Statistics(self.spaces[:1], self.count, mean, scatter, self.samples)

    def in_spaces(self, spaces: tuple[Space, ...]) -> Statistics:
        """Return the statistics with their entries in the order of ``spaces``.

        A level that is new to them was zero in every sample, so nothing has to be read again.
        """
        if spaces == self.spaces:
            return self
        places, start = [], 0
        for space, own in zip(spaces, self.spaces, strict=True):
            found = space.entries_in(own, "one set of statistics")
            found = np.arange(own.size) if found is None else found
            if len(found) != space.size or np.count_nonzero(found >= 0) < own.size:
                raise ValueError(
                    "cannot merge statistics of which only one has some columns or coordinates. "
                    "Gather both from the same."
                )
            if space.left_out != (own.left_out and own.left_out.picked(found)):
                raise ValueError(
                    "cannot merge statistics of which only one has NaN throughout at some entry. "
                    'To fill such gaps, fit all the samples at once, with missing="fill".'
                )
            places.append(np.where(found < 0, -1, start + found))
            start += own.size
        columns = np.concatenate(places)
        scatter = scatters.rearranged(self.scatter, columns, spaces[0].size)
        pick = partial(scatters.picked, places=columns)
        kept = self.kept.mapped(pick) if self.kept else self.kept
        return replace(self, spaces=spaces, mean=pick(self.mean), scatter=scatter, kept=kept)

    def require_normal_scale(self) -> None:
        """Refuse samples so small that their squares were lost."""
        for mean in (self.mean[: self.inputs], self.mean[self.inputs :]):
            # Rounding leaves a mean of at least 1e-16 of the spread, or of exactly zero.
            if 0 < np.abs(mean).max(initial=0.0) < 1e-140:
                raise ValueError("the samples' squares underflow double precision. Scale them up.")

    def require_frequencies(self, setting: str) -> None:
        one_sample = self.count == 1 and self.samples == 1
        if self.count < 1 + 1e-9 and not one_sample:
            raise ValueError(
                f'the sample weights total {self.count:.3g}, but {setting}="auto" reads weights '
                "as frequencies, whose total is the number of samples. "
                f"Scale them to that total, or give {setting} a value."
            )

    def __add__(self, other: Statistics) -> Statistics:
        return merge([self, other], scatters.add)


def common_spaces(first: tuple[Space, ...], second: tuple[Space, ...]) -> tuple[Space, ...]:
    """Return the first spaces, with the labels and levels of either, or refuse to merge them."""
    if len(first) != len(second):
        raise ValueError("cannot merge statistics of pairs with statistics of single samples.")
    common = []
    for one, other in zip(first, second, strict=True):
        by_label = (one.names and other.names) or (one.grid and other.grid)
        if not by_label and not same_space(one.shape, other.shape):
            raise ValueError(
                f"cannot merge statistics of samples with {format_size(one.shape)} values and of "
                f"samples with {format_size(other.shape)}. Gather both from samples of one shape."
            )
        common.append(
            one.with_levels_of(other) if one.is_labelled or not other.is_labelled else other
        )
    return tuple(common)


def merge(parts: Sequence[Statistics], add: Callable[[list[Scatter]], Scatter]) -> Statistics:
    """Pool statistics. Each difference of means adds one row to the scatter."""
    if len(parts) == 1:
        return parts[0]
    spaces = reduce(common_spaces, (part.spaces for part in parts))
    parts = [part.in_spaces(spaces) for part in parts]
    first = parts[0]
    count, mean, between = first.count, first.mean, []
    for part in parts[1:]:
        share = part.count / ((count + part.count) or 1.0)
        between.append(math.sqrt(count * share) * (part.mean - mean))
        mean = mean + share * (part.mean - mean) if count else part.mean
        count += part.count
    scatter = add(
        [*(part.scatter for part in parts), SquareRoot.of(np.array(between), first.inputs)]
    )
    samples = sum(part.samples for part in parts)
    kept, each_kept = None, [part.kept for part in parts if part.kept is not None]
    if len(each_kept) == len(parts):
        kept = KeptRows.merged(each_kept, budget(samples, first.inputs, len(mean)))
    return Statistics(spaces, count, mean, scatter, samples, kept)
