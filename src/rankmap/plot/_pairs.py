"""A model and its test samples, read in blocks of inputs and targets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array
from rankmap._data.memory import require_memory
from rankmap._data.samples import Batch, Samples
from rankmap._data.space import Space
from rankmap._models import LowRankMap
from rankmap._models.protocol import Model
from rankmap.plot._view import axis_names

SEED = 718_281_828
"""Of simulated noise. A common seed would repeat the numbers that made synthetic samples."""
_BLOCK_VALUES = 2**22
_BLOCK_SAMPLES = 1024
_BYTES_PER_VALUE = 48  # The input, the target, the outputs of each method, and their errors.

Reader: TypeAlias = Callable[[int, int], Array]
"""Returns the samples from one number up to another, in their own shape."""


def as_model(model: Any) -> Model:
    fitted = model.map_ if hasattr(type(model), "map_") else model
    if not hasattr(fitted, "can_simulate"):
        raise TypeError(
            f"model is of type {type(model).__name__}, but must be a fitted rankmap estimator or "
            "a map from rankmap.load."
        )
    return fitted  # type: ignore[no-any-return]


def as_map(model: Any) -> LowRankMap:
    """Return a model that is one matrix, and so has ranks, modes and a spectrum."""
    if not isinstance(fitted := as_model(model), LowRankMap):
        raise TypeError(
            f"this figure shows one matrix, but a {fitted.kind} map is made of many. Draw it with "
            "plot.predictions, plot.error_bars or plot.parity, or write a rankmap.report."
        )
    return fitted


def spaces_of(model: LowRankMap) -> tuple[Space, Space]:
    """Return the spaces of the inputs and of the outputs, with the names to draw them by."""
    inputs, outputs = model._metadata.inputs, model._metadata.outputs
    return inputs._replace(names=axis_names(inputs)), outputs._replace(names=axis_names(outputs))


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
    """The test samples of a map between two fixed spaces: pairs, or clean samples to observe."""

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

    def blocks(self, height: int = _BLOCK_SAMPLES) -> Iterator[tuple[Array, Array]]:
        """Yield up to ``height`` inputs and targets at a time."""
        metadata, rng = self.model._metadata, np.random.default_rng(SEED)
        spaces = (metadata.samples,) if self.is_simulated else (metadata.inputs, metadata.outputs)
        width = metadata.inputs.size + metadata.outputs.size
        height = int(np.clip(_BLOCK_VALUES // width, 1, height))
        for start in range(0, len(self), height):
            sides = [
                read_finite(side, start, start + height, space)
                for side, space in zip(self.batch.sides, spaces, strict=True)
            ]
            inputs, targets = self.model.simulate(*sides, seed=rng) if self.is_simulated else sides
            yield inputs, targets

    def reader(self, values: Any, label: str, *, like_inputs: bool) -> Reader:
        """Return a reader of one more array, with an output or an input for each pair."""
        space = self.model._metadata.inputs if like_inputs else self.model._metadata.outputs
        samples = Batch.of(self.batch.sides[0], self.model._samples(values, space, label)).sides[1]
        return lambda start, stop: read_finite(samples, start, stop, space)


@dataclass(frozen=True, eq=False)
class AnySizePairs:
    """The test samples of a model that takes samples of any size."""

    model: Model
    sides: tuple[Sequence[Any], ...]

    @classmethod
    def of(cls, model: Model, X: Any, y: Any) -> AnySizePairs:
        if y is None and not model.can_simulate:
            raise ValueError(
                "this map cannot make observations from clean samples, so it needs the targets as "
                "well as the inputs."
            )
        first = _sequence(X, "X")
        return cls(model, (first,) if y is None else (first, _sequence(y, "y", len(first))))

    def __len__(self) -> int:
        return len(self.sides[0])

    @property
    def is_simulated(self) -> bool:
        return len(self.sides) == 1

    def blocks(self, height: int = _BLOCK_SAMPLES) -> Iterator[tuple[Array, Array]]:
        """Yield up to ``height`` inputs and targets at a time, all of one size."""
        rng = np.random.default_rng(SEED)
        samples = (
            [_sample(side, label, at) for side, label in zip(self.sides, "Xy", strict=False)]
            for at in range(len(self))
        )

        def block_of(numbered: tuple[int, list[Array]]) -> object:
            at, sides = numbered
            most = np.clip(_BLOCK_VALUES // 4 // sides[-1].size, 1, height)
            return at // most, [side.shape for side in sides]

        for _, run in groupby(enumerate(samples), block_of):
            sides = [np.stack(side) for side in zip(*(each for _, each in run), strict=True)]
            inputs, targets = self.model.simulate(*sides, seed=rng) if self.is_simulated else sides
            yield inputs, targets

    def reader(self, values: Any, label: str) -> Reader:
        """Return a reader of one more sequence, which has a sample for each pair."""
        samples = _sequence(values, label, len(self))

        def read_run(start: int, stop: int) -> Array:
            run = [_sample(samples, label, at) for at in range(start, stop)]
            if len({sample.shape for sample in run}) > 1:
                raise ValueError(
                    f"samples {start} to {stop - 1} of {label} differ in size, but their targets "
                    "do not. Give each the size of its target."
                )
            return np.stack(run)

        return read_run


def _sequence(values: Any, label: str, count: int | None = None) -> Sequence[Any]:
    if hasattr(values, "columns") or not hasattr(values, "__len__"):
        values = Samples.of(values, label).values
    if not len(values):
        raise ValueError(f"{label} has no samples. Give at least one.")
    if count not in (None, len(values)):
        raise ValueError(
            f"X has {count} samples, but {label} has {len(values)}. Give one of each per pair."
        )
    return values  # type: ignore[no-any-return]


def _sample(samples: Sequence[Any], label: str, at: int) -> Array:
    sample = samples[at]
    size = np.prod(getattr(sample, "shape", ()))
    require_memory(_BYTES_PER_VALUE * size, f"testing on sample {at}", "Test on a part of it.")
    sample = arrays.to_numpy(sample)
    Samples(sample[None], label, sample.shape, first=at).refuse_nonfinite(sample.reshape(1, -1), 0)
    return sample.astype(np.result_type(sample, np.float32), copy=False)


def pairs_of(model: Any, X: Any, y: Any) -> Pairs | AnySizePairs:
    fitted = as_model(model)
    if isinstance(fitted, LowRankMap):
        return Pairs.of(fitted, X, y)
    return AnySizePairs.of(fitted, X, y)
