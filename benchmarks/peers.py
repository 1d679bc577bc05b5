"""What people use today, each with its fastest exact settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import scipy.linalg
import scipy.ndimage
from sklearn.decomposition import PCA
from sklearn.linear_model import Ridge, RidgeCV

Predict: TypeAlias = Callable[[np.ndarray], np.ndarray]


def _tried(predict: Predict, samples: np.ndarray) -> Predict:
    predict(samples[:1])  # A timed fit ends with one prediction, on both sides.
    return predict


def ridge_cv(inputs: np.ndarray, targets: np.ndarray) -> Predict:
    return _tried(RidgeCV(np.logspace(-3, 3, 20)).fit(inputs, targets).predict, inputs)


def pca(samples: np.ndarray, rank: float | None, solver: str = "covariance_eigh") -> Predict:
    model = PCA(rank, svd_solver=solver, random_state=0).fit(samples)
    return _tried(lambda new: model.inverse_transform(model.transform(new)), samples)


def ridge_and_pca(
    inputs: np.ndarray,
    targets: np.ndarray,
    alpha: float,
    rank: int | None,
    solver: str = "covariance_eigh",
) -> Predict:
    ridge = Ridge(alpha, solver="auto" if scipy.sparse.issparse(inputs) else "cholesky")
    ridge.fit(inputs, targets)
    if rank is None:
        return _tried(ridge.predict, inputs)
    project = pca(ridge.predict(inputs), rank, solver)
    return lambda new: project(ridge.predict(new))


def blur(images: np.ndarray, axes: tuple[int, ...] = (1, 2)) -> np.ndarray:
    return scipy.ndimage.gaussian_filter(images, 1.0, mode="mirror", radius=2, axes=axes)


def simulate(
    samples: np.ndarray, make_inputs: Predict, make_targets: Predict, noise: float, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return flat pairs made from clean samples."""
    clean = samples.astype(float, copy=False)
    inputs, targets = (make(clean).reshape(len(clean), -1) for make in (make_inputs, make_targets))
    if noise:
        inputs = inputs + np.random.default_rng(seed).normal(0, noise, inputs.shape)
    return inputs, targets


def kooplearn_primal(inputs: np.ndarray, targets: np.ndarray, alpha: float, rank: int) -> Predict:
    from kooplearn.linear_model._regressors import reduced_rank

    count, origin, end = len(inputs), inputs.mean(axis=0), targets.mean(axis=0)
    own = inputs.T @ inputs / count - np.outer(origin, origin)
    cross = inputs.T @ targets / count - np.outer(origin, end)
    encoder = reduced_rank(own, cross, alpha / count, rank, random_state=0).U
    # Its vectors have unit norm in the ridged covariance, so they give the decoder directly.
    decoder = encoder.T @ cross
    return lambda new: (new - origin) @ encoder @ decoder + end


def kooplearn_dual(inputs: np.ndarray, targets: np.ndarray, alpha: float, rank: int) -> Predict:
    from kooplearn.kernel._regressors import reduced_rank

    count, origin, end = len(inputs), inputs.mean(axis=0), targets.mean(axis=0)
    inputs, targets = inputs - origin, targets - end
    fit = reduced_rank(inputs @ inputs.T, targets @ targets.T, alpha / count, rank, random_state=0)
    encoder, decoder = inputs.T @ fit.U / count, fit.V.T @ targets
    return lambda new: (new - origin) @ encoder @ decoder + end


def poster_sweep(
    samples: np.ndarray,
    matrix: np.ndarray,
    noise: float,
    ranks: range,
    test: tuple[np.ndarray, ...],
) -> np.ndarray:
    """Return the test error of ``(C L⁺ᵀ)_r L⁺`` at each rank, with the moments gathered once."""
    mean, covariance = samples.mean(axis=0), np.cov(samples.T, bias=True)
    cross = covariance @ matrix.T
    observed = matrix @ cross + noise**2 * np.eye(len(matrix))
    inputs, targets = test[0] - matrix @ mean, test[1] - mean
    errors = []
    for rank in ranks:
        whiten = np.linalg.pinv(np.linalg.cholesky(observed))
        left, values, right = np.linalg.svd(cross @ whiten.T)
        best = (left[:, :rank] * values[:rank]) @ right[:rank] @ whiten
        errors.append(np.linalg.norm(inputs @ best.T - targets) ** 2 / len(inputs))
    return np.array(errors)


def qr_then_svd(images: np.ndarray, data: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the singular values, image vectors and data vectors of the operator in the pairs."""
    basis, upper = scipy.linalg.qr(images.T, mode="economic", check_finite=False)
    carried = scipy.linalg.solve_triangular(upper, data, trans="T", check_finite=False)
    right, values, left = scipy.linalg.svd(carried.T, full_matrices=False, check_finite=False)
    return values, scipy.linalg.blas.dgemm(1.0, left, basis, trans_b=True), right.T
