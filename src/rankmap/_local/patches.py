"""Cutting overlapping patches out of a batch, and adding them up again.

NumPy copies short runs slowly, so each run of values moves as one opaque item.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from math import prod

import numpy as np

from rankmap._data.arrays import Array, Shape

WINDOW_WIDTH = 0.4
"""The standard deviation of the Gaussian under which patches are averaged, over their length."""


@dataclass(frozen=True)
class Grid:
    """Where patches lie. Along each axis, the first starts ``lead`` values before the sample."""

    patch: Shape
    stride: Shape
    lead: Shape

    @classmethod
    def of(cls, patch: Shape, stride: Shape, turn: int) -> Grid:
        """Return the grid of a cascade's stage number ``turn``, shifted from the one before."""
        shifts = [turn + axis * (turn // step) for axis, step in enumerate(stride)]
        lead = (
            min(_overhang(n) + shift % step, n - 1)
            for n, step, shift in zip(patch, stride, shifts, strict=True)
        )
        return cls(patch, stride, tuple(lead))

    def counts(self, lengths: Shape) -> Shape:
        """Return the number of patches along each axis of a sample."""
        return tuple(
            max(0, -(-(lead + length + _overhang(n) - n) // step)) + 1
            for length, n, step, lead in self._axes(lengths)
        )

    def _axes(self, values: Shape) -> zip[tuple[int, int, int, int]]:
        return zip(values, self.patch, self.stride, self.lead, strict=True)

    def extent(self, counts: Shape) -> Shape:
        """Return the lengths that these numbers of patches cover."""
        return tuple((count - 1) * step + n for count, n, step, _ in self._axes(counts))

    def pad(self, *batches: Array) -> Array:
        """Return batches as the channels of one, mirrored as far as the patches reach."""
        samples, *lengths, channels = batches[0].shape
        extent = self.extent(self.counts(tuple(lengths)))
        padded = np.empty((samples, *extent, channels * len(batches)), np.float32)
        item = f"V{4 * channels}"
        inner = padded.view(item)[:, *map(slice, self.lead, np.add(self.lead, lengths))]
        for view, batch in enumerate(batches):
            values = np.ascontiguousarray(batch, np.float32)
            inner[..., view] = values.view(item)[..., 0]
        for axis, (length, covered, lead) in enumerate(
            zip(lengths, extent, self.lead, strict=True)
        ):
            outside = np.concatenate([np.arange(lead), np.arange(lead + length, covered)])
            places, lines = (outside - lead) % (2 * length), padded.swapaxes(0, axis + 1)
            lines[outside] = lines[lead + np.minimum(places, 2 * length - 1 - places)]
        return padded

    @property
    def window(self) -> Array:
        """The weight of each place in a patch."""
        return reduce(np.multiply.outer, map(_bell, self.patch))

    def average(self, sums: Array, lengths: Shape) -> Array:
        """Return padded sums of windowed patches as a batch of their weighted means."""
        totals = []
        for count, n, step, _ in self._axes(self.counts(lengths)):
            starts = np.zeros((count - 1) * step + 1, np.float32)
            starts[::step] = 1
            totals.append(np.convolve(starts, _bell(n)))
        inner = [slice(lead, lead + length) for length, _, _, lead in self._axes(lengths)]
        weights = [1 / total[part] for total, part in zip(totals, inner, strict=True)]
        weights[-1] = np.repeat(weights[-1][:, None], sums.shape[-1], axis=1)
        return sums[:, *inner] * reduce(np.multiply.outer, weights)


def _overhang(length: int) -> int:
    """Return how far patches reach past a border at least, so that several cover it."""
    return (length - 1) // 4


def _bell(length: int) -> Array:
    offsets = np.arange(length, dtype=np.float32) - (length - 1) / 2
    return np.exp(-0.5 * (offsets / (WINDOW_WIDTH * length)) ** 2)


def _runs(values: Array, length: int, step: int) -> Array:
    """View the runs of ``length`` rows, ``step`` apart, on the last axis but one, as items."""
    *leading, rows, width = values.shape
    shape = (*leading, (rows - length) // step + 1)
    strides = (*values.strides[:-2], step * width * values.itemsize)
    return np.ndarray(shape, f"V{length * width * values.itemsize}", values.data, 0, strides)


def _numbers(items: Array) -> Array:
    return np.ascontiguousarray(items)[..., None].view(np.float32)


class Patches:
    """The patches of a padded batch, as rows that are copied only when they are asked for.

    A row holds a patch in row-major order, channels last. Patches are numbered by their place
    along the second and further axes of a sample, then by sample, then along its first axis.
    """

    def __init__(self, padded: Array, grid: Grid) -> None:
        # After all axes but the first have been cut, each patch is one run in memory.
        strips = np.ascontiguousarray(padded)
        for length, step in zip(grid.patch[:0:-1], grid.stride[:0:-1], strict=True):
            strips = _numbers(np.moveaxis(_runs(strips, length, step), -1, 0))
        rows, width = strips.shape[-2:]
        self._runs = _runs(strips.reshape(-1, width), grid.patch[0], 1)
        along = np.arange(0, rows - grid.patch[0] + 1, grid.stride[0])
        self.starts = (rows * np.arange(prod(strips.shape[:-2]))[:, None] + along).ravel()

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, which: Array | slice) -> Array:
        return self._runs[self.starts[which], None].view(np.float32)


def overlap_add(rows: Array, grid: Grid, shape: Shape) -> Array:
    """Return the padded batch of ``shape`` that is the sum of patches, numbered as `Patches`."""
    samples, *lengths, _ = shape
    counts = [(total - n) // step + 1 for total, n, step, _ in grid._axes(tuple(lengths))]
    sums = rows.reshape(*counts[1:], samples, counts[0], -1)
    for axis, (total, n, step, _) in enumerate(grid._axes(tuple(lengths))):
        if axis:
            sums = _numbers(np.moveaxis(_runs(sums, 1, 1), 0, -1))
        runs, sums = sums, np.zeros((*sums.shape[:-2], total, sums.shape[-1] // n), np.float32)
        places = _runs(sums, n, step)[..., None].view(np.float32)
        apart = -(-n // step)  # Runs this far apart do not overlap, so they add in one call.
        for first in range(apart):
            places[..., first::apart, :] += runs[..., first::apart, :]
    return sums
