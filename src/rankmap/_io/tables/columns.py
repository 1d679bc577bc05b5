"""Sorting a table's columns into values and row labels, and refusing what is neither."""

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankmap._data.shapes import some
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.tables import clues
from rankmap._io.tables.numbers import TYPED_MARK, decimal_mark, is_missing, matches, to_numbers
from rankmap._io.tables.options import Options, among, doubt, span


@dataclass(frozen=True, eq=False)
class Table:
    """Arrow columns of numbers or stripped text. Text is null where its row ended early."""

    names: Sequence[str] | None
    columns: Sequence[Any]
    rows: np.ndarray  # Each row's number in the file.
    passed: dict[int, str]  # The rows that were left out, and why.
    labels: Collection[int] = ()  # The columns that the format declares as labels.

    def name(self, j: int) -> str:
        return self.names[j] if self.names and j < len(self.names) else ""

    def key(self, j: int) -> str:
        """Return how to name a column in an option, in a form that a shell leaves alone."""
        return self.name(j) if re.fullmatch(r"[\w.-]+", self.name(j)) else str(j + 1)

    def title(self, j: int) -> str:
        return f"column {self.name(j)!r}" if self.name(j) else f"column {j + 1}"

    def doubt(self, j: int, as_labels: str, as_values: str) -> Refusal:
        key = self.key(j)
        return doubt(self.title(j), (as_labels, f"labels={key}"), (as_values, f"values={key}"))

    def places(self, keys: Sequence[str]) -> set[int]:
        places = {str(j + 1): j for j in range(len(self.columns) if keys else 0)}
        places |= {name: j for j, name in enumerate(self.names or ())}
        if unknown := [key for key in keys if key not in places]:
            raise Refusal(f"it has no column {some(unknown)}. Give a name, or a number from 1.")
        return {places[key] for key in keys}


def to_dataset(table: Table, options: Options, samples_last: bool, dtype: Any = float) -> Dataset:
    """Return the samples in a table, with a record of what was passed over."""
    columns, wanted = table.columns, table.places(options.values)
    empty = [j for j, cells in enumerate(columns) if j not in wanted and _is_empty(cells)]
    kept = {*range(len(columns))} - {*empty}
    declared = table.places(options.labels) | ({*table.labels} - wanted)
    values, count = _values(table, sorted(kept - declared), wanted, options)
    if samples_last and len(values) > 1:
        _drop_axis(table, values, wanted)
    places = sorted(kept - values.keys())
    keys = [table.name(j) or ("" if j == places[0] else f"column {j + 1}") for j in places]
    if not values:
        raise Refusal(f"it has no column of numbers, only labels: {some(keys)}. Add :values=NAME.")
    header = None if table.names is None else tuple(table.name(j) or str(j + 1) for j in values)
    if repeated := [name for name, n in Counter([*(header or ()), *keys]).items() if n > 1]:
        raise Refusal(f"more than one column is named {some(repeated)}. Give each its own name.")
    labels = {key: _labels(columns[j][:count]) for key, j in zip(keys, places, strict=True)}
    unused = tuple(filter(None, map(table.name, empty)))
    gone = [*unused] or [str(j + 1) for j in empty[: bisect(empty, max(kept))]]
    passed = (*_passed_rows(table, count), *([f"column {some(gone)} (empty)"] if gone else []))
    stacked = np.stack([*values.values()], dtype=dtype)
    if not samples_last:
        return Dataset(stacked.T, header, labels, passed_over=passed, empty_columns=unused)
    entries = tuple(map(" ".join, zip(*labels.values(), strict=True)))
    names = entries if len({*entries}) == count else None
    return Dataset(stacked, names, {"sample": header} if header else {}, passed_over=passed)


