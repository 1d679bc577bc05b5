"""Numbers as people write them: with a decimal point or comma, and thousands grouped or not."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankmap._io.errors import Refusal

MISSING = re.compile(
    r"|[-–—?.]+|[-+]?(nan|inf|infinity)|n/a|(?-i:NA|na)|null|none|#[A-Z/0]+[!?]?", re.I
)
_SIGN, _EXPONENT, _SPACES = "[-+−]?", "([eE][-+−]?[0-9]+)?", " \u00a0\u202f\u2009'’"
_OTHER = {".": ",", ",": "."}
_PROBE = 64


def _pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}([{_OTHER[mark]}{_SPACES}][0-9]{{3}})+"
    return f"{_SIGN}(([0-9]+|{grouped})([{mark}][0-9]*)?|[{mark}][0-9]+){_EXPONENT}"


_NUMBER = {mark: _pattern(mark) for mark in ".,"}
_ANY_NUMBER = re.compile(f"{_NUMBER['.']}|{_NUMBER[',']}|(?i:true|false)")


def is_number(cell: str) -> bool:
    """Return whether a cell is a number in either notation."""
    return _ANY_NUMBER.fullmatch(cell) is not None


def plain_pattern(mark: str | None) -> str:
    """Return the pattern of numbers with no grouping or leading zero; whole ones if no mark."""
    return "-?(0|[1-9][0-9]*)" + (f"([{mark}][0-9]*)?([eE][-+]?[0-9]+)?" if mark else "")


def matches(column: Any, pattern: str) -> np.ndarray:
    """Return which cells of a column of text match ``pattern`` whole."""
    found = pc.match_substring_regex(column, f"^\\s*({pattern})\\s*$")
    return found.to_numpy(zero_copy_only=False)


def decimal_mark(columns: Sequence[Any], doubtful: str) -> str:
    """Return the decimal mark that the columns use.

    ``doubtful`` lists the marks that could be grouping thousands instead. If only cells like
    1,234 have such a mark, the table is refused.
    """
    probes = [part for cells in columns[:_PROBE] for part in cells[:_PROBE].chunks]
    head = pa.chunked_array(probes, "string")
    if mark := evident_mark(head):
        return mark
    whole = pa.chunked_array([part for cells in columns for part in cells.chunks], "string")
    for mark in doubtful:
        if pc.any(pc.match_substring(whole, mark)).as_py():
            if evident := evident_mark(whole):
                return evident
            unclear = matches(whole, f"{_SIGN}[0-9]+[{mark}][0-9]+")
            if unclear.any():
                cell = whole[int(unclear.argmax())].as_py().strip()
                raise Refusal(
                    f"no number shows whether the '{mark}' in {cell} is a decimal mark or groups "
                    f"thousands. If it is a decimal mark, write this one as {cell}0; if not, save "
                    "the table without thousands separators."
                )
    return "."


def evident_mark(cells: Any) -> str | None:
    """Return the decimal mark of most cells that can be read in only one way, if any can."""
    point, comma = matches(cells, _NUMBER["."]), matches(cells, _NUMBER[","])
    points, commas = np.sum(point & ~comma), np.sum(comma & ~point)
    return None if points == commas == 0 else "." if points >= commas else ","


def to_numbers(column: Any, mark: str) -> np.ndarray:
    """Return a column of text as float64, with NaN for each cell that is not a number."""
    if mark == "." or not pc.any(pc.match_substring(column, ".")).as_py():
        plain = column if mark == "." else pc.replace_substring(column, ",", ".")
        with suppress(pa.ArrowInvalid):
            plain[:_PROBE].cast(pa.float64())  # A cast is slow to fail.
            return plain.cast(pa.float64()).to_numpy()
    text = pc.utf8_lower(pc.utf8_trim_whitespace(column))
    text = pc.replace_substring_regex(
        pc.replace_substring_regex(text, "^true$", "1"), "^false$", "0"
    )
    text = pc.if_else(matches(text, _NUMBER[mark]), text, None)
    text = pc.replace_substring_regex(text, f"[{_OTHER[mark]}{_SPACES}]", "")
    text = pc.replace_substring(pc.replace_substring(text, "−", "-"), mark, ".")
    return text.cast(pa.float64()).to_numpy()
