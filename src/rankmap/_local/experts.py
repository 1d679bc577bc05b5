"""Each expert's moments, and the ridge regressions that they give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.blas import serial_blas
from rankmap._data.threads import Advance, over_ranges
from rankmap._fit.factorise import ridge_regression
from rankmap._local.patches import Patches
from rankmap._local.routing import BLOCK, groups
from rankmap._local.stage import Experts
from rankmap._moments.scatter import Gram

RIDGE = 2e-6
"""As a share of the inputs' squares: just above the rounding of sums in single precision."""


class Layout(NamedTuple):
    """A row of inputs has the shape (places, views, channels). View 0 is the estimate."""

    places: int
    views: int
    channels: int

    @property
    def inputs(self) -> int:
        return self.places * self.views * self.channels

    @property
    def outputs(self) -> int:
        return self.places * self.channels

    def mean_axes(self) -> Array:
        """Return orthonormal rows along the mean of each channel of the estimate."""
        axes = np.eye(self.channels, self.views * self.channels, dtype=np.float32)
        return np.tile(axes, self.places) / self.places**0.5


def add_moments(
    sums: Array, inputs: Patches, targets: Patches, labels: Array, layout: Layout
) -> None:
    """Add ``[Z, 1]ᵀ [Z, 1, T]`` to each expert's sums, with the estimate's mean taken out of Z."""
    members, axes, size = list(groups(labels)), layout.mean_axes(), layout.inputs

    @serial_blas()
    def add(some: range, _advance: Advance) -> None:
        buffer = np.ones((BLOCK, sums.shape[2]), np.float32)
        for expert, places in members[some.start : some.stop]:
            for start in range(0, len(places), BLOCK):
                block = places[start : start + BLOCK]
                rows, given = buffer[: len(block)], inputs[block]
                np.subtract(given, np.dot(given @ axes.T, axes), out=rows[:, :size])
                rows[:, size + 1 :] = targets[block]
                sums[expert] += rows[:, : size + 1].T @ rows

    over_ranges(add, len(members), grain=4, task="Moments")


def solve(sums: Array, layout: Layout, rank: int | None) -> Array:
    """Return one expert's weights, with its biases as a last row."""
    size = layout.inputs
    means = sums[size] / sums[size, size]
    centred = np.delete(sums[:size] - np.outer(sums[:size, size], means), size, axis=1)
    # In units of each view's spread, so that one ridge suits a strong and a faint view.
    squares = sums.diagonal()[:size].reshape(layout).mean(axis=0)
    scales = np.tile((squares + 1e-12 * sums[size, size]).ravel() ** -0.5, layout.places)
    centred *= scales[:, None]
    centred[:, :size] *= scales
    gram = Gram(centred, np.zeros(layout.outputs))
    weights = scales[:, None] * ridge_regression(gram, RIDGE * layout.places, rank)
    return np.vstack([weights, means[size + 1 :] - means[:size] @ weights])


def by_depth(leaves: Array, sizes: Sequence[int]) -> list[Array]:
    """Return the sums of every node at each depth, from those of the leaves."""
    levels = [leaves]
    for nodes in sizes[-2::-1]:
        levels.append(levels[-1].reshape(nodes, -1, *leaves.shape[1:]).sum(axis=1))
    return levels[::-1]


@dataclass(frozen=True, eq=False)
class TreeMoments:
    levels: list[Array]
    """The sums of `add_moments`, for the nodes at each depth."""
    layout: Layout
    rank: int | None

    def _shrunk(self, depth: int, node: int, shrinkage: float) -> Array:
        """Return a node's sums, with some of its parent's added."""
        sums, size = self.levels[depth][node], self.layout.inputs
        if not depth:
            return sums
        above = node * len(self.levels[depth - 1]) // len(self.levels[depth])
        parent = self._shrunk(depth - 1, above, shrinkage)
        weight = shrinkage / parent[size, size]
        if depth == 1 and sums[size, size]:
            # The root's patches have more energy than its quiet children's, and would swamp them.
            own, inherited = (each.trace() / each[size, size] - 1 for each in (sums, parent))
            weight *= min(1.0, own / inherited) ** 2 if inherited > 0 else 1.0
        return sums + weight * parent

    def experts(self, depth: int, shrinkage: float) -> Experts:
        """Return the experts of the nodes at a depth."""
        layout, nodes, axes = self.layout, len(self.levels[depth]), self.layout.mean_axes()
        solutions = np.empty((nodes, layout.inputs + 1, layout.outputs), np.float32)

        with serial_blas():
            for node in range(nodes):
                solution = solve(self._shrunk(depth, node, shrinkage), layout, self.rank)
                # Weights that ignore the mean spare `predict` from taking it out of each patch.
                solution[:-1] -= np.dot(axes.T, axes @ solution[:-1])
                solutions[node] = solution
        return Experts(solutions[:, :-1], solutions[:, -1])
