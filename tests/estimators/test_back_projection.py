"""Wide inverse maps whose operator is no filter, against what one would do without examples."""

import pickle
from functools import cache

import array_api_strict
import dask.array
import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse.linalg
import skimage.data
from reference import assert_close, flat, normal
from sklearn.feature_extraction.image import extract_patches_2d

import rankmap
from rankmap import InverseMap, PoissonNoise
from rankmap.operators import Downsample, Fourier

SHAPE = (70, 76)
RADII = np.hypot(np.fft.fftfreq(SHAPE[0])[:, None], np.fft.fftfreq(SHAPE[1]))
DISC, HALVED = Fourier(SHAPE, RADII < 0.42), Downsample(SHAPE, 2)


def rms(errors):
    return np.sqrt(np.mean(np.abs(errors) ** 2))


def cubic(small):
    return scipy.ndimage.zoom(small, (1, 2, 2), order=3, grid_mode=True, mode="reflect")


def zero_filled(data):
    spectra = np.zeros((len(data), *SHAPE), complex)
    spectra[:, DISC.keep] = data
    return np.fft.ifft2(spectra, norm="ortho").real


@cache
def crops():
    """Return training and test crops, which share no pixel."""
    photographs = skimage.data.camera(), skimage.data.coins(), skimage.data.astronaut()[..., 1]
    halves = zip(*(np.split(1.0 * each, 2, axis=1) for each in photographs), strict=True)
    options = {"max_patches": 8, "random_state": 3}
    return [
        np.stack([extract_patches_2d(h, SHAPE, **options) for h in some], 1).reshape(-1, *SHAPE)
        for some in halves
    ]


@cache
def fitted(operator):
    return InverseMap(operator=operator, noise=1.5).fit(crops()[0])


@pytest.mark.parametrize("source", ["samples", "moments", "five samples", "two samples"])
@pytest.mark.parametrize(
    ("operator", "plain"), [(DISC, zero_filled), (HALVED, cubic)], ids=["fourier", "downsample"]
)
def test_it_is_no_worse_than_the_plain_method(operator, plain, source, monkeypatch):
    train, test = crops()
    given = (
        rankmap.Moments.from_samples(train)
        if source == "moments"
        else train[: 2 + 3 * ("five" in source)]
    )
    model = fitted(operator)
    if source != "samples":
        monkeypatch.setattr("rankmap._fit.prior._MODE_BYTES", 2**25)  # To be quick.
        model = InverseMap(operator=operator, noise=1.5).fit(given)
    observed, clean = model.map_.simulate(test, seed=0)
    outputs, bars = model.predict(observed, return_std=True)
    assert outputs.dtype == np.float64
    assert rms(outputs - clean) < 1.01 * rms(plain(observed) - clean)
    assert np.mean(abs(outputs - clean) < 1.96 * bars) > 0.88


@pytest.mark.parametrize("form", ["function", "scipy"])
def test_code_that_only_moves_pixels_is_undone(form, rng, tmp_path):
    train, test = (images[:, :52, :54] for images in crops())
    order = rng.permutation(52 * 54)
    operator = {
        "function": lambda image: image.ravel()[order].reshape(image.shape),
        "scipy": scipy.sparse.linalg.aslinearoperator(scipy.sparse.eye(len(order)).tocsr()[order]),
    }[form]
    InverseMap(operator=operator, noise=0.5).fit(train).save(tmp_path / "model.safetensors")
    observed = rng.normal(flat(test)[:, order].reshape(test.shape), 0.5)
    assert rms(rankmap.load(tmp_path / "model.safetensors").predict(observed) - test) < 0.505
    assert (tmp_path / "model.safetensors").stat().st_size < 8 * len(order) ** 2 / 2


def test_code_too_large_to_measure_is_refused_only_if_the_map_would_lose_detail(rng, monkeypatch):
    monkeypatch.setattr("rankmap._fit.prior._MODE_BYTES", 2**24)
    train = normal(rng, 6, 400, 400).cumsum(axis=1)
    with pytest.raises(ValueError, match=r"\(400×400\) to 80000 .* from rankmap\.operators"):
        InverseMap(operator=lambda image: image[::2], noise=0.1).fit(train)
    assert InverseMap(operator=lambda image: image[::2], noise=1e3).fit(train).rank_ > 0
    assert InverseMap(operator=lambda image: image[::2], noise=0.1, rank=4).fit(train).rank_ == 4


