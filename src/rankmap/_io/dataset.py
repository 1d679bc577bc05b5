"""Samples together with the names that their file gave them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from dataclasses import field as option
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from rankmap._data import fields
from rankmap._data.arrays import Array
from rankmap._data.categories import Categories, Coded, encoded, level_name
from rankmap._data.grids import Alignment, Grid
from rankmap._data.indexes import labels_of, row_index
from rankmap._data.matching import Labels, find, positions, row_order
from rankmap._data.samples import Samples
from rankmap._data.shapes import describe, some
from rankmap._data.space import Space
from rankmap._io.lazy import LazyArray, reordered

_NO_LEVEL = frozenset({"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"})


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples along the first axis, with their names.

    Attributes
    ----------
    values : ndarray or LazyArray
        The numbers. ``values[start:stop]`` is always a NumPy array.
    columns : tuple of str, or None
        The names of a table's columns of numbers.
    labels : mapping of str to tuple of str
        A table's other columns (IDs, dates, text) by name, as typed. Empty if it has none.
    files : tuple of str, or None
        The name of each sample's image file, relative to ``path``.
    source : str
        How the user named the data, for messages.
    path : Path or None
        The file that was read, or the folder that holds ``files``.
    samples_last : bool
        Whether the file was read with its samples along the last axis.
    passed_over : tuple of str
        What a table's reader left out, and why, such as ``"rows 1-2 (above the table)"``.
    empty_columns : tuple of str
        A table's named columns that hold nothing, and so are not among ``columns``.
    """

    values: Any
    columns: tuple[str, ...] | None = None
    labels: Mapping[str, tuple[str, ...]] = option(default_factory=dict, repr=False)
    files: tuple[str, ...] | None = option(default=None, repr=False)
    source: str = "the data"
    path: Path | None = None
    samples_last: bool = False
    field: Any = option(default=None, repr=False)
    categories: Categories = ()
    passed_over: tuple[str, ...] = ()
    empty_columns: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def sample_names(self) -> tuple[str, ...] | None:
        """Each sample's file name, or its row labels as one text."""
        rows = zip(*self.labels.values(), strict=True)
        return self.files or tuple(map(" ".join, rows)) or None

    @cached_property
    def space(self) -> Space:
        grid = None if self.field is None else Grid.of(self.field)
        return Space(tuple(self.values.shape[1:]), self.columns, self.categories, grid)

    def samples(self, values: Any = None, first: int = 0) -> Samples:
        """Return the data, or its block ``values``, such that errors name its file and row."""
        if values is None:  # A sparse file is fitted as its matrix.
            values = getattr(self.values, "matrix", self.values)
        return Samples(values, self.source, self.space, first)

    def with_columns(self, names: Sequence[str] | None) -> Dataset:
        """Return the columns ``names``, in that order; data with no names stays as it is.

        The name of an encoded category stands for all its levels.
        """
        if names is None or self.columns is None or tuple(names) == self.columns:
            return self
        categories = tuple(each for each in self.categories if each[0] in names)
        columns = Space.of_table(tuple(names), categories).names or ()
        if labels := [name for name in columns if name in self.labels and name not in self.columns]:
            raise ValueError(
                f"{self.source} has no column of numbers named {some(labels)}, which the model "
                "needs: it was read as labels. Keep only numbers in it."
            )
        places = np.array(positions((*self.columns, *self.empty_columns), columns, self.source))
        is_empty = places >= len(self.columns)
        values = self.values[:, np.where(is_empty, 0, places)]
        values = np.where(is_empty, np.nan, values) if is_empty.any() else values
        return replace(self, values=values, columns=columns, categories=categories)

    def with_categories(self, names: Sequence[str]) -> Dataset:
        """Return the table with these columns, of labels or of numbers, encoded as categories."""
        offered = [*(self.columns or ()), *self.labels]
        places = find(offered, names)
        if unknown := [name for name, at in zip(names, places, strict=True) if at is None]:
            raise ValueError(
                f"{self.source} has no column named {some(unknown)} to take as a category. "
                f"It has {some(offered, 10) or 'no column names'}."
            )
        chosen = {offered[at] for at in places if at is not None}
        columns = tuple(name for name in offered if name in chosen or name not in self.labels)
        categories = tuple((n, tuple(self._coded(n).levels)) for n in columns if n in chosen)
        return self.in_space(Space.of_table(columns, categories, self.source)) if names else self

    def in_space(self, space: Space, observed: Space | None = None) -> Dataset:
        """Return the data with its columns, levels and coordinates matched to those of ``space``.

        ``observed`` is as for `Samples.of`. Shapes are not checked.
        """
        if self.field is not None:
            return self._on_grid(space, observed)
        space = space.for_columns(self.columns, observed)
        if not space.categories or self.columns is None:
            return self.with_columns(space.names)
        if None not in find(self.columns, space.names or ()):  # Encoded already.
            plain = replace(self, categories=()).with_columns(space.names)
            return replace(plain, categories=space.categories)
        offered, columns = [*self.columns, *self.labels, *self.empty_columns], space.columns or ()
        own = (offered[place] for place in positions(offered, columns, self.source))
        levels = dict(space.categories)
        cells = [
            (name, self._coded(found, levels[name]) if name in levels else self._numbers(found))
            for name, found in zip(columns, own, strict=True)
        ]
        values = encoded(cells, space.categories, self.source)
        return replace(self, values=values, columns=space.names, categories=space.categories)

    def _numbers(self, name: str) -> Array:
        return np.asarray(self.with_columns([name]).values)[:, 0]

    def _coded(self, name: str, levels: Sequence[str] = ()) -> Coded:
        cells = self.labels.get(name) or list(map(level_name, self._numbers(name).tolist()))
        return Coded.of(cells, missing=_NO_LEVEL.difference(levels))

    def _on_grid(self, space: Space, observed: Space | None) -> Dataset:
        data, field = self, fields.samples_first(self.field, space, observed, self.source)
        if field.dims != self.field.dims:  # The samples lay along another dimension.
            whole = self.field.copy(data=np.asarray(self.values))
            field = fields.samples_first(whole, space, observed, self.source)
            data = replace(self, values=field.values, field=field, labels={})
        if (alignment := fields.alignment(field, space, observed, self.source)) is None:
            return data
        first = alignment(field[:1])
        shape, fetch = (len(field), *first.shape[1:]), partial(_aligned, alignment, data.values)
        field = fields.like_field(np.broadcast_to(np.nan, shape), field, Grid.of(first))
        field.encoding = self.field.encoding
        return replace(data, values=LazyArray(shape, data.values.dtype, fetch), field=field)


