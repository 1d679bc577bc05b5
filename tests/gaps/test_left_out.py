"""Entries that are missing in every sample need no option."""

import dask.array
import numpy as np
import pytest
from reference import assert_close, normal

import rankmap
from rankmap.operators import Downsample

LAND = np.add.outer(np.arange(6), np.arange(8)) < 4
SEA = ~LAND


def ocean(rng, count=60):
    field = (normal(rng, count, 5) @ normal(rng, 5, 48) + normal(rng, count, 48) / 9).reshape(
        -1, 6, 8
    )
    return np.where(LAND, np.nan, 280 + field)


MODELS = {
    "autoencoder": lambda: rankmap.Autoencoder(rank=4),
    "denoiser": lambda: rankmap.Denoiser(noise=0.3, shrinkage=0),
    "regression": lambda: rankmap.ReducedRankRegression(rank=3),
    "operator": lambda: rankmap.OperatorSVD(alpha=1),
}


@pytest.mark.parametrize("count", [20, 90])
@pytest.mark.parametrize("kind", MODELS)
def test_the_map_is_that_of_the_other_entries(kind, count, rng, tmp_path):
    X, y = ocean(rng, count + 10), ocean(rng, count + 10)
    model = MODELS[kind]().fit(X[10:], y[10:])
    compact = MODELS[kind]().fit(X[10:, SEA], y[10:, SEA])
    model.save(tmp_path / "model")
    X, y = X[:10], y[:10]
    for each in (model.map_, rankmap.load(tmp_path / "model")):
        outputs, bars = each.predict(X, return_std=True)
        assert np.array_equal(np.isnan(bars), np.isnan(outputs))
        found = outputs, each.std[None], each.inverse_transform(each.transform(X))
        wanted = compact.predict(X[:, SEA]), compact.map_.std[None], compact.predict(X[:, SEA])
        for whole, part in zip((*found, each.modes), (*wanted, compact.modes_), strict=True):
            assert np.isnan(whole[:, LAND]).all()
            assert_close(whole[:, SEA], part, 1e-7)
        assert each.evaluate(X, y).error == pytest.approx(
            compact.evaluate(X[:, SEA], y[:, SEA]).error
        )
        rms = each.summary()["expected_rms_error"]
        assert rms == pytest.approx(compact.map_.summary()["expected_rms_error"])
    assert np.array_equal(model.predict(np.nan_to_num(X, nan=7)), model.predict(X), equal_nan=True)
    if kind == "operator":
        assert_close(model.solve(y, noise=1)[:, SEA], compact.solve(y[:, SEA], noise=1), 1e-7)
        assert np.isnan(model.solve(y)[:, LAND]).all()
    elif kind != "regression":
        assert model.score(X) == pytest.approx(compact.score(X[:, SEA]))


def test_every_source_gives_the_same_map(rng, torch, tmp_path):
    X, make = ocean(rng), MODELS["autoencoder"]
    wanted = make().fit(X).predict(X)
    (rankmap.Moments.from_samples(X[:9]) + rankmap.Moments.from_samples(X[9:])).save(tmp_path / "m")
    for source in (dask.array.from_array(X, 25), np.ma.masked_invalid(X), torch.tensor(X)):
        np.testing.assert_allclose(np.asarray(make().fit(source).predict(source)), wanted)
    for model in (
        make().fit(rankmap.Moments.load(tmp_path / "m")),
        make().partial_fit(X[:1]).partial_fit(X[1:]),
        make().set_params(missing="fill").fit(X),
    ):
        np.testing.assert_allclose(model.predict(X), wanted)
    np.testing.assert_allclose(model.to_torch(torch.float64)(torch.tensor(X)).detach(), wanted)


def test_an_operator_sees_zeros(rng):
    X, operator = ocean(rng), Downsample((6, 8), 2)
    model = rankmap.InverseMap(operator=operator, noise=0.1).fit(X)
    zeros = rankmap.InverseMap(operator=operator, noise=0.1).fit(np.nan_to_num(X))
    observed, truth = model.map_.simulate(X, seed=0)
    assert np.isnan(observed).any(axis=0).sum() == 1  # One coarse cell is all land.
    assert np.array_equal(truth, X, equal_nan=True)
    assert_close(model.predict(observed)[:, SEA], zeros.predict(np.nan_to_num(observed))[:, SEA])
    assert np.isnan(rankmap.ForwardMap(operator=operator).fit(X).predict(X)[:, 0, 0]).all()


def test_noise_may_be_missing_there_too(rng):
    X = ocean(rng)
    found, wanted = (
        rankmap.Denoiser(noise=noise).fit(X).predict(X) for noise in (np.where(LAND, np.nan, 1), 1)
    )
    np.testing.assert_allclose(found, wanted)


@pytest.mark.parametrize("sample", [0, 31])
def test_a_gap_at_sea_is_named(sample, rng):
    X = ocean(rng)
    model, holed = MODELS["autoencoder"]().fit(X), X.copy()
    holed[sample, 4, 5] = np.nan
    for call in (model.fit, model.predict, model.evaluate):
        with pytest.raises(ValueError, match=rf'sample {sample}, entry \(4, 5\).*missing="fill"'):
            call(holed)
    X[:, 4, 5] = np.nan
    with pytest.raises(ValueError, match="only one has NaN throughout"):
        model.partial_fit(X)


@pytest.mark.parametrize("count", [20, 90])
def test_infinity_on_land_is_named(count, rng):
    X = ocean(rng, count)
    X[7, 0, 1] = np.inf
    with pytest.raises(ValueError, match=r"infinity at sample 7, entry \(0, 1\)"):
        rankmap.Autoencoder().fit(X)
