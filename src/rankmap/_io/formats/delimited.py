"""Text tables in UTF-8, with any common separator."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from rankmap._data.memory import require_memory
from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.output import Output
from rankmap._io.tables.clues import LABEL_NAME
from rankmap._io.tables.columns import Table, to_dataset
from rankmap._io.tables.numbers import (
    MISSING,
    decimal_mark,
    is_missing,
    is_number,
    is_word,
    matches,
    stripped,
)
from rankmap._io.tables.options import MARKS, Options, among, doubt, parse
from rankmap._io.tables.rows import Row, to_table
from rankmap._io.tables.sheet import lay_out

_WAY_OUT = "Convert it to .npy, HDF5 or Zarr, which are read in blocks."
_FORMULA = r"'*\s*[-=+@]"
_RUN_TOGETHER = re.compile(r"\d[,;|\t]|[,;|\t]-?\d|,$|^[-+\d.eE]*\d( +([-+\d.eE]+|NA|nan))+$")


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    options, text, table = parse(key), _contents(path), None
    try:
        options = replace(options, sep=options.sep or _separator(text, options))
        rows = _rows(text, options)
        head = [*islice(rows, 8)]
        head += islice(rows, min(200, 2000 // max([1, *(len(cells) for _, cells in head)])))
        if more := [*islice(rows, 1)]:
            with suppress(Refusal, pa.ArrowInvalid):
                table, options = _parse_even(text, to_table(head, options), options)
        if table is None:
            require_memory(16 * text.size, f"reading the uneven rows of {path}", _WAY_OUT)
            table = to_table([*head, *more, *rows], options)
    except UnicodeDecodeError:
        raise Refusal('its text is not UTF-8. Save it as "CSV UTF-8", or as a workbook.') from None
    data = to_dataset(table, options, samples_last)
    labels = {_unescaped([name])[0]: _unescaped(cells) for name, cells in data.labels.items()}
    return replace(data, columns=data.columns and _unescaped(data.columns), labels=labels)


def _contents(path: Path) -> Any:
    if path.suffix.lower() != ".gz":
        require_memory(3 * path.stat().st_size, f"reading {path}", _WAY_OUT)
        with pa.memory_map(str(path)) as file:
            return file.read_buffer()
    text = bytearray()
    with pa.input_stream(str(path), compression="gzip") as file:
        while piece := file.read(2**24):
            text += piece
            require_memory(3 * len(text), f"reading {path}", _WAY_OUT)
    return pa.py_buffer(text)


def _lines(text: Any, options: Options) -> Iterator[str]:
    for number, line in enumerate(io.TextIOWrapper(pa.BufferReader(text), "utf-8-sig"), 1):
        line = "NA\n" if line == '""\n' else line  # A gap in a lone column, as pandas writes it.
        yield "\n" if among(options.skip, number) else line


def _rows(text: Any, options: Options) -> Iterator[Row]:
    """Yield each row's cells, after the number of its first line."""
    lines, sep, number = _lines(text, options), options.sep or ",", 1
    if sep == " ":
        lines = (line.expandtabs(1).strip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=sep, skipinitialspace=True)
    with suppress(csv.Error):  # A cell longer than any number or label.
        for cells in reader:
            inner = (cell.rpartition("\n")[0] for cell in cells)
            if "\n" in "".join(cells) and any(re.search(rf"[{sep}]-?\d", s) for s in inner):
                break
            if sep == " " and cells and re.fullmatch(r"#\D*", cells[0]):
                cells = [" ".join(cells)]
            if any(cells) and (number > 1 or not cells[0].lower().startswith("sep=")):
                yield number, [*map(str.strip, cells)]
            number = reader.line_num + 1
        else:
            return
    raise Refusal(
        f"row {number} opens a quote that it does not close, or has a huge cell. Correct it."
    )


