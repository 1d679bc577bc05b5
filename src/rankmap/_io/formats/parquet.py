"""Parquet files, and folders of them."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats import parquet_in
from rankmap._io.lazy import require_room
from rankmap._io.output import Output
from rankmap._io.tables.columns import Table, to_dataset
from rankmap._io.tables.numbers import matches, stripped
from rankmap._io.tables.options import parse
from rankmap._io.tables.sheet import lay_out


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    options = parse(key)
    table = _read_folder(path) if path.is_dir() else _read_file(path)
    notes = table.schema.pandas_metadata or {}
    index = [c["name"] for c in notes.get("columns", ()) if c["pandas_type"] == "categorical"]
    for level in notes.get("index_columns", ()):
        if isinstance(level, str):
            index.append(level)
            continue
        # pandas stores evenly spaced labels as a range, and drops it if rows were since removed.
        ids = range(level["start"], level["stop"], level["step"])
        if len(ids) == len(table) and (level["name"] or ids != range(len(table))):
            index.append(str(level["name"] or ""))
            cells = pa.array(np.arange(ids.start, ids.stop, ids.step))
            table = table.append_column(index[-1], cells)
    rows = np.arange(1, len(table) + 1)
    for span in options.skip:
        is_kept = (rows < span.start) | (rows > span.stop - 1)
        table, rows = table.filter(is_kept), rows[is_kept]
    if not len(table):
        raise Refusal("it has no rows of numbers.")
    names = [re.sub(r"^__(index_level_\d+|null_dask_index)__$", "", n) for n in table.column_names]
    columns, are_labels = zip(*map(_simple, table.schema, table.columns), strict=True)
    labels = [j for j, name in enumerate(table.column_names) if are_labels[j] or name in index]
    return to_dataset(Table(names, columns, rows, {}, labels), options, samples_last, dtype=None)


def _read_file(path: Path) -> Any:
    if any(b"pandas.period" in (f.metadata or {}).values() for f in parquet.read_schema(path)):
        import pandas as pd

        pa.array(pd.PeriodIndex([], freq="D"))  # This teaches Arrow what a period is.
    with parquet.ParquetFile(path) as file:
        require_room((file.metadata.num_rows, file.metadata.num_columns), np.complex128)
        return file.read()


def _read_folder(folder: Path) -> Any:
    """Return the parts in natural order, with the labels in their folders' names (site=a)."""
    parts: list[Any] = []
    names = (path.relative_to(folder) for path in parquet_in(folder) if path.is_file())
    for name in sorted(names, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), str(name))):
        if not any(step[0] in "._" for step in name.parts):
            part = _read_file(folder / name)
            for key, value in re.findall(r"([^/]+)=([^/]*)/", name.as_posix()):
                if key not in part.column_names:
                    part = part.append_column(key, pa.repeat(unquote(value), len(part)))
            if parts and {*part.column_names} != {*parts[0].column_names}:
                raise Refusal(f"{name} has other columns than the files before it. Name one file.")
            parts.append(part)
    return pa.concat_tables(parts, promote_options="permissive")


def _simple(field: Any, cells: Any) -> tuple[Any, bool]:
    """Return a column as numbers or as text, and whether its type makes it labels."""
    kind, types = field.type, pa.types
    is_extension = b"ARROW:extension:name" in (field.metadata or {})
    if (types.is_integer(kind) or types.is_floating(kind)) and not is_extension:
        return cells, False
    if types.is_boolean(kind) or types.is_decimal(kind):
        return cells.cast(pa.uint8() if types.is_boolean(kind) else pa.float64()), False
    if types.is_nested(kind) and not is_extension:
        raise Refusal(f"column {field.name!r} holds {kind}. Give each number a column of its own.")
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        text = stripped(cells.cast(pa.string()).fill_null(""))
        return text, not matches(text, r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?").any()
    if kind == pa.time64("ns"):  # Python's times have no nanoseconds.
        return cells.cast(pa.string()).fill_null(""), True
    # Dates, periods, durations and the rest, spelled as pandas writes them in a CSV file.
    series = cells.to_pandas()
    series = series.map(bytes.hex, "ignore") if "binary" in str(kind) else series
    return pa.array(series.astype(str).where(series.notna(), "").tolist(), pa.string()), True


def write(path: Path, output: Output) -> None:
    sheet = lay_out(output)
    with parquet.ParquetWriter(path, sheet.schema, use_dictionary=False) as writer:
        for batch in sheet.batches():
            writer.write_batch(batch)
