"""A bounded set of the samples themselves, on which automatic settings are measured.

Moments cannot show repeats, replicates or heavy tails. Keeping the rows with the smallest hashes
gives the same set for any order or split of the samples, so one fit, a stream and a cluster agree.
The rows stay in memory: no file and no pickled estimator holds them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array
from rankmap._data.samples import Block

PLENTIFUL = 50
"""With this many samples per dimension, no prior or ridge can lower the error by over about 2%."""

Keep: TypeAlias = Literal["never", "while scarce", "always"]

_ALWAYS_SCARCE = 20_000
_MOST_ROWS, _MOST_VALUES = 2048, 2**22
_SLICE_VALUES = 2**17


class Budget(NamedTuple):
    rows: int
    is_optional: bool
    """Whether samples are so many that the rows are let go, unless they are the only ones."""

    @classmethod
    def of(cls, samples: float, inputs: int, width: int) -> Budget:
        # A linear map can interpolate one sample more than it has inputs, so that many are counted.
        if samples >= max(PLENTIFUL * inputs, _ALWAYS_SCARCE):
            return cls(max(inputs + 1, min(_MOST_ROWS, _MOST_VALUES // 16 // width)), True)
        return cls(max(inputs + 1, min(_MOST_ROWS, _MOST_VALUES // width)), False)


class _Piece(NamedTuple):
    hashes: Array
    weights: Array
    repeats: Array
    rows: Array
    origin: Array | None = None
    """What has been taken from each row, where the rows are shared with a square-root factor."""


@lru_cache(maxsize=4)
def _probe(size: int) -> Array:
    return np.cos(np.arange(1.0, size + 1) ** 2)


def row_hashes(parts: Sequence[Array]) -> Array:
    """Return a number for each row of the parts side by side, which only its twins share."""
    step = max(1, _SLICE_VALUES // sum(part.shape[1] for part in parts))
    slices = ([part[at : at + step] for part in parts] for at in range(0, parts[0].shape[0], step))
    return np.concatenate([_slice_hashes(each) for each in slices])


def _slice_hashes(parts: Sequence[Array]) -> Array:
    hashes = np.zeros(parts[0].shape[0], np.uint64)
    for part in map(arrays.dense, parts):  # One by one, or large units would drown the others.
        # einsum adds each row in one fixed order. BLAS would not give twins the same sum.
        rows = np.ascontiguousarray(part, np.result_type(part, float))
        marks = np.einsum("ij,j->i", rows, _probe(part.shape[1]))
        hashes += (marks.real + np.pi * marks.imag).view(np.uint64)
        hashes = (hashes ^ (hashes >> 29)) * np.uint64(0x9E3779B97F4A7C15)  # For a random order.
    return hashes


@dataclass(frozen=True, eq=False)
class KeptRows:
    """Distinct samples in the order of their hashes, with inputs and targets side by side."""

    budget: Budget
    pieces: tuple[_Piece, ...] = ()
    """In pieces, so that a stream does not copy them at every batch."""
    cutoff: int | None = None
    """The largest hash to keep, once any sample has been let go."""
    are_needed: bool = False
    """Whether some rows stay, however many samples there are."""

    def with_block(
        self, block: Block, shifted: tuple[Array, Array] | None = None
    ) -> KeptRows | None:
        """Add a block. ``shifted`` is a lasting copy of it less an origin, and that origin."""
        weights = np.ones(len(block)) if block.weights is None else block.weights
        if shifted is not None:
            piece = _Piece(row_hashes(block.on_host()), weights, np.ones(len(block)), *shifted)
            return replace(self, pieces=(*self.pieces, piece))._bounded()
        kept: KeptRows | None = self
        for start in range(0, len(block), step := self.budget.rows + 1):
            rows = slice(start, start + step)
            if kept is not None:
                kept = kept._with_copies(block.on_host(rows), weights[rows])
        return kept

    def _with_copies(self, parts: list[Array], weights: Array) -> KeptRows | None:
        # Copying rows is the main cost, so first see which of them will be let go.
        hashes, cutoff = row_hashes(parts), self.cutoff
        seen = np.sort(np.concatenate([hashes, *(piece.hashes for piece in self.pieces)]))
        distinct = seen[np.append(True, seen[1:] != seen[:-1])]  # np.unique is far slower.
        if len(distinct) > self.budget.rows:
            if self.budget.is_optional and not self.are_needed:
                return None
            last = distinct[self.budget.rows - 1]
            cutoff = last if cutoff is None else min(cutoff, last)
        used = np.arange(len(hashes)) if cutoff is None else np.flatnonzero(hashes <= cutoff)
        copies = [arrays.dense(part[used]) for part in parts]
        rows = np.hstack(copies) if copies[1:] else copies[0]
        piece = _Piece(hashes[used], weights[used], np.ones(len(rows)), rows)
        return replace(self, pieces=(*self.pieces, piece), cutoff=cutoff)._bounded()

    @classmethod
    def merged(cls, parts: Sequence[KeptRows | None], budget: Budget) -> KeptRows | None:
        if len(known := [part for part in parts if part is not None]) < len(parts):
            return None
        cutoff = min((part.cutoff for part in known if part.cutoff is not None), default=None)
        # A part may know of more samples than these parts hold.
        budget = next((part.budget for part in known if part.budget.is_optional), budget)
        pieces = sum((part.pieces for part in known), ())
        return cls(budget, pieces, cutoff, any(part.are_needed for part in known))._bounded()

    def _bounded(self) -> KeptRows | None:
        height = sum(len(piece.hashes) for piece in self.pieces)
        if height <= self.budget.rows and self.cutoff is None:
            return self
        if self.budget.is_optional and not self.are_needed and not self.is_complete:
            return None
        if height <= 3 * self.budget.rows:
            return self
        piece = _Piece(self._table.hashes, self.weights, self._table.repeats, self.rows())
        return replace(self, pieces=(piece,), cutoff=None if self.is_complete else piece.hashes[-1])

    @cached_property
    def _table(self) -> _Table:
        hashes, weights, repeats = (np.concatenate([p[i] for p in self.pieces]) for i in range(3))
        distinct, places, which = np.unique(hashes, return_index=True, return_inverse=True)
        count = min(self.budget.rows, len(distinct))
        if self.cutoff is not None:
            count = min(count, int(np.count_nonzero(distinct <= self.cutoff)))
        weights, repeats = (np.bincount(which, each)[:count] for each in (weights, repeats))
        is_complete = self.cutoff is None and count == len(distinct)
        return _Table(distinct[:count], weights, repeats, places[:count], is_complete)

    def __len__(self) -> int:
        return len(self._table.hashes) if self.pieces else 0

    @property
    def weights(self) -> Array:
        """The total weight of each row and its exact repeats."""
        return self._table.weights

    @property
    def is_complete(self) -> bool:
        return self._table.is_complete

    def share(self, samples: float) -> float:
        """Return the share of all distinct samples that is kept, given the rows that were seen."""
        return 1.0 if self.is_complete else float(self._table.repeats.sum()) / samples

    def rows(
        self, index: Array | slice = slice(None), columns: Array | slice = slice(None)
    ) -> Array:
        places = self._table.places[index]
        edges = np.cumsum([0, *(len(piece.hashes) for piece in self.pieces)])
        owners = np.searchsorted(edges, places, side="right") - 1
        dtype = np.result_type(float, *{piece.rows.dtype for piece in self.pieces})
        result = np.empty((len(places), self.pieces[0].rows[:0, columns].shape[1]), dtype)
        step = max(1, _SLICE_VALUES // max(result.shape[1], 1))  # So that each copy stays in cache.
        for owner, (*_, rows, origin) in enumerate(self.pieces):
            own = np.flatnonzero(owners == owner)
            for some in (own[at : at + step] for at in range(0, len(own), step)):
                picks = places[some] - edges[owner]
                found = rows[picks if isinstance(columns, slice) else picks[:, None], columns]
                result[some] = found if origin is None else found + origin[columns]
        return result

    def mapped(self, change: Callable[[Array], Array]) -> KeptRows:
        """Return the same samples after a linear ``change`` of their columns."""
        pieces = (
            piece._replace(rows=change(piece.rows), origin=_changed(piece.origin, change))
            for piece in self.pieces
        )
        return replace(self, pieces=tuple(pieces))


def _changed(origin: Array | None, change: Callable[[Array], Array]) -> Array | None:
    return None if origin is None else change(origin[None])[0]


class _Table(NamedTuple):
    hashes: Array
    weights: Array
    repeats: Array
    places: Array
    is_complete: bool
