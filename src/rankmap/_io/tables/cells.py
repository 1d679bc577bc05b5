"""Reading a table that is given as rows of text."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import zip_longest

import pyarrow as pa

from rankmap._io.dataset import Dataset
from rankmap._io.errors import Refusal
from rankmap._io.tables.columns import to_dataset
from rankmap._io.tables.layout import Row, find_layout, take_head


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield the rows that are not blank, with their cells stripped."""
    for number, cells in rows:
        if any(stripped := [cell.strip() for cell in cells]):
            yield number, stripped


def from_rows(
    rows: list[Row], has_header: bool | None, *, samples_last: bool, doubtful: str = ","
) -> Dataset:
    """Return the samples in rows that are not blank, and may differ in length."""
    names, start = find_layout(take_head(rows), has_header)
    body = rows[start:]
    if not body:
        raise Refusal("it has no rows of numbers.")
    columns = list(zip_longest(*(cells for _, cells in body), fillvalue=""))
    columns += [("",) * len(body)] * (len(names or ()) - len(columns))
    text = [pa.chunked_array([cells], pa.string()) for cells in columns]
    return to_dataset(
        names, text, lambda row: body[row][0], samples_last=samples_last, doubtful=doubtful
    )
