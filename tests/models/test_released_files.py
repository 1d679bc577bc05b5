"""Files of each released format version open, whole. Never write these files again.

The local map among them is tested in tests/local/test_file.py.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from reference import assert_close
from safetensors import safe_open
from scipy.fft import dctn, idctn

import rankmap

VERSION_1 = Path(__file__).parent / "version_1"
VERSION_2 = Path(__file__).parent / "version_2"
VERSION_3 = Path(__file__).parent / "version_3"

# What the files were made from.
SAMPLES = np.cos(np.arange(120.0) ** 2).reshape(20, 6)
MATRIX = np.sin(np.arange(24.0) ** 2).reshape(4, 6)
DATA = SAMPLES @ MATRIX.T
NOISE = 0.1
COMPLEX = MATRIX[:2] + 1j * MATRIX[2:]
LAND = np.arange(6) == 4
WIDE = np.cos(np.arange(384.0) ** 2).reshape(6, 8, 8)
PAIRS = {
    "entries": (WIDE, WIDE * np.linspace(0.5, 2, 8) + 0.1 * WIDE[::-1, ::-1]),
    "modes": (WIDE, WIDE + 0.5 * (np.roll(WIDE, 1, axis=2) + np.roll(WIDE, -1, axis=2))),
}


def read(path):
    with safe_open(path, framework="numpy") as file:
        metadata = file.metadata()
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    return json.loads(metadata["header"]), tensors


@pytest.mark.parametrize(
    "folder", [VERSION_1, VERSION_2, VERSION_3], ids=lambda folder: folder.name
)
def test_each_file_has_the_version_of_its_folder(folder):
    versions = set()
    for path in folder.iterdir():
        with safe_open(path, framework="numpy") as file:
            versions.add(f"version_{file.metadata()['format_version']}")
    assert versions == {folder.name}


def test_an_inverse_map():
    model = rankmap.load(VERSION_1 / "inverse.safetensors")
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
    model = rankmap.load(VERSION_1 / "operator.safetensors")
    assert_close(model.singular_values, np.linalg.svd(MATRIX, compute_uv=False))
    backward = np.linalg.solve(DATA.T @ DATA + 20 * 0.5**2 * np.eye(4), DATA.T @ SAMPLES)
    assert_close(model.solve(DATA, noise=0.5), DATA @ backward)
    assert model.outside_span(images=SAMPLES).max() < 1e-9


def test_the_statistics_of_pairs():
    moments = rankmap.Moments.load(VERSION_1 / "moments.safetensors")
    assert moments.count == 20
    assert_close(moments.covariance, np.cov(SAMPLES.T, bias=True))
    assert_close(rankmap.OperatorSVD().fit(moments + moments).coef_, MATRIX)


def test_a_map_that_fills_gaps():
    model = rankmap.load(VERSION_1 / "filling.safetensors")
    covariance, mean = np.cov(SAMPLES.T, bias=True), SAMPLES.mean(axis=0)
    gain = np.linalg.solve(covariance[2:, 2:], covariance[2:, :2])
    filled, bars = model.impute(np.where(np.arange(6) < 2, np.nan, SAMPLES), return_std=True)
    assert_close(filled[:, :2], (SAMPLES - mean)[:, 2:] @ gain + mean[:2])
    assert_close(bars[0, :2] ** 2, np.diag(covariance[:2, :2] - covariance[:2, 2:] @ gain))


def test_a_real_linear_map():
    model = rankmap.load(VERSION_2 / "real-linear.safetensors")
    # MATRIX stacks the operator's real and imaginary parts. Each has half of the noise's variance.
    covariance, mean = np.cov(SAMPLES.T, bias=True), SAMPLES.mean(axis=0)
    gain = np.linalg.solve(
        MATRIX @ covariance @ MATRIX.T + NOISE**2 / 2 * np.eye(4), MATRIX @ covariance
    )
    outputs = model.predict(SAMPLES @ COMPLEX.T)
    assert outputs.dtype == np.float64
    assert_close(outputs, (DATA - MATRIX @ mean) @ gain + mean)
    assert_close(model.evaluate(SAMPLES).error, np.trace(covariance - covariance @ MATRIX.T @ gain))


def test_a_map_that_leaves_entries_out():
    model = rankmap.load(VERSION_2 / "left-out.safetensors")
    sea = SAMPLES[:, ~LAND]
    u, s, vh = np.linalg.svd(sea - sea.mean(axis=0), full_matrices=False)
    outputs, bars = model.predict(np.where(LAND, np.nan, SAMPLES), return_std=True)
    assert_close(outputs[:, ~LAND], u[:, :2] * s[:2] @ vh[:2] + sea.mean(axis=0))
    assert (np.isnan(outputs) == LAND).all()
    assert (np.isnan(bars) == LAND).all()


@pytest.mark.parametrize("basis", PAIRS)
def test_a_map_that_passes_its_input_through(basis):
    path = VERSION_2 / f"passthrough-{basis}.safetensors"
    header, tensors = read(path)
    assert header["passthrough"] == basis

    def filtered(images):
        gains = tensors["passthrough.gains"].reshape(8, 8)
        if basis == "modes":
            modes = dctn(images, axes=(1, 2), norm="ortho")
            return idctn(gains * modes, axes=(1, 2), norm="ortho").reshape(-1, 64)
        return (gains * images).reshape(-1, 64)

    # The map is the stored filter, plus a ridge regression of what that filter leaves.
    x, y = (side - side.mean(axis=0) for side in PAIRS[basis])
    rows = x.reshape(-1, 64)
    kernel = rows @ rows.T + header["chosen"]["alpha"] * np.eye(len(rows))
    rest = rows.T @ np.linalg.pinv(kernel, 1e-10) @ (y.reshape(-1, 64) - filtered(x))

    new = np.sin(np.arange(192.0) ** 2).reshape(3, 8, 8)
    centred = new - tensors["input_mean"].reshape(8, 8)
    expected = filtered(centred) + centred.reshape(-1, 64) @ rest + tensors["output_mean"]
    assert_close(rankmap.load(path).predict(new).reshape(-1, 64), expected)


def test_a_map_that_back_projects():
    path = VERSION_3 / "back-projection.safetensors"
    header, tensors = read(path)
    assert (header["back_projects"], header["passthrough"], header["real"]) == (True, "modes", True)
    tensors |= {name: tensors[name] @ [1, 1j] for name in header["complex"]}
    keep = tensors["operator.keep"].astype(bool)
    data = np.fft.fft2(WIDE, norm="ortho")[:, keep]

    centred, spectra = data - tensors["input_mean"], np.zeros(WIDE.shape, complex)
    spectra[:, keep] = centred
    modes = dctn(np.fft.ifft2(spectra, norm="ortho"), axes=(1, 2), norm="ortho")
    passed = idctn(tensors["passthrough.gains"] * modes, axes=(1, 2), norm="ortho").reshape(-1, 64)
    rest = centred @ tensors["passthrough.encoder"] @ tensors["passthrough.decoder"]
    expected = (passed + rest + tensors["output_mean"]).real
    assert_close(rankmap.load(path).predict(data).reshape(-1, 64), expected)
