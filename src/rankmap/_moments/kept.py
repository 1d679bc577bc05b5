"""A bounded set of the samples themselves, on which automatic settings are measured.

Moments cannot show repeats, replicates or heavy tails. Keeping the rows with the smallest hashes
gives the same set for any order or split of the samples, so one fit, a stream and a cluster agree.
The rows stay in memory: no file and no pickled estimator holds them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array
from rankmap._data.samples import Block
from rankmap._moments.hashes import exact_hashes, picked_rows, quick_hashes

PLENTIFUL = 50
"""With this many samples per dimension, no prior or ridge can lower the error by over about 2%."""

_MANY = 20_000
_MOST_ROWS, _MOST_VALUES = 2048, 2**22
_FEW_ROWS, _FEW_VALUES = 256, 2**16
_CACHED_VALUES = 2**17
_ALL, _LOW = np.uint64(2**64 - 1), np.uint64(2**32 - 1)
"""A hash's high bits are quick ones, which rule most rows out. Its low bits are exact."""


def are_ample(samples: float, inputs: int) -> bool:
    """Say whether independent samples are so many that their moments tell all that matters."""
    return samples >= max(PLENTIFUL * inputs, _MANY)


def budget(samples: float, inputs: int, width: int) -> int:
    """Return how many rows to keep. Of ample samples, they need only show replicates."""
    # A regression can interpolate one sample more than it has inputs, so that many are counted.
    if are_ample(samples, inputs):
        if width == inputs:
            return _FEW_ROWS
        return max(inputs + 1, min(_MOST_ROWS, _FEW_VALUES // width))
    return max(inputs + 1, min(_MOST_ROWS, _MOST_VALUES // width))


class _Piece(NamedTuple):
    hashes: Array
    weights: Array
    repeats: Array
    rows: Array
    origin: Array | None = None
    """What has been taken from each row, where the rows are shared with a square-root factor."""


class _Picks(NamedTuple):
    """Rows with only their quick hashes so far. The rest is worked out for many blocks at once."""

    quick: Array
    weights: Array
    parts: list[Array]


def _as_piece(picks: Sequence[_Picks]) -> _Piece:
    quick, weights, parts = zip(*picks, strict=True)
    sides = [np.concatenate(side) if side[1:] else side[0] for side in zip(*parts, strict=True)]
    hashes = np.concatenate(quick) | exact_hashes(sides) >> 32
    return _Piece(hashes, np.concatenate(weights), np.ones(len(hashes)), np.hstack(sides))


class _Table(NamedTuple):
    """The distinct rows, in the order of their hashes, and their places among the pieces' rows."""

    hashes: Array
    weights: Array
    repeats: Array
    places: Array
    is_complete: bool


@dataclass(frozen=True, eq=False)
class KeptRows:
    """Distinct samples in the order of their hashes, with inputs and targets side by side."""

    budget: int
    settled: tuple[_Piece, ...] = ()
    """In pieces, so that a stream does not copy them at every batch."""
    cutoff: np.uint64 = _ALL
    """The largest hash to keep."""
    picks: tuple[_Picks, ...] = ()
    picked: int = 0
    """How many rows those hold."""

    @cached_property
    def pieces(self) -> tuple[_Piece, ...]:
        return (*self.settled, _as_piece(self.picks)) if self.picks else self.settled

    def with_block(self, block: Block, shifted: tuple[Array, Array] | None = None) -> KeptRows:
        """Add a block. ``shifted`` is a lasting copy of it less an origin, and that origin."""
        quick = quick_hashes(block.parts)
        quick &= ~_LOW
        if shifted is not None:
            hashes = quick | exact_hashes(block.on_host()) >> 32
            return self._with(_Piece(hashes, block.counts, np.ones(len(block)), *shifted))
        kept, wanted = self, np.flatnonzero(quick <= self.cutoff)
        if len(wanted) > self.budget / 4:
            kept = self._expecting(quick[wanted])
            wanted = wanted[quick[wanted] <= kept.cutoff]
        for start in range(0, len(wanted), self.budget):  # Repeats may make them very many.
            used = wanted[start : start + self.budget]
            weights = np.ones(len(used)) if block.weights is None else block.weights[used]
            parts = [arrays.dense(picked_rows(part, used)) for part in block.parts]
            picks, picked = (
                (*kept.picks, _Picks(quick[used], weights, parts)),
                kept.picked + len(used),
            )
            kept = KeptRows(kept.budget, kept.settled, kept.cutoff, picks, picked)
            kept = kept._with() if picked > _FEW_ROWS else kept
        return kept

    def _expecting(self, quick: Array) -> KeptRows:
        """Lower the cutoff for rows that are to come, since copying them is the main cost."""
        seen = np.concatenate([quick, *(each[0] for each in (*self.settled, *self.picks))])
        if len(seen) <= self.budget:
            return self
        seen = np.sort(seen | _LOW)
        distinct = seen[np.append(True, seen[1:] != seen[:-1])]  # np.unique is far slower.
        if len(distinct) <= self.budget:
            return self
        return replace(self, cutoff=min(self.cutoff, distinct[self.budget - 1]))

    @classmethod
    def merged(cls, parts: Sequence[KeptRows], budget: int) -> KeptRows:
        # A part may know of more samples than these parts hold.
        budget = min(budget, *(part.budget for part in parts))
        pieces = (piece for part in parts for piece in part.pieces)
        return cls(budget, cutoff=min(part.cutoff for part in parts))._with(*pieces)

    def _with(self, *pieces: _Piece) -> KeptRows:
        kept = KeptRows(self.budget, self.pieces + pieces, self.cutoff)
        if sum(len(piece.hashes) for piece in kept.pieces) <= 3 * self.budget:
            return kept
        hashes, weights, repeats, _, is_complete = kept._table
        piece = _Piece(hashes, weights, repeats, kept.rows())
        return KeptRows(self.budget, (piece,), _ALL if is_complete else hashes[-1])

    @cached_property
    def _table(self) -> _Table:
        hashes, weights, repeats = (np.concatenate([p[i] for p in self.pieces]) for i in range(3))
        distinct, places, which = np.unique(hashes, return_index=True, return_inverse=True)
        count = min(self.budget, int(np.count_nonzero(distinct <= self.cutoff)))
        weights, repeats = (np.bincount(which, each)[:count] for each in (weights, repeats))
        is_complete = bool(self.cutoff == _ALL and count == len(distinct))
        return _Table(distinct[:count], weights, repeats, places[:count], is_complete)

    def __len__(self) -> int:
        return len(self._table.hashes) if self.pieces else 0

    @property
    def weights(self) -> Array:
        """The total weight of each row and its exact repeats."""
        return self._table.weights

    def share(self, samples: float) -> float:
        """Return the share of all distinct samples that is kept, given the rows that were seen."""
        return 1.0 if self._table.is_complete else float(self._table.repeats.sum()) / samples

    def rows(
        self, index: Array | slice = slice(None), columns: Array | slice = slice(None)
    ) -> Array:
        places = self._table.places[index]
        dtype = np.result_type(float, *{piece.rows.dtype for piece in self.pieces})
        result = np.empty((len(places), self.pieces[0].rows[:0, columns].shape[1]), dtype)
        step = max(1, _CACHED_VALUES // max(result.shape[1], 1))
        for *_, rows, origin in self.pieces:
            own = np.flatnonzero((places >= 0) & (places < len(rows)))
            for some in (own[at : at + step] for at in range(0, len(own), step)):
                picks = places[some] if isinstance(columns, slice) else places[some, None]
                found = rows[picks, columns]
                result[some] = found if origin is None else found + origin[columns]
            places = places - len(rows)
        return result

    def mapped(self, change: Callable[[Array], Array]) -> KeptRows:
        """Return the same samples after a linear ``change`` of their last axis."""
        pieces = (
            p._replace(rows=change(p.rows), origin=None if p.origin is None else change(p.origin))
            for p in self.pieces
        )
        return KeptRows(self.budget, tuple(pieces), self.cutoff)
