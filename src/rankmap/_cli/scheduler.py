"""``--scheduler``: turning data into Dask arrays on a running cluster."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from rankmap._cli.sources import spans, width_of
from rankmap._io.dataset import Dataset
from rankmap._io.errors import needing_libraries
from rankmap._io.lazy import LazyArray

with needing_libraries("--scheduler"):
    import dask.array
    from distributed import Client

T = TypeVar("T")

_BLOCK_VALUES = 2**24
_ATTEMPTS = 10


def on_cluster(address: str, sides: Sequence[Dataset], work: Callable[[list[Any]], T]) -> T:
    """Connect to a scheduler, and do ``work`` on each side as a Dask array of the same blocks."""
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
        sources = [(side.values, _workers_can_read(client, side)) for side in sides]
        # Dask computes again what a lost worker held, except for data that was sent to it.
        for _ in range(_ATTEMPTS):
            with suppress(CancelledError):
                return work([_as_dask(client, *source, blocks) for source in sources])
        raise OSError(
            f"the cluster at {address} lost workers, and the data sent to them, {_ATTEMPTS} times. "
            "Give the workers more memory, or keep the data on a file system that they share."
        )


def _as_dask(client: Any, values: Any, is_shared: bool, blocks: list[slice]) -> Any:
    if is_shared:
        stored = dask.delayed(values, traverse=False)
        parts = [stored[span] for span in blocks]
    else:
        parts = [_sent(client, values[span]) for span in blocks]
    return dask.array.concatenate(
        [
            dask.array.from_delayed(part, (span.stop - span.start, *values.shape[1:]), values.dtype)
            for part, span in zip(parts, blocks, strict=True)
        ]
    )


def _sent(client: Any, block: np.ndarray) -> Any:
    try:
        return client.scatter(block, hash=False)
    except OSError as error:  # The worker that was to get it is lost.
        raise CancelledError from error


def _workers_can_read(client: Any, data: Dataset) -> bool:
    """Return whether every worker finds these very samples under the same path."""
    if not isinstance(data.values, LazyArray):
        return False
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
