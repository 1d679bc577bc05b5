"""Dense textbook formulas and small problems. The formulas share no code with rankmap.

Samples are rows in arguments, and columns in formulas.
"""

import subprocess
import sys
import tracemalloc
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pytest

import rankmap

CLASSES = {
    "autoencoder": "Autoencoder",
    "denoiser": "Denoiser",
    "forward": "ForwardMap",
    "inverse": "InverseMap",
    "regression": "ReducedRankRegression",
    "operator": "OperatorSVD",
}
KINDS = tuple(CLASSES)
FROM_SAMPLES, FROM_PAIRS = KINDS[:4], KINDS[4:]
SIZES = {"tall": (60, 8, 6), "wide": (9, 20, 14)}
"""Samples, values in each, and values in its image under the operator."""

every_kind = pytest.mark.parametrize("kind", KINDS)
tall_and_wide = pytest.mark.parametrize("size", SIZES)
affine_and_linear = pytest.mark.parametrize("affine", [True, False], ids=["affine", "linear"])
real_and_complex = pytest.mark.parametrize("complex_", [False, True], ids=["real", "complex"])


def assert_close(actual, expected, tolerance=1e-9):
    """Require equal shapes, and a difference within ``tolerance`` of the largest expected entry."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, f"shape {actual.shape}, not {expected.shape}"
    gap, scale = np.abs(actual - expected).max(initial=0), np.abs(expected).max(initial=0)
    assert gap <= tolerance * scale < np.inf, f"off by {gap:.3g}, at a scale of {scale:.3g}"


def normal(rng, *shape, complex_=False):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if complex_ else values


def orthonormal(rng, height, width, complex_=False):
    return np.linalg.qr(normal(rng, height, width, complex_=complex_))[0]


def with_spectrum(rng, height, width, values):
    """Return a matrix of centred columns that has the given singular values."""
    left = normal(rng, height, len(values))
    left = np.linalg.qr(left - left.mean(axis=0))[0]
    return left * values @ orthonormal(rng, width, len(values)).T


def flat(samples):
    return np.reshape(samples, (len(samples), -1))


def mean_squared(errors):
    """Return the squared norm of one sample, on average."""
    return float(np.sum(np.abs(errors) ** 2) / len(errors))


def moment(left, right):
    """Return ``E[l rᴴ]``."""
    return left.T @ right.conj() / len(left)


class Affine(NamedTuple):
    matrix: np.ndarray
    offset: np.ndarray

    def __call__(self, inputs):
        return flat(inputs) @ self.matrix.T + self.offset


class Joint(NamedTuple):
    """The means and covariances of an input z and a target t."""

    input_mean: np.ndarray
    target_mean: np.ndarray
    inputs: np.ndarray
    cross: np.ndarray
    targets: np.ndarray

    @classmethod
    def of_pairs(cls, inputs, targets):
        means = inputs.mean(axis=0), targets.mean(axis=0)
        z, t = inputs - means[0], targets - means[1]
        return cls(*means, moment(z, z), moment(t, z), moment(t, t))

    def with_noise(self, covariance, mean=0.0):
        return self._replace(inputs=self.inputs + covariance, input_mean=self.input_mean + mean)

    def uncentred(self):
        z, t = self.input_mean[None], self.target_mean[None]
        raw = self.inputs + moment(z, z), self.cross + moment(t, z), self.targets + moment(t, t)
        return Joint(0 * z[0], 0 * t[0], *raw)

    def best_map(self, rank=None, affine=True):
        """Return ``[C L⁺ᴴ]_r L⁺``, where ``L Lᴴ`` is the inputs' moment."""
        joint = self if affine else self.uncentred()
        values, vectors = np.linalg.eigh(joint.inputs)
        used = values > 1e-12 * values[-1]
        whiten = (vectors[:, used] / np.sqrt(values[used])).conj().T
        matrix = truncate(joint.cross @ whiten.conj().T, rank) @ whiten
        return Affine(matrix, joint.target_mean - matrix @ joint.input_mean)

    def error_moment(self, mapping):
        """Return ``E[e eᴴ]`` for the error ``e = A z + b - t``."""
        matrix, bias = mapping.matrix, mapping(self.input_mean[None]) - self.target_mean
        mixed = matrix @ self.cross.conj().T
        spread = matrix @ self.inputs @ matrix.conj().T - mixed - mixed.conj().T + self.targets
        return spread + moment(bias, bias)

    def risk(self, mapping):
        return self.error_moment(mapping).trace().real


