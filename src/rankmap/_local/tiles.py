"""Cutting a large sample into tiles that give the same values as the whole."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from rankmap._data.arrays import Shape
from rankmap._local.cascade import Slices, Tiling

TILE_VALUES = 2**20
"""A tile's outputs, with its halo, unless the halo would be most of that."""
WORKING_VALUES = 2**22
"""The most outputs in work at one time, over all threads."""
_HALOS_PER_SIDE = 12


class Tile(NamedTuple):
    """Part of a sample. With no ``reads`` and no ``keeps``, it is all of it."""

    reads: tuple[Slices, ...]
    """For each axis, the observed values that it needs, to be joined."""
    keeps: Slices
    """The part of its outputs that the halo leaves."""
    fills: Slices
    """Where that part lies in the whole output."""
    size: int
    """Its outputs, with the halo."""

    def read(self, part: Callable[[Slices], Any], chosen: Slices = ()) -> Any:
        """Return the observed values, given a function that returns those at some slices."""
        if len(chosen) == len(self.reads):
            return part(chosen)
        pieces = [self.read(part, (*chosen, each)) for each in self.reads[len(chosen)]]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=len(chosen))


def _spans(length: int, count: int, axis: int, tiling: Tiling) -> list[tuple[Slices, slice, slice]]:
    """Return what each tile reads, keeps and fills along one axis."""
    factor, period, halo = (part[axis] for part in tiling[:3])
    edges = sorted({length * k // count // period * period for k in range(count)} | {length})
    spans = []
    for start, stop in pairwise(edges):
        low, high = start - halo, stop + halo
        reads = [slice(max(low, 0), min(high, length))]
        # To wrap around, join both ends. The false seam between them is a halo away from the core.
        if tiling.periodic and (low < 0 or high > length):
            if high - low + 2 * period >= length:
                reads = [slice(0, length)]
            elif low < 0:
                reads = [slice(0, high), slice((length + low) // period * period, length)]
            else:
                reads = [slice(0, -(-(high - length) // period) * period), slice(low, length)]
        before = sum(max(0, min(part.stop, start) - part.start) for part in reads)
        keeps = slice(before * factor, (before + stop - start) * factor)
        spans.append((tuple(reads), keeps, slice(start * factor, stop * factor)))
    return spans


def tiles_of(lengths: Shape, channels: int, tiling: Tiling) -> list[Tile]:
    """Return the tiles of a sample with these observed lengths, in row-major order."""
    per_value = channels * prod(tiling.factors)
    roomy = per_value * prod(_HALOS_PER_SIDE * halo for halo in tiling.halos)
    limit = min(max(TILE_VALUES, roomy), WORKING_VALUES) / per_value
    counts = [1] * len(lengths)

    def side(axis: int) -> float:
        return lengths[axis] / counts[axis] + 2 * tiling.halos[axis] * (counts[axis] > 1)

    while prod(map(side, range(len(lengths)))) > limit:
        # Cores much narrower than their halos would save little memory, at a great cost in time.
        cuttable = [
            axis
            for axis, (length, halo) in enumerate(zip(lengths, tiling.halos, strict=True))
            if length / (counts[axis] + 1) >= max(2 * halo, tiling.periods[axis])
        ]
        if not cuttable:
            break
        counts[max(cuttable, key=side)] += 1
    spans = [_spans(n, counts[axis], axis, tiling) for axis, n in enumerate(lengths)]
    tiles = []
    for axes in product(*spans):
        reads, keeps, fills = zip(*axes, strict=True)
        places = prod(sum(part.stop - part.start for part in parts) for parts in reads)
        tiles.append(Tile(reads, keeps, fills, per_value * places))
    return tiles