def _aligned(alignment: Alignment, values: Any, region: tuple[slice, ...]) -> Array:
    return alignment(values[region[0]])[:, *region[1:]]


def pair(inputs: Dataset, targets: Dataset) -> tuple[Dataset, Dataset]:
    """Return the two with the targets in the order of the inputs.

    Samples are matched by file name or row label where both sides have them, else by position.
    """
    if len(inputs.files or ()) == len(targets.files or ()) == 1:  # As noisy.png and clean.png.
        return inputs, targets
    ours, theirs = _identifiers(inputs), _identifiers(targets)
    if inputs.files and targets.files:
        # The suffix counts only where it must, so that a PNG can pair with a TIFF.
        kind = "file stem" if len(set(ours["file stem"])) == len(inputs) else "file name"
        ours, theirs = {kind: ours[kind]}, {kind: theirs[kind]}
    if (order := row_order(ours, theirs, inputs.source, targets.source)) is not None:
        return inputs, _in_order(targets, order)
    if len(inputs) != len(targets):
        raise ValueError(
            f"{inputs.source} has {len(inputs)} samples ({describe(inputs.values.shape)}), but "
            f"{targets.source} has {len(targets)} ({describe(targets.values.shape)}). "
            + _count_advice(inputs, targets)
        )
    return inputs, targets


def _identifiers(data: Dataset) -> Labels:
    if data.files is not None:
        stems = [name.rpartition(".")[0] for name in data.files]
        return {"file stem": stems, "file name": data.files}
    index = None if data.field is None else row_index(data.field)
    return data.labels if index is None else labels_of(index)


def _in_order(data: Dataset, order: list[int]) -> Dataset:
    return replace(
        data,
        values=reordered(data.values, order),
        labels={name: tuple(cells[row] for row in order) for name, cells in data.labels.items()},
        files=data.files and tuple(data.files[row] for row in order),
        field=None if data.field is None else _rows_of(data.field, order),
    )


def _rows_of(field: Any, order: list[int]) -> Any:
    """Return a placeholder's samples in another order, without making its data real."""
    coords = field.coords.to_dataset().isel({field.dims[0]: order}, missing_dims="ignore").coords
    return field.drop_vars(list(coords)).assign_coords(coords)


def _count_advice(inputs: Dataset, targets: Dataset) -> str:
    def other_count(data: Dataset) -> int:
        shape = data.values.shape
        return shape[0 if data.files or len(shape) == 1 else 1 if data.samples_last else -1]

    if other_count(inputs) != other_count(targets):
        return "Each input needs one target."
    if inputs.samples_last or targets.samples_last:
        return "Their first axes agree: leave out --samples-last."
    return "Their last axes agree: if each column is a sample, add --samples-last."
