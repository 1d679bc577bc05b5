"""Summarising a batch where it lives: on threads, on a device, or on a Dask cluster."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from rankmap._data.samples import Batch
from rankmap._data.threads import Advance, over_ranges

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