def truncate(matrix, rank):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return left[:, :rank] * values[:rank] @ right[:rank]


def ridge_map(inputs, targets, alpha, rank=None, affine=True):
    """Return the reduced-rank ridge regression."""
    joint = Joint.of_pairs(inputs, targets)
    return joint.with_noise(alpha / len(inputs) * np.eye(inputs.shape[1])).best_map(rank, affine)


@dataclass(frozen=True)
class Problem:
    """The data of one fit, for any of the six estimators."""

    kind: str
    X: np.ndarray
    y: np.ndarray | None
    operator: np.ndarray
    queries: np.ndarray
    """New inputs of ``predict``."""
    answers: np.ndarray
    """Their targets."""
    noise: float = 0.3
    alpha: float = 0.7

    @classmethod
    def make(cls, kind, size="tall", *, complex_=False, seed=0):
        rng = np.random.default_rng(seed)
        count, width, outputs = SIZES.get(size, size)
        mixing = normal(rng, width, width, complex_=complex_) * np.geomspace(1, 0.2, width)[:, None]
        offset = 2 * normal(rng, width, complex_=complex_)
        clean = normal(rng, count + 7, width, complex_=complex_) @ mixing + offset
        operator = normal(rng, outputs, width, complex_=complex_) / np.sqrt(width)
        images = clean @ operator.T
        noisy = images + 0.3 * normal(rng, *images.shape, complex_=complex_)
        inputs, targets = {
            "autoencoder": (clean, clean),
            "denoiser": (clean + 0.3 * normal(rng, *clean.shape, complex_=complex_), clean),
            "forward": (clean, images),
            "inverse": (noisy, clean),
        }.get(kind, (clean, noisy))
        y = targets[:count] if kind in FROM_PAIRS else None
        return cls(kind, clean[:count], y, operator, inputs[count:], targets[count:])

    @property
    def data(self):
        """The positional arguments of ``fit``."""
        return (self.X,) if self.y is None else (self.X, self.y)

    def converted(self, convert):
        """Return the problem with ``convert`` applied to its training arrays."""
        return replace(self, X=convert(self.X), y=None if self.y is None else convert(self.y))

    def rows(self, index):
        return self.converted(lambda values: values[index])

    def estimator(self, **parameters):
        """Return the estimator with its defaults, less parameters that it does not have."""
        model = getattr(rankmap, CLASSES[self.kind])()
        given = {"operator": self.operator, "noise": self.noise} | parameters
        optional = {"operator", "noise", "affine", "alpha", "shrinkage"} - set(model.get_params())
        return model.set_params(**{k: value for k, value in given.items() if k not in optional})

    def fit(self, sample_weight=None, **parameters):
        return self.estimator(**parameters).fit(*self.data, sample_weight=sample_weight)

    def fit_plainly(self, **parameters):
        """Fit with nothing automatic, which should give `textbook`."""
        return self.fit(**{"alpha": self.alpha, "shrinkage": 0} | parameters)

    def stream(self, edges, **parameters):
        """Fit in batches, which are cut at ``edges``."""
        model = self.estimator(**parameters)
        for index in np.split(np.arange(len(self.X)), edges):
            model.partial_fit(*self.rows(index).data)
        return model

    def joint(self, covariance=None, mean=0.0):
        """Return the moments of inputs and targets, with white noise unless another is given."""
        clean = flat(self.X).astype(np.result_type(self.X, float))
        if self.y is not None:
            return Joint.of_pairs(clean, flat(self.y).astype(np.result_type(self.y, float)))
        inputs = clean @ self.operator.T if self.kind == "inverse" else clean
        targets = clean @ self.operator.T if self.kind == "forward" else clean
        joint = Joint.of_pairs(inputs, targets)
        if self.kind in ("autoencoder", "forward"):
            return joint
        white = self.noise**2 * np.eye(inputs.shape[1])
        return joint.with_noise(white if covariance is None else covariance, mean)

    def textbook(self, rank=None, affine=True):
        joint = self.joint()
        if self.y is not None:
            joint = joint.with_noise(self.alpha / len(self.X) * np.eye(len(joint.inputs)))
        if self.kind == "operator":
            whole = joint.best_map(affine=False)
            return whole._replace(matrix=truncate(whole.matrix, rank))
        return joint.best_map(rank, affine)


