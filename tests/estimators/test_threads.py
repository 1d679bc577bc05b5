"""Threads change the speed, and nothing else."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import Problem, assert_close, assert_same_model, every_kind
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

from rankmap._data import blas
from rankmap._data.threads import over_ranges

MANY = (60_000, 8, 6)


def test_three_threads_share_the_rows_and_give_blas_back_its_own():
    with threadpool_limits(3, "blas"):
        ranges = over_ranges(lambda rows, _: rows, 10, grain=2, task="")
        pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    assert ranges == [range(3), range(3, 6), range(6, 10)]
    assert {pool["num_threads"] for pool in pools} == {3}


@every_kind
def test_threads_give_the_result_of_one(kind):
    problem = Problem.make(kind, MANY)
    results = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            model = problem.fit(rank=3)
            inputs = np.tile(problem.queries, (10_000, 1))
            results.append((model, model.predict(inputs), model.evaluate(*problem.data).errors))
    (single, *expected), (threaded, *found) = results
    assert_same_model(threaded, single, problem.queries)
    for actual, wanted in zip(found, expected, strict=True):
        assert_close(actual, wanted)


def test_the_first_nan_is_named_whichever_thread_meets_one():
    problem = Problem.make("autoencoder", MANY)
    problem.X[[19_999, 20_001, 50_000], 2] = np.nan
    with threadpool_limits(3), pytest.raises(ValueError, match="sample 19999, entry 2"):
        problem.fit()


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def three_threads():
    """Three BLAS threads, as at start-up: no thread of the process is inside a limit."""
    limiter = threadpool_limits(3, "blas")
    with threadpool_limits(None):
        pass
    yield
    with limiter:
        pass


def overlap():
    """Run two holds on BLAS, of which the first to begin is the first to end."""
    begun, both_begun, first_ended = threading.Event(), threading.Event(), threading.Event()

    def first():
        with blas.serial_blas():
            begun.set()
            assert both_begun.wait(5)
        first_ended.set()
        return blas.thread_count()

    def second():
        assert begun.wait(5)
        with blas.serial_blas():
            both_begun.set()
            assert first_ended.wait(5)
            during = blas.thread_count()
        return during, blas.thread_count()

    with ThreadPoolExecutor(2) as pool:
        results = pool.submit(first), pool.submit(second)
        return [each.result() for each in results]


def test_fits_that_overlap_leave_blas_as_it_was(three_threads):
    assert overlap()[1] == (1, 3)
    problem = Problem.make("regression", MANY)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda _: problem.fit(), range(4)))
        assert blas_threads() == {3}


def test_after_a_fit_another_thread_can_set_a_limit(three_threads):
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    Problem.make("regression", MANY).fit()
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(limited).result() == {1}
    assert blas_threads() == {3}


class PerThreadPool:
    """Stands in for MKL, in which each thread has a limit of its own."""

    user_api = "blas"

    def __init__(self):
        self.limits = threading.local()

    @property
    def num_threads(self):
        return getattr(self.limits, "count", 4)

    def set_num_threads(self, count):
        self.limits.count = count


def use_pools(monkeypatch, *pools):
    controller = ThreadpoolController().select(user_api=[])
    controller.lib_controllers = list(pools)
    monkeypatch.setattr(blas, "_pools", lambda: controller)


def test_limits_for_each_thread_are_set_in_every_worker(monkeypatch):
    use_pools(monkeypatch, mkl := PerThreadPool())
    assert over_ranges(lambda *_: mkl.num_threads, 100, grain=1, task="") == [1] * 4
    assert mkl.num_threads == 4
    assert overlap() == [4, (1, 4)]


def test_a_blas_that_cannot_be_asked_gets_a_worker_for_each_core(monkeypatch):
    use_pools(monkeypatch)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(5), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    assert over_ranges(lambda *_: blas.thread_count(), 100, grain=1, task="") == [1] * 5
    monkeypatch.setenv("VECLIB_MAXIMUM_THREADS", "2")
    assert blas.thread_count() == 2
