"""Finding the header and the first row of data, from the top of a table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from statistics import median_high

import numpy as np
import pyarrow as pa

from rankmap._io.errors import Refusal
from rankmap._io.tables.columns import is_label_name
from rankmap._io.tables.numbers import MISSING, decimal_mark, is_number, to_numbers

HEAD = 200  # The rows that decide the layout; titles and notes may take up half of them.
HEADER_KEYS = {"header": True, "noheader": False}
_HEAD_CELLS = 10_000
_UNIT = re.compile(r"\((?![\d.,]+\)).*\)|\[.*\]")  # Not (2.5), an accountant's minus.

Row = tuple[int, list[str]]  # A row's number in its file, and its stripped cells.


def take_head(rows: Iterable[Row]) -> list[Row]:
    """Return enough of the first rows to decide the layout: fewer, if they are long."""
    head, cells = [], 0
    for row in islice(rows, HEAD):
        head.append(row)
        if (cells := cells + len(row[1])) > _HEAD_CELLS and len(head) >= 12:
            break
    return head


def find_layout(rows: list[Row], has_header: bool | None) -> tuple[list[str] | None, int]:
    """Return the column names, if any, and the place in ``rows`` of the first row of data.

    ``rows`` are the first that are not blank. ``has_header`` settles whether the first row of
    numbers holds the names.
    """
    body = [cells for _, cells in rows[len(rows) // 2 :] if any(map(is_number, cells))]
    if not body:
        body = [cells for _, cells in rows if any(map(is_number, cells))][-5:]
    if not body:
        raise Refusal("it has no rows of numbers. Save the values as plain numbers.")
    votes = Counter(place for cells in body for place, cell in enumerate(cells) if is_number(cell))
    numeric = sorted(place for place, count in votes.items() if 2 * count >= len(body))
    width = median_high(sum(map(bool, cells)) for cells in body)

    def numbers(place: int) -> list[str]:
        cells = rows[place][1]
        return [cells[j] for j in numeric if j < len(cells) and is_number(cells[j])]

    places = range(len(rows))
    complete = next((place for place in places if len(numbers(place)) == len(numeric)), len(rows))
    above = [place for place in places[:complete] if _could_be_names(rows[place][1], width)]
    worded = [place for place in above if _is_worded(rows[place][1], numeric)]
    if worded and has_header is not False:
        header = worded.pop()
        # Of adjacent rows of words, the names are the first full one with no repeats: groups
        # and titles come before it, and units after.
        while worded and _outranks(rows[worded[-1]], rows[header]):
            header = worded.pop()
        has_units = header + 1 < len(rows) and _is_units(rows[header + 1][1], numeric)
        return _names(rows[header][1], body), header + 1 + has_units

    start = next(p for p in places if p == complete or (numbers(p) and not _is_comment(rows[p])))
    if has_header is False:
        return None, start
    # A header of numbers is the first full row of them, or mixes them with a few words.
    header = max((p for p in above if 2 * len(numbers(p)) >= len(numeric)), default=complete)
    header = start if header == len(rows) else header
    if has_header or _numbers_are_names(rows[header:], numeric):
        return _names(rows[header][1], body), header + 1
    _refuse_stray_names(rows[:start], body)
    return None, start


def _is_comment(row: Row) -> bool:
    first = row[1][0]
    return first.startswith("#") and not MISSING.fullmatch(first)  # Not #N/A or #DIV/0!.


def _could_be_names(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    is_title = filled == 1 and width > 1 and bool(cells[0])
    return not is_title and filled >= width - max(1, len(cells) - len(_from_first_name(cells)))


def _from_first_name(cells: list[str]) -> list[str]:
    return cells[next(place for place, cell in enumerate(cells) if cell) :]


def _is_worded(cells: list[str], numeric: list[int]) -> bool:
    """Return whether a row has mostly words in the columns that hold numbers below."""
    filled = [cells[j] for j in numeric if j < len(cells) and not MISSING.fullmatch(cells[j])]
    return 2 * sum(map(is_number, filled)) < len(filled)


def _outranks(upper: Row, lower: Row) -> bool:
    names = [cell for cell in upper[1] if cell]
    is_full = len(names) >= sum(map(bool, lower[1]))
    return upper[0] == lower[0] - 1 and is_full and len(set(names)) == len(names)


def _is_units(cells: list[str], numeric: list[int]) -> bool:
    filled = [cells[j] for j in numeric if j < len(cells) and cells[j]]
    return bool(filled) and all(map(_UNIT.fullmatch, filled))


def _names(cells: list[str], body: list[list[str]]) -> list[str]:
    names = [re.sub(r"^#\s+(?=\S)", "", cells[0]), *cells[1:]]  # As numpy.savetxt writes them.
    if not all(len(row) == len(names) + 1 and row[-1] for row in body):
        return names
    # R gives its row names, which are words or a count, no place in the header.
    first = [row[0] for row in body]
    is_count = all(map(str.isdecimal, first)) and set(np.diff([*map(int, first)])) == {1}
    return ["", *names] if is_count or not any(map(is_number, first)) else names


def _refuse_stray_names(above: list[Row], body: list[list[str]]) -> None:
    """Refuse rows that are wider than their header, which would pass for a title."""
    if not above or _is_comment(above[-1]):
        return
    line, cells = above[-1]
    names = sum(map(bool, cells))
    split_decimals = len(cells) == 1 and all(
        len(row) <= 2 and re.fullmatch(r"-?\d+", "".join(row)) for row in body
    )
    if names > 1 or (split_decimals and any(len(row) == 2 for row in body)):
        raise Refusal(
            f"row {line} has {names} name(s), but the rows below have {max(map(len, body))} "
            "cells. If their commas are decimal commas, separate the cells with semicolons and "
            f"start the file with the line 'sep=;'. If row {line} is a title, read FILE:noheader."
        )


def _numbers_are_names(rows: list[Row], numeric: list[int]) -> bool:
    """Return whether a first row of numbers is a header, such as wavelengths; refuse if unclear."""
    line, first = rows[0]
    below = [cells for _, cells in rows[1:]]
    if first[0] and is_label_name(first[0]) and all(cells[0] != first[0] for cells in below):
        return True
    places = [j for j in numeric if j < len(first) and is_number(first[j])]
    below = [cells for cells in below if len(cells) > numeric[-1]]
    if not below or not places:
        return False
    text = pa.chunked_array([[cells[j] for cells in [first, *below] for j in places]])
    grid = to_numbers(text, decimal_mark([text[len(places) :]], "")).reshape(-1, len(places))
    top, rest = grid[0], grid[1:][np.isfinite(grid[1:]).all(axis=1)]
    if np.isnan(top).any():  # Names keep their decimal points in a table of decimal commas.
        top = to_numbers(text[: len(places)], decimal_mark([text[: len(places)]], ""))
    steps = np.diff(top)
    if not (len(rest) and ((steps > 0).all() or (steps < 0).all())):
        return False
    is_counter = bool((top == np.arange(len(top))).all())
    labels = [cells[0] for cells in below]
    # An empty first cell is the corner above row labels, or else a missing value.
    are_labels = 0 not in numeric or len({*filter(str.isdecimal, labels)}) == len(labels)
    if not first[0] and all(labels) and (are_labels or is_counter):
        return len(top) > 1 or is_counter
    if len(top) > 1 and np.isclose(np.diff(rest), steps).all(axis=1).mean() > 0.5:
        return False
    margin = 10 * np.ptp(rest)
    is_far = rest.size > 3 and margin > 0
    is_far = is_far and ((top > rest.max() + margin) | (top < rest.min() - margin)).all()
    is_whole = all(first[j].isdigit() for j in places) and (rest % 1 != 0).mean() > 0.5
    is_even = len(top) > 3 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    also_sorted = (np.diff(rest) * np.sign(steps) > 0).all(axis=1).mean()
    if (is_far and len(top) > 2) or (is_even and is_whole and also_sorted < 0.5):
        return True
    is_odd_one = not also_sorted and (len(top) > 9 or (is_even and len(rest) > 3))
    if is_odd_one and len(places) < len(numeric):  # Such as fat, protein, 1100, 1102, ….
        return True
    is_axis_like = (is_far or is_counter) if len(top) > 1 else (is_counter and is_whole)
    if is_odd_one or is_axis_like or (is_even and is_whole):
        raise Refusal(
            f"row {line} ({', '.join(first[:4])}{', …' * (len(first) > 4)}) could be column names "
            "or the first sample. Say which: add :header or :noheader after the file's name."
        )
    return False