def _values(
    table: Table, places: list[int], wanted: set[int], options: Options
) -> tuple[dict[int, np.ndarray], int]:
    """Return those of the columns at ``places`` that hold values, and their length."""
    columns, values = table.columns, {}
    corner = next((j for j in range(len(columns)) if table.name(j)), 0)
    named = {j for j in places if j < corner or clues.LABEL_NAME.fullmatch(table.name(j))} - wanted
    text = [columns[j] for j in places if j not in named and columns[j].type == "string"]
    mark = decimal_mark(text, options) or "."
    numbers = {j: to_numbers(columns[j], mark) for j in places}
    count = _count_before_totals(table, [numbers[j] for j in places if j not in named], options)
    for j in places:
        if j in wanted or not _is_label(table, j, numbers[j][:count], j in named):
            values[j] = _checked(table, j, numbers[j][:count], mark)
        elif j - 1 in values and table.names is None and np.isfinite(numbers[j]).any():
            raise table.doubt(j, "codes", "numbers, if its leading zeros follow no decimal commas")
    return values, count


def _is_empty(cells: Any) -> bool:
    is_blank = cells.type == "string" and not cells[0].as_py() and not pc.max(cells).as_py()
    return is_blank or cells.null_count == len(cells)


def _labels(cells: Any) -> tuple[str, ...]:
    if pa.types.is_floating(cells.type):
        return tuple("" if x is None else repr(x).removesuffix(".0") for x in cells.to_pylist())
    text = pc.replace_substring(cells.cast(pa.string()).fill_null(""), TYPED_MARK, ".")
    return tuple(text.to_pylist())


def _is_label(table: Table, j: int, x: np.ndarray, is_named_so: bool) -> bool:
    cells, name = table.columns[j], table.name(j)
    if not is_named_so and cells.type != "string":
        return False
    known, cells = x[np.isfinite(x)], cells[: len(x)]
    if is_named_so:  # With fractions, "ID" is an inner diameter and "index" a refractive one.
        is_text = cells.type == "string" and 2 * known.size < (~is_missing(cells)).sum()
        is_code = is_text or not (known % 1).any()
        return is_code or not name or bool(clues.TIME_NAME.fullmatch(name))
    if not known.size:
        words = cells.filter(~is_missing(cells)).drop_null()[:1000]
        is_quantity = matches(words, clues.QUANTITY) & ~matches(words, r"\d+\.\d\d?\.\d+")
        return 2 * is_quantity.sum() < len(words)
    # Codes such as 007 are all of one length; a lone 07 among numbers is a number.
    if (known[:64] % 1).any() or not matches(cells, r"0\d+").any():
        return False
    lengths = pc.binary_length(cells.filter(matches(cells, r"\d+")))
    return len(lengths) == known.size and len(pc.unique(lengths)) == 1


def _checked(table: Table, j: int, x: np.ndarray, mark: str) -> np.ndarray:
    """Return a column of values, each of which must be a number or be declared missing."""
    cells, is_bad = table.columns[j], ~np.isfinite(x)
    if not table.name(j) and any(map(table.name, range(j if table.names else 0))):
        raise Refusal(
            f"column {j + 1} has a value in row {table.rows[is_bad.argmin()]}, but no name. Name "
            "the column, or check that row for a stray separator or a decimal comma."
        )
    if is_bad.any():
        is_bad &= ~(is_missing(cells[: len(x)]) if cells.type == "string" else np.isnan(x))
    if not is_bad.any():
        return x
    cell, row = cells[int(is_bad.argmax())].as_py(), table.rows[is_bad.argmax()]
    fault = "has no cell" if cell is None else f"holds {cell!r}, not a number like -12{mark}5"
    header = ", or :header for names" if table.names is None and row == table.rows[0] else ""
    raise Refusal(
        f"row {row}, {table.title(j)} {fault}. Correct it, or write NA if it is missing. Or add "
        f"to the file's name :skip={row} to drop it, or :labels={table.key(j)} for labels{header}."
    )


