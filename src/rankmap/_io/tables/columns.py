"""Sorting a table's columns into numbers and row labels, and refusing what is neither."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal, some
from rankmap._io.tables.numbers import MISSING, decimal_mark, matches, to_numbers

_THING = "sample|subject|patient|specimen|row|run|record|obs|observation"
_LABEL_NAME = re.compile(
    rf"(?i:|#|id|index|idx|name|file|filename|nr\.?|no\.|unnamed: \d+|(.*[ _.-])?(id|date|datum)"
    rf"|({_THING})([ _.-]?(id|name|no\.?|nr\.?|number|#))?)|.*[a-z](ID|Id)"
)
_TIME_NAME = re.compile(r"(.*[ _.-])?(date|datum|datetime|timestamp)", re.I)
_AXIS_NAME = re.compile(
    r"(wave ?(length|number)|lambda|frequency|energy|time|channel|raman shift|nm|ppm|m/z)s?"
    r"([ _]?[(\[/].*|[ _](nm|cm-1|hz|ev|s|ms))?",
    re.I,
)
_SUMMARY = r"(?i)(grand |sub)?totals?:?|sum:?|summe:?|gesamt:?|mean:?|average:?|mittelwert:?"
# Quantities that would pass for text: 5%, $3, (2.5), 12 kg, 1.5mm, EUR 3.50, 1+2j, 1,23,456.7.
_QUANTITY = (
    r"[^\pL\pN]{0,3}\pN[\pN.,]*(\s\pN{3}[\pN.,]*)*([^\pL\pN]{1,2}[^\pN]{0,8})?"
    r"|[-+]?\d*[.,]\d+[^\pN]{1,8}|\pL{1,3}\s[-+]?\d[\d.,]*[.,]\d\d+|\(?[-+.\deE]+[-+][.\deE+-]+[ij]\)?"
    r"|[-+]?[\d.]+(\s?±\s?[\d.]+|[dD][-+]\d+)"
)
_DATE = r"\d{1,4}\.\d{1,2}\.\d{1,4}"


def is_label_name(name: str) -> bool:
    """Return whether a column of this name identifies rows.

    >>> [is_label_name(name) for name in ["ID", "patient_id", "Sample No.", "acid", "NO"]]
    [True, True, True, False, False]
    """
    return bool(_LABEL_NAME.fullmatch(name) or _TIME_NAME.fullmatch(name))


def to_dataset(
    names: Sequence[str] | None,
    columns: Sequence[Any],
    row_number: Callable[[int], int],
    *,
    samples_last: bool,
    doubtful: str = ",",
    mark: str | None = None,
    index: Sequence[int] = (),
    dtype: Any = np.float64,
) -> Dataset:
    """Return the samples in Arrow columns of text or numbers.

    ``row_number`` gives a row's number in the file, ``doubtful`` is as for `decimal_mark`,
    ``mark`` is the decimal mark if that is known, and ``index`` lists the known label columns.
    """
    if not len(columns[0]):
        raise Refusal("it has no rows of numbers.")
    titles = [*map(_unescaped, names or ()), *[""] * (len(columns) - len(names or ()))]
    kept = [j for j, title in enumerate(titles) if title or not _is_blank(columns[j])]
    named = {j for j in kept if names is not None and _names_a_label(titles, j, samples_last)}
    text = [
        columns[j] for j in kept if j not in {*index} and j not in named and _is_text(columns[j])
    ]
    mark = mark or decimal_mark(text, doubtful)
    numbers: dict[int, np.ndarray] = {}
    labels: dict[int, tuple[str, ...]] = {}
    for j in kept:
        cells = columns[j]
        values = to_numbers(cells, mark) if _is_text(cells) else cells.to_numpy()
        is_axis = samples_last and j == kept[0] and j in named
        if j in index or is_axis or _is_label(cells, values, titles[j], j in named):
            labels[j] = tuple(map(_unescaped, cells.cast(pa.string()).fill_null("").to_pylist()))
        else:
            numbers[j] = values
        if names is not None and not titles[j] and j in numbers:
            row = row_number(int(np.isfinite(values).argmax()))
            raise Refusal(
                f"column {j + 1} has a value in row {row}, but no name. Name the column, or "
                "check that row for a stray separator or a decimal comma."
            )
    if not numbers:
        raise Refusal(
            f"it has no column of numbers, only labels: {some([titles[j] for j in kept])}."
        )
    table = np.stack(list(numbers.values()), dtype=dtype)
    count = _count_before_totals(table, [columns[j] for j in labels], row_number)
    if not (finite := np.isfinite(table[:, :count])).all():
        row = int(finite.all(axis=0).argmin())
        j = list(numbers)[finite[:, row].argmin()]
        place = f"row {row_number(row)}, column {repr(titles[j]) if titles[j] else j + 1}"
        raise Refusal(_bad_cell(place, columns[j][row].as_py(), mark))
    header = None if names is None else tuple(titles[j] for j in numbers)
    keys = [titles[j] or ("" if j == min(labels) else f"column {j + 1}") for j in labels]
    if repeated := [name for name, n in Counter([*(header or ()), *keys]).items() if n > 1]:
        raise Refusal(f"more than one column is named {some(repeated)}. Give each its own name.")
    by_name = {key: cells[:count] for key, cells in zip(keys, labels.values(), strict=True)}
    if not samples_last:
        return Dataset(table[:, :count].T, header, by_name)
    entries = tuple(" ".join(parts) for parts in zip(*by_name.values(), strict=True))
    is_named = len(set(entries)) == count
    return Dataset(
        table[:, :count], entries if is_named else None, {"sample": header} if header else {}
    )


def _is_text(cells: Any) -> bool:
    return cells.type == pa.string()


def _is_blank(cells: Any) -> bool:
    def blank(part: Any) -> bool:
        return pc.all(pc.equal(pc.utf8_trim_whitespace(part), "")).as_py()

    return _is_text(cells) and not cells[0].as_py().strip() and blank(cells)


def _unescaped(cell: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from taking text for a formula."""
    cell = cell.strip()
    return cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell


