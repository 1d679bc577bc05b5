"""Numbers as people write them: with a decimal point or comma, and thousands grouped or not."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankmap._io.tables.options import Options, doubt

MISSING = ["", "-", "--", "---", "–", "—", "?", ".", "NA", "na", "N/A", "n/a", "#N/A", "<NA>"]
MISSING += ["NaN", "nan", "NAN", "-nan", "NULL", "null", "None", "none"]
_NAN = r"(?i:[-+]?nan(\(\w*\))?)"  # Each spelling that Arrow takes for one.
TYPED_MARK = "⎖"  # Stands for the decimal mark of a workbook's number in a column of text.
_OTHER = {".": ",", ",": "."}
_SIGN, _SPACES = "[-+−]?", " \u00a0\u202f\u2009'’"
_NUMBER = {
    mark: f"{_SIGN}(([0-9]+|[1-9][0-9]{{0,2}}([{other}{_SPACES}][0-9]{{3}})+)"
    f"([{mark}{TYPED_MARK}][0-9]*)?|[{mark}][0-9]+)([eE]{_SIGN}[0-9]+)?"
    for mark, other in _OTHER.items()
}
# Until the separator is known, a final comma is taken for one.
_ANY_NUMBER = re.compile(f"{_NUMBER['.']}|{_NUMBER[',']}(?<!,)|(?i:true|false)")


def is_number(cell: str | float) -> bool:
    return not isinstance(cell, str) or bool(_ANY_NUMBER.fullmatch(cell))


def is_word(cell: str | float) -> bool:
    return not is_number(cell) and cell not in MISSING


def matches(cells: Any, pattern: str) -> np.ndarray:
    """Return which cells of Arrow text match ``pattern`` whole."""
    return np.asarray(pc.match_substring_regex(cells, f"^({pattern})$").fill_null(False))


def is_missing(cells: Any) -> np.ndarray:
    return np.asarray(pc.is_in(cells, pa.array(MISSING))) | matches(cells, _NAN)


def stripped(cells: Any) -> Any:
    return pc.utf8_trim_whitespace(cells.combine_chunks())


def decimal_mark(columns: Sequence[Any], options: Options | None) -> str | None:
    """Return the decimal mark in columns of text, if any. With ``options``, refuse a doubt."""
    if options and options.decimal:
        return options.decimal
    cells, shape = pa.chunked_array(columns, pa.string()), (len(columns) or 1, -1)
    cells = cells.cast(pa.large_string()).combine_chunks()
    doubtful = "" if options is None else ",." if options.sep == ";" else ","
    if "." not in doubtful and not _holds(cells, ",").any():
        return "." if _holds(cells, ".").any() else None
    valid = {mark: matches(cells, _NUMBER[mark]).reshape(shape) for mark in ".,"}
    either = valid["."] & valid[","]
    unclear = {mark: either & _holds(cells, mark).reshape(shape) for mark in ".,"}
    clear = {mark: (valid[mark] & ~either).sum(axis=1) for mark in ".,"}
    # A stray 7,5 in a column of 1.234 and 2.345 is a bad cell, and no clue.
    votes = {m: clear[m][clear[m] >= unclear[_OTHER[m]].sum(axis=1)].sum() for m in ".,"}
    if any(votes.values()):
        return "." if votes["."] >= votes[","] else ","
    if mark := next((mark for mark in doubtful if unclear[mark].any()), None):
        this, other = ("comma", "point") if mark == "," else ("point", "comma")
        readings = ("a decimal mark", f"decimal={this}"), ("between thousands", f"decimal={other}")
        raise doubt(f"the '{mark}' in {cells[int(unclear[mark].argmax())]}", *readings)
    return "." if unclear["."].any() else None


def _holds(cells: Any, mark: str) -> np.ndarray:
    return np.asarray(pc.match_substring(cells, mark).fill_null(False))


def to_numbers(cells: Any, mark: str) -> np.ndarray:
    """Return an Arrow column as numbers, with NaN for each cell that is none."""
    if cells.type != "string":
        return np.asarray(cells)
    if mark == ".":
        with suppress(pa.ArrowInvalid):
            cells[:64].cast(pa.float64())  # A cast is slow to fail.
            return np.asarray(cells.cast(pa.float64()))
    cells = pc.replace_substring_regex(cells, "(?i)^true$", "1")
    cells = pc.replace_substring_regex(cells, "(?i)^false$", "0")
    cells = pc.if_else(matches(cells, _NUMBER[mark]), cells, None)
    cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]}{_SPACES}]", "")
    for sign, plain in ("−", "-"), (",", "."), (TYPED_MARK, "."):
        cells = pc.replace_substring(cells, sign, plain)
    return np.asarray(cells.cast(pa.float64()))
