"""Finding the header and the samples among a table's rows.

A table is notes, a header, units, samples and notes, in that order, and only the samples are
needed. A row that breaks the order is refused.
"""

import re
from collections import defaultdict
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa

from rankmap._io.errors import Refusal
from rankmap._io.tables.clues import ERROR, FAULT, LABEL_NAME, form, is_axis
from rankmap._io.tables.columns import Table
from rankmap._io.tables.numbers import TYPED_MARK, decimal_mark, is_number, is_word, to_numbers
from rankmap._io.tables.options import Options, among, doubt, span

Row = tuple[int, list[Any]]  # A row's number in its file, and its cells: stripped text, or floats.
_UNIT = re.compile(r"\((?![\d.,]+\)).*\)|\[.*\]|[-–—=]+")  # Not (2.5), an accountant's minus.


class _Pattern:
    """What a table's samples look like: like the rows that hold most of the first numbers."""

    def __init__(self, rows: list[Row], options: Options) -> None:
        self.is_spaced = options.sep == " "  # Then every word of a sentence is a cell.
        alike, budget = defaultdict(list), 3000
        for _, cells in rows[:1000]:
            if numbers := sum(map(is_number, cells)):
                alike[len(cells), numbers].append(cells)
            if (budget := budget - min(len(cells), 500)) < 0 and alike:
                break
        if not alike:
            raise Refusal("it has no rows of numbers. Save the values as plain numbers.")
        # A note such as "Run 7 of 12" can tie with a lone sample, which is mostly numbers.
        self.width, numbers = max(alike, key=lambda k: (k[1] * len(alike[k]) ** 2, 2 * k[1] > k[0]))
        like = alike[self.width, numbers]
        like = like[len(like) // 2 :][-10:]  # The first may be settings or a header.
        votes = (sum(is_number(c) - is_word(c) / 2 for c in cs) for cs in zip(*like, strict=True))
        self.numeric = [j for j, vote in enumerate(votes) if vote > 0] or [0]  # Places of numbers.
        self.values = self.count(like[-1])[0]
        self.series = form(_text(like[-1][0]))
        self.ends_filled = all(cells[-1] != "" for cells in like)
        firsts = [_text(cells[0]) for _, cells in rows[:20] if len(cells) == self.width]
        is_counted = len(firsts) > 1 and firsts == [str(k + 1) for k in range(len(firsts))]
        # R gives its row names, which are words or a count, no place in the header.
        self.has_row_names = self.ends_filled and (is_counted or self.numeric[0] > 0)

    def count(self, cells: list[Any]) -> tuple[int, int]:
        """Return how many values, good or bad, and how many words a row has in numbers' places."""
        there = [cells[j] for j in self.numeric if j < len(cells)]
        others = [cell for cell in there if not is_number(cell) and not FAULT.fullmatch(cell)]
        return len(there) - len(others), sum(map(is_word, others))

    def is_next(self, cells: list[Any]) -> bool:
        """Return whether a row's label is numbered as those of the samples are."""
        return "0" in self.series and form(_text(cells[0])) == self.series

    def is_setting(self, cells: list[Any]) -> bool:
        """Return whether a row is like Gain,2: led by a word, and not shaped like a sample."""
        is_unlike = len(cells) != self.width or _text(cells[0]).endswith((":", "="))
        return is_unlike and is_word(cells[0]) and not self.is_next(cells)

    def fits(self, cells: list[Any]) -> bool:
        """Return whether a row is meant as a sample, be it with gaps or bad cells."""
        if self.numeric[0] == 0 and self.is_setting(cells):
            return False
        if any(is_number(cells[j]) for j in self.numeric if j < len(cells)):
            return True
        faults, words = self.count(cells)
        is_note = " " in _text(cells[0]) and " " not in self.series and not any(cells[1:])
        has_gaps = len(cells) == self.width and (self.is_next(cells) or not words)
        return bool(faults) or (has_gaps and not is_note)

    def names(self, cells: list[Any]) -> list[str] | None:
        """Return a row as column names, if it has one for each column of numbers."""
        names = [*map(_text, cells)]
        is_short = len(names) == self.width - 1 and (len(names) > 1 or self.is_spaced)
        if is_short and self.has_row_names and all(map(is_word, names)):
            names = ["", *names]
        corner = next(j for j, name in enumerate(names) if name)
        unnamed = [j for j in self.numeric if j >= len(names) or not names[j]]
        is_title = self.is_spaced and len(names) != self.width
        is_title |= self.ends_filled and self.width > 1 and not any(names[1:])
        is_title |= 2 * len(unnamed) > len(self.numeric) + 1 or any(j > corner for j in unnamed)
        return None if is_title else names

    def is_units(self, cells: list[Any]) -> bool:
        """Return whether a row has no value, and brackets or dashes as no sample has."""
        marks = [_UNIT.fullmatch(_text(cell)) for cell in cells]
        values, words = self.count(cells)
        is_unlabelled = self.numeric[0] == 0 or marks[0] or not cells[0]
        is_bracketed = words and all(marks[j] for j in self.numeric if any(cells[j : j + 1]))
        return not values and any(marks) and bool(is_unlabelled or is_bracketed)


def to_table(rows: list[Row], options: Options) -> Table:
    """Return the samples among rows, and what was passed over."""
    rows = [r for r in rows if r[1].count("") < len(r[1]) and not among(options.skip, r[0])]
    comments = {n: cells for n, cells in rows if _is_comment(cells) and not among(options.keep, n)}
    rows = [row for row in rows if row[0] not in comments]
    pattern = _Pattern(rows, options)
    header = None if options.header is False else _find_header(rows, pattern, options.header)
    names = None if header is None else pattern.names(rows[header][1])
    top = _first_sample(rows, pattern, options) if header is None else header
    above, rest = rows[:top], rows[top + bool(names) :]
    units = [n for n, c in rest[:1] if names and pattern.is_units(c) and not among(options.keep, n)]
    body, below = _samples_and_footer(rest[len(units) :], names, pattern, options)
    if sum(sum(map(is_number, c)) > max(1, sum(map(is_word, c))) for _, c in above) > 1:
        raise _interrupted(rows[top], rows[top])  # Above it is another table.
    if header is None and options.header is None:
        names = _names_above(comments.get(body[0][0] - 1), above[-1:], pattern)
        comments.pop(body[0][0] - 1 if names else 0, None)
    passed = dict.fromkeys(comments, "comments") | dict.fromkeys(units, "units")
    passed |= {n: "above the table" for n, _ in above} | {n: "below the table" for n, _ in below}
    columns = _columns(body, pattern.width, len(names or ()))
    return Table(names, columns, np.array([number for number, _ in body]), passed)


def _first_sample(rows: list[Row], pattern: _Pattern, options: Options) -> int:
    for place, (number, cells) in enumerate(rows):
        if among(options.keep, number) or (pattern.fits(cells) and not pattern.is_setting(cells)):
            return place
    return 0


def _samples_and_footer(
    rows: list[Row], names: list[str] | None, pattern: _Pattern, options: Options
) -> tuple[list[Row], list[Row]]:
    """Split the rows below the header, and refuse a note or a second table among them."""
    fit = [
        among(options.keep, n) or (pattern.fits(cells) and not _repeats(cells, names))
        for n, cells in rows
    ]
    if not any(fit):
        raise Refusal("it has no rows of numbers below its header.")
    stop = len(fit) - fit[::-1].index(True)
    if not all(fit[:stop]):
        odd = fit.index(False)
        raise _interrupted(rows[odd], rows[fit.index(True, odd) - 1])
    body, below = rows[:stop], rows[stop:]
    if names and not among(options.keep, body[0][0]) and _is_header(body, pattern):
        raise _interrupted(body[0], body[0])  # Such as wavelengths below the bands' names.
    after_gaps = [k for k, (a, b) in enumerate(pairwise(body), 1) if b[0] > a[0] + 1]
    for k in (k for k in after_gaps if not among(options.keep, body[k][0])):
        is_header = names and k == after_gaps[0] and _is_header(body[k:], pattern) is not False
        if is_header or len(body[k][1]) != len(body[k - 1][1]):
            raise _interrupted(body[k], body[k])
    if below and not _is_footer(below, body[-1], pattern):
        raise _interrupted(below[0], below[-1])
    return body, below


def _text(cell: str | float) -> str:
    return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")


def _show(row: Row) -> str:
    cells = [_text(cell)[:30] for cell in row[1] if cell != ""]
    return f"row {row[0]} ({', '.join(cells[:4])}{', …' * (len(cells) > 4)})"


def _is_comment(cells: list[Any]) -> bool:
    """Return whether a row starts with #, other than as a label, a name or an error does."""
    first = cells[0]
    if type(first) is float or first[:1] != "#" or re.match(f"{ERROR}|#N/A", first):
        return False
    return first[1:2] in (" ", "#") or not any(map(bool if first == "#" else is_number, cells[1:]))


def _repeats(cells: list[Any], names: list[str] | None) -> bool:
    """Return whether a row is the header again, or has its first name."""
    if not names or _text(cells[0]) != names[0]:
        return False
    return is_word(names[0]) or [*map(_text, cells)] == names


def _is_footer(rows: list[Row], last: Row, pattern: _Pattern) -> bool:
    """Return whether rows are notes, and neither a table nor a bad sample such as ND,BDL."""
    number, cells = rows[0]
    is_terse = any(cells[1:]) if pattern.width > 1 else " " not in _text(cells[0])
    is_sample = number == last[0] + 1 and len(cells) == pattern.width and is_terse
    numbered = [cells for _, cells in rows if any(map(is_number, cells))]
    is_table = len(numbered) > 1 or any(not any(map(is_word, cells)) for cells in numbered)
    return not is_table and (not is_sample or bool(re.match(r"(\W)\1\1", _text(cells[0]))))


def _interrupted(row: Row, last: Row) -> Refusal:
    return doubt(
        f"{_show(row)}, which is unlike the samples,",
        ("a note", f"skip={span(row[0], last[0])}"),
        ("a sample", f"keep={span(row[0], last[0])}"),
        ("the start of a second table, to leave out", f"skip={row[0]}-"),
        ("to read in place of the first", f"skip=1-{row[0] - 1}"),
    )


def _find_header(rows: list[Row], pattern: _Pattern, is_known: bool | None) -> int | None:
    """Return the place of the header, which is at or above the first row full of values."""
    worded, numbered = list[int](), list[int]()
    for place, (_, cells) in enumerate(rows):
        names = pattern.names(cells)
        values, words = pattern.count(names or cells)
        is_bad = any(re.fullmatch(rf"{ERROR}|-?\d*[.,]\d+", name) for name in names or ())
        if names and words > values and (is_known or not (is_bad or pattern.is_next(cells))):
            if not worded or not pattern.is_units(cells):
                worded.append(place)
            continue
        if names and values and not pattern.is_setting(names):
            numbered.append(place)
        if values >= pattern.values and not pattern.is_setting(cells):
            break
    is_named = bool(numbered) and _names_its_labels(rows[numbered[0] :])
    if worded and is_named:
        # A title can have as many words as R's header, which leaves the labels unnamed.
        number, cells = rows[worded[-1]]
        if len(cells) < pattern.width and rows[numbered[0]][0] > number + 1:
            return numbered[0]
    if worded:
        for upper in worded[:-1]:
            _require_title(rows[upper : worded[-1] + 1], pattern.is_spaced or len(worded) > 2)
        return worded[-1]
    if not numbered:
        return None
    rows = rows[numbered[0] :]
    verdict = is_known or is_named or _is_header(rows, pattern)
    if verdict is None:
        raise doubt(_show(rows[0]), ("column names", "header"), ("the first sample", "noheader"))
    return numbered[0] if verdict else None


def _names_its_labels(rows: list[Row]) -> bool:
    """Return whether the first row starts with a name, such as id, for the labels below it."""
    corner, *labels = (_text(cells[0]) for _, cells in rows[:9])
    return bool(LABEL_NAME.fullmatch(corner)) and 2 * labels.count(corner) < len(labels)


def _require_title(rows: list[Row], is_prose: bool) -> None:
    """Of two rows of words, the first and last of ``rows``, refuse an upper that could be names."""
    (first, cells), second = rows[0], rows[-1][0]
    words = [cell for cell in cells if cell != ""]
    # A blank row sets off a sentence, a block of notes, or a pair such as Operator,Ann.
    is_set_off = second - first >= len(rows) and (is_prose or len(words) < 3)
    is_title = is_set_off or len(cells) < len(rows[-1][1])
    if not is_title and len({*words}) == len(words):  # The names of groups repeat.
        other = f"the header, and not {_show(rows[0])}", f"skip={span(first, second - 1)}"
        subject = f"{_show(rows[-1])}, unless it is a sample to correct,"
        raise doubt(subject, ("units or a note", f"skip={second}"), other)


def _is_header(rows: list[Row], pattern: _Pattern) -> bool | None:
    """Return whether a first row of numbers is a header, such as wavelengths; None if unclear."""
    first, corner = rows[0][1], _text(rows[0][1][0])
    below = [cells for _, cells in rows[1 : 8 + 200 // len(first)] if len(cells) >= pattern.width]
    labels = [_text(cells[0]) for cells in below]
    places = [j for j in pattern.numeric if j < len(first) and is_number(first[j])]
    text = pa.array([_text(cells[j]) for cells in [first, *below] for j in places], pa.string())
    mark = decimal_mark([text[len(places) :]], None) or "."
    line, rest = np.split(to_numbers(text, mark), [len(places)])
    if np.isnan(line).any():  # Names may keep their points in a table of decimal commas.
        line = to_numbers(text[: len(places)], "," if mark == "." else ".")
    verdict = bool(places) and is_axis(line, rest.reshape(len(below), len(places)))
    # An empty first cell is the corner above row labels, or else a missing value.
    is_corner = not corner and below and all(c.isdecimal() or is_word(c) for c in labels)
    if is_corner and len({*labels}) == len(labels):
        is_framed = pattern.numeric[0] > 0 or "0" in (labels[0], _text(first[1]))  # As by pandas.
        verdict = verdict is not False or (is_framed and bool((np.diff(line) > 0).all())) or None
    return True if verdict is None and pattern.count(first)[1] else verdict


def _names_above(comment: Any, notes: list[Row], pattern: _Pattern) -> list[str] | None:
    """Return the names in a comment, as numpy.savetxt writes them; refuse a note of too few."""
    if comment:
        names = [comment[0].lstrip("# "), *map(_text, comment[1:])]
        names = names[0].split() if len(names) == 1 else names
        is_header = len({*names}) == len(names) == pattern.width and all(map(is_word, names))
        return names if is_header else None
    if notes and not pattern.is_spaced and sum(map(is_word, notes[0][1])) > 1:
        raise Refusal(
            f"{_show(notes[0])} has too few names for the {pattern.width} columns below. If those "
            "come from decimal commas, separate the cells with semicolons. If the row is a title, "
            "add :noheader to the file's name."
        )
    return None


def _columns(body: list[Row], width: int, names: int) -> list[Any]:
    """Return rows as Arrow columns of numbers or text, padded with nulls."""
    for _, cells in body:
        while len(cells) > width and cells[-1] == "":
            cells.pop()
    number, longest = max(body, key=lambda row: len(row[1]))
    if len(body) * len(longest) > 4 * sum(len(cells) for _, cells in body) + 10_000:
        raise Refusal(f"row {number} has {len(longest):,} cells, far more than most. Correct it.")
    columns = [_column(cells) for cells in zip_longest(*(cells for _, cells in body))]
    return columns + [pa.nulls(len(body), pa.string())] * (names - len(columns))


def _column(cells: tuple[Any, ...]) -> Any:
    kinds = {*map(type, cells)}
    if kinds == {float, str}:
        cells = tuple(c if type(c) is str else _text(c).replace(".", TYPED_MARK) for c in cells)
    return pa.array(cells, pa.float64() if kinds == {float} else pa.string())
