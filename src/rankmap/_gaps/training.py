"""Completing the training samples, so that the usual fit can gather them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array
from rankmap._data.left_out import LeftOut
from rankmap._data.memory import require_memory
from rankmap._data.samples import Batch, Samples
from rankmap._gaps import em
from rankmap._gaps.census import Census, take_census
from rankmap._gaps.covariance import ALWAYS_DENSE, Evidence
from rankmap._gaps.gaussian import Dense
from rankmap._gaps.wide import fill_wide

_SUBSET_VALUES = 2**20
_TALL = 4
"""From this many samples for each entry, they are filled in blocks, from a full covariance."""


class Completion(NamedTuple):
    batch: Batch
    """The samples, which are filled as they are read."""
    cells: int
    """How many values that fills."""
    evidence: Evidence | None = None
    """The moments of inputs and targets together, unless they are too wide for that."""


def complete(batch: Batch) -> Completion:
    """Fill the gaps of inputs and targets from each other, and leave out what no sample has."""
    count, width = len(batch), batch.width
    is_wide = width > ALWAYS_DENSE and count < _TALL * width
    stride = 1 if is_wide else max(count // max(_SUBSET_VALUES // width, _TALL * width), 1)
    values = 4 * (count // stride) * width + (0 if is_wide else 12 * width**2)
    require_memory(
        values * np.dtype(batch.dtype).itemsize,
        f"filling the gaps of {count} samples of {width} values",
        "Downsample the samples, or use fewer.",
    )
    census = take_census(batch, stride)
    absent, weights = census.known == 0, np.concatenate(census.weights)
    batch = _leaving_out(batch, absent, weights)
    rows, cells = np.concatenate(census.subset), int(census.cells[~absent].sum())
    census.subset.clear()
    rows[:, absent], rows[weights[::stride] == 0] = 0, census.mean
    if (census.known[~absent] > (1 - 1e-12) * weights.sum()).all():
        return Completion(batch, cells)  # Any gaps are in samples that do not count.
    if is_wide:
        return Completion(_in_memory(batch, _filled_wide(batch, rows, weights, census)), cells)

    grid = batch.sides[0].shape if len(batch.sides) == 1 else None
    shares = weights[::stride] if weights[::stride].any() else np.ones(len(rows))
    model, evidence = em.in_memory(rows, shares, census.mean, census.variances, grid)
    if stride == 1:
        return Completion(_in_memory(batch, model.filled(rows, np.isnan(rows))), cells, evidence)
    model, evidence = em.in_blocks(batch, evidence, census.variances, grid)
    return Completion(_on_reading(batch, model), cells, evidence)


def _columns(batch: Batch) -> list[slice]:
    return [np.s_[: batch.inputs], np.s_[batch.inputs :]][: len(batch.sides)]


def _leaving_out(batch: Batch, absent: Array, weights: Array) -> Batch:
    sides = []
    for side, columns in zip(batch.sides, _columns(batch), strict=True):
        if absent[columns].all():
            blank = side.label if weights.any() else batch.sides[-1].label
            raise ValueError(f"every value of {blank} is NaN, so there is nothing to learn from.")
        left_out = LeftOut.of(absent[columns])
        prepare = left_out.cleared if left_out else None
        sides.append(replace(side, left_out=left_out, prepare=prepare))
    return Batch(tuple(sides), None if batch.weights is None and weights.all() else weights)


def _filled_wide(batch: Batch, rows: Array, weights: Array, census: Census) -> Array:
    # A regression on the expected inputs is right as it is, so only its targets are stretched.
    counted = rows if weights.all() else rows[weights > 0]
    fill_wide(counted, census.mean, census.variances, _columns(batch)[-1])
    if counted is not rows:
        rows[weights > 0] = counted
    return rows


def _in_memory(batch: Batch, rows: Array) -> Batch:
    sides = zip(batch.sides, _columns(batch), strict=True)
    filled = (replace(side, values=rows[:, columns], prepare=None) for side, columns in sides)
    return Batch(tuple(filled), batch.weights)


def _on_reading(batch: Batch, model: Dense) -> Batch:
    joint, sides = _side_by_side(batch), zip(batch.sides, _columns(batch), strict=True)
    filled = (
        replace(side, values=joint, prepare=partial(_filled_side, model, columns))
        for side, columns in sides
    )
    return Batch(tuple(filled), batch.weights)


def _filled_side(model: Dense, columns: slice, rows: Array) -> Array:
    rows = rows.astype(model.mean.dtype)
    rows[:, model.scales == 0] = model.mean[model.scales == 0]
    gaps = np.isnan(rows)
    wanted = gaps[:, columns].any(axis=1)
    rows[wanted] = model.filled(rows[wanted], gaps[wanted])
    return rows[:, columns]


def _side_by_side(batch: Batch) -> Any:
    if not batch.is_dask:
        return _SideBySide(batch.sides, (len(batch), batch.width), np.dtype(batch.dtype))
    import dask.array

    parts = [dask.array.asarray(side.values).reshape(len(batch), -1) for side in batch.sides]
    return dask.array.concatenate(parts, axis=1).astype(batch.dtype)


@dataclass(frozen=True)
class _SideBySide:
    """Flat inputs and targets as one array, which is read when it is sliced."""

    sides: tuple[Samples, ...]
    shape: tuple[int, int]
    dtype: np.dtype[Any]

    def __getitem__(self, span: slice) -> Array:
        return np.hstack([arrays.to_numpy(side.rows(span.start, span.stop)) for side in self.sides])
