"""Choosing a bounded set of pieces of the training samples, and holding some of them out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from rankmap._data.arrays import Shape

TRAINING_VALUES = 2**24
"""More than this gains little, so the time and memory of a fit stop growing here."""
HELD_OUT_VALUES = 2**20
HELD_OUT_SHARE = 1 / 6
BATCH_VALUES = 2**18
_LARGEST_PIECE, _WANTED_PIECES = {1: 2**14, 2: 2**16}, 24


class Piece(NamedTuple):
    sample: int
    starts: Shape
    lengths: Shape

    def slices(self, factors: Shape) -> tuple[slice, ...]:
        """Return where the piece lies in a sample with ``factors`` values for each of its own."""
        axes = zip(self.starts, self.lengths, factors, strict=True)
        return tuple(slice(start * k, (start + length) * k) for start, length, k in axes)


def _cuts(lengths: Shape, volume: float) -> Shape:
    """Return how many equal parts of each axis leave pieces of at most this volume."""
    counts = [1] * len(lengths)
    while prod(sides := [n // k for n, k in zip(lengths, counts, strict=True)]) > max(volume, 1):
        longest = int(np.argmax(sides))
        counts[longest] += 1 + counts[longest] // 16
    return tuple(counts)


def _draw(
    shapes: Sequence[Shape], volume: float, budget: float, rng: np.random.Generator
) -> list[Piece]:
    """Return pieces in random order, until they hold ``budget`` places or none is left."""
    cuts = {lengths: _cuts(lengths, volume) for lengths in set(shapes)}
    firsts = np.cumsum([0, *(prod(cuts[lengths]) for lengths in shapes)])
    pieces: list[Piece] = []
    for number in rng.permutation(firsts[-1]):
        sample = int(np.searchsorted(firsts, number, side="right")) - 1
        counts = cuts[shapes[sample]]
        lengths = tuple(n // k for n, k in zip(shapes[sample], counts, strict=True))
        places = np.unravel_index(number - firsts[sample], counts)
        pieces.append(Piece(sample, tuple(np.multiply(places, lengths).tolist()), lengths))
        if (budget := budget - prod(lengths)) <= 0 and len(pieces) > 1:
            break
    return pieces


def choose_pieces(
    shapes: Sequence[Shape], per_place: int, least_side: int | None, rng: np.random.Generator
) -> tuple[list[Piece], list[Piece]]:
    """Return training and held-out pieces of samples with these lengths.

    Each place holds ``per_place`` target values. Without a ``least_side``, samples stay whole.
    There are no held-out pieces only if the samples cannot make two.
    """
    axes, total = len(shapes[0]), sum(map(prod, shapes))
    volume = np.inf
    if least_side is not None:
        least = max(least_side**axes, 256)
        largest = _LARGEST_PIECE.get(axes, 2**18)
        volume = min(max(least, min(largest, total / _WANTED_PIECES)), (total + 1) // 2)
        volume = np.inf if len(shapes) > 1 and max(map(prod, shapes)) <= 2 * least else volume
    pieces = _draw(shapes, volume, (TRAINING_VALUES + HELD_OUT_VALUES) / per_place, rng)
    sizes = np.cumsum([prod(piece.lengths) for piece in pieces])
    wanted = min(HELD_OUT_VALUES / per_place, HELD_OUT_SHARE * sizes[-1])
    count = min(int(np.searchsorted(sizes, wanted)) + 1, len(pieces) - 1)
    return pieces[count:], pieces[:count]


def in_batches(shapes: Sequence[Shape], per_value: int = 1) -> Iterator[list[int]]:
    """Yield the places of samples that have one shape, and are together worth one call."""
    alike = defaultdict(list)
    for place, shape in enumerate(shapes):
        alike[shape].append(place)
    for shape, places in alike.items():
        count = max(1, BATCH_VALUES // (per_value * prod(shape)))
        for start in range(0, len(places), count):
            yield places[start : start + count]
