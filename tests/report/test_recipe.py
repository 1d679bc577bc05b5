"""The page's code for repeating a fit gives the same model."""

import html
import re

import numpy as np
import pytest
from sklearn.model_selection import KFold, PredefinedSplit, TimeSeriesSplit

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


def test_the_code_on_the_page_runs_as_it_is_shown(tmp_path):
    model = rankmap.InverseMap(operator=CAMERA, noise=0.3).fit(IMAGES)
    rankmap.report(model, IMAGES, path=tmp_path / "page.html")
    code = re.search("<pre>(.*)</pre>", (tmp_path / "page.html").read_text("utf-8"), re.DOTALL)[1]
    np.testing.assert_allclose(repeated(html.unescape(code), X=IMAGES).coef_, model.coef_)
