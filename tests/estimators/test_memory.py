"""Memory follows the smaller side of the data, and what cannot fit is refused at once."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import h5py
import numpy as np
import psutil
import pytest
import zarr
from reference import Problem, assert_close, every_kind, normal, peak_bytes
from scipy import sparse
from threadpoolctl import threadpool_limits

import rankmap
from rankmap._data import memory
from rankmap._moments import gather


def large(kind, rng, count, width):
    X = normal(rng, count, width).cumsum(axis=1)
    operator = sparse.eye_array(width) + sparse.eye_array(width, k=1)
    y = X @ operator.T if kind in ("regression", "operator") else None
    return Problem(kind, X, y, operator, X[:3], X[:3])


@every_kind
@pytest.mark.parametrize("edges", [None, [1, 10, 20]], ids=["fit", "stream"])
def test_wide_data_never_forms_a_square_matrix(kind, edges, rng, tmp_path):
    problem, settings = large(kind, rng, 30, 6000), {"rank": 5, "shrinkage": 0}

    def work():
        model = problem.fit(**settings) if edges is None else problem.stream(edges, **settings)
        model.predict(problem.queries, return_std=True)
        model.evaluate(*problem.data)
        model.save(tmp_path / "model.safetensors")
        model.moments_.save(tmp_path / "moments.safetensors")

    assert peak_bytes(work) < 6000**2  # An eighth of one such matrix.


def test_the_prior_of_wide_images_never_forms_a_square_matrix(rng):
    images = normal(rng, 10, 96, 96).cumsum(axis=1)
    model = rankmap.Denoiser(noise=0.1, rank=20)
    assert peak_bytes(lambda: model.fit(images)) < 8 * 9216**2 / 2
    assert model.rank_ == 20


def test_wide_data_with_a_noise_level_for_each_entry(rng):
    problem, levels = large("denoiser", rng, 30, 6000), rng.random(6000) * (np.arange(6000) > 2)
    assert peak_bytes(lambda: problem.fit_plainly(noise=levels)) < 6000**2


@pytest.mark.parametrize("dependent", [False, True], ids=["Gram", "stable"])
@pytest.mark.parametrize("kind", ["denoiser", "regression"])
def test_tall_data_takes_memory_for_blocks_only(kind, dependent, rng):
    problem = large(kind, rng, 160_000, 16)
    if dependent:
        problem.X[:, 1] = problem.X[:, 0]
    with threadpool_limits(1):
        assert peak_bytes(problem.fit) < 1.2 * peak_bytes(problem.rows(slice(40_000)).fit)


class Watched:
    """An array on disk that notes the most rows read at once."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.most = values, values.shape, values.dtype, 0

    def __getitem__(self, index):
        block = self.values[index]
        self.most = max(self.most, len(block))
        return block


@pytest.fixture(scope="module")
def images():
    return np.random.default_rng(0).integers(0, 1000, (160_000, 4, 5)).astype(float)


@pytest.fixture(params=["memory map", "HDF5", "Zarr"])
def stored(request, images, tmp_path):
    if request.param == "memory map":
        np.save(tmp_path / "images.npy", images)
        yield np.load(tmp_path / "images.npy", mmap_mode="r")
    elif request.param == "HDF5":
        with h5py.File(tmp_path / "images.h5", "w") as file:
            yield file.create_dataset("images", data=images)
    else:
        chunks = (5000, 4, 5)
        array = zarr.create_array(
            tmp_path / "a.zarr", shape=images.shape, dtype=float, chunks=chunks, compressors=None
        )
        array[:] = images
        yield array


def test_files_are_read_in_blocks(stored, images):
    model, expected = rankmap.Autoencoder(rank=1), rankmap.Autoencoder(rank=1).fit(images)
    with threadpool_limits(2):
        assert peak_bytes(lambda: model.fit(stored).transform(stored)) < images.nbytes / 2
    assert_close(model.predict(stored), expected.predict(images))
    assert model.evaluate(stored).error == pytest.approx(model.risk_)


