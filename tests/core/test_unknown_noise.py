"""`Denoiser(noise="auto")` finds the level, and does no harm where it cannot."""

import numpy as np
import pytest
import scipy
from sklearn.datasets import load_diabetes, load_sample_image, load_wine
from sklearn.feature_extraction.image import extract_patches_2d

import rankmap
from rankmap.tomography import random_phantoms


def tried(clean, count, level, rng):
    """Fit on ``count`` noisy samples. Return the model, and on the rest its gain and coverage."""
    noisy = clean + level * rng.standard_normal(clean.shape)
    model = rankmap.Denoiser(noise="auto").fit(noisy[:count])
    restored, bars = model.predict(noisy[count:], return_std=True)
    errors = restored - clean[count:]
    ratio = np.linalg.norm(errors) / np.linalg.norm((noisy - clean)[count:])
    return model, ratio, np.mean(np.abs(errors) < 1.96 * bars)


@pytest.mark.parametrize(("count", "side", "level"), [(200, 28, 0.05), (60, 20, 0.3)])
def test_sharp_edges_do_not_pass_for_noise(count, side, level, rng):
    phantoms = random_phantoms(count + 100, (side, side), seed=7)
    model, ratio, covered = tried(phantoms, count, level, rng)
    assert model.noise_ == pytest.approx(level, rel=0.2)
    assert ratio < 1
    assert covered > 0.9


@pytest.mark.parametrize("count", [30, 300])
def test_xrays(count, xrays, rng):
    model, ratio, covered = tried(xrays[0][-count - 100 :], count, 0.05, rng)
    assert model.noise_ == pytest.approx(0.05, rel=0.1)
    assert ratio < 0.7
    assert covered > 0.9


def test_spectra(tablet_file, rng):
    spectra = rng.permutation(scipy.io.loadmat(tablet_file)["Xcal2"])
    model, ratio, _ = tried(spectra, 50, 0.03, rng)
    assert model.noise_ == pytest.approx(0.03, rel=0.05)
    assert ratio < 0.4


@pytest.mark.parametrize("load", [load_wine, load_diabetes])
@pytest.mark.parametrize("count", [25, 140])
def test_a_table_whose_spectrum_has_no_floor_is_not_harmed(load, count, rng):
    table = rng.permutation(scipy.stats.zscore(load().data))
    _, ratio, covered = tried(table, count, 0.15, rng)
    assert ratio < 1.02
    assert covered > 0.9


@pytest.mark.parametrize("count", [30, 150])
def test_texture_and_loud_samples_do_not_pass_for_noise(count, rng):
    photograph = load_sample_image("china.jpg").mean(axis=2)
    patches = extract_patches_2d(photograph, (12, 12), max_patches=count + 300, random_state=3)
    model, ratio, covered = tried(patches, count, 3.0, rng)
    assert model.noise_ == pytest.approx(3, rel=0.2)
    assert ratio < 1.01
    assert covered > 0.9


def test_columns_that_vary_on_their_own_are_no_white_noise(rng):
    table = rng.standard_normal((140, 400)) * rng.uniform(0.3, 3, 400)
    _, ratio, covered = tried(table, 40, 0.1, rng)
    assert ratio < 1.02
    assert covered > 0.9
