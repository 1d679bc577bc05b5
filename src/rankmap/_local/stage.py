"""One stage: route each patch, apply its expert, and average the overlapping outputs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.blas import serial_blas
from rankmap._local.estimates import Interpolation
from rankmap._local.patches import Grid, Patches, overlap_add
from rankmap._local.routing import BLOCK, Router, runs
from rankmap._local.workers import in_parallel

BAND_VALUES = 2**22
"""The patches that one thread works on at a time hold about this many outputs."""


class Experts(NamedTuple):
    """Expert k maps a row of inputs z to ``z @ weights[k] + biases[k]``."""

    weights: Array
    biases: Array

    def scaled(self, factor: float) -> Experts:
        return Experts(*(np.multiply(part, factor, dtype=np.float32) for part in self))

    @serial_blas()
    def __call__(self, patches: Patches, labels: Array, window: Array) -> Array:
        """Return the output of each patch's expert, times the window."""
        (order, parts), weights = runs(labels), self.weights
        outputs = np.empty((len(patches), self.biases.shape[1]), np.float32)
        block, item = np.empty_like(outputs[:BLOCK]), f"V{outputs[0].nbytes}"
        windows = np.tile(window, (len(block), 1))  # NumPy is slow to broadcast short rows.
        for expert, start, stop in parts:
            if start % BLOCK == 0:
                first, members = start, order[start : start + BLOCK]
                rows, count = patches[members], len(members)
            run = slice(start - first, stop - first)
            rows[run].dot(weights[expert], out=block[run])
            if run.stop == count:
                done = self.biases.take(labels[members], axis=0)
                done += block[:count]
                done *= windows[:count]
                outputs.view(item)[:, 0][members] = done.view(item)[:, 0]
        return outputs


def coarsened(batch: Array, zoom: Shape) -> Array:
    """Return the means of pairs along each axis with a zoom of 2. A value left over is its own."""
    for axis in np.flatnonzero(np.greater(zoom, 1)) + 1:
        before, pairs = (slice(None),) * axis, batch.shape[axis] // 2
        means = batch[*before, ::2].copy()
        means[*before, :pairs] += batch[*before, 1::2]
        means[*before, :pairs] *= 0.5
        batch = means
    return batch


@dataclass(frozen=True, eq=False)
class Stage:
    grid: Grid
    zoom: Shape
    """2 along each axis on which this stage works at half the resolution, and otherwise 1."""
    router: Router
    experts: Experts

    @cached_property
    def _window(self) -> Array:
        return np.repeat(self.grid.window, self.experts.biases.shape[1] // prod(self.grid.patch))

    def reach(self, axis: int) -> int:
        """Return how far from an output its inputs may lie."""
        length = self.grid.patch[axis]
        return length - 1 if self.zoom[axis] == 1 else 2 * (length + 2) + 1

    def _bands(self, shape: Shape) -> list[slice]:
        """Return parts of the first axis of a padded batch, which share no patch."""
        along, *across = self.grid.counts(shape[1:-1])
        per_row = shape[0] * prod(across) * len(self._window)
        rows = -(-along // max(1, round(along * per_row / BAND_VALUES)))
        length, step = self.grid.patch[0], self.grid.stride[0]
        return [slice(i * step, (i + rows - 1) * step + length) for i in range(0, along, rows)]

    def __call__(
        self, estimate: Array, others: list[Array], deviations: Array | None = None
    ) -> tuple[Array, Array | None]:
        """Return the better estimate and, given each expert's ``deviations``, their average."""
        grid, views = self.grid, [coarsened(view, self.zoom) for view in (estimate, *others)]
        padded, inputs = grid.pad(views[0]), grid.pad(*views)

        def sums(band: slice) -> list[Array]:
            labels, shape = self.router.route(Patches(padded[:, band], grid)), padded[:, band].shape
            outputs = self.experts(Patches(inputs[:, band], grid), labels, self._window)
            results = [overlap_add(outputs, grid, shape)]
            if deviations is not None:
                (deviations * self._window).take(labels, axis=0, out=outputs, mode="clip")
                results.append(overlap_add(outputs, grid, shape))
            return results

        def averaged(parts: tuple[Array, ...]) -> Array:
            total = np.zeros_like(padded)
            for band, part in zip(bands, parts, strict=True):
                total[:, band] += part
            return grid.average(total, views[0].shape[1:-1])

        bands, whole = self._bands(views[0].shape), tuple(map(slice, estimate.shape))
        change, *spread = map(averaged, zip(*in_parallel(sums, bands), strict=True))
        better = estimate + Interpolation(self.zoom)(change)[whole]
        if not spread:
            return better, None
        for axis, zoom in enumerate(self.zoom, 1):
            spread = [spread[0].repeat(zoom, axis)] if zoom > 1 else spread
        return better, spread[0][whole]
