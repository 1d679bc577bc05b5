"""How close the defaults come to the best that tuning could reach, on real data."""

import numpy as np
import pytest
import scipy.io
import scipy.ndimage
import skimage.data
from sklearn import datasets
from sklearn.feature_extraction.image import extract_patches_2d

import rankmap
from rankmap.operators import GaussianBlur

NOISE = 0.05


def observe(images):
    blurred = scipy.ndimage.gaussian_filter(images, 1.0, mode="mirror", radius=2, axes=(1, 2))
    return blurred + np.random.default_rng(0).normal(0, NOISE, images.shape)


def deblurrer(images, **settings):
    blur = GaussianBlur(images.shape[1:], sigma=1.0, size=5)
    return rankmap.InverseMap(operator=blur, noise=NOISE, **settings).fit(images)


def mean_square(errors):
    return np.mean(errors**2)


@pytest.mark.parametrize(("count", "most"), [(50, 1.85e-3), (200, 1.70e-3), (None, 1.41e-3)])
def test_deblurring_chest_xrays(xrays, count, most):
    train, test = xrays
    assert 1.35e-3 < mean_square(deblurrer(train[:count]).predict(observe(test)) - test) <= most


def test_the_plain_formula_on_chest_xrays(xrays):
    train, test = xrays
    restored = deblurrer(train, shrinkage=0).predict(observe(test))
    assert mean_square(observe(test) - test) == pytest.approx(3.96e-3, rel=0.01)
    assert mean_square(restored - test) == pytest.approx(1.40e-3, rel=0.01)


@pytest.mark.parametrize("count", [200, None])
def test_error_bars_cover_new_pixels(xrays, count):
    train, test = xrays
    restored, bars = deblurrer(train[:count]).predict(observe(test), return_std=True)
    assert 0.92 <= np.mean(np.abs(restored - test) <= 1.96 * bars) <= 0.98


def test_novelty_tells_clothes_from_xrays(xrays, fashion):
    train, test = xrays
    model = deblurrer(train)
    typical, foreign = (model.novelty(observe(images)) for images in (test, fashion[:200] / 255))
    assert 0.7 < np.median(typical) < 1.4
    assert np.quantile(foreign, 0.05) > np.quantile(typical, 0.99)


