"""The page's code for repeating a fit gives the same model."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

import rankmap
from rankmap import operators
from rankmap._report.recipe import recipe

RNG = np.random.default_rng(0)
IMAGES = 20 + RNG.standard_normal((60, 6, 6)).cumsum(axis=1)
X = RNG.standard_normal((60, 12))
Y = X @ RNG.standard_normal((12, 4)) + 3 * RNG.standard_normal((60, 4))
KERNEL, LEVELS, MATRIX = RNG.random((3, 3)), RNG.random((6, 6)), RNG.standard_normal((20, 36))
CAMERA = operators.Downsample((6, 6), 2) @ operators.GaussianBlur((6, 6), sigma=0.7)
FOLDS = PredefinedSplit(np.arange(60) % 3)

# What the reader has at hand: an estimator, the arguments of its fit, and other variables.
FITS = {
    "composed": (rankmap.InverseMap(operator=CAMERA, noise=0.3, rank=0.9, affine=False), {}, {}),
    "kernel": (
        rankmap.ForwardMap(operator=operators.Convolution((6, 6), KERNEL), rank=5),
        {},
        {"kernel": KERNEL},
    ),
    "matrix": (rankmap.InverseMap(operator=MATRIX, noise=1), {}, {"operator": MATRIX}),
    "function": (rankmap.InverseMap(operator=np.flipud, noise=1), {}, {"operator": np.flipud}),
    "noise levels": (rankmap.Denoiser(noise=LEVELS), {}, {"noise": LEVELS}),
    "time series": (rankmap.ReducedRankRegression(cv=TimeSeriesSplit(4)), {"y": Y}, {}),
    "shuffled": (
        rankmap.ReducedRankRegression(cv=KFold(3, shuffle=True, random_state=4)),
        {"y": Y},
        {},
    ),
    "groups": (
        rankmap.ReducedRankRegression(cv=GroupKFold(3)),
        {"y": Y, "groups": np.arange(60) % 7, "sample_weight": RNG.uniform(0, 3, 60)},
        {},
    ),
    "weights": (rankmap.Autoencoder(rank=2), {"sample_weight": RNG.uniform(0, 3, 60)}, {}),
    "photons": (rankmap.Denoiser(noise=rankmap.PoissonNoise(0.1, 0.2)), {}, {}),
    "scaled": (rankmap.ReducedRankRegression(alpha=30, scale=True), {"y": Y}, {}),
    "own folds": (rankmap.ReducedRankRegression(cv=FOLDS), {"y": Y}, {"cv": FOLDS}),
    "operator": (rankmap.OperatorSVD(rank=3), {"y": Y}, {}),
}


def repeated(code, **variables):
    """Run the code with just the variables that its comments ask for."""
    names = {name: variables[name] for name in re.findall(r"^# (\w+):", code, re.MULTILINE)}
    exec(code, names)
    return names["model"]


@pytest.mark.parametrize("name", FITS)
def test_the_recipe_repeats_the_fit(name, tmp_path):
    estimator, arguments, variables = FITS[name]
    samples = X if "y" in arguments else IMAGES
    estimator.fit(samples, **arguments).save(tmp_path / "model")
    code = recipe(rankmap.load(tmp_path / "model"))
    again = repeated(code, X=samples, **arguments, **variables)
    np.testing.assert_allclose(again.coef_, estimator.coef_, atol=1e-12)


def test_the_recipe_repeats_a_fit_with_gaps_and_categories():
    table = pd.DataFrame(np.where(RNG.random(X.shape) < 0.05, np.nan, X)).add_prefix("x")
    table["kind"] = pd.Categorical(RNG.choice(list("abc"), 60))
    model = rankmap.ReducedRankRegression(missing="fill").fit(table, Y)
    code = recipe(model.map_)
    assert "categorical columns 'kind'" in code
    np.testing.assert_allclose(repeated(code, X=table, y=Y).predict(table), model.predict(table))


@pytest.mark.parametrize("rank", [None, 3])
def test_the_recipe_repeats_a_lowered_rank(rank, tmp_path):
    model = rankmap.ReducedRankRegression(rank=rank).fit(X, Y).with_rank(2).with_rank(1)
    model.save(tmp_path / "model")
    again = repeated(recipe(rankmap.load(tmp_path / "model")), X=X, y=Y)
    np.testing.assert_allclose(again.coef_, model.coef_)


def test_the_recipe_repeats_a_fit_from_moments():
    moments = rankmap.Moments.from_samples(X, Y)
    model = rankmap.ReducedRankRegression().fit(moments)
    np.testing.assert_allclose(repeated(recipe(model.map_), moments=moments).coef_, model.coef_)


@pytest.mark.parametrize(
    ("settings", "is_paired"),
    [
        ({"noise": rankmap.PoissonNoise(2, sigma=1), "random_state": 5}, False),
        ({"operator": operators.GaussianBlur(sigma=0.8), "noise": 1, "patch": (4, 5)}, False),
        ({"operator": operators.GaussianBlur(sigma=0.8)}, True),
        ({}, True),
    ],
)
def test_the_recipe_repeats_a_local_fit(settings, is_paired):
    clean = 100 + 3 * RNG.standard_normal((3, 24, 24)).cumsum(axis=1)
    data = {"X": RNG.normal(clean, 3), "y": clean} if is_paired else {"X": clean}
    model = rankmap.LocalMap(**{"stages": 1, "experts": 1, "patch": 4} | settings).fit(**data)
    again = repeated(recipe(model.map_), **data)
    np.testing.assert_array_equal(again.predict(clean), model.predict(clean))


def test_the_code_on_the_page_runs_as_it_is_shown(tmp_path):
    model = rankmap.InverseMap(operator=CAMERA, noise=0.3).fit(IMAGES)
    rankmap.report(model, IMAGES, path=tmp_path / "page.html")
    code = re.search("<pre>(.*)</pre>", (tmp_path / "page.html").read_text("utf-8"), re.DOTALL)[1]
    np.testing.assert_allclose(repeated(html.unescape(code), X=IMAGES).coef_, model.coef_)
