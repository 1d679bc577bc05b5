"""Parquet files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.formats.arrays import forbid_key
from rankmap._io.lazy import require_room
from rankmap._io.output import Output
from rankmap._io.tables.columns import to_dataset
from rankmap._io.tables.sheet import lay_out


def read(path: Path, key: str | None, samples_last: bool) -> Dataset:
    forbid_key(key)
    with parquet.ParquetFile(path) as file:
        require_room((file.metadata.num_rows, file.metadata.num_columns), np.complex128)
        table = file.read()
    names = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    columns = [_simple(name, cells) for name, cells in zip(names, table.columns, strict=True)]
    index = []
    for level in (table.schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, str):
            index.append(table.column_names.index(level))
        elif level["name"] or (level["start"], level["step"]) != (0, 1):
            # pandas stores evenly spaced labels as a range, not as a column.
            labels = level["start"] + level["step"] * np.arange(len(table))
            index.append(len(columns))
            names.append(str(level["name"] or ""))
            columns.append(pa.chunked_array([labels]))
    return to_dataset(
        names, columns, lambda row: row + 1, samples_last=samples_last, index=index, dtype=None
    )


def _simple(name: str, cells: Any) -> Any:
    """Return a column as numbers or as text."""
    kind = cells.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        return cells
    if pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        return cells.cast(pa.uint8() if pa.types.is_boolean(kind) else pa.float64())
    if pa.types.is_nested(kind):
        raise Refusal(f"column {name!r} holds {kind}. Give each number a column of its own.")
    if pa.types.is_timestamp(kind):  # Spelled as in a CSV file, so that the two can be paired.
        text = pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+\b", "")
        is_date = pc.all(pc.ends_with(text, " 00:00:00")).as_py()
        cells = pc.utf8_slice_codeunits(text, 0, 10) if is_date else text
    return cells.cast(pa.string()).fill_null("")


def write(path: Path, output: Output) -> None:
    sheet = lay_out(output)
    with parquet.ParquetWriter(path, sheet.schema, use_dictionary=False) as writer:
        for batch in sheet.batches():
            writer.write_batch(batch)
