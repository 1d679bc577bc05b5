"""Numbers that put rows in a random order, which is the same for any order or split of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array

_CACHED_VALUES = 2**17
_QUICK_COLUMNS, _SHORT_ROW = 13, 128
_UNSTEADY_BITS = 24
"""Of a product by BLAS, whose last digits depend on where in its block a row lies."""
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@lru_cache(maxsize=8)
def _probe(size: int) -> Array:
    return np.cos(np.arange(1.0, size + 1) ** 2)


def picked_rows(part: AnyArray, index: Array) -> Array:
    """Return some rows as a NumPy array, or a sparse one."""
    if not arrays.is_on_device(part):
        return part[index]
    return arrays.to_numpy(arrays.namespace(part).take(part, arrays.beside(index, part), axis=0))


def _quick_marks(part: AnyArray) -> Array:
    # BLAS reads a short row whole in less time than it takes to pick from it.
    step = part.shape[1] // _QUICK_COLUMNS if part.shape[1] > _SHORT_ROW else 1
    some = part if step == 1 else part[:, ::step]
    if not arrays.is_sparse(some):
        some = arrays.to_numpy(some)
        some = some.astype(np.result_type(some, float), copy=False)
    marks = some @ _probe(some.shape[1])
    if step > 1 and len(blank := np.flatnonzero(marks == 0)):  # Or they would all share one mark.
        marks[blank] = picked_rows(part, blank) @ _probe(part.shape[1])
    return marks


def _exact_marks(part: Array) -> Array:
    probe, dtype = _probe(part.shape[1]), np.result_type(part.dtype, float)
    step = max(1, _CACHED_VALUES // len(probe))
    slices = (arrays.dense(part[at : at + step]) for at in range(0, part.shape[0], step))
    # einsum adds each row in one fixed order, so twins get the very same sum.
    return np.concatenate(
        [np.einsum("ij,j", np.ascontiguousarray(s, dtype), probe) for s in slices]
    )


def _mixed(marks: Sequence[Array], dropped_bits: int) -> Array:
    hashes = np.zeros(len(marks[0]), np.uint64)
    for mark in marks:  # One for each part, or large units would drown the others.
        mark = mark.real + np.pi * mark.imag if mark.dtype.kind == "c" else mark
        hashes += mark.astype(float, copy=False).view(np.uint64) >> dropped_bits
        hashes *= _GOLDEN
    return hashes


def quick_hashes(parts: Sequence[AnyArray]) -> Array:
    """Return a number for each row of the parts side by side, from a few of its entries."""
    return _mixed([_quick_marks(part) for part in parts], _UNSTEADY_BITS)


def exact_hashes(parts: Sequence[Array]) -> Array:
    """Return a number for each row of the parts side by side, which only its twins share."""
    return _mixed([_exact_marks(part) for part in parts], 0)
