"""Running row ranges on threads, and reporting how far they have come."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from itertools import pairwise
from typing import Any, TypeAlias, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
Advance: TypeAlias = Callable[[int], None]
Reporter: TypeAlias = Callable[[str, int], AbstractContextManager[Advance]]


def ignore(_rows: int) -> None:
    """Take a report of progress and do nothing with it."""


def silent(_task: str, _total: int) -> AbstractContextManager[Advance]:
    return nullcontext(ignore)


reporter: ContextVar[Reporter] = ContextVar("reporter", default=silent)
"""Given a task's name and its number of samples, opens a bar and yields its step function."""

_lock = threading.Lock()
_holders = 0
_limit: Any = None


@cache
def _blas(_scipy_loaded: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _pools() -> ThreadpoolController:
    # SciPy brings a BLAS of its own, which a controller made earlier would not know.
    return _blas("scipy.linalg" in sys.modules)


def thread_count() -> int:
    """Return the threads that BLAS may use, so that the user's limits hold here too."""
    return min((pool.num_threads for pool in _pools().lib_controllers), default=1)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. The limit is global, so the last holder to leave lifts it."""
    global _holders, _limit
    with _lock:
        if not _holders:
            _limit = _pools().limit(limits=1)
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.restore_original_limits()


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
        with serial_blas(), ThreadPoolExecutor(threads) as pool:
            try:
                return list(pool.map(lambda ends: work(range(*ends), step), pairwise(edges)))
            finally:
                abandoned.set()  # After an error or Ctrl-C, the others stop at their next block.
