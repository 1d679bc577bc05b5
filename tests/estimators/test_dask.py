"""Dask arrays give the in-memory result, on threads and on a cluster of processes."""

import multiprocessing
import os
from dataclasses import replace

import dask
import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from reference import (
    FROM_PAIRS,
    Problem,
    assert_close,
    assert_same_model,
    every_kind,
    normal,
    tall_and_wide,
    with_spectrum,
)

import rankmap


def chunked(problem, chunks=(4, 3), target_chunks=(7, 4)):
    y = None if problem.y is None else da.from_array(problem.y, target_chunks)
    return replace(problem, X=da.from_array(problem.X, chunks), y=y)


def of_unknown_length(values):
    """Return the values, as what is left after a lazy filter that empties some blocks."""
    padded = da.from_array(np.vstack([np.full((5, values.shape[1]), np.nan), values]), (4, 3))
    return padded[~da.isnan(padded[:, 0])]


def forbidden(*_, **__):
    pytest.fail("a lazy array was computed")


@every_kind
@tall_and_wide
def test_chunks_along_both_axes_and_unlike_each_other(kind, size, rng):
    problem = Problem.make(kind, size, complex_=kind == "inverse")
    weights = np.r_[np.zeros(4), rng.uniform(1, 3, len(problem.X) - 4)]
    lazy = chunked(problem, (len(problem.X) // 3, 5), (len(problem.X) // 2, 4))
    assert_same_model(lazy.fit(weights), problem.fit(weights), problem.queries)


@pytest.mark.parametrize("kind", ["denoiser", *FROM_PAIRS])
@tall_and_wide
def test_unknown_length(kind, size):
    problem = Problem.make(kind, size).rows(slice(14))
    model, expected = problem.converted(of_unknown_length).fit(), problem.fit()
    assert_same_model(model, expected, problem.queries)
    with dask.config.set(scheduler=forbidden):
        lazy = model.predict(of_unknown_length(problem.queries), return_std=True)
    for values, wanted in zip(
        lazy, expected.predict(problem.queries, return_std=True), strict=True
    ):
        assert_close(values.compute(), wanted, 1e-6)


def test_one_side_in_memory_with_folds_and_in_batches():
    problem = Problem.make("regression")
    lazy, expected = chunked(problem, (25, 8), (25, 6)), problem.fit()
    for mixed in (replace(lazy, X=problem.X), replace(lazy, y=problem.y)):
        assert_same_model(mixed.fit(), expected, problem.queries)
    assert_same_model(lazy.fit(cv=3), problem.fit(cv=3), problem.queries)
    model = problem.rows(slice(5)).stream([])
    model.partial_fit(lazy.X[5:], lazy.y[5:])
    assert_same_model(model, expected, problem.queries)


def test_blocks_keep_the_accuracy_of_one_fit(rng):
    values = 10 ** -np.arange(0, 12, 1.2)
    samples = da.from_array(with_spectrum(rng, 500, 10, values), (70, 10))
    found = rankmap.Autoencoder().fit(samples).singular_values_ * np.sqrt(500)
    np.testing.assert_allclose(found, values, rtol=1e-4)


@pytest.mark.parametrize("target_shape", [(), (5,), (2, 3, 2)], ids=str)
def test_every_method_stays_lazy(target_shape, rng):
    images, data = normal(rng, 30, 3, 4).astype(np.float32), normal(rng, 30, *target_shape)
    model = rankmap.OperatorSVD().fit(images, data)
    calls = [(model.predict, images), (model.transform, images), (model.novelty, images)]
    calls += [(model.inverse_transform, model.transform(images))]
    calls += [(model.solve, data), (model.outside_span, data)]
    for method, values in calls:
        with dask.config.set(scheduler=forbidden):
            lazy = method(da.from_array(values, (20, *[2] * (values.ndim - 1))))
        expected = method(values)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(lazy.compute(), expected, atol=1e-5)


def test_nan_is_named_by_its_place_in_the_whole_array():
    problem = Problem.make("autoencoder")
    model = problem.fit()
    problem.X[13:, 2] = np.nan
    spoiled = da.from_array(problem.X, (5, 8))
    with dask.config.set(scheduler="synchronous"):
        for call in (model.fit, model.evaluate):
            with pytest.raises(ValueError, match="NaN at sample 13, entry 2"):
                call(spoiled)
        with pytest.raises(ValueError, match="NaN at sample 13, entry 2"):
            model.predict(spoiled)[:15].compute()


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


@pytest.mark.parametrize("kind", ["inverse", *FROM_PAIRS])
@tall_and_wide
def test_a_cluster_gives_the_same_model_and_predictions(client, kind, size):
    problem = Problem.make(kind, size)
    lazy = chunked(problem, (len(problem.X) // 3, 5), (len(problem.X) // 2, 14))
    model, expected = lazy.fit(), problem.fit()
    assert_same_model(model, expected, problem.queries)
    queries = da.from_array(problem.queries, (4, 20))
    assert_close(model.predict(queries).compute(), expected.predict(problem.queries))
    assert_close(model.novelty(queries).compute(), expected.novelty(problem.queries), 1e-6)
    assert model.score(*lazy.data) == pytest.approx(expected.score(*problem.data))
    if kind == "operator":
        solved = model.solve(da.from_array(problem.answers, 4)).compute()
        assert_close(solved, expected.solve(problem.answers))


def test_tall_samples_stay_on_the_workers(client):
    def unmovable(block):
        class Unmovable(np.ndarray):
            def __reduce_ex__(self, _):
                raise RuntimeError("a block left its worker")

        return block.view(Unmovable)

    samples = Problem.make("autoencoder").X
    pinned = da.from_array(samples, (15, 8)).map_blocks(unmovable, meta=samples[:0, :0])
    with rankmap.progress():
        moments = rankmap.Moments.from_samples(pinned)
    assert_close(moments.covariance, np.cov(samples.T, ddof=0))


def test_a_fit_survives_the_loss_of_a_worker(client, tmp_path):
    problem, marker = Problem.make("regression"), tmp_path / "lost"

    def die_once(block, block_id):
        if block_id[0] == 3 and multiprocessing.parent_process() and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    lazy = chunked(problem, (10, 8), (10, 6))
    model = replace(lazy, X=lazy.X.map_blocks(die_once, meta=problem.X[:0, :0])).fit()
    assert marker.exists()
    assert_same_model(model, problem.fit(), problem.queries)
