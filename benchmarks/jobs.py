"""The headline jobs, each with a target."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any
from unittest import mock

import numpy as np
from sklearn.decomposition import IncrementalPCA
from sklearn.linear_model import Ridge

import rankmap
from benchmarks import data, gaps, peers, saving, shapes
from benchmarks.data import BLUR, NOISE
from benchmarks.harness import Race, Row, Suite, fitted, no_worse, same
from rankmap.operators import GaussianBlur

RANK = 50


def _on_images(job: str, model: Any, targets: tuple[float, float], **peer: Any) -> Iterator[Race]:
    """Yield a race without the extra ``fast``, and one with it if it is installed."""
    fit = partial(fitted, model, data.images())

    def plainly() -> Any:
        with mock.patch.dict(sys.modules, numkong=None):
            return fit()

    fit()  # What a fit imports must outlast that patch.
    yield Race(job, ours=plainly, target=targets[0], **peer)
    if find_spec("numkong"):
        yield Race(f"{job}, with `fast`", ours=fit, target=targets[1], **peer)


def autoencode() -> Iterator[Race]:
    test = data.images("t10k")
    return _on_images(
        "1. `Autoencoder`, uint8 images",
        rankmap.Autoencoder(rank=RANK),
        (2, 3.5),
        peer_name="`PCA`",
        peer=lambda: peers.pca(data.images(), RANK),
        check=lambda ours, peer: same(ours.predict(test), peer(test)),
    )


def invert() -> Iterator[Race]:
    matrix, noise = BLUR @ np.eye(784), 255 * NOISE
    observed, clean = (255 * side for side in data.pairs("t10k"))

    def simulate_and_fit() -> peers.Predict:
        pairs = peers.simulate(data.images(), lambda rows: rows @ matrix.T, np.asarray, noise)
        return peers.ridge_and_pca(*pairs, 0, RANK)

    return _on_images(
        "2. `InverseMap`, uint8 images, the blur as a matrix",
        rankmap.InverseMap(operator=matrix, noise=noise, rank=RANK),
        (12, 16),
        peer_name="simulation, `Ridge`, `PCA`",
        peer=simulate_and_fit,
        check=lambda ours, peer: no_worse(ours.predict(observed), peer(observed), clean, 1.001),
    )


def regress() -> Iterator[Race]:
    (inputs, targets), (test, _) = data.pairs(), data.pairs("t10k")
    job = "3. Regression, given `alpha`"

    def fit() -> Any:
        return fitted(rankmap.ReducedRankRegression(rank=RANK, alpha=1.0), inputs, targets)

    def agree(ours: Any, peer: peers.Predict) -> None:
        same(ours.predict(test), peer(test), 1e-3)

    def products() -> Any:
        return inputs.T @ inputs, inputs.T @ targets

    arguments = inputs, targets, 1.0, RANK
    yield Race(job, "`Ridge`, `PCA`", fit, lambda: peers.ridge_and_pca(*arguments), agree, 2.2)
    yield Race(job, "bare ZᵀZ and ZᵀT", fit, products, target=1 / 1.15)
    yield Race(job, "kooplearn", fit, lambda: peers.kooplearn_primal(*arguments), agree)


def predict() -> Iterator[Race]:
    inputs, targets = data.pairs()
    model = rankmap.ReducedRankRegression(rank=RANK, alpha=1.0).fit(inputs, targets)
    ridge = Ridge().fit(inputs[:1000], targets[:1000])
    ridge.coef_, ridge.intercept_ = model.coef_, model.intercept_
    for label, batch in [("60,000 samples", inputs), ("one sample", inputs[:1])]:
        works = (lambda each=each, batch=batch: each.predict(batch) for each in (model, ridge))
        yield Race(f"4. `predict`, {label}", "`Ridge.predict`", *works, same, target=5)


def choose() -> Iterator[Race]:
    (inputs, targets), (test, truth) = data.pairs(), data.pairs("t10k")
    yield Race(
        '5. Regression, ridge and rank `"auto"`',
        "`RidgeCV`, 20 penalties",
        lambda: fitted(rankmap.ReducedRankRegression(rank="auto"), inputs, targets),
        lambda: peers.ridge_cv(inputs, targets),
        lambda ours, peer: no_worse(ours.predict(test), peer(test), truth, 1.001),
        target=16,
    )


def sweep() -> Iterator[Race]:
    images, ranks, matrix = data.images(), range(25, 776, 25), BLUR @ np.eye(784)
    test, noise = tuple(255 * side for side in data.pairs("t10k")), 255 * NOISE

    def ours() -> np.ndarray:
        model = fitted(rankmap.InverseMap(operator=BLUR, noise=noise), images)
        return model.evaluate(*test).errors[ranks]

    yield Race(
        "6. 31 ranks, with test errors",
        "the formula, once per rank",
        ours,
        lambda: peers.poster_sweep(images, matrix, noise, ranks, test),
        same,
        target=20,
        warm_up=lambda: peers.poster_sweep(images, matrix, noise, ranks[:1], test),
    )


def regress_wide() -> Iterator[Race]:
    inputs, targets = data.factor_pairs(2100, 16384)
    train, test = (inputs[:2000], targets[:2000]), inputs[2000:]
    yield Race(
        "7. Regression, 2000 × 16,384, rank 250",
        "kooplearn",
        lambda: fitted(rankmap.ReducedRankRegression(rank=250, alpha=100.0), *train),
        lambda: peers.kooplearn_dual(*train, 100.0, 250),
        lambda ours, peer: same(ours.predict(test), peer(test), 1e-4),
        target=5,
        warm_up=lambda: peers.kooplearn_dual(inputs[:500], targets[:500], 100.0, 250),
    )


def autoencode_wide() -> Iterator[Race]:
    samples = data.factors(2000, 16384)
    yield Race(
        "8. `Autoencoder`, 2000 × 16,384, rank 250",
        "randomised `PCA`",
        lambda: fitted(rankmap.Autoencoder(rank=250), samples),
        lambda: peers.pca(samples, 250, "randomized"),
        lambda ours, peer: no_worse(ours.predict(samples), peer(samples), samples, 1 + 1e-9),
        target=2,
    )


def stream() -> Iterator[Race]:
    batches, test = np.split(data.pairs()[1], 60), data.pairs("t10k")[1]

    def feed(model: Any, count: int | None = None) -> Any:
        for batch in batches[:count]:
            model.partial_fit(batch)
        model.inverse_transform(model.transform(test[:1]))  # Ours solves only now.
        assert getattr(model, "risk_", 0) >= 0
        return model

    def check(*models: Any) -> None:
        no_worse(*(model.inverse_transform(model.transform(test)) for model in models), test, 1.0)

    yield Race(
        "9. `partial_fit`, batches of 1000",
        "`IncrementalPCA`",
        lambda: feed(rankmap.Autoencoder(rank=RANK)),
        lambda: feed(IncrementalPCA(RANK)),
        check,
        target=13,
        warm_up=lambda: feed(IncrementalPCA(RANK), 3),
    )


def learn_operator() -> Iterator[Race]:
    radon = rankmap.operators.Radon((50, 50), 50, 50)
    noise = np.random.default_rng(0).standard_normal((1000, 2500))
    phantoms = rankmap.tomography.random_phantoms(1000, (50, 50), seed=0).reshape(1000, -1)
    for name, images, measured in [
        ("blurred white noise", noise, GaussianBlur((50, 50), 1.0, 5).apply(noise)),
        ("phantoms and sinograms", phantoms, radon.apply(phantoms)),
    ]:

        def check(ours: Any, peer: tuple[np.ndarray, ...], images: np.ndarray = images) -> None:
            same(ours.singular_values_, peer[0], 1e-10)
            same(ours.predict(images), images @ peer[1].T * peer[0] @ peer[2], 1e-9)

        yield Race(
            f"10. `OperatorSVD(alpha=0)`, 1000 × 2500, {name}",
            "LAPACK QR, then SVD",
            partial(fitted, rankmap.OperatorSVD(alpha=0), images, measured),
            partial(peers.qr_then_svd, images, measured),
            check,
            target=2,
        )


def tomography() -> Iterator[Race]:
    from benchmarks.tomography import races

    return races()


def learn_by_descent() -> Iterator[Row]:
    from benchmarks.descent import races

    return races()


def full_rank() -> Iterator[Race]:
    images = data.pairs()[1][:10_000]
    for race in [
        shapes.regression("2500 × 2000 to 6", *data.few_targets(2500, 2000, 6), None),
        shapes.regression("120 × 40,000 to 6", *data.few_targets(120, 40_000, 6), None),
        shapes.autoencoder("10,000 images", images, 0.9),
    ]:
        yield replace(race, job=f"13. {race.job}")


SUITES: dict[str, Suite] = {
    str(number): suite
    for number, suite in enumerate(
        [
            *(autoencode, invert, regress, predict, choose, sweep, regress_wide),
            *(autoencode_wide, stream, learn_operator, tomography, learn_by_descent, full_rank),
            *(saving.autoencode_square, saving.deblur_wide, gaps.headline, saving.load),
        ],
        start=1,
    )
}
