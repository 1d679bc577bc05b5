"""One stage: route each patch, apply its expert, and average the overlapping outputs."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._local.patches import Grid, Patches, overlap_add
from rankmap._local.routing import Router, groups

BAND_VALUES = 2**22
"""The patches in work at one time hold about this many values."""


class Experts(NamedTuple):
    """Expert k maps a row of inputs z to ``z @ weights[k] + biases[k]``."""

    weights: Array
    biases: Array

    def scaled(self, factors: Array | float) -> Experts:
        return Experts(*((part * factors).astype(np.float32) for part in self))

    def windowed(self, grid: Grid) -> Experts:
        return self.scaled(np.repeat(grid.window, self.biases.shape[1] // prod(grid.patch)))

    def __call__(self, patches: Patches, labels: Array) -> Array:
        outputs = np.empty((len(patches), self.biases.shape[1]), np.float32)
        items = outputs.view(f"V{outputs[0].nbytes}")[:, 0]
        for expert, members in groups(labels, len(self.weights)):
            rows = patches[members] @ self.weights[expert]
            rows += self.biases[expert]
            items[members] = rows.view(items.dtype)[:, 0]
        return outputs


def padded_inputs(grid: Grid, estimate: Array, others: list[Array]) -> tuple[Array, Array]:
    """Return the padded estimate, and that with the ``others`` as further channels."""
    padded = grid.pad(estimate)
    if not others:
        return padded, padded
    return padded, np.concatenate([padded, *map(grid.pad, others)], axis=-1)


@dataclass(frozen=True, eq=False)
class Stage:
    grid: Grid
    router: Router
    experts: Experts

    @cached_property
    def _windowed(self) -> Experts:
        return self.experts.windowed(self.grid)

    def _bands(self, estimate: Array) -> Iterator[slice]:
        """Yield parts of the first axis of the padded batch, which share no patch."""
        along, *across = self.grid.counts(estimate.shape[1:-1])
        per_row = len(estimate) * prod(across) * self.experts.biases.shape[1]
        rows = -(-along // max(1, round(along * per_row / BAND_VALUES)))
        length, step = self.grid.patch[0], self.grid.stride[0]
        for first in range(0, along, rows):
            yield slice(first * step, (first + rows - 1) * step + length)

    def __call__(
        self, estimate: Array, others: list[Array], variances: Array | None = None
    ) -> tuple[Array, Array | None]:
        """Return the better estimate and, given each expert's ``variances``, their average."""
        grid, lengths = self.grid, estimate.shape[1:-1]
        padded, inputs = padded_inputs(grid, estimate, others)
        changes, spread = np.zeros((2, *padded.shape), np.float32)
        for band in self._bands(estimate):
            shape = padded[:, band].shape
            labels = self.router.route(Patches(padded[:, band], grid))
            outputs = self._windowed(Patches(inputs[:, band], grid), labels)
            changes[:, band] += overlap_add(outputs, grid, shape)
            if variances is not None:
                windowed = variances * np.repeat(grid.window, shape[-1])
                spread[:, band] += overlap_add(windowed.take(labels, axis=0), grid, shape)
        better = grid.average(changes, lengths)
        better += estimate
        return better, None if variances is None else grid.average(spread, lengths)
