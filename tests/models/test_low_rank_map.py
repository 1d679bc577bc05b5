"""The result of a fit, on its own."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from reference import Problem, assert_close, every_kind, libraries_loaded_by, normal
from threadpoolctl import threadpool_info

import rankmap

HEAVY = {"sklearn", "matplotlib", "pandas", "dask", "torch"}


def test_importing_the_package_loads_nothing_heavy():
    loaded = libraries_loaded_by("import rankmap; rankmap.Moments, rankmap.load, rankmap.operators")
    assert "rankmap" in loaded
    assert not loaded & HEAVY


def test_saved_models_work_without_scikit_learn(tmp_path):
    for kind in ("inverse", "operator"):
        Problem.make(kind).fit().save(tmp_path / kind)
    loaded = libraries_loaded_by(
        f"import os, numpy, rankmap; os.chdir({str(tmp_path)!r}); data = numpy.ones((2, 6))\n"
        "model = rankmap.load('inverse').with_rank(2)\n"
        "model.evaluate(model.predict(data)), model.novelty(data), model.save('lower')\n"
        "rankmap.load('operator').solve(data)"
    )
    assert (tmp_path / "lower").exists()
    assert not loaded & HEAVY


def test_every_public_name_exists():
    assert [name for name in rankmap.__all__ if not hasattr(rankmap, name)] == []
    assert not hasattr(rankmap, "PCA")


@every_kind
def test_a_map_cannot_be_changed(kind):
    fitted = Problem.make(kind).fit(rank=3).map_
    assert isinstance(fitted, rankmap.LearnedOperator if kind == "operator" else rankmap.LowRankMap)
    for name in ("rank", "encoder", "anything"):
        with pytest.raises(AttributeError):
            setattr(fitted, name, 1)
    with pytest.raises(ValueError, match="read-only"):
        fitted.decoder[0, 0] = 1
    fitted.parameters["rank"] = 1
    assert fitted.with_rank(2).parameters["rank"] == 2
    assert fitted.rank == fitted.parameters["rank"] == 3


@every_kind
def test_the_summary_is_strict_json(kind):
    model = Problem.make(kind).fit(rank=np.int64(2), noise=np.float32(0.5))
    summary = json.loads(json.dumps(model.map_.summary(), allow_nan=False))
    assert (summary["kind"], summary["rank"], summary["samples"]) == (kind, 2, 60)
    assert summary["risk"] == model.risk_
    assert summary["expected_rms_error"] == pytest.approx(np.sqrt(np.mean(model.map_.std**2)))
    assert f"{kind}, " in repr(model.map_)


def test_the_notebook_summary_shows_markup_as_text():
    def operator(sample):
        return sample

    operator.__name__ = "<script>"
    html = Problem.make("forward").fit(operator=operator)._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in html
    assert "<script" not in html


@pytest.mark.parametrize("rank", [2, 12], ids=["thin", "dense"])
def test_predictions_over_many_blocks(rank, rng):
    samples = normal(rng, 50_001, 12) + 3
    model = rankmap.Denoiser(noise=0.5, rank=rank).fit(samples[:100])
    assert_close(model.predict(samples), samples @ model.coef_.T + model.intercept_, 1e-12)


def test_fits_on_several_threads_agree_and_leave_blas_as_it_was(rng):
    samples = normal(rng, 30_000, 20)
    expected = rankmap.Autoencoder(rank=3).fit(samples).predict(samples)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        models = [rankmap.Autoencoder(rank=3) for _ in range(4)]
        for result in pool.map(lambda model: model.fit(samples).predict(samples), models):
            assert_close(result, expected)
    assert threadpool_info() == before
