"""Running row ranges on threads, and reporting how far they have come."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from itertools import pairwise
from typing import TypeAlias, TypeVar

from rankmap._data.blas import as_worker, serial_blas, thread_count

T = TypeVar("T")
Advance: TypeAlias = Callable[[int], None]
Reporter: TypeAlias = Callable[[str, int], AbstractContextManager[Advance]]


def ignore(_rows: int) -> None:
    """Take a report of progress and do nothing with it."""


def silent(_task: str, _total: int) -> AbstractContextManager[Advance]:
    return nullcontext(ignore)


reporter: ContextVar[Reporter] = ContextVar("reporter", default=silent)
"""Given a task's name and its number of samples, opens a bar and yields its step function."""


def spans(rows: range, height: int) -> Iterator[range]:
    """Cut ``rows`` into consecutive ranges of at most ``height``."""
    return (rows[start : start + height] for start in range(0, len(rows), height))


def over_ranges(
    work: Callable[[range, Advance], T], count: int, *, grain: int, task: str
) -> list[T]:
    """Split ``range(count)`` among threads, at least ``grain`` rows each, and collect in order.

    Threads with one BLAS thread each beat threaded BLAS, because reading, conversion and
    centring then run in parallel too.
    """
    with reporter.get()(task, count) as advance:
        threads = min(thread_count(), count // grain) if count >= 2 * grain else 1
        if threads == 1:
            return [work(range(count), advance)]

        abandoned = threading.Event()

        def step(rows: int) -> None:
            if abandoned.is_set():
                raise CancelledError
            advance(rows)

        edges = [count * thread // threads for thread in range(threads + 1)]
        ranges = [range(*ends) for ends in pairwise(edges)]
        with serial_blas(), ThreadPoolExecutor(threads) as pool:
            try:
                return list(pool.map(lambda rows: as_worker(work, rows, step), ranges))
            finally:
                abandoned.set()  # After an error or Ctrl-C, the others stop at their next block.
