"""Finding the header and the first row of data, from the top of a table."""

from __future__ import annotations

import re
from collections import Counter
from statistics import median_high

import numpy as np
import pyarrow as pa

from rankmap._io.errors import Refusal
from rankmap._io.tables.columns import is_label_name
from rankmap._io.tables.numbers import MISSING, decimal_mark, is_number, to_numbers

HEAD = 200  # The rows that decide the layout; titles and notes may take up half of them.
HEADER_KEYS = {"header": True, "noheader": False}
_HEAD_CELLS = 20_000
_UNIT = re.compile(r"|\(.*\)|\[.*\]")

Row = tuple[int, list[str]]  # A row's number in its file, and its stripped cells.


def sample_of_body(rows: list[Row]) -> list[list[str]]:
    """Return some of the top rows of a table that are likely to be data."""
    late = [cells for _, cells in rows[len(rows) // 2 :]]
    return late[: max(5, _HEAD_CELLS // len(late[0]))]


def find_layout(rows: list[Row], has_header: bool | None) -> tuple[list[str] | None, int]:
    """Return the column names, if any, and the place in ``rows`` of the first row of data.

    ``rows`` are the first that are not blank. ``has_header`` settles whether the first row of
    numbers holds the names.
    """
    body = [cells for cells in sample_of_body(rows) if any(map(is_number, cells))]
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
    if has_header is None and (worded := [p for p in above if _is_worded(rows[p][1], numbers(p))]):
        header = worded.pop()
        # Of adjacent rows of words, the names are the first with no repeats: groups come before
        # them, and units after.
        while worded and rows[worded[-1]][0] == rows[header][0] - 1:
            if _has_repeats(rows[worded[-1]][1]):
                break
            header = worded.pop()
        has_units = header + 1 < len(rows) and all(
            map(_UNIT.fullmatch, rows[header + 1][1][1:] or "x")
        )
        has_units = has_units and any(rows[header + 1][1][1:])
        return _names(rows[header][1], body), header + 1 + has_units

    start = next(p for p in places if p == complete or (numbers(p) and rows[p][1][0][:1] != "#"))
    if has_header is None:
        candidate = min([complete, *(place for place in above if place >= start)])
        if candidate < len(rows) - 1 and _numbers_are_names(rows[candidate:], numeric):
            return _names(rows[candidate][1], body), candidate + 1
        _refuse_stray_names(rows[:start], body)
    if has_header:
        start = min([complete, *above[-1:]])
        return _names(rows[start][1], body), start + 1
    return None, start


def _could_be_names(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    is_title = filled == 1 and width > 1 and bool(cells[0])
    return not is_title and filled >= width - max(1, len(cells) - len(_from_first_name(cells)))


def _from_first_name(cells: list[str]) -> list[str]:
    return cells[next(place for place, cell in enumerate(cells) if cell) :]


def _is_worded(cells: list[str], numbers: list[str]) -> bool:
    words = sum(not is_number(cell) and not MISSING.fullmatch(cell) for cell in cells)
    return words > 0 and (not numbers or words > len(numbers) + 1)


def _has_repeats(cells: list[str]) -> bool:
    names = [cell for cell in cells if cell]
    return len(set(names)) < len(names) or "" in _from_first_name(cells)[: len(names)]


def _names(cells: list[str], body: list[list[str]]) -> list[str]:
    names = [re.sub(r"^#\s+(?=\S)", "", cells[0]), *cells[1:]]  # As numpy.savetxt writes them.
    first = [row[0] for row in body]
    # R gives its column of row names no place in the header.
    lacks_one = all(len(row) == len(names) + 1 and row[-1] for row in body)
    if lacks_one and not any(map(is_number, first)):
        return ["", *names]
    return names


def _refuse_stray_names(above: list[Row], body: list[list[str]]) -> None:
    """Refuse rows that are wider than their header, which would pass for a title."""
    if not above or above[-1][1][0].startswith("#"):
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
    below = [cells for _, cells in rows[1 : max(6, _HEAD_CELLS // len(first))]]
    if is_label_name(first[0]) and first[0] and all(map(bool, first)):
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
    if not first[0] and all(cells[0] for cells in below):  # The corner above row labels.
        return len(top) > 1 or is_counter
    if len(top) > 1 and np.isclose(np.diff(rest), steps).all(axis=1).mean() > 0.5:
        return False
    margin = 10 * np.ptp(rest)
    is_far = rest.size > 3 and ((top > rest.max() + margin) | (top < rest.min() - margin)).all()
    is_whole = all(first[j].isdigit() for j in places) and (rest % 1 != 0).mean() > 0.5
    is_even = len(top) > 3 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    if (is_far and len(top) > 2) or (is_even and is_whole):
        return True
    also_sorted = (np.diff(rest) * np.sign(steps) > 0).all(axis=1).any()
    is_odd_one = not also_sorted and (len(top) > 9 or (is_even and len(rest) > 3))
    if is_odd_one or (is_far and len(top) > 1) or (is_counter and (len(top) > 1 or is_whole)):
        raise Refusal(
            f"row {line} ({', '.join(first[:4])}{', …' * (len(first) > 4)}) could be column names "
            "or the first sample. Say which: add :header or :noheader after the file's name."
        )
    return False
