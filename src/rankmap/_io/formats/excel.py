"""Excel and OpenDocument workbooks."""

import re
from datetime import datetime, time
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import numpy as np

from rankmap._data.memory import require_memory
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats.arrays import choose
from rankmap._io.output import KEY, Output
from rankmap._io.tables.columns import to_dataset
from rankmap._io.tables.numbers import is_number
from rankmap._io.tables.options import parse
from rankmap._io.tables.rows import to_table
from rankmap._io.tables.sheet import lay_out

_MOST_ROWS, _MOST_COLUMNS = 2**20, 2**14
_BYTES_PER_CELL = 200


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    from python_calamine import CalamineWorkbook, PasswordError

    _require_room(path)
    try:
        workbook = CalamineWorkbook.from_path(path)
    except PasswordError:
        raise Refusal("it is protected by a password. Save a copy without one.") from None
    with workbook:
        name, _, rest = (key or "").partition(":")
        if name not in workbook.sheet_names and re.match(r"(no)?header$|\w+=", name):
            name, rest = "", key or ""
        options = parse(rest)
        sheets = {
            title: workbook.get_sheet_by_name(title, load_merged_cells=False)
            for title in ([name] if name in workbook.sheet_names else workbook.sheet_names)
        }
        shapes = {title: (s.height, s.width) for title, s in sheets.items() if _has_numbers(s)}
        sheet = sheets[choose(shapes, name or None, "sheet")]
        rows, first = sheet.to_python(preserve_errors=True), (sheet.start or (0, 0))[0] + 1
    table = to_table([*enumerate(map(_simple, rows), first)], options)
    return to_dataset(table, options, samples_last)


def _require_room(path: Path) -> None:
    """Check the extent that each sheet declares: the library allocates all of it at once."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        for name in archive.namelist():
            if not name.startswith("xl/worksheets/"):
                continue
            with archive.open(name) as file:
                extent = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', file.read(4096))
            if extent:
                width = sum((letter - 64) * 26**k for k, letter in enumerate(extent[1][::-1]))
                corner = (extent[1] + extent[2]).decode()
                require_memory(
                    width * int(extent[2]) * _BYTES_PER_CELL,
                    f"reading {path}, with cells up to {corner},",
                    "Delete any stray cells far from the table, or save it as CSV.",
                )


def _has_numbers(sheet: Any) -> bool:
    return sheet.height and any(any(map(is_number, _simple(row))) for row in sheet.iter_rows())


def _simple(row: list[Any]) -> list[Any]:
    """Return cells as numbers or text."""
    return [cell if type(cell) is float else _simple_cell(cell) for cell in row]


def _simple_cell(cell: Any) -> Any:
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return float(cell) if type(cell) is int else str(getattr(cell, "value", cell)).strip()


def write(path: Path, output: Output) -> None:
    from xlsxwriter import Workbook

    sheet = lay_out(output)
    if sheet.height + sheet.has_header > _MOST_ROWS or len(sheet.names) > _MOST_COLUMNS:
        raise Refusal(
            f"a worksheet has at most {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns, and this "
            f"needs {sheet.height + sheet.has_header:,} and {len(sheet.names):,}. Write .csv."
        )
    options = {"constant_memory": True, "nan_inf_to_errors": True, "tmpdir": path.parent}
    with Workbook(path, options | {"use_zip64": True}) as workbook:
        page, row = workbook.add_worksheet(KEY), int(sheet.has_header)
        # write_string never makes a formula or a link of its text.
        for place, name in enumerate(sheet.names if sheet.has_header else ()):
            page.write_string(0, place, name)
        for labels, block in sheet.blocks():
            for within, values in enumerate(block):
                for place, cells in enumerate(labels):
                    page.write_string(row, place, cells[within])
                page.write_row(row, len(labels), values.tolist())
                for place in (np.flatnonzero(np.isnan(values)) + len(labels)).tolist():
                    page.write_formula(row, place, "=NA()", value="#N/A")
                row += 1