def _drop_axis(table: Table, values: dict[int, Any], wanted: set[int]) -> None:
    """Of columns that are to be samples, drop a first or last one of wavelengths or the like."""
    first, *_, last = values
    for j in sorted({first, last} - wanted):
        line, others = values[j] * 1.0, [k for k in values if k != j][:50]
        verdict = clues.is_axis(line, np.array([values[k] for k in others], float, ndmin=2))
        forms = {clues.form(table.name(k)) for k in others}
        is_apart = len(others) > len(forms) == 1 and clues.form(table.name(j)) not in forms
        if j == first and (verdict or re.fullmatch(clues.AXIS_NAME, table.name(j))):
            del values[j]
        elif verdict is not False or (is_apart and len({*np.sign(np.diff(line))}) == 1):
            raise table.doubt(j, "the samples' axis", "a sample")
    for j in sorted(values.keys() - wanted):
        if re.fullmatch(clues.SUMMARY, table.name(j)):
            raise table.doubt(j, "a summary of the samples", "a sample")


def _count_before_totals(table: Table, data: list[np.ndarray], options: Options) -> int:
    """Return the number of rows above the last ones of totals, and refuse any other summary."""
    count, first = len(table.rows), table.columns[0]
    is_odd = np.zeros(count, bool)
    for cells in (cells for cells in table.columns[:9] if cells.type == "string"):
        found = matches(cells, f"{clues.SUMMARY}|#[^A-Z].*" if cells is first else clues.SUMMARY)
        if cells is not first and found.sum() > 1:  # As in good, average, poor.
            found &= matches(cells, "(?i).*total.*")
        is_odd |= found & (2 * found.sum() <= count)  # Else it is a kind of sample.
    for row in range(max(1, count - 3), count):
        chances = clues.chances_of_summary(data[:64], row, 0.01 if is_odd[row] else 1e-7)
        is_total = chances[:2].min() <= 1 and is_odd[row:].all()
        if is_total and not among(options.keep, table.rows[row]):
            count = row
            break
        is_odd[row] |= row > 2 and _is_suspect(first[row - 3 : row + 1].to_pylist(), chances)
    if odd := [row for row in table.rows[:count][is_odd[:count]] if not among(options.keep, row)]:
        sample, rest = ("a sample", f"keep={span(odd[0], odd[-1])}"), f"skip={odd[0]}-"
        other = "a summary or comment", f"skip={','.join(map(str, odd[:20]))}"
        raise doubt(f"row {odd[0]}", sample, other, ("the first of a block of them", rest))
    return count


def _is_suspect(first_cells: list[Any], chances: np.ndarray) -> bool:
    """Return whether the last of some rows is too near a statistic for a sample of its label."""
    *before, label = (clues.form(str(cell)) for cell in first_cells)
    # Among plain numbers, dates or s1, s2, …, only a sum or a mean would go without a word.
    if "0" in label and (label in before or not clues.SUMMARY_OR_NAME.search(label)):
        return bool(chances[:2].min() < 1e-3)
    if clues.SUMMARY_OR_NAME.search(label):
        return bool(chances.min() <= 1)
    breaks_series = len({*before}) == 1 and "0" in before[0]
    return bool(chances[:2].min() < (0.1 if breaks_series else 1e-3) or chances.min() < 1e-4)


def _passed_rows(table: Table, count: int) -> Iterator[str]:
    """Yield phrases such as 'rows 1-2, 7 (comments)'."""
    rows, groups = table.rows, defaultdict[str, Any](list)
    for row, why in sorted((table.passed | dict.fromkeys(rows[count:], "a total or mean")).items()):
        groups[why].append(row)
    if rows[-1] - rows[0] >= len(rows):
        groups["blank or skipped"] = np.setdiff1d(np.r_[rows[0] : rows[-1]], [*rows, *table.passed])
    for why, found in groups.items():
        runs = np.split(found, np.flatnonzero(np.diff(found) > 1)[:5] + 1) if len(found) else []
        spans = [span(run[0], run[-1]) for run in runs[:5]] + ["…"] * len(runs[5:])
        if spans:
            yield f"row{'s' * (len(found) > 1)} {', '.join(spans)} ({why})"
