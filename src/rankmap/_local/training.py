"""Fitting stage after stage, with every choice made on held-out pieces."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from math import log10, prod
from typing import NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.threads import Advance, ignore, reporter
from rankmap._local.cascade import Cascade, side_inputs
from rankmap._local.experts import Layout, TreeMoments, add_moments, by_depth
from rankmap._local.patches import Grid, Patches
from rankmap._local.routing import Router, branching_for, fit_router, groups
from rankmap._local.stage import Stage, padded_inputs
from rankmap._local.workers import in_parallel

LEAST_GAIN = 0.03
"""In decibels, for a stage to stay, or for another design to replace the first."""
MOST_STAGES = 8
MOST_EXPERTS = 512
PATCHES_PER_EXPERT = 1500
MOMENT_BYTES = 200e6
ROUTER_PATCHES = 200_000
PILOT_VALUES = 2**20
"""Designs are compared on about this many training values."""
SHRINKAGES = (100.0, 400.0, 1600.0, 6400.0, 25600.0)
"""How many patches' worth of its parent's moments a node may get."""

Pair: TypeAlias = tuple[Array, Array]
"""A batch of observations and their targets, in working units."""


class Design(NamedTuple):
    """What all stages share."""

    patch: Shape
    stride: Shape
    by_brightness: bool


@dataclass(frozen=True, eq=False)
class TrainingSet:
    draws: Callable[[], Sequence[Callable[[], Pair]]]
    """Returns a maker of each training batch. Simulated ones get fresh noise at every call.

    A stage that saw the noise that earlier stages were fitted on would learn their overfitting.
    """
    values: int
    """The number of target values that are not repeats."""
    samples: int
    """The number of pieces in one round of draws."""
    held_out: Sequence[Pair]
    noisy_targets: bool


class _Batch(NamedTuple):
    """What a stage is given, and what it should return."""

    estimate: Array
    others: list[Array]
    target: Array


class Fitted(NamedTuple):
    stage: Stage
    estimates: list[Array]
    """Of the held-out batches."""
    error: float
    shrinkage: float


class Result(NamedTuple):
    cascade: Cascade
    errors: list[float]
    """The held-out mean squared error of the first estimate and after each stage."""
    shrinkages: list[float]


def mean_squared_error(estimates: Iterable[Array], targets: Sequence[Array]) -> float:
    misses = (target - estimate for estimate, target in zip(estimates, targets, strict=True))
    return sum(_dot(miss, miss) for miss in misses) / sum(target.size for target in targets)


def _dot(first: Array, second: Array) -> float:
    return float((first * second).sum(dtype=float))


def decibels(before: float, after: float) -> float:
    """Return the gain from one mean squared error to another, in working units."""
    rounding = 1e-13
    return 10 * log10((max(before, 0) + rounding) / (max(after, 0) + rounding))


@dataclass(frozen=True, eq=False)
class Trainer:
    data: TrainingSet
    experts: int | None
    """None leaves the number to the data."""
    rank: int | None
    rng: np.random.Generator

    def _training_batches(self, cascade: Cascade, limit: float, advance: Advance) -> list[_Batch]:
        def advanced(draw: Callable[[], Pair]) -> _Batch:
            observed, target = draw()
            first, estimate, _ = cascade.refine(observed)
            advance(len(target))
            return _Batch(estimate, side_inputs(cascade.start, observed, first, estimate), target)

        draws = self.data.draws()
        return in_parallel(advanced, draws[: max(1, int(len(draws) * min(limit, 1)))])

    def _router(self, batches: list[_Batch], grid: Grid, design: Design, layout: Layout) -> Router:
        values = sum(batch.target.size for batch in batches)
        patches = min(values, self.data.values) / layout.channels / prod(grid.stride)
        affordable = MOMENT_BYTES / (8 * layout.inputs * (layout.inputs + layout.outputs))
        experts = self.experts or int(min(MOST_EXPERTS, affordable, patches / PATCHES_PER_EXPERT))
        drawn = []
        for batch in batches:
            every = Patches(grid.pad(batch.estimate), grid)
            count = min(len(every), -(-ROUTER_PATCHES * batch.target.size // values))
            drawn.append(every[self.rng.choice(len(every), count, replace=False, shuffle=False)])
        sample = np.concatenate(drawn)
        sample = sample.take(self.rng.permutation(len(sample)), axis=0)
        branching = branching_for(max(experts, 1), design.by_brightness)
        return fit_router(sample, layout.channels, branching, self.rng)

    def _stage(
        self,
        batches: list[_Batch],
        held_out: list[_Batch],
        design: Design,
        turn: int,
        search: bool = True,
    ) -> Fitted:
        """Fit stage number ``turn``, with the shrinkage and depth that do best held out."""
        grid = Grid.of(design.patch, design.stride, turn)
        layout = Layout(prod(grid.patch), 1 + len(batches[0].others), batches[0].target.shape[-1])
        router = self._router(batches, grid, design, layout)
        labels = in_parallel(lambda b: router.route(Patches(grid.pad(b.estimate), grid)), batches)
        sums = np.zeros((router.sizes[-1], layout.inputs + 1, layout.inputs + 1 + layout.outputs))
        for (estimate, others, target), leaves in zip(batches, labels, strict=True):
            inputs = Patches(padded_inputs(grid, estimate, others)[1], grid)
            add_moments(sums, inputs, Patches(grid.pad(target - estimate), grid), leaves, layout)
        moments = TreeMoments(by_depth(sums, router.sizes), layout, self.rank)

        def tried(depth: int, shrinkage: float) -> Fitted:
            stage = Stage(grid, router.pruned(depth), moments.experts(depth, shrinkage))
            return _judged(stage, held_out, shrinkage)

        depth = len(router.sizes) - 1 if router.sizes[-1] > 1 else 0
        best = tried(depth, SHRINKAGES[1])
        if not search:
            return best
        for direction in (SHRINKAGES[2:], SHRINKAGES[:1]) if depth else ():
            for shrinkage in direction if best.shrinkage == SHRINKAGES[1] else ():
                if (other := tried(depth, shrinkage)).error >= best.error:
                    break
                best = other
        for shallower in () if self.experts else range(depth - 1, -1, -1):
            other = tried(shallower, best.shrinkage)
            if decibels(other.error, best.error) >= LEAST_GAIN / 3:
                break
            best = other
        return best

    def _best_design(
        self, cascade: Cascade, held_out: list[_Batch], designs: Sequence[Design]
    ) -> Design:
        """Return the design whose first stage does best on part of the data."""
        if len(designs) == 1:
            return designs[0]
        batches = self._training_batches(cascade, PILOT_VALUES / self.data.values, ignore)
        held_out = held_out[: 1 + len(held_out) // 4]

        def error(design: Design) -> float:
            return self._stage(batches, held_out, design, 0, search=False).error

        best, least = designs[0], error(designs[0])
        if not self.experts or self.experts > 1:
            other = best._replace(by_brightness=True)
            if decibels(least, found := error(other)) >= LEAST_GAIN:
                best, least = other, found
        for design in designs[1:]:
            other = design._replace(by_brightness=best.by_brightness)
            if decibels(least, found := error(other)) >= LEAST_GAIN:
                best, least = other, found
        return best

    def fit(self, cascade: Cascade, designs: Sequence[Design], stages: int | None) -> Result:
        """Return ``cascade``, which has no stages, with those asked for or worth having."""
        targets = [target for _, target in self.data.held_out]
        estimates = firsts = [cascade.start(observed) for observed, _ in self.data.held_out]
        errors, shrinkages, design = [mean_squared_error(firsts, targets)], [], None
        cascade = replace(cascade, variances=np.full((1, 1), errors[0], np.float32))
        for turn in range(MOST_STAGES if stages is None else stages):
            held_out = [
                _Batch(estimate, side_inputs(cascade.start, observed, first, estimate), target)
                for (observed, target), first, estimate in zip(
                    self.data.held_out, firsts, estimates, strict=True
                )
            ]
            with reporter.get()(f"Stage {turn + 1}", self.data.samples) as advance:
                design = design or self._best_design(cascade, held_out, designs)
                fitted = self._stage(
                    self._training_batches(cascade, 1, advance), held_out, design, turn
                )
            variances = _variances(fitted, held_out)
            # The quietest expert's error is then mostly the targets' noise, which hides any gain.
            floor = (
                0.9
                * float(variances.mean(axis=1).min())
                * self.data.noisy_targets
                * (len(variances) > 1)
            )
            gain = decibels(errors[-1] - floor, fitted.error - floor)
            if stages is None and gain < LEAST_GAIN:
                break
            cascade = replace(cascade, stages=(*cascade.stages, fitted.stage), variances=variances)
            estimates = fitted.estimates
            errors.append(fitted.error)
            shrinkages.append(fitted.shrinkage)
            if stages is None and len(variances) == 1:
                break  # One linear map after another is one linear map.
        return Result(cascade, errors, shrinkages)


def _judged(stage: Stage, held_out: list[_Batch], shrinkage: float) -> Fitted:
    """Return a stage with its held-out error, and with its step as long as is best there."""
    estimates = in_parallel(lambda batch: stage(batch.estimate, batch.others)[0], held_out)
    changes = [new - batch.estimate for new, batch in zip(estimates, held_out, strict=True)]
    # Experts disagree where their patches overlap, so their average falls short.
    if len(stage.experts.weights) > 1 and (squares := sum(_dot(each, each) for each in changes)):
        pairs = list(zip(changes, held_out, strict=True))
        length = sum(_dot(change, b.target - b.estimate) for change, b in pairs) / squares
        length = min(max(length, 0.0), 2.0)
        estimates = [batch.estimate + length * change for change, batch in pairs]
        stage = replace(stage, experts=stage.experts.scaled(length))
    error = mean_squared_error(estimates, [batch.target for batch in held_out])
    return Fitted(stage, estimates, error, shrinkage)


def _variances(fitted: Fitted, held_out: list[_Batch]) -> Array:
    """Return the held-out mean squared error at each place of each expert's patches."""
    stage = fitted.stage
    shape = len(stage.experts.biases), stage.experts.biases.shape[1]
    grid, sums, counts = stage.grid, np.zeros(shape), np.zeros((shape[0], 1))
    for batch, estimate in zip(held_out, fitted.estimates, strict=True):
        labels = stage.router.route(Patches(grid.pad(batch.estimate), grid))
        squares = Patches(grid.pad((batch.target - estimate) ** 2), grid)
        for expert, members in groups(labels, len(sums)):
            sums[expert] += squares[members].sum(axis=0)
            counts[expert] += len(members)
    variances = np.zeros((1, shape[1]))
    for depth, nodes in enumerate(stage.router.sizes):
        prior = 20.0 * bool(depth)
        total, count = (
            each.reshape(nodes, -1, each.shape[1]).sum(axis=1) for each in (sums, counts)
        )
        variances = (total + prior * variances.repeat(nodes // len(variances), 0)) / (count + prior)
    return variances.astype(np.float32)
