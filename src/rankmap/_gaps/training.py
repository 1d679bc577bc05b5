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
from rankmap._maps.inversion import inverse_scales

_SUBSET_VALUES = 2**20
_PLENTY = 4
"""From this many known values of a typical entry, for each entry, samples are plentiful."""


class Completion(NamedTuple):
    batch: Batch
    """The samples, which are filled as they are read."""
    cells: int
    """How many values that fills."""
    evidence: Evidence | None = None
    """Moments from which to model the inputs, unless they are too wide for that."""
    lacks_variance: bool = False
    """Whether the fit must add the ``lost`` part of that evidence, which then covers both sides."""


def complete(batch: Batch) -> Completion:
    """Fill the gaps of inputs and targets, and leave out the entries that no sample has."""
    width = batch.width
    plenty = _PLENTY * width
    stride = max(len(batch) // max(_SUBSET_VALUES // width, 2 * plenty), 1)
    census = _census(batch, stride)
    absent, weights = census.known == 0, np.concatenate(census.weights)
    given, batch = batch, _leaving_out(batch, absent, weights)
    cells = int(census.cells[~absent & _one_entry_per_cell(batch)].sum())
    shares = census.known[~absent] / weights.sum()
    if shares.min() > 1 - 1e-12:
        return Completion(batch, cells)  # Any gaps are in samples that do not count.

    is_scarce = shares.mean() * weights.sum() ** 2 / (weights @ weights) < plenty * np.mean(~absent)
    if is_scarce and stride > 1:  # Few of the samples count.
        stride, census = 1, _census(given, 1)
    rows, counted = np.concatenate(census.subset), weights[::stride] > 0
    census.subset.clear()
    rows[:, absent], rows[~counted] = 0, census.mean
    if is_scarce:
        used = rows if counted.all() else rows[counted]
        evidence = _fill_scarce(used, weights[counted], batch, census)
        rows[counted] = used
        return Completion(_in_memory(batch, rows), cells, evidence)

    grid = batch.sides[0].shape if len(batch.sides) == 1 else None
    shares = weights[::stride] if counted.any() else np.ones(len(rows))
    model, evidence = em.in_memory(rows, shares, census.mean, census.variances, grid)
    if stride == 1:
        batch = _in_memory(batch, model.filled(rows, np.isnan(rows)))
    else:
        model, evidence = em.in_blocks(batch, evidence, census.variances, grid)
        batch = _on_reading(batch, model)
    return Completion(batch, cells, evidence, lacks_variance=True)


def _census(batch: Batch, stride: int) -> Census:
    count, width = len(batch), batch.width
    side = width if count >= _PLENTY * width else min(width, ALWAYS_DENSE)
    require_memory(
        (4 * (count // stride) * width + 12 * side**2) * np.dtype(batch.dtype).itemsize,
        f"filling the gaps of {count} samples of {width} values",
        "Downsample the samples, or use fewer.",
    )
    return take_census(batch, stride)


def _fill_scarce(rows: Array, weights: Array, batch: Batch, census: Census) -> Evidence | None:
    """Fill in place, so that the rows can stand for complete samples. Return the inputs' moments.

    With few samples, a model of both sides would fill the inputs so as to explain the targets,
    and held-out rows would then show no error. So the inputs are filled first, and alone.
    """
    found: list[Evidence | None] = []
    for number, own in enumerate(_columns(batch)):
        seen = np.s_[: own.stop]
        part, mean, variances = rows[:, seen], census.mean[seen], census.variances[seen]
        gaps, evidence = np.isnan(part), None
        # Filled values vary too little. Stretching what is unexplained of the known ones makes up
        # for that, except in a regression's inputs, whose expected values are the right ones.
        stretch = np.sqrt(weights.sum() * inverse_scales(weights @ ~gaps)) - 1
        stretch *= number == len(batch.sides) - 1
        grid = None if number else batch.sides[0].shape
        if gaps.any() and part.shape[1] > ALWAYS_DENSE:
            fill_wide(part, mean, variances, stretch, grid)
        elif gaps.any():
            model, evidence = em.in_memory(part, weights, mean, variances, grid)
            part[...] = model.filled(part, gaps)
            part += stretch * ~gaps * model.residuals(part)
        found.append(evidence)
    return found[0]


def _columns(batch: Batch) -> list[slice]:
    return [np.s_[: batch.inputs], np.s_[batch.inputs :]][: len(batch.sides)]


def _one_entry_per_cell(batch: Batch) -> Array:
    """Return a mask with one entry for each of the user's columns. A category has several."""
    owners = [np.array(side.space.entry_columns or range(side.size)) for side in batch.sides]
    return np.concatenate([np.r_[True, each[1:] != each[:-1]] for each in owners])


def _leaving_out(batch: Batch, absent: Array, weights: Array) -> Batch:
    sides = []
    for side, columns in zip(batch.sides, _columns(batch), strict=True):
        if absent[columns].all():
            blank = side.label if weights.any() else batch.sides[-1].label
            raise ValueError(f"every value of {blank} is NaN, so there is nothing to learn from.")
        left_out = LeftOut.of(absent[columns])
        prepare = left_out.cleared if left_out else None
        sides.append(replace(side, space=side.space._replace(left_out=left_out), prepare=prepare))
    return Batch(tuple(sides), None if batch.weights is None and weights.all() else weights)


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
