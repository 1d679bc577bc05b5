"""The samples that a figure shows, from a model and the user's arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array
from rankmap._data.samples import Batch, Samples, Space
from rankmap._models import LearnedOperator, LowRankMap
from rankmap.plot._view import Group, Row, grouped

SEED = 718_281_828
"""Of simulated noise. A common seed would repeat the numbers that made synthetic samples."""


def as_map(model: Any) -> LowRankMap:
    fitted = model.map_ if hasattr(type(model), "map_") else model
    if not isinstance(fitted, LowRankMap):
        raise TypeError(
            f"model is of type {type(model).__name__}, but must be a fitted rankmap estimator or "
            "a map from rankmap.load."
        )
    return fitted


def checked_count(count: Any) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"count is {count!r}, but must be a positive integer.")
    return int(count)


def read(samples: Samples, start: int, stop: int) -> Array:
    """Return samples in their own shape, as NumPy floating-point numbers."""
    rows = arrays.to_numpy(samples.rows(start, min(stop, len(samples))))
    return rows.astype(np.result_type(rows, float), copy=False).reshape(-1, *samples.shape)


def read_finite(samples: Samples, start: int, stop: int, space: Space) -> Array:
    values = read(samples, start, stop)
    samples.refuse_nonfinite(values.reshape(len(values), -1), start)
    return values.reshape(-1, *space.shape)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Inputs and targets, given or simulated from clean samples."""

    model: LowRankMap
    batch: Batch

    @classmethod
    def of(cls, model: LowRankMap, X: Any, y: Any) -> Pairs:
        return cls(model, model._held_out(X, y))

    def __len__(self) -> int:
        return len(self.batch)

    @property
    def is_simulated(self) -> bool:
        return len(self.batch.sides) == 1

    def blocks(self, height: int) -> Iterator[tuple[Array, Array]]:
        metadata, rng = self.model._metadata, np.random.default_rng(SEED)
        spaces = (metadata.samples,) if self.is_simulated else (metadata.inputs, metadata.outputs)
        for start in range(0, len(self), height):
            sides = [
                read_finite(side, start, start + height, space)
                for side, space in zip(self.batch.sides, spaces, strict=True)
            ]
            inputs, targets = self.model.simulate(*sides, seed=rng) if self.is_simulated else sides
            yield inputs, targets

    def head(self, count: int) -> tuple[Array, Array]:
        return next(self.blocks(count))


@dataclass(frozen=True, eq=False)
class Cases:
    """A few inputs and their targets."""

    inputs: Row | None
    """None for an autoencoder, whose inputs are its targets."""
    truth: Row

    @classmethod
    def first(cls, model: LowRankMap, X: Any, y: Any, count: int) -> Cases:
        named = model.input_names or model.output_names
        inputs, targets = Pairs.of(model, X, y).head(max(checked_count(count), 256 if named else 1))
        given = Row("input", inputs[:count], model.input_names, population=inputs)
        truth = Row("truth", targets[:count], model.output_names, population=targets)
        return cls.of(given, truth)

    @classmethod
    def of(cls, inputs: Row, truth: Row) -> Cases:
        return cls(None if np.array_equal(inputs.values, truth.values) else inputs, truth)

    @property
    def input_values(self) -> Array:
        return (self.inputs or self.truth).values

    def rows(self, outputs: Array) -> list[Row]:
        """Return the truth, the input, the output and its error."""
        truth = self.truth
        return [
            truth,
            *([self.inputs] if self.inputs else []),
            Row("output", outputs, truth.names),
            Row("error", outputs - truth.values, truth.names, signed=True),
        ]

    def groups(self, outputs: Array) -> list[Group]:
        return grouped(self.rows(outputs), alike=["output"])


def predict_at(model: LowRankMap, inputs: Array, rank: int) -> Array:
    """Return the outputs at a lower rank, which may be zero, without building that map."""
    if rank == model.rank:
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
    spaces = model._metadata.inputs, model._metadata.outputs
    for (label, vectors), space in zip(sides.items(), spaces, strict=True):
        flat = vectors[:count].reshape(count, -1)
        scaled = flat / abs(flat).max(axis=1, keepdims=True)
        rows.append(Row(label, scaled.reshape(count, *space.shape), space.names, signed=True))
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
