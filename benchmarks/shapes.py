"""Every estimator on shapes and types of data that the headline jobs do not have."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.linear_model import LinearRegression, Ridge

import rankmap
from benchmarks import data, peers
from benchmarks.harness import Race, fitted, no_worse, same
from rankmap.operators import GaussianBlur


def _solver(samples: Any, rank: float | None) -> str:
    """Return PCA's fastest solver: exact, unless few of many components are wanted."""
    (count, size), is_few = samples.shape, isinstance(rank, int)
    if is_few and min(count, size) > 20 * max(rank, 50):
        return "arpack" if scipy.sparse.issparse(samples) else "randomized"
    return "covariance_eigh" if count >= size else "randomized" if is_few else "full"


def _dense(samples: Any) -> np.ndarray:
    return samples.toarray() if scipy.sparse.issparse(samples) else np.asarray(samples, float)


def autoencoder(name: str, samples: Any, rank: float | None) -> Race:
    solver, some = _solver(samples, rank), samples[:2000]

    def check(ours: Any, peer: peers.Predict) -> None:
        if rank is None:
            same(ours.predict(some), _dense(some))
        else:
            no_worse(ours.predict(some), peer(some), _dense(some), 1.001)

    return Race(
        f"`Autoencoder`, {name}, rank {rank or 'full'}",
        f"`PCA` ({solver})",
        lambda: fitted(rankmap.Autoencoder(rank=rank), samples),
        lambda: peers.pca(samples, rank, solver),
        check,
        target=1,
    )


def regression(name: str, inputs: Any, targets: Any, rank: int | None) -> Race:
    solver, some = rank and _solver(targets, rank), slice(2000)
    return Race(
        f"Regression, {name}, rank {rank or 'full'}",
        "`Ridge`" + ", `PCA`" * bool(rank),
        lambda: fitted(rankmap.ReducedRankRegression(rank=rank, alpha=1.0), inputs, targets),
        lambda: peers.ridge_and_pca(inputs, targets, 1.0, rank, solver),
        lambda ours, peer: no_worse(ours.predict(inputs[some]), peer(inputs[some]), targets[some]),
        target=1.1,
    )


def default_regression(name: str, inputs: np.ndarray, targets: np.ndarray) -> Race:
    """The last 200 pairs are held out."""
    train, (test, truth) = (inputs[:-200], targets[:-200]), (inputs[-200:], targets[-200:])
    return Race(
        f"Regression, {name}, default ridge",
        "`RidgeCV`, 20 penalties",
        lambda: fitted(rankmap.ReducedRankRegression(), *train),
        lambda: peers.ridge_cv(*train),
        lambda ours, peer: no_worse(ours.predict(test), peer(test), truth, 1.02),
        target=1,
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
            partial(fitted, model, train),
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
        lambda: fitted(rankmap.OperatorSVD(), images, measured),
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


def _table(name: str, count: int, size: int, rank: int) -> Iterator[Race]:
    inputs, targets = data.factor_pairs(count, size)
    yield from (autoencoder(name, targets, each) for each in (rank, 0.9, None))
    yield from (regression(name, inputs, targets, each) for each in (rank, None))
    yield regression(f"{name} to 1", *data.few_targets(count, size, 1), None)


def small() -> Iterator[Race]:
    name = "200 × 20"
    yield from _table(name, 200, 20, 5)
    yield default_regression(name, *data.factor_pairs(400, 20))
    yield from known_operator(name, data.factors(400, 20), 5)
    yield operator(name, data.factors(200, 20))
    yield prediction(name, *data.factor_pairs(200, 20), 5)


def tall() -> Iterator[Race]:
    name, count = "300,000 × 50", 300_000
    yield from _table(name, count, 50, 10)
    yield default_regression(name, *data.factor_pairs(count + 200, 50))
    yield from known_operator(name, data.factors(count + 200, 50), 10)
    yield operator(name, data.factors(count, 50))
    yield prediction(name, *data.factor_pairs(count, 50), None)


def square() -> Iterator[Race]:
    yield from _table("2000 × 2000", 2000, 2000, 20)
    yield default_regression("2000 × 2000 to 6", *data.few_targets(2200, 2000, 6))


def wide() -> Iterator[Race]:
    name, (samples, targets) = "300 × 65,536", data.few_targets(500, 65536, 50)
    yield from (autoencoder(name, samples[:300], rank) for rank in (20, None))
    yield regression(f"{name} to 50", samples[:300], targets[:300], None)
    yield default_regression(f"{name} to 50", samples, targets)
    yield operator(name, samples[:300])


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
