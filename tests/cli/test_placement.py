import os
import socket

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_client
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

import rankmap
import rankmap._data.cluster
from rankmap._io.lazy import LazyArray


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster:
        yield cluster


@pytest.fixture
def weights(shell, rng):
    np.save("w.npy", weights := rng.integers(0, 3, 90))
    return weights


def assert_is_ridge(pairs, weights=None):
    expected = Ridge(2).fit(*pairs, weights).predict(pairs[0])
    assert_allclose(rankmap.load("m").predict(pairs[0]), expected, atol=1e-9)


def test_workers_read_the_blocks_themselves(shell, pairs, weights, cluster, monkeypatch):
    read, rows_read_here = LazyArray.__getitem__, []

    def counting(array, rows):
        if array.ndim == 2:
            rows_read_here.extend(np.atleast_1d(np.arange(len(array))[rows]))
        return read(array, rows)

    monkeypatch.setattr(LazyArray, "__getitem__", counting)
    options = f"--alpha 2 --sample-weight w.npy --scheduler {cluster.scheduler_address}"
    shell(f"fit regression x.npy y.npy {options} -o m")
    assert_is_ridge(pairs, weights)
    assert len(set(rows_read_here)) < 10


def test_data_held_in_memory_is_sent(shell, pairs, cluster):
    np.savez("both.npz", x=pairs[0], y=pairs[1])
    shell(f"stats both.npz:x both.npz:y --scheduler {cluster.scheduler_address} -o s")
    shell("fit regression s --alpha 2 -o m")
    assert_is_ridge(pairs)


@pytest.mark.parametrize("theirs", ["missing", "different"])
def test_workers_without_the_same_file_are_sent_it(shell, pairs, cluster, theirs, tmp_path):
    if not os.access("/proc/self/cwd", os.R_OK):
        pytest.skip("needs a path that means another file in each process")
    (elsewhere := tmp_path / "workers").mkdir()
    if theirs == "different":
        np.save(elsewhere / "x.npy", pairs[0] + 1)
    with Client(cluster) as client:
        client.run(os.chdir, elsewhere)
    options = f"--alpha 2 --scheduler {cluster.scheduler_address}"
    assert "sent" in shell.warning(f"fit regression /proc/self/cwd/x.npy y.npy {options} -o m")
    assert_is_ridge(pairs)


def test_workers_with_another_version_are_refused(shell, pairs, cluster, monkeypatch):
    installed = rankmap.__version__
    monkeypatch.setattr(rankmap, "__version__", "9.9")
    error = shell.error(f"fit autoencoder x.npy --scheduler {cluster.scheduler_address} -o m")
    assert f"has rankmap {installed}. Install rankmap 9.9" in error


def test_a_scheduler_that_is_not_there(shell, pairs):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert address in shell.error(f"fit autoencoder x.npy --scheduler {address} -o m")


def test_a_device_fits_and_applies_block_by_block(shell, pairs, weights, monkeypatch, torch):
    monkeypatch.setattr("rankmap._cli.training._DEVICE_VALUES", 250)
    shell("fit regression x.npy y.npy --alpha 2 --sample-weight w.npy --device cpu -o m")
    assert_is_ridge(pairs, weights)
    shell("apply m x.npy --device cpu -o out.npy --novelty novelty.npy")
    assert_allclose(np.load("out.npy"), rankmap.load("m").predict(pairs[0]))
    assert "'abacus'" in shell.error("apply m x.npy --device abacus -o out.npy")


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_a_device_takes_every_image_type(shell, rng, dtype, torch):
    np.save("x.npy", rng.integers(0, 256, (50, 3, 3)).astype(dtype))
    shell("fit denoiser x.npy --noise 9 -o here")
    shell("fit denoiser x.npy --noise 9 --device cpu -o there")
    assert_allclose(rankmap.load("there").coef, rankmap.load("here").coef, atol=1e-9)


def test_data_is_sent_again_if_the_worker_that_held_it_is_lost(shell, pairs, cluster, monkeypatch):
    np.savez("both.npz", x=pairs[0], y=pairs[1])
    compute, lost = rankmap._data.cluster._compute, []

    def lose_a_worker_first(*task):
        if not lost:
            client = get_client()
            lost.append(next(worker for worker, keys in client.has_what().items() if keys))
            client.restart_workers(lost)
        return compute(*task)

    monkeypatch.setattr(rankmap._data.cluster, "_compute", lose_a_worker_first)
    options = f"--alpha 2 --scheduler {cluster.scheduler_address}"
    shell(f"fit regression both.npz:x both.npz:y {options} -o m")
    assert lost
    assert_is_ridge(pairs)
