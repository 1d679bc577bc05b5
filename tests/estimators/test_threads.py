"""Threads change the speed, and nothing else."""

import numpy as np
import pytest
from reference import Problem, assert_close, assert_same_model, every_kind
from threadpoolctl import threadpool_info, threadpool_limits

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
