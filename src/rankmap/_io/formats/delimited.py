"""CSV and TSV files, in UTF-8, with any common separator."""

from __future__ import annotations

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import compress, islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rankmap._data.memory import require_memory
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.output import Output
from rankmap._io.tables.cells import filled_rows, from_rows
from rankmap._io.tables.columns import is_label_name, to_dataset
from rankmap._io.tables.layout import HEAD, HEADER_KEYS, Row, find_layout, take_head
from rankmap._io.tables.numbers import evident_mark, is_number, matches, plain_pattern
from rankmap._io.tables.sheet import lay_out

_SEPARATORS = "\t;|, "  # In a tie the first wins: 1,5;2,5 has decimal commas.
_WAY_OUT = "Convert it to .npy, HDF5 or Zarr, which are read in blocks."


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    if key is not None and key not in HEADER_KEYS:
        raise Refusal(f"a text table takes :header or :noheader after its name, not :{key}.")
    require_memory(3 * path.stat().st_size, f"reading {path}", _WAY_OUT)
    try:
        return _read(path, HEADER_KEYS.get(key or ""), samples_last)
    except UnicodeDecodeError:
        raise Refusal(
            'its text is not UTF-8. Save it again as "CSV UTF-8", or as an Excel workbook.'
        ) from None


def _read(path: Path, has_header: bool | None, samples_last: bool) -> Dataset:
    separator = _separator(path)
    doubtful = ",." if separator == ";" else ","
    with closing(_rows(path, separator)) as rows:
        head = take_head(rows)
        names, start = find_layout(head, has_header)
        following = list(islice(rows, 1))
        parsed = _parse(path, separator, head[start:], names) if following else None
        if parsed is None:
            require_memory(16 * path.stat().st_size, f"reading the uneven rows of {path}", _WAY_OUT)
            whole = [*head, *following, *rows]
            return from_rows(whole, has_header, samples_last=samples_last, doubtful=doubtful)

    def row_number(row: int) -> int:
        with closing(_rows(path, separator)) as rows:
            return next(islice(rows, start + row, None))[0]

    columns, mark = parsed
    return to_dataset(
        names, columns, row_number, samples_last=samples_last, doubtful=doubtful, mark=mark
    )


def _rows(path: Path, separator: str) -> Any:
    """Yield the rows that are not blank, each numbered by its first line."""

    def numbered(reader: Any) -> Iterator[Row]:
        line = 1
        for cells in reader:
            if line > 1 or not cells or not cells[0].lower().startswith("sep="):
                yield line, cells
            line = reader.line_num + 1

    with path.open(encoding="utf-8-sig", newline="") as file:
        yield from filled_rows(
            numbered(csv.reader(file, delimiter=separator, skipinitialspace=True))
        )


def _separator(path: Path) -> str:
    """Return the separator that Excel's first line declares, or that yields the most numbers."""
    with path.open(encoding="utf-8-sig") as file:
        lines = [line[:2000] for line in islice(filter(str.strip, file), HEAD)]
    if not lines:
        raise Refusal("it is empty. Save or export it again.")
    if "\0" in lines[0]:
        raise UnicodeDecodeError("utf-8", b"\0", 0, 1, "not text")
    if declared := re.fullmatch(r'"?sep=(.)"?\n', lines[0], re.I):
        return declared[1]
    with_digits = [line for line in lines if re.search(r"\d", line)] or lines[:1]
    late = with_digits[len(with_digits) // 2 :][:10]

    def numbers(separator: str) -> int:
        rows = [
            next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in late
        ]
        return sum(is_number(cell.strip()) for cells in rows for cell in cells)

    present = [mark for mark in _SEPARATORS if any(mark in line for line in late)]
    # Spaces also come within labels and grouped numbers, so they separate only on their own.
    present = [mark for mark in present if mark != " "] or present
    return max(present, key=numbers, default="\t" if path.suffix.lower() == ".tsv" else ",")


def _parse(
    path: Path, separator: str, top: list[Row], names: list[str] | None
) -> tuple[list[Any], str | None] | None:
    """Return Arrow columns from ``top`` onwards, and the decimal mark if that much shows it.

    Columns that start as plain numbers are parsed as such, which is fastest. If one does not stay
    so, all are read as text. Returns None if the rows are uneven.
    """
    if not top or (width := len(top[0][1])) < len(names or ()):
        return None
    starts = list(zip(*(cells for _, cells in top if len(cells) == width), strict=True))
    titles = dict(enumerate(names or ()))
    candidates = [j for j in range(width) if not is_label_name(titles.get(j, "value"))]
    cells = pa.array([cell for j in candidates for cell in starts[j]], pa.string())
    mark = evident_mark(cells)
    is_plain = matches(cells, plain_pattern(mark)).reshape(-1, len(starts[0])).all(axis=1)
    text = dict.fromkeys(map(str, range(width)), pa.string())
    number = pa.float64() if mark else pa.int64()
    # The first column may be labels whatever it holds, and labels are kept as typed.
    typed = text | {str(j): number for j in compress(candidates, is_plain.flat) if j}
    block_size = min(2**30, max(2**20, 2**12 * width))
    for types in (typed, text):
        with suppress(pa.ArrowInvalid):
            table = arrow_csv.read_csv(
                path,
                arrow_csv.ReadOptions(
                    skip_rows=top[0][0] - 1, column_names=list(types), block_size=block_size
                ),
                arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                arrow_csv.ConvertOptions(
                    column_types=types, null_values=[""], decimal_point=mark or "."
                ),
            )
            # Arrow keeps quotes that follow a space, which the rows above were read without.
            firsts = zip(table.columns, top[0][1], strict=True)
            if all(a[0].as_py().strip() == b for a, b in firsts if a.type == pa.string()):
                return _without_blank_rows(table).columns, mark
    return None


def _without_blank_rows(table: Any) -> Any:
    blank = True
    for cells in table.columns:
        is_text = cells.type == pa.string()
        empty = pc.equal(pc.utf8_trim_whitespace(cells), "") if is_text else cells.is_null()
        if not pc.any(blank := pc.and_(blank, empty)).as_py():
            return table
    return table.filter(pc.invert(blank))


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    is_formula = cell.lstrip()[:1] in ("=", "+", "-", "@") and not is_number(cell)
    return f"'{cell}" if is_formula else cell


def write(path: Path, output: Output) -> None:
    sheet = lay_out(output)
    labels: Any = [[*map(_as_text, cells)] for cells in sheet.labels]
    sheet = replace(sheet, names=[*map(_as_text, sheet.names)], labels=labels)
    separator = "," if path.suffix.lower() == ".csv" else "\t"
    options = arrow_csv.WriteOptions(include_header=sheet.has_header, delimiter=separator)
    with path.open("wb") as file:
        if not all("".join(cells).isascii() for cells in (sheet.names, *labels)):
            file.write(codecs.BOM_UTF8)  # Without it, Excel assumes a legacy encoding.
        with arrow_csv.CSVWriter(file, sheet.schema, write_options=options) as writer:
            for batch in sheet.batches():
                writer.write(batch)
