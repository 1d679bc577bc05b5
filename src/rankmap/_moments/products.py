"""The Gram matrix of a range of rows, in the cheapest arithmetic that loses nothing of use."""

from __future__ import annotations

import math
from dataclasses import replace
from enum import Enum, auto
from typing import Any, Literal

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, adjoint, column_squares, shifted, to_numpy
from rankmap._data.samples import Batch, Block
from rankmap._data.threads import Advance, ignore
from rankmap._moments import integers
from rankmap._moments.kept import KeptRows
from rankmap._moments.scatter import Gram, picked, rearranged
from rankmap._moments.statistics import Statistics

# Bytes centred on zero are at most 2⁷, so sums of 2¹⁰ products are integers of at most 2²⁴,
# which float32 holds exactly.
_EXACT_ROWS = 1024
# Over this many rows, the rounding of float32 products averages out to about 1e-7 of a variance.
_LEAST_SINGLE_ROWS = 16_384
_SINGLE_ROWS = 2048  # Longer sums in float32 would lose more.
_SINGLE_RESOLUTION = 1e-4


class Arithmetic(Enum):
    DOUBLE = auto()
    SINGLE = auto()
    EXACT = auto()
    INTEGER = auto()
    SPARSE = auto()

    @classmethod
    def cheapest(cls, batch: Batch, rows: range) -> Arithmetic:
        # A GPU may round float32 products to fewer bits.
        if batch.weights is not None or batch.is_on_device:
            return cls.DOUBLE
        if batch.sides[0].is_mostly_zero:
            return cls.SPARSE
        kinds = [side.values.dtype for side in batch.sides]
        if all(isinstance(kind, np.dtype) and kind.itemsize == 1 for kind in kinds):
            return cls.INTEGER if integers.are_fast() else cls.EXACT
        if len(rows) >= _LEAST_SINGLE_ROWS and all(kind == np.float32 for kind in kinds):
            return cls.SINGLE
        return cls.DOUBLE

    @property
    def is_exact(self) -> bool:
        return self in (Arithmetic.EXACT, Arithmetic.INTEGER)

    def height(self, batch: Batch) -> int:
        """Return how many rows to sum at a time."""
        usual = block_height(batch)
        return {
            Arithmetic.DOUBLE: usual,
            Arithmetic.SINGLE: min(usual, _SINGLE_ROWS),
            Arithmetic.EXACT: min(usual, _EXACT_ROWS),
            Arithmetic.INTEGER: integers.ROWS,
            Arithmetic.SPARSE: max(usual, 2**22 // max(batch.width - batch.inputs, 32)),
        }[self]


def block_height(batch: Batch) -> int:
    """Return enough rows to keep BLAS busy, and few enough to stay in cache where they can."""
    return min(max(2**17 // batch.width, 2048), max(2**22 // batch.width, batch.inputs))


def _rough_mean(block: Block, dtype: type) -> Array:
    """Return a point near the mean. It is exact for constant columns, so they centre to zero."""
    head: Array = np.concatenate(block.on_host(slice(64)), axis=1, dtype=dtype)
    return head[0] + (head - head[0]).sum(axis=0) / len(head)


def as_gram(kept: KeptRows | None, batch: Batch, rows: range, advance: Advance) -> Statistics:
    """Sum the products of shifted rows, and move the origin to their mean afterwards."""
    arithmetic = Arithmetic.cheapest(batch, rows)
    statistics, is_accurate = _attempt(batch, rows, advance, arithmetic, None, kept)
    kept = statistics.kept
    if not is_accurate and arithmetic is not Arithmetic.DOUBLE:
        statistics, is_accurate = _attempt(batch, rows, ignore, Arithmetic.DOUBLE, None)
    if not is_accurate:
        statistics, _ = _attempt(batch, rows, ignore, Arithmetic.DOUBLE, statistics.mean)
    if len(statistics.mean) < batch.width:  # Entries that are left out took no part in the sums.
        present = np.concatenate([side.space.present for side in batch.sides])
        places = np.where(present, np.cumsum(present) - 1, -1)
        scatter = rearranged(statistics.scatter, places, batch.inputs)
        statistics = replace(statistics, mean=picked(statistics.mean, places), scatter=scatter)
    return replace(statistics, kept=kept)


def _attempt(
    batch: Batch,
    rows: range,
    advance: Advance,
    arithmetic: Arithmetic,
    shift: Array | None,
    kept: KeptRows | None = None,
) -> tuple[Statistics, bool]:
    height, is_sparse = arithmetic.height(batch), arithmetic is Arithmetic.SPARSE
    count, samples, buffer = 0.0, 0, None
    sums: list[AnyArray] = []
    with np.errstate(all="ignore"):
        for whole in batch.blocks(rows, height, sparse=is_sparse):
            block = whole.without_left_out(batch)
            shift = _shift(batch, block, arithmetic) if shift is None else shift
            if is_sparse:
                terms = _sparse_products(block, shift)
            elif arithmetic is Arithmetic.INTEGER:
                terms = integers.products(block.parts)
            elif not shift.any() and _is_ready(block, shift.dtype):
                terms = _products(np.ones(len(block), shift.dtype), *block.parts)
            else:
                if buffer is None:
                    shape = min(height, len(rows)), len(shift)
                    buffer = np.empty(shape, shift.dtype, _order(block.parts[0]))
                terms = _shifted_products(block, shift, buffer[: len(block)])
            if not sums:
                sums = [term.astype(float) for term in terms] if shift.itemsize == 4 else terms
            else:
                for total, term in zip(sums, terms, strict=True):
                    total += term
            count += len(block) if block.weights is None else float(block.weights.sum())
            samples += len(block)
            kept = None if kept is None else kept.with_block(whole)
            advance(len(block.span))
        if shift is None or not count:
            return Statistics.empty(batch, kept), True

        own, totals, *paired = map(to_numpy, sums)
        if arithmetic is Arithmetic.INTEGER:
            own = np.where(np.tri(len(own), dtype=bool), own.T, own)
        cross, target_totals, target_squares = paired or (None, totals[:0], np.empty(0))
        totals = np.concatenate([totals, target_totals])
        about_shift = np.concatenate([own.diagonal().real, target_squares])
        gram = Gram(own if cross is None else np.hstack([own, cross]), target_squares)
        _centre(gram, totals, count, exact=arithmetic.is_exact)
        statistics = Statistics(batch.spaces, count, shift + totals / count, gram, samples, kept)
    if arithmetic is Arithmetic.SINGLE:
        if not _single_suffices(gram, about_shift / count):
            return statistics, False
    elif not np.isfinite(about_shift).all():
        batch.refuse_nonfinite(rows)
    # If the shift was far from the mean, moving the origin has cancelled too many digits.
    about_mean = np.concatenate([gram.input_squares, gram.target_squares])
    has_cancelled = (about_mean < 1e-3 * about_shift).any()
    return statistics, arithmetic.is_exact or not has_cancelled


def _shift(batch: Batch, block: Block, arithmetic: Arithmetic) -> Array:
    if arithmetic.is_exact:
        middles = [128 * (side.values.dtype == np.uint8) for side in batch.sides]
        return np.repeat(np.array(middles, np.float32), [side.size for side in batch.sides])
    if arithmetic is Arithmetic.SPARSE:  # A shift would fill the inputs in.
        targets = Block(block.parts[1:], None, block.span)
        ends = [_rough_mean(targets, batch.dtype)] if targets.parts else []
        return np.concatenate([np.zeros(batch.inputs, batch.dtype), *ends])
    # Rows that are nearly centred lose only a few bits as they are, and then need no copy.
    mean, is_single = _rough_mean(block, batch.dtype), arithmetic is Arithmetic.SINGLE
    if len(block) >= 256 and not batch.is_on_device:
        variances = np.concatenate([part[:64].var(axis=0) for part in block.parts])
        mean *= (arrays.squares(mean) > (0.5 if is_single else 16) * variances).any()
    return mean.astype(np.float32) if is_single else mean


def _order(rows: AnyArray) -> Literal["C", "F"]:
    """Return how the rows lie in memory. Those of a data frame lie column by column."""
    return "F" if isinstance(rows, np.ndarray) and rows.strides[0] < rows.strides[1] else "C"


def _is_ready(block: Block, dtype: Any) -> bool:
    """Say whether BLAS can take the block as it is."""
    return block.weights is None and all(
        isinstance(part, np.ndarray) and part.dtype == dtype and part.itemsize in part.strides
        for part in block.parts
    )


def _products(roots: AnyArray, inputs: AnyArray, targets: AnyArray = None) -> list[AnyArray]:
    """Return ZᴴZ and the sum of Z's rows, and for pairs ZᴴT, the sum of T's, and TᴴT's diagonal."""
    terms = [adjoint(inputs) @ inputs, roots @ inputs]
    if targets is not None:
        terms += [adjoint(inputs) @ targets, roots @ targets, column_squares(targets)]
    return terms


def _shifted_products(block: Block, shift: Array, buffer: Array) -> list[AnyArray]:
    centred, size = shifted(block.parts, shift, out=buffer), block.parts[0].shape[1]
    roots = np.ones(len(block)) if block.weights is None else np.sqrt(block.weights)
    roots = arrays.beside(roots, centred, centred.dtype)
    if block.weights is not None:
        centred *= roots[:, None]
    return _products(roots, centred[:, :size], centred[:, size:] if block.parts[1:] else None)


def _sparse_products(block: Block, shift: Array) -> list[Array]:
    inputs = block.parts[0].astype(shift.dtype, copy=False)
    turned, totals = inputs.T.conj(copy=False).tocsr(), np.ones(len(block)) @ inputs
    own = (turned @ inputs).toarray()
    if not block.parts[1:]:
        return [own, totals]
    targets = shifted(block.parts[1:], shift[len(own) :])
    return [own, totals, turned @ targets, targets.sum(axis=0), column_squares(targets)]


def _centre(gram: Gram, totals: Array, count: float, *, exact: bool) -> None:
    """Move the origin of ``gram`` to the mean ``totals / count``."""
    size, products, target_squares = gram.inputs, gram.products, gram.target_squares
    if exact:  # A step to the nearest integers keeps every sum exact.
        step = np.round(totals / count)
        remainder = totals - count * step
        products -= np.stack([step[:size], remainder[:size]], axis=1) @ np.stack([totals, step])
        target_squares -= (step * (totals + remainder))[size:]
        totals = remainder
    row = totals / math.sqrt(count)
    products -= row[:size, None].conj() * row
    target_squares -= arrays.squares(row[size:])


def _single_suffices(gram: Gram, variances: Array) -> bool:
    """Say whether every direction, and every target's residual, is far above float32's rounding."""
    if not ((variances == 0) | ((variances > 1e-30) & (variances < math.inf))).all():
        return False
    return gram.has_margin(_SINGLE_RESOLUTION)
