"""Summarising a batch where it lives: on threads, on a device, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import numpy as np

from rankmap._data.arrays import Array, to_numpy
from rankmap._data.samples import Batch, Block
from rankmap._data.threads import Advance, over_ranges, spans

T = TypeVar("T")


def reduce_rows(
    batch: Batch,
    summarise: Callable[[Batch, range, Advance], T],
    merge: Callable[[list[T]], T],
    *,
    grain: int,
    task: str,
) -> T:
    """Summarise ranges of at least ``grain`` rows in parallel, and merge the summaries."""
    if batch.is_dask:
        from rankmap._data.cluster import reduce_blocks

        return reduce_blocks(batch, summarise, merge, task)
    grain = len(batch) if batch.is_on_device else grain
    return merge(over_ranges(partial(summarise, batch), len(batch), grain=grain, task=task))


def reduce_on_host(
    batch: Batch,
    summarise: Callable[[Batch, Block], T],
    merge: Callable[[list[T]], T],
    *,
    height: int,
    task: str,
) -> T:
    """Summarise each block of ``height`` rows, read into NumPy in the batch's type, and merge."""

    def of_range(batch: Batch, rows: range, advance: Advance) -> T:
        parts: list[T] = []
        for span in spans(rows, height):
            parts = [merge([*parts, summarise(batch, _on_host(batch, span))])]
            advance(len(span))
        return parts[0]

    return reduce_rows(batch, of_range, merge, grain=height, task=task)


def _on_host(batch: Batch, span: range) -> Block:
    sides = (to_numpy(side.rows(span.start, span.stop)) for side in batch.sides)
    parts: list[Array] = [np.asarray(rows, batch.dtype) for rows in sides]
    weights = None if batch.weights is None else batch.weights[span.start : span.stop]
    if weights is not None and not weights.all():  # Such a sample may hold anything.
        parts = [np.where(weights[:, None] > 0, part, 0) for part in parts]
    return Block(parts, weights, span)