def low_rank_part(model):
    """Return the estimator less anything that it passes through."""
    return model.with_rank(model.rank_) if "passthrough" in model.map_.chosen else model


def assert_same_model(actual, expected, queries, tolerance=1e-9):
    """Require two fitted estimators to agree in all that a user sees."""
    np.testing.assert_equal(actual.rank_, expected.rank_)
    for name, value in expected.map_.chosen.items():
        np.testing.assert_allclose(actual.map_.chosen[name], value, 1e3 * tolerance, err_msg=name)
    predictions, bars = actual.predict(queries, return_std=True)
    assert_close(predictions, expected.predict(queries), tolerance)
    assert_close(actual.map_.risk_curve, expected.map_.risk_curve, tolerance)
    spread = np.sqrt(expected.map_.risk_curve[0])
    wanted = expected.predict(queries, return_std=True)[1]
    np.testing.assert_allclose(bars, wanted, rtol=1e4 * tolerance, atol=1e3 * tolerance * spread)
    if hasattr(expected, "solve"):
        data = expected.predict(queries)
        assert_close(actual.solve(data, noise=0.1), expected.solve(data, noise=0.1), 10 * tolerance)


def assert_stays_on_device(problem, send, fetch):
    """Require arrays made by ``send`` to give NumPy's results, as arrays of their own kind."""
    model, expected = problem.converted(send).fit(rank=3), problem.fit(rank=3)
    probe = send(problem.queries)

    def check(result, wanted, tolerance=1e-9):
        np.testing.assert_equal(type(result), type(probe))
        assert result.device == probe.device, f"on {result.device}"
        assert_close(fetch(result), wanted, tolerance)

    for name in ("coef_", "intercept_", "singular_values_", "risk_curve_"):
        check(getattr(model, name), getattr(expected, name))
    calls = dict.fromkeys(["predict", "transform", "novelty"], problem.queries)
    calls["inverse_transform"] = expected.transform(problem.queries)
    if problem.kind == "operator":
        calls["solve"] = problem.answers
    for name, values in calls.items():
        check(getattr(model, name)(send(values)), getattr(expected, name)(values))
    bars = expected.predict(problem.queries, return_std=True)[1]
    check(model.predict(probe, return_std=True)[1], bars, 1e-6)
    score = expected.score(problem.queries, problem.answers)
    assert_close(model.score(probe, send(problem.answers)), score)


def peak_bytes(work):
    """Return the most memory that Python and NumPy allocate at once during ``work()``."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def libraries_loaded_by(code):
    """Run ``code`` in a new interpreter, and return the top-level modules that it loaded."""
    report = "\nimport sys; print(*{name.partition('.')[0] for name in sys.modules})"
    command = [sys.executable, "-W", "error", "-c", code + report]
    return set(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    )


def conditioned(rows, mean, covariance):
    """Return rows with each NaN's conditional mean, and each row's error covariance ``E[eᴴe]``."""
    filled = (rows - mean).astype(np.result_type(rows, covariance))
    errors = np.zeros((len(rows), *covariance.shape), covariance.dtype)
    for row, error in zip(filled, errors, strict=True):
        m, o = np.isnan(row), ~np.isnan(row)
        gain = np.linalg.solve(covariance[np.ix_(o, o)], covariance[np.ix_(o, m)])
        row[m] = row[o] @ gain
        error[np.ix_(m, m)] = covariance[np.ix_(m, m)] - covariance[np.ix_(m, o)] @ gain
    return filled + mean, errors