def _names_a_label(titles: list[str], place: int, samples_last: bool) -> bool:
    if not titles[place]:
        return not any(titles[:place])
    is_axis = samples_last and place == 0 and _AXIS_NAME.fullmatch(titles[0])
    return bool(is_axis) or is_label_name(titles[place])


def _is_label(cells: Any, values: np.ndarray, title: str, is_named_so: bool) -> bool:
    if not (is_named_so or _is_text(cells)):
        return False
    is_number = np.isfinite(values)
    known = values if is_number.all() else values[is_number]
    is_whole = not (known[:64] % 1).any() and (not is_named_so or not (known % 1).any())
    if is_named_so:  # With fractions, "ID" is an inner diameter and "index" a refractive one.
        return is_whole or is_number.mean() < 0.5 or not title or bool(_TIME_NAME.fullmatch(title))
    if known.size:
        # Codes such as 007 are all of one length; a lone 07 among numbers is a number.
        padded = (
            is_whole and pc.any(pc.match_substring_regex(cells[:1000], r"^\s*0\d+\s*$")).as_py()
        )
        return bool(padded) and _is_code(cells)
    filled = [cell for cell in cells[:1000].to_pylist() if not MISSING.fullmatch(cell.strip())]
    if not filled:
        return bool(title) and _is_blank(cells) and bool(re.match("(?i)note|comment|remark", title))
    sample = pa.array(filled)
    return (matches(sample, _QUANTITY) & ~matches(sample, _DATE)).mean() < 0.5


def _is_code(cells: Any) -> bool:
    digits = pc.utf8_trim_whitespace(cells).filter(matches(cells, r"\d+"))
    return len(pc.unique(pc.utf8_length(digits))) == 1 and len(digits) >= len(cells) - 1


def _count_before_totals(
    table: np.ndarray, labels: list[Any], row_number: Callable[[int], int]
) -> int:
    """Return the number of rows without a last one of totals, and refuse any other summary."""
    count = table.shape[1]
    is_summary = np.zeros(count, bool)
    for cells in filter(_is_text, labels):
        found = matches(cells, _SUMMARY)
        is_summary |= found & (found.sum() < count / 2)  # Else it is a kind of sample.
    if count > 2:
        last, sums = table[:, -1], table[:, :-1].sum(axis=1, dtype=np.float64)
        given = np.isfinite(last)
        if is_summary[-1]:
            close = [
                np.allclose(last[given], x[given], 1e-2, 0) for x in (sums, sums / (count - 1))
            ]
            count -= any(close)
        else:
            # With few terms, the last row can be the sum of the others by chance.
            terms = np.count_nonzero(table[:, :-1]) if np.allclose(last, sums, 1e-9, 0) else 0
            is_summary[-1] = count > 3 and terms > 5 and last.any()
    if is_summary[:count].any():
        raise Refusal(
            f"row {row_number(int(is_summary.argmax()))} looks like a total or mean of other rows, "
            "not a sample. Delete it; if it is a sample, relabel it or move it up."
        )
    return count


def _bad_cell(place: str, cell: Any, mark: str) -> str:
    text = "" if cell is None else str(cell).strip()
    if MISSING.fullmatch(text):
        found = f"holds {text!r}" if text else "is empty"
        return f"{place} {found}. Fill in a number, or delete the row if it is not a sample."
    return (
        f"{place} holds {text!r}, which is not a number like -12{mark}5. Correct it, or delete "
        "the row if it holds units or notes. If the column holds labels, end its name with ' id'."
    )
