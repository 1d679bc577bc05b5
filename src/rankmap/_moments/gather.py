"""From samples to statistics: one fast pass, and a stable second one only if that fails."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import dense, shifted
from rankmap._data.memory import ALWAYS_FITS, require_memory
from rankmap._data.reduction import reduce_rows
from rankmap._data.samples import Batch
from rankmap._data.shapes import format_size
from rankmap._data.threads import Advance
from rankmap._moments import levels
from rankmap._moments.kept import KeptRows, budget
from rankmap._moments.products import Arithmetic, as_gram, block_height
from rankmap._moments.scatter import Scatter, SquareRoot, add_fast, add_stably
from rankmap._moments.statistics import Statistics, common_spaces, merge

Summarise: TypeAlias = Callable[[KeptRows | None, Batch, range, Advance], Statistics]
Add: TypeAlias = Callable[[list[Scatter]], Scatter]

_THREAD_VALUES = 2**19
"""A thread takes longer to start than to sum fewer values than this."""
_LEAST_SIDE = 64
"""However few the samples, the search for a ridge takes the memory of this many."""


class Copies(NamedTuple):
    """How many matrices are held at once: of the inputs' statistics, the targets', and square."""

    inputs: int
    targets: int
    squares: int


def gather(
    batch: Batch, previous: Statistics | None = None, *, keep: bool = False, lazily: bool = False
) -> Statistics:
    """Return the statistics of ``batch``, pooled with the ``previous`` ones.

    With ``keep``, they hold some of the rows as well. With ``lazily``, nearly square samples
    stay as rows, which spares the proof that their Gram matrix resolves them.
    """
    earlier = [] if previous is None else [previous]
    height = len(batch) if batch.weights is None else int(np.count_nonzero(batch.weights))
    samples = height + (previous.samples if previous else 0)
    if previous is not None:
        common_spaces(previous.spaces, batch.spaces)
        scatter = previous.scatter
        height += scatter.height + 1 if isinstance(scatter, SquareRoot) else scatter.inputs + 1

    kept = None
    if keep and (previous is None or previous.kept is not None):
        kept = KeptRows(budget(samples, batch.inputs, batch.width))
    if lazily and previous is None and height <= 2 * batch.inputs and _is_plain(batch):
        return _reduce(batch, _as_rows, add_stably, kept)
    if height > batch.inputs:
        total = merge([*earlier, _reduce(batch, as_gram, add_fast, kept)], add_fast)
        if (resolved := levels.resolved(total.scatter.gram(), total.spaces[0])) is not None:
            return replace(total, scatter=resolved)
    return merge([*earlier, _reduce(batch, _as_root, add_stably, kept)], add_stably)


def _is_plain(batch: Batch) -> bool:
    """Say whether the Gram matrix would be summed here, in double precision."""
    is_double = Arithmetic.cheapest(batch, range(len(batch))) is Arithmetic.DOUBLE
    return is_double and not (batch.is_dask or batch.is_on_device)


def require_room(batch: Batch, height: int, copies: Copies) -> None:
    """Refuse a fit of ``height`` rows for whose statistics, work and blocks there is no memory."""
    side = min(height, batch.inputs)
    blocks = 3 * min(len(batch), block_height(batch)) * (height > side)
    columns = copies.inputs * batch.inputs + copies.targets * (batch.width - batch.inputs)
    values = max(side, _LEAST_SIDE) * columns + copies.squares * side**2 + blocks * batch.width
    if (needed := np.dtype(batch.dtype).itemsize * values) < ALWAYS_FITS:
        return
    require_memory(
        needed,
        f"a fit of {height} samples of {format_size(batch.sides[0].shape)} values",
        "Memory grows with the values per sample times the smaller of these two numbers: "
        "downsample the samples, cut them into patches, or use fewer.",
    )


def _reduce(batch: Batch, summarise: Summarise, add: Add, kept: KeptRows | None) -> Statistics:
    # LAPACK's QR holds the interpreter's lock, so the stable pass leaves threading to BLAS.
    grain = (
        len(batch)
        if add is add_stably
        else max(block_height(batch), 2 * batch.inputs, _THREAD_VALUES // batch.width)
    )
    return reduce_rows(
        batch, partial(summarise, kept), partial(merge, add=add), grain=grain, task="Fit"
    )


def _as_root(kept: KeptRows | None, batch: Batch, rows: range, advance: Advance) -> Statistics:
    return _as_rows(kept, batch, rows, advance).compact()


def _as_rows(kept: KeptRows | None, batch: Batch, rows: range, advance: Advance) -> Statistics:
    """Keep the centred rows, and rotate them into a triangle if they take several blocks."""
    parts: list[Statistics] = []
    height = max(2 * block_height(batch), 4 * batch.inputs)
    for block in batch.blocks(rows, height, sparse=batch.weights is None):
        weights = block.counts
        count = float(weights.sum())
        with np.errstate(all="ignore"):
            # Less one of the samples, a constant column is exactly zero.
            sides, row = block.on_host(), int(weights.argmax())
            shift = np.hstack([dense(side[row : row + 1]) for side in sides], dtype=batch.dtype)[0]
            centred = shifted(sides, shift)
            step = (weights / count) @ centred
            # Centring leaves n - 1 independent rows. A Householder reflection empties the first
            # one, and amounts to centring the others on a point between it and the mean.
            lean = math.sqrt(weights[0] / count)
            pivot = step + lean / (1 + lean) * (centred[0] - step)
            centred -= pivot
            root = centred[1:] if block.weights is None else centred[1:] * weights[1:, None] ** 0.5
            if not np.isfinite(np.vdot(root, root) + pivot.sum()):
                batch.refuse_nonfinite(block.span)
        scatter = SquareRoot.of(root, batch.inputs)
        part = Statistics(batch.spaces, count, shift + step, scatter, len(block))
        parts = [merge([*parts, part], add_stably)]
        kept = None if kept is None else kept.with_block(block, (centred, shift + pivot))
        advance(len(block.span))
    if not parts:
        return Statistics.empty(batch, kept)
    return replace(parts[0], kept=kept)
