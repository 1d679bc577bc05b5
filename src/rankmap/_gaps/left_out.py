"""Finding the entries that no sample has, without a pass of its own."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array
from rankmap._data.left_out import LeftOut
from rankmap._data.samples import Batch, Samples


def leaving_out(batch: Batch) -> Batch:
    """Leave out what the first sample lacks. Reading a sample that has it raises `GapError`."""
    first = 0 if batch.weights is None else int(np.argmax(batch.weights > 0))
    return Batch(tuple(_leaving_out(side, first) for side in batch.sides), batch.weights)


def _leaving_out(samples: Samples, first: int) -> Samples:
    if getattr(samples.values.dtype, "kind", "f") not in "fc" and not _may_be_masked(samples):
        return samples
    mask = np.isnan(arrays.to_numpy(samples.rows(first, first + 1))[0])
    if mask.all() or (left_out := LeftOut.of(mask)) is None:
        return samples
    described = replace(samples, values=None, origin=None, first=samples.first + first)
    space = samples.space._replace(left_out=left_out)
    return replace(samples, space=space, prepare=partial(_cleared, mask, described))


def _may_be_masked(samples: Samples) -> bool:
    return type(samples.values) is not np.ndarray and not arrays.is_sparse(samples.values)


def _cleared(mask: Array, first: Samples, rows: AnyArray) -> AnyArray:
    xp, beside = arrays.namespace(rows), arrays.beside(mask, rows)
    is_known = arrays.to_numpy(beside & ~xp.all(xp.isnan(rows), axis=0))
    if is_known.any():
        if xp.any(is_infinite := xp.isinf(rows)):  # Spoil the sums: their check names the sample.
            return xp.where(is_infinite, rows, xp.full_like(rows, np.nan))
        first.refuse_nonfinite(np.where(is_known, np.nan, 0.0)[None], 0)  # It has a gap there.
    return xp.where(beside, xp.zeros_like(rows[:1, :1]), rows)


def unreached_outputs(apply: Callable[[Array], Array], left_out: LeftOut | None) -> LeftOut | None:
    """Return the outputs of a linear operator that depend on entries left out, and on no others."""
    if left_out is None:
        return None
    probe = np.random.default_rng(0).uniform(1, 2, len(left_out.mask))
    present, absent = np.abs(apply(probe * np.stack([~left_out.mask, left_out.mask]))).reshape(
        2, -1
    )
    rounding = 1e-12 * max(present.max(), absent.max())
    return LeftOut.of((present <= rounding) & (absent > rounding))