def _separator(text: Any, options: Options) -> str:
    """Return the separator that Excel's first line declares, or that sets the numbers apart."""
    lines = (line[:300].strip(" \n") for line in _lines(text, options))
    if not (head := [*islice((line for line in lines if line and line[:2] != "# "), 300)]):
        raise Refusal("it is empty. Save or export it again.")
    if "\0" in head[0]:
        raise UnicodeDecodeError("utf-8", b"\0", 0, 1, "not text")
    if declared := re.fullmatch(r'"?sep=([,;|\t:])"?', head[0], re.I):
        return declared[1]
    head = [re.sub(r'"([^"]*)"', lambda q: "0." if is_number(q[1]) else "q", line) for line in head]
    data = [line for line in head if re.search(r"(?i)\d|true|false", line)] or head
    late = data[max(0, min(len(data) // 2, len(data) - 3)) :][-20:]

    score, fits, named = {}, {}, {}
    for sep in "\t;|, ":
        rows = [_split(line, sep) for line in late]
        numbers = sum(is_number(cell) for row in rows if len(row) > 1 for cell in row)
        faults = [any(_RUN_TOGETHER.search(c) and not is_number(c) for c in row) for row in rows]
        score[sep], fits[sep] = numbers / (1 + np.mean(faults)), numbers and np.mean(faults) < 0.5
        # The last line may be a footer, but is no header.
        names = (_split(line, sep) for line in head[:-1] if not re.search(r"\d,\d", line))
        named[sep] = len(max(rows, key=len)) in (len(n) for n in names if all(map(is_word, n[1:])))
    sep = max("\t;|,", key=lambda sep: (score[sep], named[sep]))  # In a tie the first wins.
    if fits[" "] and (sep == "," or not score[sep]):  # Spaces also come within labels and numbers.
        if fits[","] and named[" "] == named[","] and options.decimal != ",":
            commas, spaces = ("split at commas", "sep=comma"), ("at spaces", "sep=space")
            raise doubt("each row", commas, spaces, ("one cell", "sep=none"))
        sep = "," if score[","] and named[","] > named[" "] else " "
    return _unless_one_column(head, sep, options) if score[sep] else MARKS["none"]


def _split(line: str, sep: str) -> list[str]:
    return line.split() if sep == " " else [*map(str.strip, line.split(sep))]


def _unless_one_column(head: list[str], sep: str, options: Options) -> str:
    """Return ``sep``, unless it is the decimal comma or the grouping in a single column."""
    whole = [line for line in head[:100] if not any(map(is_word, _split(line, sep)[:9]))]
    if any(map(is_word, whole)) or not any(sep in line for line in whole):
        return sep
    title = "".join([line for line in head[: head.index(whole[0])] if line[0] != "#"][-1:])
    has_names = (
        bool(title) and len(_split(title, sep)) > 1 and not re.search(r", |[(\[][^)\]]*,", title)
    )
    has_zero = any(re.match(rf"-0,|-?(0|[1-9]\d*){sep}(0\d|\d\d+[eE])", line) for line in whole)
    is_single = has_zero or any(sep not in line for line in whole[:-1])
    if options.decimal == sep or (is_single and not has_names):
        return MARKS["none"]
    is_fraction = len(whole) > 2 and not title and all(line[:2] == "0," for line in whole)
    if has_zero or is_fraction or (title and not has_names):
        several = "several", "sep=comma" if sep == "," else "sep=space"
        raise doubt(repr(max(whole, key=len)), ("one number", "sep=none"), several)
    return sep


def _plain_columns(top: Table, options: Options) -> tuple[set[int], str | None]:
    """Return the columns that Arrow can parse as numbers, and the decimal mark if they show it."""
    width, labels = len(top.columns), top.places(options.labels)
    # Labels are kept as typed, and a header of numbers must be known if it comes again.
    labels |= {j for j in range(width) if LABEL_NAME.fullmatch(top.name(j))}
    labels |= {0} if top.names and not is_word(top.name(0)) else set()
    mark = decimal_mark([c for j, c in enumerate(top.columns[:99]) if j not in labels], options)
    plain = r"[-+]?(0|[1-9]\d*)" + (rf"([{mark}]\d*)?([eE][-+]?\d+)?" if mark else "")
    cells = pa.concat_arrays(top.columns)
    facts = matches(cells, plain), is_missing(cells), matches(cells, r"\d\d+")
    is_plain, is_gap, is_whole = np.reshape(facts, (3, width, -1))
    lengths = np.reshape(pc.binary_length(cells).fill_null(0).to_numpy(), (width, -1))
    is_code = (is_whole & (lengths == lengths[:, :1])).all(axis=1)  # If a 007 comes later.
    is_code &= is_code.sum() < 5  # More of them are counts.
    is_typed = (is_plain | is_gap).all(axis=1) & is_plain.any(axis=1) & ~is_code
    return {*np.flatnonzero(is_typed)} - labels, mark


def _parse_even(text: Any, top: Table, options: Options) -> tuple[Table | None, Options]:
    """Have Arrow parse a file that goes on as ``top`` begins, which is ten times as fast."""
    width, (typed, mark) = len(top.columns), _plain_columns(top, options)
    number, point = pa.float64(), mark or MARKS["none"]  # A mark that shows late ends this route.
    types = {str(j): number if j in typed else pa.string() for j in range(width)}
    end, start = text[-min(text.size, 1000) :].to_pybytes(), int(top.rows[0])
    block_size = min(2**30, max(2**20, 2**12 * width))
    parsed = arrow_csv.read_csv(
        pa.BufferReader(text[: text.size - len(end) + len(end.rstrip(b"\r\n"))]),
        arrow_csv.ReadOptions(skip_rows=start - 1, column_names=[*types], block_size=block_size),
        arrow_csv.ParseOptions(
            delimiter=options.sep, newlines_in_values=True, ignore_empty_lines=False
        ),
        arrow_csv.ConvertOptions(
            column_types=types, null_values=MISSING[options.sep == " " :], decimal_point=point
        ),
    )
    columns = [c if c.type == number else stripped(c) for c in parsed.columns]
    # Comments, a header met again, quotes that Arrow takes otherwise, and rows with no number.
    odd = ['[#"].*', "(?s).*[\r\n].*", re.escape(top.name(0) or "#")]
    odd += [""] if options.sep == " " else []
    gaps = [cells.is_null() for cells in columns[:99] if cells.type == number]
    is_odd = any(matches(c, "|".join(odd)).any() for c in columns if c.type != number)
    is_odd |= max([*top.passed, *(span.stop - 1 for span in options.skip), 0]) > start
    if is_odd or not gaps or pc.any(reduce(pc.and_, gaps)).as_py():
        return None, options
    table = replace(top, columns=columns, rows=start + np.arange(len(parsed)))
    return table, replace(options, decimal=mark)


def _unescaped(cells: Any) -> tuple[str, ...]:
    """Undo `_as_text`."""
    if "'" not in "".join(cells):
        return tuple(cells)
    return tuple(c[1:] if c[:1] == "'" and re.match(_FORMULA, c) else c for c in cells)


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    is_formula = re.match(_FORMULA, cell) and not is_number(cell)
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
