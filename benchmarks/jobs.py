"""The headline jobs, each with a target."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.decomposition import IncrementalPCA
from sklearn.linear_model import Ridge, RidgeCV

import rankmap
from benchmarks import data, peers
from benchmarks.data import BLUR, NOISE
from benchmarks.harness import Race, Row, Suite, no_worse, same
from rankmap.operators import GaussianBlur

RANK = 50


def autoencode() -> Iterator[Race]:
    images, test = data.images(), data.images("t10k")
    yield Race(
        "1. `Autoencoder`, uint8 images",
        "`PCA`",
        lambda: rankmap.Autoencoder(rank=RANK).fit(images),
        lambda: peers.pca(images, RANK),
        lambda ours, peer: same(ours.predict(test), peer(test)),
        target=2,
    )


def invert() -> Iterator[Race]:
    images, noise = data.images().reshape(-1, 28, 28), 255 * NOISE
    observed, clean = (255 * side for side in data.pairs("t10k"))
    yield Race(
        "2. `InverseMap`, uint8 images",
        "simulation, `Ridge`, `PCA`",
        lambda: rankmap.InverseMap(operator=BLUR, noise=noise, rank=RANK).fit(images),
        lambda: peers.ridge_and_pca(
            *peers.simulate(images, peers.blur, np.asarray, noise), 0, RANK
        ),
        lambda ours, peer: no_worse(ours.predict(observed), peer(observed), clean, 1.001),
        target=10,
    )


def regress() -> Iterator[Race]:
    (inputs, targets), (test, _) = data.pairs(), data.pairs("t10k")
    job = "3. Regression, given `alpha`"

    def fit() -> Any:
        return rankmap.ReducedRankRegression(rank=RANK, alpha=1.0).fit(inputs, targets)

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
        lambda: rankmap.ReducedRankRegression(rank="auto").fit(inputs, targets),
        lambda: RidgeCV(np.logspace(-3, 3, 20)).fit(inputs, targets),
        lambda ours, peer: no_worse(ours.predict(test), peer.predict(test), truth, 1.001),
        target=20,
    )


def sweep() -> Iterator[Race]:
    images, ranks, matrix = data.images(), range(25, 776, 25), BLUR @ np.eye(784)
    test, noise = tuple(255 * side for side in data.pairs("t10k")), 255 * NOISE

    def ours() -> np.ndarray:
        model = rankmap.InverseMap(operator=BLUR, noise=noise).fit(images)
        return model.evaluate(*test).errors[ranks]

    yield Race(
        "6. 31 ranks, with test errors",
        "the formula, once per rank",
        ours,
        lambda: peers.poster_sweep(images, matrix, noise, ranks, test),
        same,
        target=20,
    )


def regress_wide() -> Iterator[Race]:
    inputs, targets = data.factor_pairs(2100, 16384)
    train, test = (inputs[:2000], targets[:2000]), inputs[2000:]
    yield Race(
        "7. Regression, 2000 × 16,384, rank 250",
        "kooplearn",
        lambda: rankmap.ReducedRankRegression(rank=250, alpha=100.0).fit(*train),
        lambda: peers.kooplearn_dual(*train, 100.0, 250),
        lambda ours, peer: same(ours.predict(test), peer(test), 1e-4),
        target=4,
    )


def autoencode_wide() -> Iterator[Race]:
    samples = data.factors(2000, 16384)
    yield Race(
        "8. `Autoencoder`, 2000 × 16,384, rank 250",
        "randomised `PCA`",
        lambda: rankmap.Autoencoder(rank=250).fit(samples),
        lambda: peers.pca(samples, 250, "randomized"),
        lambda ours, peer: no_worse(ours.predict(samples), peer(samples), samples, 1 + 1e-9),
        target=2,
    )


def stream() -> Iterator[Race]:
    batches, test = np.split(data.pairs()[1], 60), data.pairs("t10k")[1]

    def feed(model: Any) -> Any:
        for batch in batches:
            model.partial_fit(batch)
        model.transform(test[:1])  # Ours solves only now.
        return model

    def check(*models: Any) -> None:
        no_worse(*(model.inverse_transform(model.transform(test)) for model in models), test, 1.0)

    yield Race(
        "9. `partial_fit`, batches of 1000",
        "`IncrementalPCA`",
        lambda: feed(rankmap.Autoencoder(rank=RANK)),
        lambda: feed(IncrementalPCA(RANK)),
        check,
        target=10,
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

        for alpha, target in [(0, 2), ("auto", None)]:
            yield Race(
                f"10. `OperatorSVD(alpha={alpha!r})`, 1000 × 2500, {name}".replace("'", '"'),
                "LAPACK QR, then SVD",
                partial(rankmap.OperatorSVD(alpha=alpha).fit, images, measured),
                partial(peers.qr_then_svd, images, measured),
                check,
                target,
            )


def tomography() -> Iterator[Race]:
    from benchmarks.tomography import races

    return races()


def learn_by_descent() -> Iterator[Row]:
    from benchmarks.descent import races

    return races()


SUITES: dict[str, Suite] = {
    str(number): suite
    for number, suite in enumerate(
        [
            *(autoencode, invert, regress, predict, choose, sweep, regress_wide),
            *(autoencode_wide, stream, learn_operator, tomography, learn_by_descent),
        ],
        start=1,
    )
}
