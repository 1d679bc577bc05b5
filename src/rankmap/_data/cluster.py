"""Dask arrays: work where the blocks lie, and merge the results in a tree."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any, TypeVar
from uuid import uuid4

import dask
import dask.array
import numpy as np
from dask.callbacks import Callback

from rankmap._data.arrays import Array, Shape, is_dask, is_sparse, unmasked
from rankmap._data.blas import as_worker, serial_blas
from rankmap._data.samples import Batch, Samples
from rankmap._data.threads import Advance, ignore, reporter, silent

T = TypeVar("T")

_BRANCHES = 4


def _whole_samples(values: Any, heights: Any = None) -> Any:
    """Return a Dask array whose every block holds whole samples."""
    if not is_dask(values):
        values = dask.array.from_array(values, asarray=not is_sparse(values), name=False)
    if heights is None:
        split = math.prod(values.numblocks[1:]) > 1 and not math.isnan(values.shape[0])
        heights = "auto" if split else None
    return values.rechunk({0: heights, **dict.fromkeys(range(1, values.ndim), -1)})


def _summarise_block(
    summarise: Callable[[Batch, range, Advance], T],
    sides: Sequence[Samples],
    weights: Array | None,
    *blocks: Any,
) -> T | ValueError:
    pairs = zip(sides, map(unmasked, blocks), strict=True)
    filled = tuple(replace(side, values=block) for side, block in pairs)
    try:
        return as_worker(summarise, Batch(filled, weights), range(len(filled[0])), ignore)
    except ValueError as error:  # Blocks finish in any order, but the first bad sample is named.
        return error


def _merge_sound(merge: Callable[[list[T]], T], parts: list[Any]) -> T | ValueError:
    return next((part for part in parts if isinstance(part, ValueError)), None) or merge(parts)


def reduce_blocks(
    batch: Batch,
    summarise: Callable[[Batch, range, Advance], T],
    merge: Callable[[list[T]], T],
    task: str,
) -> T:
    """Summarise each block of rows on its worker, and merge the summaries."""
    lead = next(side.values for side in batch.sides if is_dask(side.values))
    heights = _whole_samples(lead).chunks[0]
    columns = [_whole_samples(side.values, heights).to_delayed().ravel() for side in batch.sides]
    level, sizes, start = [], [], 0
    for height, *blocks in zip(heights, *columns, strict=True):
        if height:
            sides = [replace(side, values=None, origin=None, first=start) for side in batch.sides]
            weights = None if batch.weights is None else batch.weights[start : start + height]
            work = partial(_summarise_block, summarise, sides, weights)
            level.append(dask.delayed(work, name=f"summarise-{uuid4().hex}")(*blocks))
            sizes.append(height)
        start += height
    leaves = dict(zip(level, sizes, strict=True))
    combine = dask.delayed(partial(_merge_sound, merge))
    while len(level) > 1:
        groups = range(0, len(level), _BRANCHES)
        level = [combine(level[first : first + _BRANCHES]) for first in groups]
    if isinstance(result := _compute(level[0], leaves, task), ValueError):
        raise result
    return result


def _compute(result: Any, leaves: dict[Any, int], task: str) -> Any:
    """Compute ``result``, and count each leaf's rows as progress when it finishes."""
    with reporter.get()(task, sum(leaves.values())) as advance:
        client = getattr(dask.base.get_scheduler(), "__self__", None)
        if client is None:
            rows = {leaf.key: size for leaf, size in leaves.items()}
            with serial_blas(), Callback(posttask=lambda key, *_: advance(rows.get(key, 0))):
                return result.compute()
        _require_same_version(client)
        if reporter.get() is silent:
            return result.compute()

        from distributed import as_completed

        # Waiting on the leaves themselves would keep every one of them in memory.
        total, *markers = client.compute([result, *map(dask.delayed(_forget), leaves)])
        sizes = dict(zip(markers, leaves.values(), strict=True))
        for marker in as_completed(markers):
            advance(sizes[marker])
        return total.result()


def _require_same_version(client: Any) -> None:
    """Refuse workers that cannot load the tasks: they would die, and Dask would wait for more."""

    def version() -> str:  # A local function travels by value, so it runs without rankmap too.
        return str(import_module("rankmap").__version__)

    for worker, found in client.run(version, on_error="return").items():
        if found != version() and not isinstance(found, OSError):  # That worker is lost.
            has = f"rankmap {found}" if isinstance(found, str) else "no rankmap"
            raise ValueError(
                f"the worker at {worker} has {has}. Install rankmap {version()} on every "
                "worker, and restart them."
            )


def _forget(_result: object) -> None:
    """Finish when a summary has, and keep nothing of it."""


def map_blocks(
    function: Callable[[Samples], Array], samples: Samples, shape: Shape, dtype: Any
) -> Any:
    """Return the lazy array of ``function`` applied to each block of samples."""
    values = _whole_samples(samples.values)
    template = replace(samples, values=None, origin=None)
    heights = values.chunks[0]

    def on_block(block: Array, block_id: tuple[int, ...]) -> Array:
        if not len(block):
            return np.empty((0, *shape), dtype)
        first = int(np.nansum(heights[: block_id[0]]))
        return function(replace(template, values=unmasked(block), first=first))

    return dask.array.map_blocks(
        on_block,
        values,
        name=f"rankmap-{uuid4().hex}",
        chunks=(heights, *((size,) for size in shape)),
        drop_axis=range(1, values.ndim),
        new_axis=range(1, len(shape) + 1),
        meta=np.empty((0,) * (len(shape) + 1), dtype),
    )