def crops(photographs, count):
    greys = (photo.mean(axis=-1) if photo.ndim == 3 else photo for photo in photographs)
    options = {"max_patches": count // len(photographs), "random_state": 0}
    return np.concatenate([extract_patches_2d(grey / 255, (128, 128), **options) for grey in greys])


def test_a_few_large_crops_deblur_other_photographs():
    train = crops([*datasets.load_sample_images().images, skimage.data.camera()], 201)[:200]
    test = crops([skimage.data.astronaut(), skimage.data.coffee(), skimage.data.chelsea()], 30)
    restored = deblurrer(train).predict(observe(test))
    assert mean_square(restored - test) <= 0.65 * mean_square(observe(test) - test)


def standardised(table):
    return (table - table.mean(axis=0)) / table.std(axis=0)


def low_rank(rank, size):
    rng = np.random.default_rng(0)
    return rng.standard_normal((1000, rank)) @ rng.standard_normal((rank, size))


def heavy_tailed(samples):
    rng = np.random.default_rng(2)
    return (samples + rng.normal(0, 0.1, samples.shape)) * rng.lognormal(0, 0.4, (len(samples), 1))


OTHER_KINDS = {
    "wine": lambda: standardised(datasets.load_wine().data),
    "wine in its own units": lambda: datasets.load_wine().data,
    "diabetes": lambda: datasets.load_diabetes().data,
    "breast cancer": lambda: standardised(datasets.load_breast_cancer().data),
    "digits": lambda: datasets.load_digits().images,
    "rank 3 of 40": lambda: low_rank(3, 40),
    "rank 20 of 400": lambda: low_rank(20, 400).reshape(-1, 20, 20),
    "rank 20, heavy tails": lambda: heavy_tailed(low_rank(20, 400)).reshape(-1, 20, 20),
    "random walks": lambda: np.random.default_rng(0).standard_normal((1000, 100)).cumsum(axis=1),
}


@pytest.mark.parametrize("level", [0.05, 0.3])
@pytest.mark.parametrize("count", [50, 150])
@pytest.mark.parametrize("kind", OTHER_KINDS)
def test_the_prior_does_no_harm_on_other_kinds_of_data(kind, count, level):
    samples = np.random.default_rng(1).permutation(OTHER_KINDS[kind]())
    noise = level * np.sqrt(samples.var(axis=0).mean())
    default, plain = (
        rankmap.Denoiser(noise=noise, shrinkage=each).fit(samples[:count]).evaluate(samples[count:])
        for each in ("auto", 0)
    )
    assert default.error <= 1.02 * plain.error


def test_calibrating_one_spectrometer_to_another(tablet_file):
    spectra = scipy.io.loadmat(tablet_file)
    model = rankmap.ReducedRankRegression().fit(spectra["Xcal2"], spectra["Xcal1"])
    assert np.sqrt(mean_square(model.predict(spectra["Xtest2"]) - spectra["Xtest1"])) <= 0.0266


def planted(size, outputs, rank, noise, decay):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((2500, size)) / np.arange(1, size + 1) ** decay
    targets = inputs @ rng.standard_normal((size, rank)) @ rng.standard_normal((rank, outputs))
    return inputs, targets + noise * targets.std() * rng.standard_normal(targets.shape)


def digit_halves():
    digits = np.random.default_rng(0).permutation(datasets.load_digits().data)
    return digits[:, :32], digits[:, 32:]


def blurred_digits():
    digits = np.random.default_rng(0).permutation(datasets.load_digits().images / 16)
    return observe(digits).reshape(-1, 64), digits.reshape(-1, 64)


def least_error_on_a_grid(inputs, targets, new_inputs, new_targets):
    """Return the test error of the best ridge and rank, chosen with the test set itself."""
    origin, end = inputs.mean(axis=0), targets.mean(axis=0)
    left, values, right = np.linalg.svd(inputs - origin, full_matrices=False)
    along, new = left.T @ (targets - end), (new_inputs - origin) @ right.T
    errors = []
    for ridge in values[0] ** 2 * np.geomspace(1e-8, 10, 73):
        root = np.sqrt(values**2 + ridge)[:, None]
        decoder = np.linalg.svd(values[:, None] / root * along, full_matrices=False)[2]
        codes = new @ (values[:, None] / root**2 * along @ decoder.T)
        gains = (codes * (2 * (new_targets - end) @ decoder.T - codes)).sum(axis=0)
        errors.append(np.sum((new_targets - end) ** 2) - np.cumsum(gains).max())
    return min(errors) / new_targets.size


@pytest.mark.parametrize(
    ("make", "count"),
    [
        (lambda: planted(100, 40, 4, 0.5, 0.5), 40),
        (lambda: planted(100, 40, 4, 0.5, 0.5), 100),
        (lambda: planted(100, 40, 4, 0.5, 0.5), 400),
        (lambda: planted(200, 30, 10, 0.2, 1.0), 80),
        (lambda: planted(30, 60, 3, 2.0, 0.0), 300),
        (digit_halves, 32),
        (digit_halves, 500),
        (blurred_digits, 64),
        (blurred_digits, 600),
    ],
)
def test_automatic_ridge_and_rank_are_near_the_best_pair(make, count):
    inputs, targets = make()
    train, test = (inputs[:count], targets[:count]), (inputs[count:], targets[count:])
    model = rankmap.ReducedRankRegression(rank="auto").fit(*train)
    ratio = mean_square(model.predict(test[0]) - test[1]) / least_error_on_a_grid(*train, *test)
    assert 0.995 < np.sqrt(ratio) <= (1.05 if count < 50 else 1.03)