def test_any_array_that_slices_is_read_in_blocks(images):
    X, y = Watched(images[:50_000]), Watched(images[:50_000, 0])
    model = rankmap.ReducedRankRegression(cv=2).fit(X, y)
    assert model.score(X, y) == pytest.approx(1)
    model.predict(X)
    model.novelty(X)
    assert max(X.most, y.most) < 25_000


def test_changes_to_a_copy_on_write_memory_map_are_seen_and_kept(rng, tmp_path):
    samples = normal(rng, 5000, 4)
    np.save(tmp_path / "samples.npy", np.zeros_like(samples))
    mapped = np.load(tmp_path / "samples.npy", mmap_mode="c")
    mapped[:] = samples
    assert_close(rankmap.Moments.from_samples(mapped).covariance, np.cov(samples.T, ddof=0))
    assert_close(mapped, samples, 0)


class Absurd:
    """An array that must be refused by its shape alone."""

    shape, dtype = (10**7, 1000, 1000), np.dtype(np.uint8)

    def __getitem__(self, index):
        pytest.fail("the samples were read")


@pytest.mark.parametrize(
    "call",
    [
        rankmap.Autoencoder(rank=5).fit,
        rankmap.Denoiser(noise=1).partial_fit,
        rankmap.Moments.from_samples,
        lambda X: rankmap.ReducedRankRegression().fit(X, X),
        lambda X: rankmap.OperatorSVD().fit(X, X),
    ],
)
def test_a_fit_that_cannot_fit_is_refused_before_any_reading(call):
    with pytest.raises(MemoryError, match=r"needs about [\d.]+ TB .* is free.* downsample"):
        call(Absurd())


def test_results_that_cannot_fit_are_refused(rng):
    model = rankmap.Autoencoder(rank=1).fit(rng.integers(0, 2, (2, 1000, 1000), np.uint8))
    with pytest.raises(MemoryError, match=r"about 8 TB .* factors"):
        _ = model.coef_
    with pytest.raises(MemoryError, match=r"about 80 TB .* slices"):
        model.predict(Absurd())
    with pytest.raises(MemoryError, match="the covariance"):
        _ = model.moments_.covariance


@pytest.mark.parametrize(
    ("kind", "count", "width", "outputs"),
    [
        ("autoencoder", 200, 20_000, 0),
        ("regression", 300, 20, 30_000),
        ("operator", 150, 9000, 9000),
    ],
)
def test_a_fit_is_refused_when_half_of_what_it_uses_is_free(
    kind, count, width, outputs, rng, monkeypatch
):
    problem = Problem(kind, normal(rng, count, width), None, None, None, None)
    problem = replace(problem, y=normal(rng, count, outputs)) if outputs else problem
    used = peak_bytes(problem.fit)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=used / 2))
    with pytest.raises(MemoryError, match="needs about"):
        problem.fit()


def test_progress_is_shown_only_on_request(images, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    rankmap.Autoencoder().fit(images[:20_000])
    assert capsys.readouterr() == ("", "")
    with rankmap.progress():
        rankmap.Autoencoder().fit(images[:20_000])
    out, err = capsys.readouterr()
    assert not out
    assert "20,000 of 20,000 samples" in err


@every_kind
@pytest.mark.parametrize(("count", "width"), [(2000, 150), (170, 150), (140, 150), (30, 3000)])
@pytest.mark.parametrize("rank", [None, 5])
@pytest.mark.parametrize("automatic", [True, False])
def test_a_fit_that_could_not_be_saved_is_refused_before_it_begins(
    kind, count, width, rank, automatic, rng, tmp_path, monkeypatch
):
    problem = large(kind, rng, count, width)
    # The prior checks for its own modes, once it knows how many they are.
    settings = {"rank": rank, "shrinkage": 0}
    fit = partial(problem.fit if automatic else problem.fit_plainly, **settings)
    used = peak_bytes(lambda: fit().save(tmp_path / "model.safetensors"))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=used))
    for module in (memory, gather):
        monkeypatch.setattr(module, "ALWAYS_FITS", 0)
    with pytest.raises(MemoryError, match="a fit of"):
        fit()
