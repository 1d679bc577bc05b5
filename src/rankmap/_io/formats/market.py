"""Matrix Market files."""

from __future__ import annotations

import gzip
import re
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import mminfo, mmread

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats.arrays import dense, forbid_key, sparse
from rankmap._io.lazy import require_room

_PREAMBLE = re.compile(rb"(\s*%.*\n)*\s*.*\n?")  # Comments, and the line of sizes.
_FORTRAN_EXPONENTS = bytes.maketrans(b"DdE", b"eee")
_NUMBERS_PER_VALUE = {"pattern": 0, "complex": 2}


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        text = file.read()
    start = _PREAMBLE.match(text).end()  # type: ignore[union-attr]
    head, body = text[:start], text[start:].translate(_FORTRAN_EXPONENTS)
    rows, columns, entries, layout, field, _ = mminfo(BytesIO(head))
    is_dense = layout == "array"
    require_room((rows, columns) if is_dense else (entries, 3), np.float64)
    _require_plain(body, field, _NUMBERS_PER_VALUE.get(field, 1) + (0 if is_dense else 2))
    matrix: Any = mmread(BytesIO(head + body), spmatrix=False)
    return (dense if is_dense else sparse)(matrix, samples_last)


def _require_plain(body: bytes, field: str, width: int) -> None:
    """Refuse what SciPy would misread: it takes as much of a line as it understands."""
    letters = b"0123456789+- \t\r\n" + (b"" if "integer" in field else b".eINFAinfa")
    codes = np.frombuffer(b" " + body, np.uint8)
    is_blank = codes <= ord(" ")
    is_sign = (codes[1:] == ord("+")) | (codes[1:] == ord("-"))
    has_bare_exponent = (is_sign & ~is_blank[:-1] & (codes[:-1] != ord("e"))).any()
    if body.translate(None, letters) or has_bare_exponent:
        raise Refusal(f"it holds something other than {field} numbers such as 15 or -1.5e+02.")
    starts = np.flatnonzero(is_blank[:-1] & ~is_blank[1:])
    counts = np.diff(
        np.searchsorted(starts, np.flatnonzero(codes == ord("\n"))), prepend=0, append=len(starts)
    )
    if (counts > width).any():
        raise Refusal(f"a line holds more than the {width} numbers that its header calls for.")
