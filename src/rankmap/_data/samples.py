"""Samples of any shape and origin, checked once and read as flat blocks of rows."""

from __future__ import annotations

import math
import mmap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rankmap._data import arrays
from rankmap._data.arrays import AnyArray, Array, Shape

Names: TypeAlias = tuple[str, ...] | None


class Space(NamedTuple):
    """Where the samples of one side live."""

    shape: Shape
    names: Names = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @classmethod
    def from_json(cls, shape: list[int], names: list[str] | None) -> Space:
        return cls(tuple(shape), None if names is None else tuple(names))


def describe(shape: Shape) -> str:
    """Return the size of one sample, for messages.

    >>> describe((32, 32)), describe((5,))
    ('1024 (32×32)', '5')
    """
    size = math.prod(shape)
    return f"{size} ({'×'.join(map(str, shape))})" if len(shape) > 1 else str(size)


def same_space(first: Shape, second: Shape) -> bool:
    """Say whether two shapes are equal, or one is the other flattened."""
    flat = min(len(first), len(second)) <= 1
    return first == second or (flat and math.prod(first) == math.prod(second))


def column_names(values: object) -> Names:
    """Return a DataFrame's column names, unless they are pandas' default numbering."""
    if not arrays.is_frame(values):
        return None
    columns = list(values.columns)  # type: ignore[attr-defined]
    return None if columns == list(range(len(columns))) else tuple(map(str, columns))


def positions(found: tuple[str, ...], wanted: tuple[str, ...], label: str) -> list[int]:
    """Return where each wanted name is among those found."""
    position = {name: index for index, name in enumerate(found)}
    if missing := [name for name in wanted if name not in position]:
        raise ValueError(
            f"{label} lacks {len(missing)} of the fit's columns: {', '.join(missing[:5])}. "
            "Rename the columns, or pass a plain array to match them by position."
        )
    if len(position) < len(found) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{label} cannot be matched by name, since names repeat. Rename them.")
    return [position[name] for name in wanted]


def _as_array(values: Any, label: str) -> Array:
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{label} holds samples of unequal shapes. Crop or pad them.") from None
    if array.dtype.kind != "O" or not arrays.is_frame(values):
        return array
    columns = []
    for name, column in values.items():
        try:
            dtype = {"c": complex, "M": None, "m": None}.get(column.dtype.kind, float)
            numbers = column.to_numpy(dtype, na_value=np.nan)
            columns.append(numbers.astype(np.result_type(numbers, float)))
        except (TypeError, ValueError):
            message = f"{label} must hold only numbers, but column {name!r} does not. Drop it."
            raise ValueError(message) from None
    return np.stack(columns, axis=1)


def _numeric(values: Any, label: str) -> Any:
    """Return an array, or an object that yields arrays when sliced, that holds numbers."""
    if (type(values) is np.ndarray and values.dtype.kind in "biufc") or arrays.is_on_device(values):
        return values
    if arrays.is_sparse(values):
        return values.tocsr()
    if type(values) is not np.ndarray and isinstance(values, np.ma.MaskedArray):  # Missing values.
        values = np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)
    is_lazy = isinstance(getattr(values, "dtype", None), np.dtype) and not hasattr(values, "iloc")
    if not is_lazy or values.dtype.kind == "O" or isinstance(values, np.matrix):
        values = _as_array(values, label)
    if values.dtype.kind == "O":
        try:
            return values.astype(float)
        except (TypeError, ValueError) as error:
            message = f"{label} must hold only numbers ({error}). Drop or convert the rest."
            raise type(error)(message) from None
    if values.dtype.kind not in "biufc":
        raise ValueError(f"{label} must hold numbers, not {values.dtype}. Convert it first.")
    return values


