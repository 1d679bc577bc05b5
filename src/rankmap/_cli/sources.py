"""From the data that the user names to the samples and arrays that the library takes."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator
from dataclasses import replace

import numpy as np

from rankmap._cli.options import Reading
from rankmap._cli.order import by_columns, is_image, is_matlab, reshaped_by_columns
from rankmap._data.arrays import Array, Shape
from rankmap._data.shapes import describe, same_space, some
from rankmap._data.space import Space
from rankmap._io.dataset import Dataset, pair
from rankmap._io.read import open_data
from rankmap._models.metadata import FitMetadata

_ANY_SIZE = "For images of any size, make a model with 'rankmap fit local'."
_MOST_OBLONG = 4


def spans(count: int, width: int, values: int) -> Iterator[slice]:
    """Split ``count`` samples of ``width`` entries into blocks of about ``values`` entries."""
    height = max(1, values // width)
    return (slice(start, min(start + height, count)) for start in range(0, count, height))


def width_of(data: Dataset) -> int:
    return math.prod(data.values.shape[1:])


def open_samples(source: str, reading: Reading) -> Dataset:
    return open_data(source, samples_last=reading.samples_last)


def for_model(metadata: FitMetadata, space: Space, data: Dataset, reading: Reading) -> Dataset:
    """Return ``data`` matched to one of a model's spaces, or refuse samples of another shape."""
    # Observations have no names or coordinates of their own, but may come with the samples'.
    data = data.in_space(space, metadata.samples if space is metadata.inputs else None)
    shape = tuple(data.values.shape)
    stored = (*shape[1:], shape[0]) if data.samples_last and data.files is None else shape
    is_array = data.columns is None and data.sample_names is None
    is_lone = is_image(stored) == is_image(space.shape) and same_space(stored, space.shape)
    if is_array and is_lone and not same_space(shape[1:], space.shape):  # No axis of samples.
        values = np.moveaxis(np.asarray(data.values), 0, -1 if data.samples_last else 0)
        data = replace(data, values=values[None])
    given = tuple(data.values.shape[1:])
    if not same_space(given, space.shape):
        raise ValueError(
            f"{data.source} has {len(data)} samples of shape {describe(given)}, but the model "
            f"needs samples of shape {describe(space.shape)}. {_advice(data, stored, space.shape)}"
        )
    is_flat = is_array and is_image(space.shape) and not is_image(given)
    if is_flat and reading.flat_order is None and _could_be_one_image(data, space.shape):
        raise ValueError(
            f"{data.source} could be one {describe(stored)} image, but the model takes only "
            f"{describe(space.shape)}. {_ANY_SIZE} If it is {len(data)} flattened samples, add "
            f"--flat-order {'columns' if is_matlab(data.path) else 'rows'}."
        )
    from_matlab = is_matlab(data.path) or ("matlab" in metadata.arguments and is_image(given))
    if by_columns(reading.flat_order, given, space.shape, from_matlab=from_matlab):
        return replace(data, values=reshaped_by_columns(data.values, space.shape))
    return data


def _advice(data: Dataset, stored: Shape, wanted: Shape) -> str:
    if data.files is None and same_space(stored[1:] if data.samples_last else stored[:-1], wanted):
        if data.samples_last:
            return "Leave out --samples-last."
        return "If the samples lie along the last axis, add --samples-last."
    if is_image(wanted) and data.columns is None:
        return _ANY_SIZE
    return "Give it samples like those of the fit."


def _could_be_one_image(data: Dataset, sample_shape: Shape) -> bool:
    """Say whether rows that have the size of a flattened sample may be the rows of a picture."""
    height, width = len(data), width_of(data)
    if height == width or not 1 / _MOST_OBLONG <= height / width <= _MOST_OBLONG:
        return height == width
    # A picture's next row is more alike than its pixels far along the row. In flattened images,
    # those pixels are neighbours.
    rows = np.asarray(data.values[:64], complex).reshape(-1, width)
    lag = width // next(length for length in sample_shape if length > 1)
    down, along = np.diff(rows, axis=0), rows[:, lag:] - rows[:, :-lag]
    return bool(abs(down).sum() * along.size < 0.8 * abs(along).sum() * down.size)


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


def column_names(text: str, columns: Container[str]) -> list[str]:
    """Return the names that ``text`` lists with commas, unless it is one name as a whole."""
    return [text] if text in columns else [name.strip() for name in text.split(",")]


def split_off(table: Dataset, targets: str) -> tuple[Dataset, Dataset]:
    """Return a table without the columns that ``targets`` lists, and those columns."""
    columns = table.space.columns or ()
    names = column_names(targets, columns)
    if unknown := [name for name in names if name not in columns]:
        raise ValueError(
            f"there is no file {targets}, and {table.source} has no column of numbers named "
            f"{some(unknown)}. It has {some(list(columns))}."
            + f" To use text as a target, add --categories {unknown[0]}."
            * (unknown[0] in table.labels)
        )
    if not (rest := [name for name in columns if name not in names]):
        raise ValueError(f"every column of {table.source} is a target. Leave some as inputs.")
    return table.with_columns(rest), table.with_columns(list(dict.fromkeys(names)))
