"""The samples that a figure shows, from a model and the user's arrays."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from rankmap._data.arrays import Array
from rankmap._data.left_out import marked
from rankmap._models import LearnedOperator, LowRankMap
from rankmap.plot._pairs import AnySizePairs, Pairs, pairs_of, spaces_of
from rankmap.plot._view import Group, Row, grouped
from rankmap.plot._windows import detail, richest_window, window_sides


def checked_count(count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"count is {count!r}, but must be a positive integer.")
    return int(count)


@dataclass(frozen=True, eq=False)
class Cases:
    """A few inputs and their targets."""

    inputs: Row | None
    """None where they are the targets, or cannot be cropped like them."""
    truth: Row

    @classmethod
    def first(cls, pairs: Pairs, count: int) -> Cases:
        spaces = spaces_of(pairs.model)
        height = max(checked_count(count), 256 if any(space.names for space in spaces) else 1)
        inputs, targets = next(pairs.blocks(height))
        given = Row.of("input", inputs[:count], spaces[0], population=inputs)
        return cls.of(given, Row.of("truth", targets[:count], spaces[1], population=targets))

    @classmethod
    def of(cls, inputs: Row, truth: Row) -> Cases:
        return cls(
            None if np.array_equal(inputs.values, truth.values, equal_nan=True) else inputs, truth
        )

    @property
    def input_values(self) -> Array:
        return (self.inputs or self.truth).values

    def rows(self, outputs: Array) -> list[Row]:
        """Return the truth, the input, the output and its error."""
        truth = self.truth
        return [
            truth,
            *([self.inputs] if self.inputs else []),
            truth._replace(label="output", values=outputs),
            truth._replace(label="error", values=outputs - truth.values, signed=True),
        ]

    def groups(self, outputs: Array) -> list[Group]:
        return grouped(self.rows(outputs), alike=["output"])


class Predictions(NamedTuple):
    cases: Cases
    outputs: Array
    bars: Array


def first_predictions(model: Any, X: Any, y: Any, count: int) -> Predictions:
    """Predict the first samples. Those of any size are cropped to where they have most detail."""
    pairs = pairs_of(model, X, y)
    if isinstance(pairs, AnySizePairs):
        return _cropped_predictions(pairs, checked_count(count))
    cases = Cases.first(pairs, count)
    return Predictions(cases, *pairs.model.predict(cases.input_values, return_std=True))


def _cropped_predictions(pairs: AnySizePairs, count: int) -> Predictions:
    model, samples = pairs.model, list(islice(pairs.blocks(1), count))
    shapes = [targets.shape[1 : 1 + model.axes] for _, targets in samples]
    sides, crops = window_sides(tuple(np.min(shapes, axis=0))), []
    are_alike = all(inputs.shape == targets.shape for inputs, targets in samples)
    for inputs, targets in samples:
        outputs, bars = model.predict(inputs, return_std=True)
        window = richest_window(detail(targets[0], len(sides)), sides)
        parts = inputs if are_alike else targets, targets, outputs, bars
        crops.append([part[0][window].copy() for part in parts])
    inputs, targets, outputs, bars = map(np.stack, zip(*crops, strict=True))
    return Predictions(Cases.of(Row("input", inputs), Row("truth", targets)), outputs, bars)


def predict_at(model: LowRankMap, inputs: Array, rank: int) -> Array:
    """Return the outputs at a lower rank, which may be zero, without building that map."""
    if rank == model.rank:  # All that the map does, whatever it adds to its low-rank part.
        return model.predict(inputs)
    codes = model.transform(inputs)
    codes[:, rank:] = 0
    return model.inverse_transform(codes)


def mode_rows(model: LowRankMap, count: int) -> list[Row]:
    """Return the leading modes on both sides, each scaled to a largest magnitude of one."""
    if not model.rank:
        raise ValueError("the map has rank 0, so it has no modes: its output is a constant.")
    count = min(count, model.rank)
    if isinstance(model, LearnedOperator):
        sides = {"image vectors": model.image_vectors, "data vectors": model.data_vectors}
    else:
        sides = {"encoder": model.encoder.T, "decoder": model.decoder}
    rows = []
    for (label, vectors), space in zip(sides.items(), spaces_of(model), strict=True):
        flat = np.asarray(vectors[:count]).reshape(count, -1)
        scaled = marked(flat / np.nanmax(abs(flat), axis=1, keepdims=True), space.left_out)
        rows.append(Row.of(label, scaled.reshape(count, *space.shape), space, signed=True))
    return rows


def spread_ranks(rank: int, count: int) -> list[int]:
    """Return up to ``count`` ranks from 0 to ``rank``, closest where the output changes most.

    >>> spread_ranks(3, 10), spread_ranks(100, 6)
    ([0, 1, 2, 3], [0, 1, 3, 10, 32, 100])
    """
    if rank < count:
        return list(range(rank + 1))
    ranks = [0, 1]
    for left in range(count - 2, 0, -1):
        ranks.append(max(ranks[-1] + 1, round(ranks[-1] * (rank / ranks[-1]) ** (1 / left))))
    return ranks
