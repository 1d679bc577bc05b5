"""Every estimator on shapes and types of data that the headline jobs do not have."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

import rankmap
from benchmarks import data, peers
from benchmarks.harness import Race, no_worse, same
from rankmap.operators import GaussianBlur


def _solver(samples: Any, rank: int | None) -> str:
    """Return PCA's fastest solver: exact, unless few of many components are wanted."""
    count, size = samples.shape
    if rank is not None and min(count, size) > 20 * max(rank, 50):
        return "arpack" if scipy.sparse.issparse(samples) else "randomized"
    return "covariance_eigh" if count >= size else "randomized" if rank else "full"


def _dense(samples: Any) -> np.ndarray:
    return samples.toarray() if scipy.sparse.issparse(samples) else np.asarray(samples, float)


def autoencoder(name: str, samples: Any, rank: int | None) -> Race:
    solver, some = _solver(samples, rank), samples[:2000]

    def check(ours: Any, peer: peers.Predict) -> None:
        if rank is None:
            same(ours.predict(some), _dense(some))
        else:
            no_worse(ours.predict(some), peer(some), _dense(some), 1.001)

    return Race(
        f"`Autoencoder`, {name}, rank {rank or 'full'}",
        f"`PCA` ({solver})",
        lambda: rankmap.Autoencoder(rank=rank).fit(samples),
        lambda: peers.pca(samples, rank, solver),
        check,
    )


def regression(name: str, inputs: Any, targets: Any, rank: int | None) -> Race:
    solver, some = _solver(targets, rank), slice(2000)
    return Race(
        f"Regression, {name}, rank {rank or 'full'}",
        "`Ridge`" + ", `PCA`" * bool(rank),
        lambda: rankmap.ReducedRankRegression(rank=rank, alpha=1.0).fit(inputs, targets),
        lambda: peers.ridge_and_pca(inputs, targets, 1.0, rank, solver),
        lambda ours, peer: no_worse(ours.predict(inputs[some]), peer(inputs[some]), targets[some]),
    )


def default_regression(name: str, count: int, size: int) -> Race:
    inputs, targets = data.factor_pairs(count + 200, size)
    train, (test, truth) = (inputs[:count], targets[:count]), (inputs[count:], targets[count:])
    return Race(
        f"Regression, {name}, default ridge",
        "`RidgeCV`, 20 penalties",
        lambda: rankmap.ReducedRankRegression().fit(*train),
        lambda: RidgeCV(np.logspace(-3, 3, 20)).fit(*train),
        lambda ours, peer: no_worse(ours.predict(test), peer.predict(test), truth, 1.02),
    )


def known_operator(name: str, samples: np.ndarray, rank: int | None) -> Iterator[Race]:
    """Yield the three maps that fit on clean samples, with their default prior."""
    train, test = samples[:-200], samples[-200:].astype(float)
    blur, noise = GaussianBlur(samples.shape[1:], 1.0, 5), 0.2 * float(test.std())
    filtered = partial(peers.blur, axes=(1, 2)[: samples.ndim - 1])
    solver = _solver(train.reshape(len(train), -1), rank)
    for model, make_inputs, make_targets, level in [
        (rankmap.InverseMap(operator=blur, noise=noise, rank=rank), filtered, np.asarray, noise),
        (rankmap.Denoiser(noise=noise, rank=rank), np.asarray, np.asarray, noise),
        (rankmap.ForwardMap(operator=blur, rank=rank), np.asarray, filtered, 0.0),
    ]:
        inputs, truth = peers.simulate(test, make_inputs, make_targets, level, seed=1)

        def check(ours: Any, peer: peers.Predict, inputs: Any = inputs, truth: Any = truth) -> None:
            no_worse(ours.predict(inputs), peer(inputs), truth, 1.02)

        def peer(recipe: Any = (make_inputs, make_targets, level)) -> peers.Predict:
            return peers.ridge_and_pca(*peers.simulate(train, *recipe), 1e-6, rank, solver)

        yield Race(
            f"`{type(model).__name__}`, {name}, rank {rank or 'full'}",
            "simulation, `Ridge`" + ", `PCA`" * bool(rank),
            partial(model.fit, train),
            peer,
            check,
        )


