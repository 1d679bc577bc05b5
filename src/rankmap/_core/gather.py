"""From samples to statistics: one fast pass, and a stable second one only if that fails."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from rankmap._core import arrays, sketch
from rankmap._core.arrays import AnyArray, Array, adjoint, column_squares, shifted, to_numpy
from rankmap._core.memory import require_memory
from rankmap._core.reduction import reduce_rows
from rankmap._core.samples import Batch, Block, describe
from rankmap._core.scatter import Gram, Root, Scatter, add_fast, add_stably
from rankmap._core.statistics import Statistics, common_spaces, merge
from rankmap._core.threads import Advance, ignore

Summarise: TypeAlias = Callable[[Batch, range, Advance], Statistics]
Add: TypeAlias = Callable[[list[Scatter]], Scatter]

# Bytes centred on zero are at most 2⁷, so sums of 2¹⁰ products are integers of at most 2²⁴,
# which float32 holds exactly.
_EXACT_ROWS = 1024


def gather(
    batch: Batch, previous: Statistics | None = None, *, sketched: bool = True
) -> Statistics:
    """Return the statistics of ``batch``, pooled with the ``previous`` ones."""
    earlier = [] if previous is None else [previous]
    height = len(batch) if batch.weights is None else int(np.count_nonzero(batch.weights))
    if previous is not None:
        common_spaces(previous.spaces, batch.spaces)
        scatter = previous.scatter
        height += scatter.height + 1 if isinstance(scatter, Root) else scatter.inputs + 1
    require_room(batch, height)

    wanted = _sketch_wanted(batch, previous) if sketched else (False, False)
    if height > batch.inputs:
        total = merge([*earlier, _reduce(batch, _as_gram, add_fast, wanted)], add_fast)
        if (resolved := total.scatter.gram().resolved()) is not None:
            return replace(total, scatter=resolved)
    return merge([*earlier, _reduce(batch, _as_root, add_stably, wanted)], add_stably)


def gather_backward(
    batch: Batch, forward: Statistics, previous: Statistics | None, *, paired: bool
) -> Statistics:
    """Return statistics whose inputs are the targets, paired with the inputs or alone."""
    size, sides = batch.inputs, batch.sides[::-1][: 1 + paired]
    if previous is not None or len(batch) > min(size, sides[0].size):
        return gather(Batch(sides, batch.weights), previous, sketched=False)
    # The forward statistics still hold every centred row.
    rows, mean = forward.scatter.root().rows, np.roll(forward.mean, -size)
    rows = np.roll(rows, -size, axis=1) if paired else rows[:, size:]
    spaces, root = tuple(side.space for side in sides), Root.of(rows, sides[0].size)
    return Statistics(spaces, forward.count, mean[: rows.shape[1]], root)


def require_room(batch: Batch, height: int, copies: int = 1) -> None:
    """Refuse a fit of ``height`` rows whose statistics, solution and blocks cannot fit."""
    side = min(height, batch.inputs)
    blocks = 3 * min(len(batch), _block_height(batch)) * (height > side)
    values = copies * side * (3 * batch.width + 5 * side) + blocks * batch.width
    require_memory(
        np.dtype(batch.dtype).itemsize * values,
        f"a fit of {height} samples of {describe(batch.sides[0].shape)} values",
        "Memory grows with the values per sample times the smaller of these two numbers: "
        "downsample the samples, cut them into patches, or use fewer.",
    )


def _sketch_wanted(batch: Batch, earlier: Statistics | None) -> tuple[bool, bool]:
    """Say whether repeats still matter, and whether the samples may need a prior."""
    count = len(batch) if batch.weights is None else batch.weights.sum()
    count += earlier.count if earlier else 0
    return (
        earlier is None or earlier.sketch.fingerprints is not None,
        len(batch.sides) == 1 and count < sketch.PLENTIFUL * batch.inputs,
    )


def _reduce(batch: Batch, summarise: Summarise, add: Add, wanted: tuple[bool, bool]) -> Statistics:
    summarise = partial(_with_sketch, summarise, wanted)
    # LAPACK's QR holds the interpreter's lock, so the stable pass leaves threading to BLAS.
    grain = len(batch) if add is add_stably else max(_block_height(batch), 2 * batch.inputs)
    return reduce_rows(batch, summarise, partial(merge, add=add), grain=grain, task="Fit")


def _block_height(batch: Batch) -> int:
    """Return enough rows to keep BLAS busy, and few enough to stay in cache where they can."""
    return min(max(2**17 // batch.width, 2048), max(2**22 // batch.width, batch.inputs))


def _rough_mean(block: Block, dtype: type) -> Array:
    """Return a point near the mean. It is exact for constant columns, so they centre to zero."""
    head: Array = np.hstack(block.on_host(64), dtype=dtype)
    return head[0] + (head - head[0]).sum(axis=0) / len(head)


def _as_gram(batch: Batch, rows: range, advance: Advance, shift: Array | None = None) -> Statistics:
    """Sum the products of shifted rows, and move the origin to their mean afterwards."""
    size, width, first_try = batch.inputs, batch.width, shift is None
    kinds = [side.values.dtype for side in batch.sides]
    exact = batch.weights is None and all(
        isinstance(k, np.dtype) and k.itemsize == 1 for k in kinds
    )
    exact = exact and not batch.is_on_device  # A GPU may round float32 products to fewer bits.
    height = _block_height(batch)
    if exact:
        height = min(height, _EXACT_ROWS)
        middles = np.array([128 * (kind == np.uint8) for kind in kinds], np.float32)
        shift = np.repeat(middles, [side.size for side in batch.sides])

    count, buffer = 0.0, None
    sums: list[AnyArray] = []
    with np.errstate(all="ignore"):
        for block in batch.blocks(rows, height):
            if shift is None:
                shift = _rough_mean(block, batch.dtype)
            if buffer is None:
                buffer = np.empty((min(height, len(rows)), width), shift.dtype)
            centred = shifted(block.parts, shift, out=buffer[: len(block)])
            weights = np.ones(len(block)) if block.weights is None else block.weights
            roots = arrays.beside(np.sqrt(weights), centred, centred.dtype)
            if block.weights is not None:
                centred *= roots[:, None]
            inputs, targets = centred[:, :size], centred[:, size:]
            terms = [adjoint(inputs) @ inputs, roots @ centred]
            if width > size:
                terms += [adjoint(inputs) @ targets, column_squares(targets)]
            if not sums:
                sums = [term.astype(float) for term in terms] if exact else terms
            else:
                for total, term in zip(sums, terms, strict=True):
                    total += term
            count += float(weights.sum())
            advance(len(block.span))
    if shift is None or not count:
        return _empty(batch)

    own, totals, *paired = map(to_numpy, sums)
    products = np.hstack([own, paired[0]]) if paired else own
    about_shift = np.concatenate([own.diagonal().real, *paired[1:]])
    if not np.isfinite(about_shift).all():
        batch.refuse_nonfinite(rows)
    gram = _centred(Gram(products, about_shift[size:].copy()), totals, count, exact=exact)
    mean = shift + totals / count
    about_mean = np.concatenate([gram.input_squares, gram.target_squares])
    if first_try and not exact and (about_mean < 1e-3 * about_shift).any():
        # The first rows were far from the rest, and moving the origin cancelled too many digits.
        return _as_gram(batch, rows, ignore, mean)
    return Statistics(batch.spaces, count, mean, gram)


def _centred(gram: Gram, totals: Array, count: float, *, exact: bool) -> Gram:
    """Move the origin of ``gram``, in place, to the mean ``totals / count``."""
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
    return gram


def _as_root(batch: Batch, rows: range, advance: Advance) -> Statistics:
    """Keep the centred rows, and rotate them into a triangle once they outnumber the inputs."""
    parts: list[Statistics] = []
    for block in batch.blocks(rows, max(2 * _block_height(batch), 4 * batch.inputs)):
        weights = np.ones(len(block)) if block.weights is None else block.weights
        count = float(weights.sum())
        with np.errstate(all="ignore"):
            shift = _rough_mean(block, batch.dtype)
            centred = shifted(block.on_host(), shift)
            step = (weights / count) @ centred
            # Centring leaves n - 1 independent rows. A Householder reflection empties the first
            # one, and amounts to centring the others on a point between it and the mean.
            lean = math.sqrt(weights[0] / count)
            centred[1:] -= step + lean / (1 + lean) * (centred[0] - step)
            if block.weights is not None:
                centred *= np.sqrt(weights)[:, None]
            if not np.isfinite(np.vdot(centred, centred)):
                batch.refuse_nonfinite(block.span)
        part = Statistics(batch.spaces, count, shift + step, Root.of(centred[1:], batch.inputs))
        parts = [merge([*parts, part], add_stably)]
        advance(len(block.span))
    return replace(parts[0], scatter=parts[0].scatter.root().compact()) if parts else _empty(batch)


def _empty(batch: Batch) -> Statistics:
    nothing = Root.of(np.empty((0, batch.width)), batch.inputs)
    return Statistics(batch.spaces, 0.0, np.zeros(batch.width), nothing)


def _with_sketch(
    summarise: Summarise, wanted: tuple[bool, bool], batch: Batch, rows: range, advance: Advance
) -> Statistics:
    statistics = summarise(batch, rows, advance)
    marks = sketch.fingerprints(batch, rows) if wanted[0] else None
    powers = sketch.powers(batch, rows) if wanted[1] else None
    return replace(statistics, sketch=sketch.Sketch(marks, powers))
