"""Fitting one stage, with its shrinkage and its depth chosen on held-out pieces."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import log10, prod
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._local.clustering import Branching, fit_router, principal_axes
from rankmap._local.experts import Layout, TreeMoments, add_moments, by_depth
from rankmap._local.patches import Grid, Patches
from rankmap._local.routing import Router, groups
from rankmap._local.stage import Stage, coarsened
from rankmap._local.workers import in_parallel

MOST_EXPERTS = 500
PLACES_PER_EXPERT, PATCHES_PER_EXPERT = 2000, 400
"""The least distinct pixels, and training patches, for each expert of the deepest tree tried."""
MOST_WEIGHTS = 3e6
"""In one stage. This bounds the size of a model, and the memory of its moments."""
ROUTER_PATCHES = 1000
"""A tree is grown on this many patches for each leaf."""
SHRINKAGES = (25.0, 100.0, 400.0, 1600.0, 6400.0)
"""How many patches' worth of its parent's moments a node may get."""
LEVEL_GAIN = 0.005
"""In decibels, for a level of the tree to stay."""
_VARIANCE_PRIOR = 20.0


class Batch(NamedTuple):
    """What a stage is given, and what it should return."""

    estimate: Array
    others: list[Array]
    target: Array

    def at(self, zoom: Shape) -> Batch:
        others = [coarsened(view, zoom) for view in self.others]
        return Batch(coarsened(self.estimate, zoom), others, coarsened(self.target, zoom))


class Design(NamedTuple):
    """What all stages share."""

    patch: Shape
    stride: Shape
    by_brightness: bool = False
    components: int = 32
    """Patches are routed by this many of their principal components."""


class Fitted(NamedTuple):
    stage: Stage
    estimates: list[Array]
    """Of the held-out batches."""
    error: float
    shrinkage: float


def _dot(first: Array, second: Array) -> float:
    return float((first * second).sum(dtype=float))


def mean_squared_error(estimates: Iterable[Array], targets: Sequence[Array]) -> float:
    misses = (target - estimate for estimate, target in zip(estimates, targets, strict=True))
    return sum(_dot(miss, miss) for miss in misses) / sum(target.size for target in targets)


def decibels(before: float, after: float) -> float:
    """Return the gain from one mean squared error to another, in working units."""
    rounding = 1e-13
    return 10 * log10((max(before, 0) + rounding) / (max(after, 0) + rounding))


@dataclass(frozen=True, eq=False)
class StageFitter:
    training: list[Batch]
    held_out: list[Batch]
    distinct_values: int
    """The number of training targets that are not repeats."""
    experts: int | None
    """None leaves the number to the data."""
    rank: int | None
    rng: np.random.Generator

    def _router(
        self, batches: list[Batch], grid: Grid, branching: Branching, components: int
    ) -> Router:
        values = sum(batch.target.size for batch in batches)
        leaves = branching.brightness * branching.energy * prod(branching.children)
        wanted, drawn = ROUTER_PATCHES * max(leaves, 32), []
        for estimate, _, target in batches:
            sides = [Patches(grid.pad(side), grid) for side in (estimate, target)]
            count = min(len(sides[0]), -(-wanted * target.size // values))
            chosen = self.rng.choice(len(sides[0]), count, replace=False, shuffle=False)
            drawn.append([side[chosen] for side in sides])
        order = self.rng.permutation(sum(len(each[0]) for each in drawn))
        patches, targets = (
            np.concatenate(side).take(order, 0) for side in zip(*drawn, strict=True)
        )
        del drawn
        basis = principal_axes(patches, batches[0].target.shape[-1], components)
        return fit_router(patches, targets, basis, branching, self.rng)

    def _moments(self, grid: Grid, zoom: Shape, design: Design) -> tuple[Router, TreeMoments]:
        batches = [batch.at(zoom) for batch in self.training]
        layout = Layout(prod(grid.patch), 1 + len(batches[0].others), batches[0].target.shape[-1])
        matrix = layout.inputs + 1, layout.inputs + 1 + layout.outputs
        places = sum(batch.target.size for batch in batches) / layout.channels
        supported = min(
            MOST_EXPERTS,
            MOST_WEIGHTS / (layout.inputs * layout.outputs),
            self.distinct_values / layout.channels / prod(zoom) / PLACES_PER_EXPERT,
            places / prod(grid.stride) / PATCHES_PER_EXPERT,
        )
        branching = Branching.of(self.experts or max(int(supported), 1), design.by_brightness)
        router = self._router(batches, grid, branching, design.components)
        labels = in_parallel(lambda b: router.route(Patches(grid.pad(b.estimate), grid)), batches)
        sums = np.zeros((router.sizes[-1], *matrix))
        for (estimate, others, target), leaves in zip(batches, labels, strict=True):
            inputs, changes = grid.pad(estimate, *others), grid.pad(target - estimate)
            add_moments(sums, Patches(inputs, grid), Patches(changes, grid), leaves, layout)
        return router, TreeMoments(by_depth(sums, router.sizes), layout, self.rank)

    def fit(self, design: Design, turn: int, zoom: Shape, search: bool = True) -> Fitted:
        """Return stage number ``turn``. Without a ``search``, it has the usual settings."""
        grid = Grid.of(design.patch, design.stride, turn)
        router, moments = self._moments(grid, zoom, design)

        def tried(depth: int, shrinkage: float) -> Fitted:
            experts = moments.experts(depth, shrinkage)
            return self._judged(Stage(grid, zoom, router.pruned(depth), experts), shrinkage)

        depth, usual = len(router.sizes) - 1 if router.sizes[-1] > 1 else 0, SHRINKAGES[1]
        best = tried(depth, usual)
        if not (search and depth):
            return best
        for direction in SHRINKAGES[2:], SHRINKAGES[:1]:
            for shrinkage in direction if best.shrinkage == usual else ():
                if (other := tried(depth, shrinkage)).error >= best.error:
                    break
                best = other
        for shallower in () if self.experts else range(depth - 1, -1, -1):
            other = tried(shallower, best.shrinkage)
            if decibels(other.error, best.error) >= LEVEL_GAIN:
                break
            best = other
        return best

    def _judged(self, stage: Stage, shrinkage: float) -> Fitted:
        """Return a stage with its held-out error, and with its step as long as is best there."""
        batches = self.held_out
        estimates = in_parallel(lambda batch: stage(batch.estimate, batch.others)[0], batches)
        pairs = [(new - b.estimate, b) for new, b in zip(estimates, batches, strict=True)]
        # Experts disagree where their patches overlap, so their average falls short.
        if stage.router.sizes[-1] > 1 and (squares := sum(_dot(c, c) for c, _ in pairs)):
            length = sum(_dot(change, b.target - b.estimate) for change, b in pairs) / squares
            length = min(max(length, 0.0), 2.0)
            estimates = [batch.estimate + length * change for change, batch in pairs]
            stage = replace(stage, experts=stage.experts.scaled(length))
        error = mean_squared_error(estimates, [batch.target for batch in batches])
        return Fitted(stage, estimates, error, shrinkage)

    def variances(self, fitted: Fitted) -> Array:
        """Return the held-out mean squared error at each place of each expert's patches."""
        stage, grid = fitted.stage, fitted.stage.grid
        sums = np.zeros(stage.experts.biases.shape)
        counts = np.zeros_like(sums)
        for batch, estimate in zip(self.held_out, fitted.estimates, strict=True):
            given, squares = (
                Patches(grid.pad(coarsened(side, stage.zoom)), grid)
                for side in (batch.estimate, (batch.target - estimate) ** 2)
            )
            for expert, members in groups(stage.router.route(given)):
                sums[expert] += squares[members].sum(axis=0)
                counts[expert] += len(members)
        totals, numbers = (by_depth(leaves, stage.router.sizes) for leaves in (sums, counts))
        variances = totals[0] / numbers[0]
        for total, count in zip(totals[1:], numbers[1:], strict=True):
            parents = variances.repeat(len(total) // len(variances), 0)
            variances = (total + _VARIANCE_PRIOR * parents) / (count + _VARIANCE_PRIOR)
        return variances.astype(np.float32)
