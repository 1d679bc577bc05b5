"""Laying out samples as a table to write: a header, label columns, then numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from rankmap._io.errors import Refusal
from rankmap._io.output import Output


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table to write. ``names`` covers the labels, then the numbers."""

    names: list[str]
    has_header: bool
    labels: list[Sequence[str]]
    height: int
    output: Output

    def blocks(self) -> Iterator[tuple[list[Sequence[str]], np.ndarray]]:
        """Yield runs of rows: their label columns, and their numbers."""
        if self.output.samples_last:
            yield self.labels, self.output.gathered()
            return
        for span, block in self.output.blocks():
            yield [cells[span] for cells in self.labels], block

    @property
    def schema(self) -> Any:
        number = pa.from_numpy_dtype(self.output.dtype)
        types = [pa.string()] * len(self.labels) + [number] * (len(self.names) - len(self.labels))
        return pa.schema(zip(self.names, types, strict=True))

    def batches(self) -> Iterator[Any]:
        """Yield the same runs as Arrow record batches."""
        schema = self.schema
        for labels, block in self.blocks():
            yield pa.record_batch([*labels, *np.ascontiguousarray(block.T)], schema=schema)


def lay_out(output: Output) -> Sheet:
    """Return the table for ``output``, with each sample flattened to a row (or a column)."""
    if output.dtype.kind == "c":
        raise Refusal("a table cannot hold complex values. Write .npy, .mat or .h5.")
    output = replace(output, shape=(output.shape[0], math.prod(output.shape[1:])))
    labels, columns = {}, output.columns
    if output.like is not None:
        labels = {"file": output.like.files} if output.like.files else dict(output.like.labels)
    if output.samples_last:
        samples = None if output.like is None else output.like.sample_names
        labels, columns = {"name": columns} if columns else {}, samples
    height, width = output.stored_shape
    names = columns or [f"value_{place + 1}" for place in range(width)]
    titles = [f"{title} (input)" if title in names else title for title in labels]
    return Sheet([*titles, *names], bool(columns or labels), [*labels.values()], height, output)
