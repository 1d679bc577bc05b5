"""Samples together with the names that their file gave them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rankmap._io.errors import describe, some
from rankmap._io.lazy import reordered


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
    labels: Mapping[str, tuple[str, ...]] = field(default_factory=dict, repr=False)
    files: tuple[str, ...] | None = field(default=None, repr=False)
    source: str = "the data"
    path: Path | None = None
    samples_last: bool = False
    passed_over: tuple[str, ...] = ()
    empty_columns: tuple[str, ...] = ()

    def __len__(self) -> int:
        return int(self.values.shape[0])

    @property
    def sample_names(self) -> tuple[str, ...] | None:
        """Each sample's file name, or its row labels as one text."""
        rows = zip(*self.labels.values(), strict=True)
        return self.files or tuple(map(" ".join, rows)) or None

    def with_columns(self, names: Sequence[str] | None) -> Dataset:
        """Return the columns ``names``, in that order; data with no names stays as it is.

        Letter case, and the spelling of a number (``1100`` or ``1100.0``), matter only where
        they tell two columns apart.
        """
        if names is None or self.columns is None or tuple(names) == self.columns:
            return self
        exact = {name: place for place, name in enumerate(self.columns)}
        counts = Counter(map(_plain, self.columns)) + Counter(map(_plain, names))
        loose = {_plain(name): place for name, place in exact.items() if counts[_plain(name)] == 2}
        places = [exact.get(name, loose.get(_plain(name))) for name in names]
        if missing := [name for name, place in zip(names, places, strict=True) if place is None]:
            raise ValueError(
                f"{self.source} has no column of numbers named {some(missing)}, which the model "
                f"needs. It has {some(list(self.columns))}. Name the columns as they were at the "
                "fit."
            )
        return replace(self, values=self.values[:, places], columns=tuple(names))


def pair(inputs: Dataset, targets: Dataset) -> tuple[Dataset, Dataset]:
    """Return the two with the targets in the order of the inputs.

    Samples are matched by file name or row label where both sides have them, else by position.
    """
    if keys := _shared_keys(inputs, targets):
        ours, theirs = ([", ".join(row) for row in zip(*side, strict=True)] for side in keys)
        if ours != theirs:
            return inputs, _in_order(targets, _match(ours, theirs, inputs.source, targets.source))
    if len(inputs) != len(targets):
        raise ValueError(
            f"{inputs.source} has {len(inputs)} samples ({describe(inputs.values.shape)}), but "
            f"{targets.source} has {len(targets)} ({describe(targets.values.shape)}). "
            + _count_advice(inputs, targets)
        )
    return inputs, targets


def _plain(name: str) -> str | float:
    try:
        return float(name.replace(",", ".")) if name[-1:].isdigit() else name.strip().casefold()
    except ValueError:
        return name.strip().casefold()


def _identifiers(data: Dataset) -> Mapping[str, Sequence[str]]:
    if data.files is None:
        return {name: _unpadded(cells) for name, cells in data.labels.items()}
    stems = [name.rpartition(".")[0] for name in data.files]
    return {"file stem": _unpadded(stems), "file name": data.files}


def _unpadded(cells: Sequence[str]) -> Sequence[str]:
    """Drop leading zeros, as spreadsheets do, unless they tell samples apart."""
    short = [cell.lstrip("0") or "0" if cell.isdecimal() else cell for cell in cells]
    return short if len(set(short)) == len(set(cells)) else cells


def _shared_keys(inputs: Dataset, targets: Dataset) -> list[tuple[Sequence[str], ...]]:
    """Return the columns that identify samples on both sides: the inputs', then the targets'."""
    ours, theirs = _identifiers(inputs), _identifiers(targets)
    if inputs.files and targets.files:
        # The suffix counts only where it must, so that a PNG can pair with a TIFF.
        kind = "file stem" if len(set(ours["file stem"])) == len(inputs) else "file name"
        return [(ours[kind],), (theirs[kind],)]
    both = [(a, b) for a in ours for b in theirs]
    # Labels of the same name, and those of any name that identify the same samples.
    shared = [(a, b) for a, b in both if a and _plain(a) == _plain(b)]
    shared += [(a, b) for a, b in both if a and b and _same_samples(ours[a], theirs[b])]
    shared = shared or [(a, b) for a, b in both if not set(ours[a]).isdisjoint(theirs[b])]
    columns = [(ours[a], theirs[b]) for a, b in dict.fromkeys(shared)]
    return list(zip(*columns, strict=True))


def _same_samples(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    return len(set(ours)) == len(ours) and set(ours) == set(theirs)


def _match(ours: list[str], theirs: list[str], here: str, there: str) -> list[int]:
    for keys, others, source, other in (ours, theirs, here, there), (theirs, ours, there, here):
        partners = set(others)
        if alone := [key for key in keys if key not in partners]:
            raise ValueError(
                f"{some(alone)} in {source} has no partner in {other}. Samples are paired by "
                "name: give both sides the same names, or remove the samples that have no partner."
            )
        if repeated := [key for key, count in Counter(keys).items() if count > 1]:
            raise ValueError(
                f"{here} and {there} list their samples differently, and {some(repeated)} in "
                f"{source} names more than one. Give each its own label, or sort both alike."
            )
    place = {key: row for row, key in enumerate(theirs)}
    return [place[key] for key in ours]


def _in_order(data: Dataset, order: list[int]) -> Dataset:
    return replace(
        data,
        values=reordered(data.values, order),
        labels={name: tuple(cells[row] for row in order) for name, cells in data.labels.items()},
        files=data.files and tuple(data.files[row] for row in order),
    )


def _count_advice(inputs: Dataset, targets: Dataset) -> str:
    def other_count(data: Dataset) -> int:
        shape = data.values.shape
        return shape[0 if data.files or len(shape) == 1 else 1 if data.samples_last else -1]

    if other_count(inputs) != other_count(targets):
        return "Each input needs one target."
    if inputs.samples_last or targets.samples_last:
        return "Their first axes agree: leave out --samples-last."
    return "Their last axes agree: if each column is a sample, add --samples-last."