def operator(name: str, images: np.ndarray) -> Race:
    measured = peers.blur(images, axes=(1,))

    def peer() -> np.ndarray:
        if len(images) < images.shape[1]:
            return peers.qr_then_svd(images, measured)[0]
        return np.linalg.svd(LinearRegression(fit_intercept=False).fit(images, measured).coef_)[1]

    return Race(
        f"`OperatorSVD`, {name}",
        "QR, SVD" if len(images) < images.shape[1] else "`LinearRegression`, SVD",
        lambda: rankmap.OperatorSVD().fit(images, measured),
        peer,
        lambda ours, values: same(ours.singular_values_, values),
    )


def prediction(name: str, inputs: Any, targets: np.ndarray, rank: int | None) -> Race:
    model = rankmap.ReducedRankRegression(rank=rank, alpha=1.0).fit(inputs, targets)
    ridge = Ridge().fit(_dense(inputs[:10]), targets[:10])
    ridge.coef_, ridge.intercept_ = (
        part.astype(np.result_type(inputs.dtype, np.float32))
        for part in (model.coef_, model.intercept_)
    )
    works = (partial(each.predict, inputs) for each in (model, ridge))
    job = f"`predict`, {name}, rank {rank or 'full'}"
    return Race(job, "`Ridge.predict`", *works, partial(same, tolerance=1e-4))


def _table(name: str, count: int, size: int, ranks: list[int | None]) -> Iterator[Race]:
    inputs, targets = data.factor_pairs(count, size)
    for rank in ranks:
        yield autoencoder(name, targets, rank)
    for rank in ranks[-2:]:
        yield regression(name, inputs, targets, rank)


def small() -> Iterator[Race]:
    return (replace(race, target=1) for race in _small())


def _small() -> Iterator[Race]:
    name = "200 × 20"
    yield from _table(name, 200, 20, [1, 5, None])
    yield default_regression(name, 200, 20)
    yield from known_operator(name, data.factors(400, 20), 5)
    yield operator(name, data.factors(200, 20))
    yield prediction(name, *data.factor_pairs(200, 20), 5)


def tall() -> Iterator[Race]:
    name = "10⁶ × 50"
    yield from _table(name, 10**6, 50, [10, None])
    yield default_regression(name, 10**6, 50)
    yield from known_operator(name, data.factors(10**6 + 200, 50), 10)
    yield operator(name, data.factors(10**6, 50))
    yield prediction(name, *data.factor_pairs(10**6, 50), None)


def square() -> Iterator[Race]:
    yield from _table("5000 × 5000", 5000, 5000, [100, None])


def wide() -> Iterator[Race]:
    name, samples = "300 × 65,536", data.factors(300, 65536)
    yield autoencoder(name, samples, 20)
    yield autoencoder(name, samples, None)
    yield regression(f"{name} to 50", samples, data.factors(300, 50, seed=1), None)
    yield operator(name, samples)


def types() -> Iterator[Race]:
    colour = data.colour_patches(20_200, 24)
    yield autoencoder("colour, 20,000 × 24×24×3", colour[:-200].reshape(20_000, -1), 100)
    yield from known_operator("colour, 20,000 × 24×24×3", colour, 100)

    inputs, targets = (side.astype(np.float32) for side in data.factor_pairs(100_000, 400))
    yield autoencoder("float32, 100,000 × 400", targets, 40)
    yield regression("float32, 100,000 × 400", inputs, targets, 40)
    yield prediction("float32, 100,000 × 400", inputs, targets, 40)
    yield autoencoder("uint16, 100,000 × 400", (1000 * targets + 30_000).astype(np.uint16), 40)

    name = "sparse, 100,000 × 1000, 1% filled"
    sparse = scipy.sparse.random_array((100_000, 1000), density=0.01, format="csr", rng=0)
    sparse = sparse.multiply(np.arange(1, 1001) ** -0.5).tocsr()
    targets = sparse @ data.factors(1000, 20) + 0.1 * data.factors(100_000, 20, seed=1)
    yield autoencoder(name, sparse, 20)
    yield regression(name, sparse, targets, None)
    yield prediction(name, sparse, targets, None)


SUITES = {suite.__name__: suite for suite in (small, tall, square, wide, types)}
