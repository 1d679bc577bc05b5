"""The threads of BLAS: how many the user allows, and holding it to one while ours run."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, ParamSpec, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
P = ParamSpec("P")

_lock = threading.Lock()
_holders = 0
_lowered: dict[Any, int] = {}
"""The limit to give back to each pool that the whole process shares."""
_is_shared: dict[Any, bool] = {}
"""OpenBLAS usually has one limit for the process, and MKL has one for each thread."""


@cache
def _blas(_scipy_loaded: bool) -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def _pools() -> ThreadpoolController:
    # SciPy brings a BLAS of its own, which a controller made earlier would not know.
    return _blas("scipy.linalg" in sys.modules)


def thread_count() -> int:
    """Return the threads that BLAS may use, so that the user's limits hold here too."""
    if limits := [pool.num_threads for pool in _pools().lib_controllers]:
        return min(limits)
    return 1 if _holders else _usable_cores()  # Apple's Accelerate cannot be asked.


def _usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    return min([cores or 1, *(int(each) for each in asked if each.isdecimal() and int(each))])


def _set(pool: Any, count: int) -> None:
    # threadpoolctl lets only one thread set limits, until that thread leaves a `with` block.
    # This one limits nothing, and hands the control back at once.
    with _pools().select(user_api=[]).limit(limits=None):
        pool.set_num_threads(count)


def _seen_by_another_thread(pool: Any) -> int:
    with ThreadPoolExecutor(1) as other:
        return other.submit(lambda: pool.num_threads).result()


def _lower(pool: Any) -> bool:
    """Hold a pool to one thread, and say whether that holds for the whole process."""
    before = None if pool in _is_shared else _seen_by_another_thread(pool)
    _set(pool, 1)
    if before is not None and pool.num_threads == 1:
        _is_shared[pool] = _seen_by_another_thread(pool) != before
    return _is_shared.get(pool, False)


def _restore(limits: dict[Any, int]) -> None:
    while limits:
        pool, count = limits.popitem()
        if pool.num_threads == 1:  # Or else the user has set a limit since.
            _set(pool, count)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread. A limit on the whole process is lifted by the last to leave."""
    global _holders
    own: dict[Any, int] = {}
    with _lock:
        for pool in _pools().lib_controllers:
            if (count := pool.num_threads) > 1:
                (_lowered if _lower(pool) else own)[pool] = count
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            _restore(own)
            if not _holders:
                _restore(_lowered)


def as_worker(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Call ``function`` on a thread that was started under `serial_blas`, or might have been.

    A limit for each thread is not inherited, so the worker must set its own.
    """
    with serial_blas() if _holders else nullcontext():
        return function(*args, **kwargs)
