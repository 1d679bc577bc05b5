"""A model and its test samples, read in blocks of inputs and targets."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import Array, Shape
from rankmap._data.left_out import marked
from rankmap._data.memory import require_memory
from rankmap._data.samples import Batch, Samples
from rankmap._data.shapes import describe
from rankmap._data.space import Space
from rankmap._models import LowRankMap
from rankmap._models.local_samples import Collection
from rankmap._models.protocol import AnySizeModel
from rankmap.plot._view import axis_names

SEED = 718_281_828
"""Of simulated noise. A common seed would repeat the numbers that made synthetic samples."""
_BLOCK_VALUES = 2**22
_BLOCK_SAMPLES = 1024
_BYTES_PER_VALUE = 48  # The input, the target, the outputs of each method, and their errors.

Reader: TypeAlias = Callable[[int, Array], Array]
"""Returns the samples from one number on, given their targets. They may have the same gaps."""


def as_model(model: Any) -> LowRankMap | AnySizeModel:
    fitted = model.map_ if hasattr(type(model), "map_") else model
    if not hasattr(fitted, "can_simulate"):
        raise TypeError(
            f"model is of type {type(model).__name__}, but must be a fitted rankmap estimator or "
            "a map from rankmap.load."
        )
    return fitted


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


def _read_known(samples: Samples, start: int, stop: int, space: Space, gaps: Any) -> Array:
    """Return samples of ``space``, which may be NaN only where it leaves out, or at ``gaps``."""
    rows = read(replace(samples, prepare=None), start, stop).reshape(-1, space.size)
    if not np.isfinite(rows.sum()):
        allowed = gaps | (space.left_out.mask if space.left_out else False)
        samples.refuse_nonfinite(np.where(np.isnan(rows) & allowed, 0, rows), start)
    return marked(rows, space.left_out).reshape(-1, *space.shape)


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
        fills = self.model.parameters.get("missing") == "fill"
        for start in range(0, len(self), height):
            sides = [
                _read_known(side, start, start + height, space, fills)
                for side, space in zip(self.batch.sides, spaces, strict=True)
            ]
            inputs, targets = self.model.simulate(*sides, seed=rng) if self.is_simulated else sides
            yield inputs, targets

    def reader(self, values: Any, label: str, *, like_inputs: bool) -> Reader:
        """Return a reader of one more array, with an output or an input for each pair."""
        space = self.model._metadata.inputs if like_inputs else self.model._metadata.outputs
        samples = Batch.of(self.batch.sides[0], self.model._samples(values, space, label)).sides[1]

        def read_beside(start: int, targets: Array) -> Array:
            gaps = np.isnan(targets).reshape(len(targets), -1)
            return _read_known(samples, start, start + len(targets), space, gaps)

        return read_beside


@dataclass(frozen=True, eq=False)
class AnySizePairs:
    """The test samples of a model that takes samples of any size."""

    model: AnySizeModel
    sides: tuple[Collection, ...]

    @classmethod
    def of(cls, model: AnySizeModel, X: Any, y: Any) -> AnySizePairs:
        first = Collection.of(X, "X")
        if y is None:
            return cls(model, (first,))
        pairs = cls(model, (first, _one_each(y, "y", len(first))))
        pairs._require_sizes(pairs.sides[1])
        return pairs

    def __len__(self) -> int:
        return len(self.sides[0])

    @property
    def is_simulated(self) -> bool:
        return len(self.sides) == 1

    def _require_sizes(self, samples: Collection) -> None:
        """Refuse samples that differ from the outputs by more than the rounding of a size."""
        slack = self.model.summary()["factors"]
        for at, (given, found) in enumerate(zip(self.sides[0].shapes, samples.shapes, strict=True)):
            made = given if self.is_simulated else self.model.output_shape(given)
            lengths = zip(made, found, [*slack, 1], strict=False)
            if len(made) != len(found) or any(abs(a - b) >= most for a, b, most in lengths):
                raise ValueError(
                    f"sample {at} of {samples.label} is {describe(found)}, but the map's output "
                    f"for it is {describe(made)}. Give one of that size for each input, in order."
                )

    def blocks(self, height: int = _BLOCK_SAMPLES) -> Iterator[tuple[Array, Array]]:
        """Yield up to ``height`` inputs and targets at a time, all of one size."""
        rng = np.random.default_rng(SEED)
        shapes = zip(*(side.shapes for side in self.sides), strict=True)
        for (*_, shape), run in groupby(enumerate(shapes), key=lambda numbered: numbered[1]):
            places, size = [at for at, _ in run], math.prod(shape)
            require_memory(_BYTES_PER_VALUE * size, f"sample {places[0]}", "Test on a part of it.")
            step = int(np.clip(_BLOCK_VALUES // 4 // size, 1, height))
            for start in range(0, len(places), step):
                sides = [_floats(side.stack(places[start : start + step])) for side in self.sides]
                if self.is_simulated:
                    yield self.model.simulate(*sides, seed=rng)
                else:
                    yield sides[0], trimmed(sides[1], self.model.output_shape(sides[0].shape[1:]))

    def reader(self, values: Any, label: str) -> Reader:
        """Return a reader of one more collection, with an output for each pair."""
        self._require_sizes(samples := _one_each(values, label, len(self)))
        return lambda start, targets: _floats(samples.stack([*range(start, start + len(targets))]))


def _one_each(values: Any, label: str, count: int) -> Collection:
    if len(samples := Collection.of(values, label)) != count:
        raise ValueError(
            f"X has {count} samples, but {label} has {len(samples)}. Give one of each."
        )
    return samples


def _floats(values: Array) -> Array:
    return values.astype(np.result_type(values, np.float32), copy=False)


def trimmed(samples: Array, shape: Shape) -> Array:
    """Cut off the last values where an enlargement does not come out at the size of its target."""
    return samples[:, *map(slice, shape)]


def pairs_of(model: Any, X: Any, y: Any) -> Pairs | AnySizePairs:
    fitted = as_model(model)
    if isinstance(fitted, LowRankMap):
        return Pairs.of(fitted, X, y)
    return AnySizePairs.of(fitted, X, y)
