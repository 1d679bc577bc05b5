"""Samples of any shape and origin, checked once and read as flat blocks of rows."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape
from rankmap._data.indexes import order_of
from rankmap._data.intake import matched, numeric
from rankmap._data.shapes import format_size, same_space
from rankmap._data.space import Space
from rankmap._data.threads import spans

_GAP_ADVICE = (
    'Remove that sample, or fit with missing="fill", which autoencoders, denoisers, inverse maps '
    "and regressions take."
)


class GapError(ValueError):
    """Samples hold NaN, which the caller may be able to fill."""


@dataclass(frozen=True, slots=True)
class Samples:
    """An array with one sample per index of its first axis."""

    values: Any
    label: str
    space: Space
    first: int = 0
    """The number of the first sample, where ``values`` is a piece of a larger array."""
    origin: Any = None
    """The frame, series or field that the samples came as."""
    prepare: Callable[[AnyArray], AnyArray] | None = None
    """Deals with the missing values in flat rows, as they are read."""

    @classmethod
    def of(
        cls,
        values: Any,
        label: str,
        *,
        space: Space | None = None,
        observed: Space | None = None,
        learn: bool = False,
        scalars: bool = False,
    ) -> Samples:
        """Check ``values``, and match the labels of a frame or a field to those of ``space``.

        If that has none, but the values are labelled like the samples of which they are
        observations, they are matched to the ``observed`` space. With ``learn``, categories
        may bring new levels.
        """
        if isinstance(values, Samples):
            return values
        found, origin = None, None
        if type(values) is not np.ndarray:
            values, found, origin = matched(values, label, space, observed, learn=learn)
        values = numeric(values, label)
        shape = tuple(values.shape)
        if len(shape) < (1 if scalars else 2):
            raise ValueError(
                f"{label} has shape {shape}, but samples must lie along the first axis. Reshape "
                f"your data: {label}[None] is one sample, and {label}[:, None] is one feature."
            )
        if 0 in shape:
            what = "sample" if shape[0] == 0 else "feature"
            raise ValueError(
                f"{label} has 0 {what}(s) (shape={shape}) while a minimum of 1 is required."
            )
        found = found._replace(shape=shape[1:], left_out=None) if found else Space(shape[1:])
        return cls(values, label, found, 0, origin)

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def shape(self) -> Shape:
        return self.space.shape

    @property
    def size(self) -> int:
        return math.prod(self.space.shape)

    def expect(self, shape: Shape, owner: str) -> Samples:
        """Return these samples, or refuse them if they are not of ``shape``, flat or not."""
        if same_space(self.shape, shape):
            return self
        one_sample = tuple(self.values.shape) == shape
        role = " as input" * (self.label == "X")  # scikit-learn's checks look for these words.
        raise ValueError(
            f"{self.label} has {format_size(self.shape)} features, but {owner} is expecting "
            f"{format_size(shape)} features{role}. "
            + (f"For one sample, pass {self.label}[None]." if one_sample else "")
            + ("" if one_sample else f"Pass samples of shape {shape} along the first axis.")
        )

    @property
    def is_mostly_zero(self) -> bool:
        """Say whether the samples are sparse enough for sparse products to beat BLAS."""
        is_sparse = self.prepare is None and arrays.is_sparse(self.values)
        return is_sparse and self.values.nnz < 0.04 * len(self) * self.size

    def rows(self, start: int, stop: int, *, sparse: bool = False) -> AnyArray:
        """Return samples as flat rows, in their own type and library, and dense unless asked."""
        if sparse and self.is_mostly_zero:
            return self.values[start:stop]
        rows = self._dense_rows(start, stop)
        return rows if self.prepare is None else self.prepare(rows)

    def _dense_rows(self, start: int, stop: int) -> AnyArray:
        if arrays.is_on_device(self.values):
            block = self.values[start:stop, ...]
            return arrays.namespace(block).reshape(block, (stop - start, self.size))
        block = self.values[start:stop]
        if isinstance(block, np.memmap):
            block = _copy_and_release(block)
        elif arrays.is_sparse(block):
            block = block.toarray()
        return np.asarray(arrays.unmasked(block)).reshape(stop - start, -1)

    def as_classes(self) -> Array | None:
        """Return each sample's one number, or its level of one category, or else None."""
        is_category = len(self.space.categories) == 1 == len(self.space.columns or ())
        if self.size > 1 and not is_category:
            return None
        rows = arrays.to_numpy(self.rows(0, len(self)))
        return rows.argmax(axis=1) if is_category else rows[:, 0]

    def refuse_nonfinite(self, rows: AnyArray, start: int) -> None:
        """Raise an error that names the first infinity among ``rows``, or else the first NaN."""
        rows = arrays.to_numpy(rows)
        if not np.isfinite(rows).all():
            is_gap = not (infinite := np.isinf(rows)).any()
            row, column = divmod(int((np.isnan(rows) if is_gap else infinite).argmax()), self.size)
            index = tuple(map(int, np.unravel_index(column, self.shape or (1,))))
            names = self.space.entry_columns
            entry = repr(names[column]) if names else index if index[1:] else column
            raise (GapError if is_gap else ValueError)(
                f"{self.label} holds {'NaN' if is_gap else 'infinity'} at "
                f"sample {self.first + start + row}, entry {entry}. "
                + (_GAP_ADVICE if is_gap else "Remove that sample or correct the value.")
            )