@dataclass(frozen=True, slots=True)
class Samples:
    """An array with one sample per index of its first axis."""

    values: Any
    label: str
    shape: Shape
    names: Names = None
    first: int = 0
    """The number of the first sample, where ``values`` is a piece of a larger array."""

    @classmethod
    def of(cls, values: Any, label: str, *, names: Names = None, scalars: bool = False) -> Samples:
        """Check ``values``. A DataFrame's columns are put in the order of ``names``."""
        if isinstance(values, Samples):
            return values
        found = column_names(values)
        if found and names and found != names:
            values, found = values.iloc[:, positions(found, names, label)], names
        values = _numeric(values, label)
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
        return cls(values, label, shape[1:], found)

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def space(self) -> Space:
        return Space(self.shape, self.names)

    def expect(self, shape: Shape, owner: str) -> Samples:
        """Return these samples, or refuse them if they are not of ``shape``, flat or not."""
        if same_space(self.shape, shape):
            return self
        one_sample = tuple(self.values.shape) == shape
        role = " as input" * (self.label == "X")  # scikit-learn's checks look for these words.
        raise ValueError(
            f"{self.label} has {describe(self.shape)} features, but {owner} is expecting "
            f"{describe(shape)} features{role}. "
            + (f"For one sample, pass {self.label}[None]." if one_sample else "")
            + ("" if one_sample else f"Pass samples of shape {shape} along the first axis.")
        )

    @property
    def is_mostly_zero(self) -> bool:
        """Say whether the samples are sparse enough for sparse products to beat BLAS."""
        return arrays.is_sparse(self.values) and self.values.nnz < 0.04 * len(self) * self.size

    def rows(self, start: int, stop: int, *, sparse: bool = False) -> AnyArray:
        """Return samples as flat rows, in their own type and library, and dense unless asked."""
        if sparse and self.is_mostly_zero:
            return self.values[start:stop]
        if arrays.is_on_device(self.values):
            block = self.values[start:stop, ...]
            return arrays.namespace(block).reshape(block, (stop - start, self.size))
        block = self.values[start:stop]
        if isinstance(block, np.memmap):
            block = _copy_and_release(block)
        elif arrays.is_sparse(block):
            block = block.toarray()
        return np.asarray(block).reshape(stop - start, self.size)

    def refuse_nonfinite(self, rows: AnyArray, start: int) -> None:
        """Raise an error that names the first NaN or infinity among ``rows``, if there is one."""
        rows = arrays.to_numpy(rows)
        if not (finite := np.isfinite(rows)).all():
            row, column = divmod(int(finite.argmin()), self.size)
            index = tuple(map(int, np.unravel_index(column, self.shape or (1,))))
            entry = repr(self.names[column]) if self.names else index if index[1:] else column
            raise ValueError(
                f"{self.label} holds {'NaN' if np.isnan(rows[row, column]) else 'infinity'} at "
                f"sample {self.first + start + row}, entry {entry}. "
                "Remove that sample or fill in the value."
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
        sides = tuple(map(_of_known_length, [inputs] if targets is None else [inputs, targets]))
        if len(sides[-1]) != len(sides[0]):
            raise ValueError(
                f"{inputs.label} has {len(sides[0])} samples, but {sides[-1].label} has "
                f"{len(sides[-1])}. Give one of each per pair, along the first axis."
            )
        return cls(sides, None if weights is None else _checked_weights(weights, len(sides[0])))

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
        for start in range(rows.start, rows.stop, height):
            stop = min(start + height, rows.stop)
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
            yield Block(parts, weights, range(start, stop))

    def refuse_nonfinite(self, rows: range) -> None:
        """Raise the error for rows whose sums were not finite."""
        height = max(1, 2**20 // self.width)
        for start in range(rows.start, rows.stop, height):
            for side in self.sides:
                side.refuse_nonfinite(side.rows(start, min(start + height, rows.stop)), start)
        raise ValueError("the samples' squares overflow double precision. Scale them down.")


@dataclass(frozen=True, slots=True)
class Block:
    parts: list[AnyArray]
    weights: Array | None
    span: range

    def __len__(self) -> int:
        return int(self.parts[0].shape[0])

    def on_host(self, height: int | None = None) -> list[Array]:
        """Return the first ``height`` rows, or all, as NumPy arrays."""
        stop = min(height or len(self), len(self))
        return [arrays.to_numpy(part[:stop, ...]) for part in self.parts]


def _of_known_length(samples: Samples) -> Samples:
    if not arrays.is_dask(samples.values) or not math.isnan(samples.values.shape[0]):
        return samples
    return replace(samples, values=samples.values.copy().compute_chunk_sizes())
