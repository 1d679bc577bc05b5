"""From the data that the user names to the samples and arrays that the library takes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rankmap._cli.cautions import warn_of_column_order
from rankmap._data.arrays import Array
from rankmap._data.samples import Names, Samples, Space, same_space
from rankmap._io.dataset import Dataset, pair
from rankmap._io.errors import describe, some
from rankmap._io.read import open_data


def as_samples(data: Dataset, values: Any = None, first: int = 0) -> Samples:
    """Return ``data``, or its block ``values``, such that errors name its file, row and column."""
    values = data.values if values is None else values
    return Samples(values, data.source, tuple(data.values.shape[1:]), data.columns, first)


def spans(count: int, width: int, values: int) -> Iterator[slice]:
    """Split ``count`` samples of ``width`` entries into blocks of about ``values`` entries."""
    height = max(1, values // width)
    return (slice(start, min(start + height, count)) for start in range(0, count, height))


def width_of(data: Dataset) -> int:
    return math.prod(data.values.shape[1:])


def open_for(space: Space, source: str, samples_last: bool, others: Names = None) -> Dataset:
    """Open samples of one of a model's spaces."""
    return in_space(space, open_data(source, samples_last=samples_last), others)


def in_space(space: Space, data: Dataset, others: Names = None) -> Dataset:
    """Return ``data`` with its columns in the model's order, or refuse samples of another shape.

    If the space has no names, columns that are named like ``others`` are put in that order.
    """
    samples_last = data.samples_last
    named_alike = set(data.columns or ()) == set(others or ())
    data = data.with_columns(space.names or (others if named_alike else None))
    shape = tuple(data.values.shape)
    if same_space(shape[1:], space.shape):
        if shape[1:] != space.shape:
            warn_of_column_order(data.path, max(shape[1:], space.shape, key=len))
        return data
    stored = (*shape[1:], shape[0]) if samples_last else shape
    is_array = data.columns is None and data.sample_names is None
    if is_array and stored == space.shape:  # One sample, saved with no axis of samples.
        values = np.asarray(data.values)
        return replace(data, values=(np.moveaxis(values, 0, -1) if samples_last else values)[None])
    advice = "Give it samples like those of the fit."
    if data.files is None and same_space(stored[1:] if samples_last else stored[:-1], space.shape):
        advice = (
            "Leave out --samples-last."
            if samples_last
            else "If the samples lie along the last axis, add --samples-last."
        )
    raise ValueError(
        f"{data.source} has {len(data)} samples of shape {describe(shape[1:])}, but the model "
        f"needs samples of shape {describe(space.shape)}. {advice}"
    )


def one_per_sample(source: str, samples: Dataset) -> Array:
    """Read a row or column of numbers, in the order of ``samples``."""
    data = open_data(source)
    if len(data) == 1 < len(samples):
        data = open_data(source, samples_last=True)
    if width_of(data) != 1 or len(data) != len(samples):
        raise ValueError(
            f"{source} holds {describe(data.values.shape)} values, but must hold one for each of "
            f"the {len(samples)} samples in {samples.source}."
        )
    return np.asarray(pair(samples, data)[1].values).ravel()


def one_per_entry(source: str, names: Names) -> Array:
    """Read an array that is shaped like one sample. A one-row table is matched to ``names``."""
    data = open_data(source)
    values = np.asarray(data.with_columns(names).values[0] if len(data) == 1 else data.values)
    return values.reshape(()) if values.size == 1 else values


def split_off(table: Dataset, targets: str) -> tuple[Dataset, Dataset]:
    """Return a table without the columns that ``targets`` lists, and those columns."""
    columns = table.columns or ()
    names = [targets] if targets in columns else [name.strip() for name in targets.split(",")]
    if unknown := [name for name in names if name not in columns]:
        raise ValueError(
            f"there is no file {targets}, and {table.source} has no column of numbers named "
            f"{some(unknown)}. It has {some(list(columns))}."
        )
    if not (rest := [name for name in columns if name not in names]):
        raise ValueError(f"every column of {table.source} is a target. Leave some as inputs.")
    return table.with_columns(rest), table.with_columns(list(dict.fromkeys(names)))