@pytest.mark.parametrize("kind", ["photons", "uneven", "stripes"])
def test_it_allows_for_any_noise(kind, rng):
    train, test = crops()
    stripes = 6 * normal(rng, 300, 35, 1) + 2 * normal(rng, 300, 35, 38)
    noise = {
        "photons": lambda: PoissonNoise(1.0),
        "uneven": lambda: rng.uniform(1, 15, (35, 38)),
        "stripes": lambda: rankmap.Moments.from_samples(stripes),
    }[kind]()
    model = InverseMap(operator=HALVED, noise=noise).fit(train)
    observed, clean = model.map_.simulate(np.tile(test, (4, 1, 1)), seed=1)
    outputs, bars = model.predict(observed, return_std=True)
    assert rms(outputs - clean) < rms(cubic(observed) - clean)
    assert np.mean(abs(outputs - clean) < 1.96 * bars) > 0.9
    assert model.evaluate(test).error == pytest.approx(np.sum((outputs - clean) ** 2) / 96, 0.01)


def test_the_back_projection_is_part_of_the_matrix():
    model, test = fitted(HALVED), crops()[1]
    observed, matrix = HALVED.apply(test), model.coef_
    outputs = model.predict(observed)
    assert_close(flat(observed) @ matrix.T + model.intercept_, flat(outputs))
    noise = model.evaluate(test).error - np.sum((outputs - test) ** 2) / len(test)
    assert noise == pytest.approx(1.5**2 * np.sum(matrix**2), rel=0.02)
    assert rms(outputs - test) < rms(model.inverse_transform(model.transform(observed)) - test)


@pytest.mark.parametrize("operator", [DISC, HALVED], ids=["fourier", "downsample"])
def test_every_route_gives_the_same_outputs(operator, torch, tmp_path):
    model = fitted(operator)
    observed = model.map_.simulate(crops()[1][:3], seed=2)[0]
    outputs = model.predict(observed)
    model.save(tmp_path / "model.safetensors")
    for copy in rankmap.load(tmp_path / "model.safetensors"), pickle.loads(pickle.dumps(model)):
        assert_close(
            copy.predict(observed, return_std=True), np.array(model.predict(observed, True))
        )
    assert_close(model.predict(dask.array.from_array(observed, 2)).compute(), outputs)
    assert_close(np.from_dlpack(model.predict(array_api_strict.asarray(observed))), outputs)
    single = model.predict(observed.astype("F" if operator is DISC else "f"))
    assert single.dtype == np.float32
    assert_close(single, outputs, 1e-4)
    for route in model.predict, model.to_torch(torch.float64):
        tensor = torch.tensor(observed, requires_grad=True)
        assert_close(route(tensor).detach().numpy(), outputs)
        assert torch.autograd.gradcheck(route, tensor, fast_mode=True)


def test_a_stream_gives_the_map_of_one_fit():
    train, test = crops()
    stream, observed = InverseMap(operator=HALVED, noise=1.5), HALVED.apply(test)
    for batch in np.array_split(train[::-1], 3):
        stream.partial_fit(batch)
    assert_close(
        stream.predict(observed, True), np.array(fitted(HALVED).predict(observed, True)), 1e-7
    )


def test_a_function_gives_the_map_of_the_operator_that_it_repeats():
    model = InverseMap(operator=lambda x: x.reshape(35, 2, 38, 2).mean(axis=(1, 3)), noise=1.5)
    observed = HALVED.apply(crops()[1])
    assert_close(model.fit(crops()[0]).predict(observed), fitted(HALVED).predict(observed), 1e-6)


def test_samples_of_nearly_low_rank_keep_their_accuracy(rng):
    mixtures = np.tensordot(normal(rng, 60, 5), crops()[0][:5], 1) + 0.1 * normal(rng, 60, *SHAPE)
    model = InverseMap(operator=HALVED, noise=1).fit(mixtures[:30])
    observed, clean = model.map_.simulate(mixtures[30:], seed=0)
    outputs, bars = model.predict(observed, return_std=True)
    assert rms(outputs - clean) < 0.14  # The white part alone is 0.1.
    assert np.mean(abs(outputs - clean) < 1.96 * bars) > 0.9


def test_modes_that_the_operator_hides_get_no_gain():
    patches = extract_patches_2d(
        1.0 * skimage.data.camera(), (72, 72), max_patches=260, random_state=1
    )
    coarse = Downsample((72, 72), 4)
    model = InverseMap(operator=coarse, noise=1)
    small, test = coarse.apply(patches[220:]), patches[220:]
    spline = scipy.ndimage.zoom(small, (1, 4, 4), order=3, grid_mode=True, mode="reflect")
    assert rms(model.fit(patches[:220]).predict(small) - test) < rms(spline - test)


def test_typical_observations_are_not_novel():
    model, train = fitted(HALVED), crops()[0]
    assert 0.3 < np.median(model.novelty(model.map_.simulate(train, seed=0)[0])) < 3


def test_torch_gives_the_jacobian(torch):
    model, pixels = fitted(HALVED), [0, 777, 5000]
    module, observed = model.to_torch(torch.float64), torch.zeros(1, 35, 38, dtype=torch.float64)
    jacobian = torch.func.jacrev(lambda y: module(y).ravel()[pixels])(observed)
    assert_close(jacobian.detach().numpy().reshape(3, -1), model.coef_[pixels])
