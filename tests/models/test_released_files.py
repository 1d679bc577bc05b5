"""Files of each released format version open, whole. Never write these files again."""

from pathlib import Path

import numpy as np
from reference import assert_close

import rankmap

FOLDER = Path(__file__).parent / "version_1"

# What the files were made from.
SAMPLES = np.cos(np.arange(120.0) ** 2).reshape(20, 6)
MATRIX = np.sin(np.arange(24.0) ** 2).reshape(4, 6)
DATA = SAMPLES @ MATRIX.T
NOISE = 0.1


def test_an_inverse_map():
    model = rankmap.load(FOLDER / "inverse.safetensors")
    covariance, mean = np.cov(SAMPLES.T, bias=True), SAMPLES.mean(axis=0)
    gain = np.linalg.solve(
        MATRIX @ covariance @ MATRIX.T + NOISE**2 * np.eye(4), MATRIX @ covariance
    )
    assert_close(model.predict(DATA).reshape(20, 6), (DATA - MATRIX @ mean) @ gain + mean)
    assert_close(model.risk, np.trace(covariance - covariance @ MATRIX.T @ gain))
    assert_close(model.evaluate(SAMPLES).error, model.risk)  # It needs the operator and the noise.
    assert model.std.shape == model.output_shape == (2, 3)
    assert 0.5 < np.median(model.novelty(DATA)) < 2


def test_a_learned_operator():
    model = rankmap.load(FOLDER / "operator.safetensors")
    assert_close(model.singular_values, np.linalg.svd(MATRIX, compute_uv=False))
    backward = np.linalg.solve(DATA.T @ DATA + 20 * 0.5**2 * np.eye(4), DATA.T @ SAMPLES)
    assert_close(model.solve(DATA, noise=0.5), DATA @ backward)
    assert model.outside_span(images=SAMPLES).max() < 1e-9


def test_the_statistics_of_pairs():
    moments = rankmap.Moments.load(FOLDER / "moments.safetensors")
    assert moments.count == 20
    assert_close(moments.covariance, np.cov(SAMPLES.T, bias=True))
    assert_close(rankmap.OperatorSVD().fit(moments + moments).coef_, MATRIX)
