"""A first pass over samples with gaps: what is known of each entry, and a subset to start from."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Array, squares
from rankmap._data.reduction import reduce_on_host
from rankmap._data.samples import Batch, Block
from rankmap._maps.inversion import inverse_scales

BLOCK_VALUES = 2**18


def block_height(batch: Batch) -> int:
    return max(BLOCK_VALUES // batch.width, min(batch.width, 256))


class Census(NamedTuple):
    """Of each entry's known values: their weight, mean, and sum of squares about that."""

    known: Array
    mean: Array
    scatter: Array
    cells: Array
    """How often each entry is missing, in samples that have a weight."""
    weights: list[Array]
    """Of the samples, with zero for those that have nothing to teach."""
    subset: list[Array]
    """Evenly spaced samples, in pieces."""

    @property
    def variances(self) -> Array:
        return self.scatter * inverse_scales(self.known)


def take_census(batch: Batch, stride: int) -> Census:
    """Read the batch once, and keep every sample whose number is a multiple of ``stride``."""
    count = partial(_count, stride)
    return reduce_on_host(batch, count, _merge, height=block_height(batch), task="Find gaps")


def _count(stride: int, batch: Batch, block: Block) -> Census:
    joint, weights = block.joined()
    if np.isinf(joint).any():
        for side, rows in zip(batch.sides, block.parts, strict=True):
            side.refuse_nonfinite(np.where(np.isinf(rows), rows, 0), block.span.start)
    gaps = np.isnan(joint)
    # A pair with no known target says nothing about the map, and would pass for evidence.
    weights = weights * ~gaps[:, -batch.sides[-1].size :].all(axis=1)
    counted = ~gaps & (weights > 0)[:, None]
    # Measured from one of its own values, a constant entry has no spread at all.
    origin = np.nan_to_num(joint[counted.argmax(axis=0), np.arange(batch.width)])
    moved, known = np.where(counted, joint - origin, 0), weights @ counted
    step = weights @ moved * inverse_scales(known)
    with np.errstate(over="ignore", invalid="ignore"):
        scatter = np.maximum(weights @ squares(moved) - known * squares(step), 0)
    if not np.isfinite(scatter).all():
        raise ValueError("the samples' squares overflow double precision. Scale them down.")
    kept = joint[-(batch.sides[0].first + block.span.start) % stride :: stride].copy()
    return Census(known, origin + step, scatter, gaps.sum(axis=0), [weights], [kept])


def _merge(parts: list[Census]) -> Census:
    total = parts[0]
    for part in parts[1:]:
        known, difference = total.known + part.known, part.mean - total.mean
        share = part.known * inverse_scales(known)
        total = Census(
            known,
            np.where(total.known > 0, total.mean + share * difference, part.mean),
            total.scatter + part.scatter + total.known * share * squares(difference),
            total.cells + part.cells,
            total.weights + part.weights,
            total.subset + part.subset,
        )
    return total
