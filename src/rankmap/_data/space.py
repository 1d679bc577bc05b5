"""What one sample looks like: its shape, and its column names, categories or coordinates."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rankmap._data.arrays import Array, Shape
from rankmap._data.categories import Categories, entry_names, pooled
from rankmap._data.grids import Grid
from rankmap._data.left_out import LeftOut
from rankmap._data.matching import find, positions

Names: TypeAlias = tuple[str, ...] | None


class Space(NamedTuple):
    """Where the samples of one side live."""

    shape: Shape
    names: Names = None
    """A name for each entry of a table's row. A category has an entry for each level."""
    categories: Categories = ()
    grid: Grid | None = None
    left_out: LeftOut | None = None

    @classmethod
    def of_table(cls, columns: tuple[str, ...], categories: Categories, label: str = "X") -> Space:
        if empty := [column for column, levels in categories if not levels]:
            raise ValueError(
                f"column {empty[0]!r} of {label} is a category with no values. Drop it."
            )
        names = entry_names(columns, categories)
        return cls((len(names),), names, categories)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def present(self) -> Array:
        """A mask of the entries that are not left out."""
        return ~self.left_out.mask if self.left_out else np.ones(self.size, bool)

    @property
    def is_labelled(self) -> bool:
        return self.names is not None or self.grid is not None

    @property
    def entry_columns(self) -> Names:
        """The column of the user's table that each entry comes from."""
        if not self.names or not self.categories:
            return self.names
        owners = {
            name: column
            for column, _ in self.categories
            for name in entry_names([column], self.categories)
        }
        return tuple(owners.get(name, name) for name in self.names)

    @property
    def columns(self) -> Names:
        """The columns of the user's table, with each category once."""
        if not self.categories:
            return self.names
        return tuple(dict.fromkeys(self.entry_columns or ()))

    def for_columns(self, found: Names, observed: Space | None) -> Space:
        """Return the space whose names a table with the columns ``found`` is matched to.

        Observations need not be named like the ``observed`` samples, but if they are, those
        names hold. So does the coordinate of a field of one dimension, such as a wavelength.
        """
        if found and observed and not self.is_labelled:
            return observed if set(found) == set(observed.columns or ()) else self
        marks = self.grid.marks if self.grid else None
        is_marked = found and marks and None not in find(found, marks)
        return self._replace(names=marks) if is_marked else self

    def field(self) -> Any:
        """Return a DataArray with one sample's coordinates and no data, or None if it has none."""
        return self.grid and self.grid.field(np.broadcast_to(np.nan, self.shape))

    def or_labels_of(self, other: Space) -> Space:
        """Return this space or, if it has no labels, the other if that has the same shape."""
        is_unlabelled = not self.is_labelled and other.shape == self.shape
        return other._replace(left_out=self.left_out) if is_unlabelled else self

    def with_levels_of(self, other: Space) -> Space:
        """Return this space with room for every level that the other's categories have."""
        if not self.categories or not other.categories:
            return self
        wider = Space.of_table(self.columns or (), pooled(self.categories, other.categories))
        if self.left_out is None:
            return wider
        empty = np.array(self.entry_columns)[self.left_out.mask]
        return wider._replace(left_out=LeftOut.of(np.isin(wider.entry_columns or (), empty)))

    def entries_in(self, source: Space, label: str) -> Array | None:
        """Return where each entry is in the flat samples of ``source``, or None if in place.

        A level that ``source`` does not have gets -1.
        """
        if self.grid and source.grid and self.grid != source.grid:
            places = np.arange(source.size).reshape(1, *source.shape)
            return self.grid.alignment(source.grid, label)(places).ravel()
        if not self.names or not source.names or self.names == source.names:
            return None
        shared = [column for column, _ in self.categories if column in dict(source.categories)]
        absent = set(entry_names(shared, self.categories)) - set(source.names)
        wanted = [name for name in self.names if name not in absent]
        found = dict(zip(wanted, positions(source.names, wanted, label), strict=True))
        return np.array([found.get(name, -1) for name in self.names])

    @classmethod
    def restore(
        cls,
        shape: list[int],
        names: list[str] | None,
        side: int,
        header: Mapping[str, Any],
        tensors: Mapping[str, Array],
    ) -> Space:
        """Return a file's space, with all that `label_record` gave for its side."""
        record = header["labels"][side] if "labels" in header else {}
        categories = record.get("categories", {})
        mask = tensors.get(f"left_out.{side}")
        return cls(
            tuple(shape),
            None if names is None else tuple(names),
            tuple((column, tuple(levels)) for column, levels in categories.items()),
            Grid.restore(record["grid"], tensors, tuple(shape)) if "grid" in record else None,
            None if mask is None else LeftOut.of(mask.reshape(math.prod(shape))),
        )


def label_record(spaces: Sequence[Space]) -> tuple[dict[str, Any], dict[str, Array]]:
    """Return the header field and the tensors that keep categories, grids and masks in a file."""
    records: list[dict[str, Any]] = []
    tensors: dict[str, Array] = {}
    for side, space in enumerate(spaces):
        records.append({"categories": dict(space.categories)} if space.categories else {})
        if space.grid is not None:
            records[-1]["grid"], coordinates = space.grid.record(f"labels.{side}")
            tensors |= coordinates
        if space.left_out is not None:
            tensors[f"left_out.{side}"] = space.left_out.mask.astype(np.uint8)
    return {"labels": records} if any(records) else {}, tensors
