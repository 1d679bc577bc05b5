"""Summarising a batch where it lives: on threads, on a device, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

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
            parts = [merge([*parts, summarise(batch, batch.on_host(span))])]
            advance(len(span))
        return parts[0]

    return reduce_rows(batch, of_range, merge, grain=height, task=task)
