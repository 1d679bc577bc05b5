"""``--scheduler``: turning data into Dask arrays on a running cluster."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from rankmap._cli.sources import spans, width_of
from rankmap._io.dataset import Dataset
from rankmap._io.errors import needing_libraries
from rankmap._io.lazy import LazyArray

with needing_libraries("--scheduler"):
    import dask.array
    from distributed import Client

_BLOCK_VALUES = 2**24


@contextmanager
def on_cluster(address: str, sides: Sequence[Dataset]) -> Iterator[list[Any]]:
    """Connect to a scheduler, and yield each side as a Dask array with the same blocks of rows."""
    try:
        client = Client(address)
    except (OSError, ValueError, RuntimeError) as error:
        raise OSError(
            f"cannot reach a Dask scheduler at {address} ({error}). Give the address that "
            "'dask scheduler' printed, such as tcp://HOST:8786."
        ) from None
    with client:
        threads = sum(client.nthreads().values())
        if not threads:
            warnings.warn(f"the scheduler at {address} has no workers yet. Waiting.", stacklevel=1)
        count, width = len(sides[0]), sum(map(width_of, sides))
        share = width * -(-count // max(threads, 1))
        # Each block yields a matrix of width², so a shorter block would cost more than it holds.
        blocks = list(spans(count, width, min(share, max(_BLOCK_VALUES, width**2))))
        yield [_as_dask(client, side, blocks) for side in sides]


def _as_dask(client: Any, data: Dataset, blocks: list[slice]) -> Any:
    values, shape = data.values, data.values.shape[1:]
    if isinstance(values, LazyArray) and _workers_can_read(client, data):
        stored = dask.delayed(values, traverse=False)
        parts = [stored[span] for span in blocks]
    else:
        parts = [client.scatter(values[span], hash=False) for span in blocks]
    return dask.array.concatenate(
        [
            dask.array.from_delayed(part, (span.stop - span.start, *shape), values.dtype)
            for part, span in zip(parts, blocks, strict=True)
        ]
    )


def _workers_can_read(client: Any, data: Dataset) -> bool:
    """Return whether every worker finds these very samples under the same path."""
    rows = np.linspace(0, len(data) - 1, 5).astype(int)
    found = client.run(_sample, data.values, rows, on_error="return").values()
    if all(isinstance(each, bytes) and each == _sample(data.values, rows) for each in found):
        return True
    warnings.warn(
        f"some workers cannot read {data.source}, so it is sent to them. It is faster to keep it "
        "on a shared file system.",
        stacklevel=1,
    )
    return False


def _sample(values: LazyArray, rows: np.ndarray) -> bytes:
    return values[rows].tobytes()
