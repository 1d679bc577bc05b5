"""Every form of noise, and the smooth prior."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.fft
from reference import (
    Joint,
    Problem,
    affine_and_linear,
    assert_close,
    flat,
    low_rank_part,
    mean_squared,
    moment,
    normal,
    real_and_complex,
    tall_and_wide,
)

import rankmap

noisy_kinds = pytest.mark.parametrize("kind", ["denoiser", "inverse"])


def noise_of(form, size, rng, complex_):
    """Return the argument ``noise``, and the covariance and mean that it stands for."""
    levels = rng.uniform(0.1, 1, size)
    root = 0.3 * normal(rng, size, 2 if "singular" in form else size, complex_=complex_)
    mean = normal(rng, size, complex_=complex_) * ("mean" in form)
    match form:
        case "none":
            return 0, np.zeros((size, size)), 0
        case "per entry":
            return levels, np.diag(levels**2), 0
        case "some entries exact":
            levels[::3] = 0
            return list(levels), np.diag(levels**2), 0
        case "measured":
            draws = normal(rng, 50, size, complex_=complex_) @ root.T + 1
            centred = draws - draws.mean(axis=0)
            return rankmap.Moments.from_samples(draws), moment(centred, centred), draws.mean(axis=0)
    return rankmap.Moments(mean, root @ root.conj().T), root @ root.conj().T, mean


@noisy_kinds
@tall_and_wide
@affine_and_linear
@pytest.mark.parametrize(
    "form",
    ["none", "per entry", "some entries exact", "measured", "correlated", "singular with a mean"],
)
def test_noise_forms_equal_the_dense_formulas(kind, size, affine, form, rng):
    for complex_ in (False, True):
        problem = Problem.make(kind, size, complex_=complex_)
        noise, covariance, mean = noise_of(form, problem.queries.shape[1], rng, complex_)
        joint = problem.joint(covariance, mean)
        model = problem.fit_plainly(noise=noise, affine=affine, rank=3)
        expected = joint.best_map(3, affine)
        assert_close(model.coef_, expected.matrix)
        assert_close(model.predict(problem.queries), expected(problem.queries))
        assert model.risk_ == pytest.approx(joint.risk(expected), rel=1e-9)
        assert model.evaluate(problem.X).error == pytest.approx(model.risk_, rel=1e-9)


def test_noise_levels_may_be_shaped_like_an_observation(rng):
    images, levels = normal(rng, 50, 3, 4), rng.uniform(0.1, 1, (3, 4))
    joint = Joint.of_pairs(flat(images), flat(images)).with_noise(np.diag(levels.ravel() ** 2))
    model = rankmap.Denoiser(noise=levels, shrinkage=0).fit(images)
    assert_close(model.coef_, joint.best_map().matrix)


@noisy_kinds
@real_and_complex
@pytest.mark.parametrize("form", ["per entry", "singular with a mean"])
def test_simulated_observations_have_the_fits_noise(kind, complex_, form, rng):
    problem = Problem.make(kind, complex_=complex_)
    noise, covariance, mean = noise_of(form, problem.queries.shape[1], rng, complex_)
    clean = np.tile(problem.X, (300, 1))
    inputs, targets = problem.fit(noise=noise).map_.simulate(clean, seed=1)
    drawn = inputs - (clean @ problem.operator.T if kind == "inverse" else clean) - mean
    assert_close(targets, clean, 0)
    assert_close(moment(drawn, drawn), covariance, 0.05)


@pytest.mark.parametrize(("count", "width"), [(1000, 40), (100, 100), (60, 400)])
@pytest.mark.parametrize("level", [0.05, 1.0])
@real_and_complex
def test_noise_is_estimated_from_noisy_samples_alone(count, width, level, complex_, rng):
    clean = normal(rng, count + 200, 4, complex_=complex_) @ normal(rng, 4, width) + 3
    noise = normal(rng, *clean.shape, complex_=complex_) / np.sqrt(1 + complex_)
    noisy = clean + level * noise
    model = rankmap.Denoiser(noise="auto").fit(noisy[:count])
    assert model.noise_ == pytest.approx(level, rel=0.03)

    # The best that the noisy samples offer, to one who knows the signal's rank.
    informed = rankmap.Autoencoder(rank=4).fit(noisy[:count])
    error, bar = (mean_squared(m.predict(noisy[count:]) - clean[count:]) for m in (model, informed))
    assert error < 1.1 * bar


def test_estimated_noise_is_taken_out_of_the_covariance(rng):
    noisy = normal(rng, 20_000, 10) * np.r_[1, np.zeros(9)] + normal(rng, 20_000, 10)
    model = rankmap.Denoiser(noise="auto").fit(noisy)
    assert model.coef_[0, 0] == pytest.approx(1 / 2, abs=0.02)  # Left in, it would be 2/3.


def test_samples_with_no_noise_pass_through_the_automatic_denoiser(rng):
    clean = normal(rng, 50, 3) @ normal(rng, 3, 20)
    model = rankmap.Denoiser(noise="auto").fit(clean)
    assert model.noise_ < 1e-9
    assert_close(model.predict(clean), clean)


def test_pure_noise_is_mapped_to_its_mean(rng):
    model = rankmap.Denoiser(noise="auto").fit(normal(rng, 500, 30) + 4)
    assert np.abs(model.predict(normal(rng, 20, 30) + 4) - 4).max() < 0.5


def with_prior(samples, weight, basis):
    """Return the moments of (x, x), with a covariance that is pulled to its diagonal in a basis."""
    joint = Joint.of_pairs(flat(samples), flat(samples))
    smooth = basis.T @ np.diag(np.diag(basis @ joint.inputs @ basis.T)) @ basis
    mixed = (1 - weight) * joint.inputs + weight * smooth
    return joint._replace(inputs=mixed, cross=mixed, targets=mixed)


def cosine_basis(shape):
    impulses = np.eye(np.prod(shape)).reshape(-1, *shape)
    return flat(scipy.fft.dctn(impulses, axes=range(1, len(shape) + 1), norm="ortho")).T


@pytest.mark.parametrize("shape", [(24,), (4, 5), (3, 4, 3)], ids=["signal", "grey", "colour"])
@pytest.mark.parametrize("count", [12, 80])
@pytest.mark.parametrize("weight", [0.3, 1])
@affine_and_linear
def test_the_prior_is_diagonal_in_the_cosine_basis(shape, count, weight, affine, rng):
    samples = normal(rng, count, *shape).cumsum(axis=1) + 1
    model = rankmap.Denoiser(noise=0.5, shrinkage=weight, affine=affine, rank=6).fit(samples)
    joint = with_prior(samples, weight, cosine_basis(shape))
    joint = joint.with_noise(0.25 * np.eye(np.prod(shape)))
    assert_close(model.coef_, joint.best_map(6, affine).matrix)
    assert model.shrinkage_ == weight


@real_and_complex
def test_the_prior_of_a_table_is_its_variances(complex_, rng):
    units = rng.permutation(np.geomspace(0.1, 100, 15))
    table = normal(rng, 12, 15, complex_=complex_) * units
    model = rankmap.Denoiser(noise=0.5, shrinkage=0.4).fit(table)
    joint = with_prior(table, 0.4, np.eye(15)).with_noise(0.25 * np.eye(15))
    assert_close(model.coef_, joint.best_map().matrix)


@pytest.mark.parametrize("kind", ["forward", "inverse"])
@real_and_complex
def test_the_prior_passes_through_the_operator(kind, complex_):
    problem = Problem.make(kind, "wide", complex_=complex_)
    problem = replace(problem, X=problem.X.reshape(-1, 4, 5))
    prior, operator = with_prior(problem.X, 0.5, cosine_basis((4, 5))), problem.operator
    mean, cross = operator @ prior.input_mean, operator @ prior.inputs
    seen = cross @ operator.conj().T
    if kind == "forward":
        joint = prior._replace(target_mean=mean, cross=cross, targets=seen)
    else:
        joint = prior._replace(input_mean=mean, cross=cross.conj().T, inputs=seen)
        joint = joint.with_noise(problem.noise**2 * np.eye(len(seen)))
    model = problem.fit(shrinkage=0.5, rank=10)
    assert_close(flat(model.predict(problem.queries)), joint.best_map(10)(problem.queries))


def test_the_automatic_weight_falls_as_samples_arrive_and_can_be_given_back(rng):
    images = (normal(rng, 3000, 30) @ normal(rng, 30, 30)).reshape(-1, 5, 6).cumsum(axis=1)
    models = [rankmap.Denoiser(noise=1).fit(images[:count]) for count in (10, 100, 3000)]
    few, some, many = (model.shrinkage_ for model in models)
    assert 1 >= few > some > many >= 0
    assert many < 0.02
    given = rankmap.Denoiser(noise=1, shrinkage=few).fit(images[:10])
    assert_close(given.coef_, low_rank_part(models[0]).coef_)