def _copy_and_release(block: np.memmap[Any, Any]) -> Array:
    # Pages of a memory map count as resident until released. Copy-on-write pages hold the
    # caller's changes, and must stay.
    copy, mapping = np.array(block), getattr(block, "_mmap", None)
    if block.mode != "c" and hasattr(mapping, "madvise"):
        mapping.madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]
    return copy


def _checked_weights(weights: Any, count: int) -> Array:
    values = arrays.to_numpy(weights)
    if values.dtype.kind == "c":
        raise ValueError("sample_weight must be real.")
    values = np.full(count, values, float) if values.ndim == 0 else values.astype(float)
    if values.shape != (count,):
        raise ValueError(
            f"sample_weight has shape {values.shape}, but there are {count} samples. "
            "Give one weight for each."
        )
    if not (valid := np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"sample_weight is {values[valid.argmin()]} at sample {valid.argmin()}. "
            "Weights are frequencies: finite, and zero or more."
        )
    return values


@dataclass(frozen=True)
class Batch:
    """Inputs, with their targets and weights where there are any."""

    sides: tuple[Samples, ...]
    weights: Array | None = None

    @classmethod
    def of(cls, inputs: Samples, targets: Samples | None = None, weights: Any = None) -> Batch:
        sides = tuple(map(_summable, [inputs] if targets is None else [inputs, targets]))
        if targets is not None:
            sides = sides[0], _paired(sides[1], inputs)
        if len(sides[-1]) != len(sides[0]):
            raise ValueError(
                f"{inputs.label} has {len(sides[0])} samples, but {sides[-1].label} has "
                f"{len(sides[-1])}. Give one of each per pair, along the first axis."
            )
        if weights is None:
            return cls(sides)
        weights = cls(sides).in_order(weights, "sample_weight")
        return cls(sides, _checked_weights(weights, len(sides[0])))

    def in_order(self, values: Any, label: str) -> Any:
        """Return a series with one value for each sample in the order of the samples."""
        for side in self.sides:
            if (order := order_of(values, side.origin, label, side.label)) is not None:
                return np.asarray(values)[order]
        return values

    def __len__(self) -> int:
        return len(self.sides[0])

    @property
    def spaces(self) -> tuple[Space, ...]:
        return tuple(side.space for side in self.sides)

    @cached_property
    def inputs(self) -> int:
        return self.sides[0].size

    @cached_property
    def width(self) -> int:
        return sum(side.size for side in self.sides)

    @cached_property
    def dtype(self) -> type:
        return complex if any(arrays.is_complex(side.values) for side in self.sides) else float

    @property
    def is_dask(self) -> bool:
        return any(arrays.is_dask(side.values) for side in self.sides)

    @property
    def is_on_device(self) -> bool:
        return arrays.is_on_device(self.sides[0].values)

    def only(self, rows: Array) -> Batch:
        """Return the batch with every other row given no weight."""
        counts = np.bincount(rows, minlength=len(self)).astype(float)
        return Batch(self.sides, counts if self.weights is None else counts * self.weights)

    def blocks(self, rows: range, height: int, *, sparse: bool = False) -> Iterator[Block]:
        """Yield ``rows`` in blocks, less the samples with no weight. Inputs may stay ``sparse``."""
        for span in spans(rows, height):
            start, stop = span.start, span.stop
            weights = None if self.weights is None else self.weights[start:stop]
            if weights is not None and not weights.any():
                continue
            inputs = arrays.untracked(self.sides[0].rows(start, stop, sparse=sparse))
            parts = [inputs, *(arrays.untracked(side.rows(start, stop)) for side in self.sides[1:])]
            if parts[1:] and arrays.place(parts[1]) != arrays.place(inputs):
                parts[1] = arrays.beside(arrays.to_numpy(parts[1]), inputs)
            if weights is not None and not weights.all():
                used = arrays.beside(np.flatnonzero(weights), parts[0])
                parts = [arrays.namespace(part).take(part, used, axis=0) for part in parts]
                weights = weights[weights > 0]
            yield Block(parts, weights, span)

    def on_host(self, span: range) -> Block:
        """Return rows in NumPy, in the batch's type. Those with no weight become zeros."""
        sides = (arrays.to_numpy(side.rows(span.start, span.stop)) for side in self.sides)
        parts: list[Array] = [np.asarray(rows, self.dtype) for rows in sides]
        weights = None if self.weights is None else self.weights[span.start : span.stop]
        if weights is not None and not weights.all():  # Such a sample may hold anything.
            parts = [np.where(weights[:, None] > 0, part, 0) for part in parts]
        return Block(parts, weights, span)

    def refuse_nonfinite(self, rows: range) -> None:
        """Raise the error for rows whose sums were not finite."""
        for span in spans(rows, max(1, 2**20 // self.width)):
            for side, part in zip(self.sides, self.on_host(span).parts, strict=True):
                side.refuse_nonfinite(part, span.start)
        raise ValueError("the samples' squares overflow double precision. Scale them down.")


@dataclass(frozen=True, slots=True)
class Block:
    parts: list[AnyArray]
    weights: Array | None
    span: range

    def __len__(self) -> int:
        return int(self.parts[0].shape[0])

    @property
    def counts(self) -> Array:
        """Each row's weight, which is one if none were given."""
        return np.ones(len(self)) if self.weights is None else self.weights

    def joined(self) -> tuple[Array, Array]:
        """Return NumPy's rows with inputs and targets side by side, and a weight for each."""
        return np.hstack(self.parts), self.counts

    def without_left_out(self, batch: Batch) -> Block:
        """Return the block less the columns that its ``batch`` leaves out."""
        parts = list(self.parts)
        for index, (part, side) in enumerate(zip(self.parts, batch.sides, strict=True)):
            if side.space.left_out:
                columns = arrays.beside(np.flatnonzero(side.space.present), part)
                parts[index] = arrays.namespace(part).take(part, columns, axis=1)
        return Block(parts, self.weights, self.span)

    def on_host(self, rows: slice = slice(None)) -> list[Array]:
        """Return some of the rows, or all, as NumPy arrays or sparse ones."""
        rows = slice(*rows.indices(len(self)))
        return [
            part[rows] if arrays.is_sparse(part) else arrays.to_numpy(part[rows, ...])
            for part in self.parts
        ]


def _summable(samples: Samples) -> Samples:
    """Return the samples with a known length, and where there is double precision."""
    if not arrays.has_double(samples.values):
        return replace(samples, values=arrays.to_numpy(samples.values))
    if not arrays.is_dask(samples.values) or not math.isnan(samples.values.shape[0]):
        return samples
    return replace(samples, values=samples.values.copy().compute_chunk_sizes())


def _paired(targets: Samples, inputs: Samples) -> Samples:
    order = order_of(targets.origin, inputs.origin, targets.label, inputs.label)
    if order is None:
        return targets
    return replace(targets, values=targets.values[order], origin=inputs.origin)
