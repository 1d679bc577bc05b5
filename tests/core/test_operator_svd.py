"""An operator's SVD from pairs, its inverse, and the bounds on both."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st
from reference import (
    assert_close,
    flat,
    mean_squared,
    normal,
    orthonormal,
    real_and_complex,
    ridge_map,
    truncate,
)

import rankmap

any_count = pytest.mark.parametrize("count", [5, 12, 40], ids=["few", "square", "many"])


def learn(images, operator, **parameters):
    return rankmap.OperatorSVD(**parameters).fit(images, flat(images) @ operator.T)


def true_residuals(model, operator):
    back = model.data_vectors_ @ operator.conj()
    return np.linalg.norm(back - model.singular_values_[:, None] * model.image_vectors_, axis=1)


@real_and_complex
@pytest.mark.parametrize("count", [4, 30])
@pytest.mark.parametrize("alpha", [0, "auto"])
def test_an_invariant_span_gives_the_operators_own_triplets(complex_, count, alpha, rng):
    operator, chosen = normal(rng, 15, 12, complex_=complex_), [0, 3, 4, 9]
    left, values, right = np.linalg.svd(operator)
    images = normal(rng, count, 4, complex_=complex_) @ right[chosen].conj()
    model = learn(images, operator, alpha=alpha)
    assert_close(model.singular_values_, values[chosen], 1e-10)
    phases = np.sum(model.image_vectors_ * right[chosen], axis=1, keepdims=True)
    assert_close(model.image_vectors_, phases * right[chosen].conj(), 1e-10)
    assert_close(model.data_vectors_, phases * left.T[chosen], 1e-10)
    assert model.residuals(adjoint=operator.conj().T).bounds.max() < 1e-10


def test_one_image_gives_a_triplet_that_is_not_the_operators():
    operator = np.diag([2.0, 1.0])
    model = learn(np.ones((1, 2)), operator)
    assert_close(model.singular_values_, [np.sqrt(2.5)], 1e-14)
    assert_close(model.solve([[2, 1]]), [[1, 1]], 1e-14)
    residuals, bounds, proven = model.residuals(adjoint=operator.T)
    assert_close(residuals, [np.sqrt(0.9)])
    assert proven
    assert bounds[0] >= 2 - np.sqrt(2.5)


@given(
    st.integers(1, 20), st.integers(1, 10), st.integers(1, 10), st.booleans(), st.integers(0, 99)
)
def test_triplets_are_those_of_the_operator_on_the_span(count, inputs, outputs, complex_, seed):
    rng = np.random.default_rng(seed)
    operator = normal(rng, outputs, inputs, complex_=complex_)
    images = normal(rng, count, inputs, complex_=complex_)
    model = learn(images, operator, alpha=0)
    values, own = model.singular_values_, scipy.linalg.svdvals(operator)
    assert_close(values, scipy.linalg.svdvals(operator @ scipy.linalg.orth(images.T)))
    assert_close(model.image_vectors_ @ operator.T, values[:, None] * model.data_vectors_)
    for vectors in (model.image_vectors_, model.data_vectors_):
        assert_close(vectors @ vectors.conj().T, np.eye(model.rank_), 1e-12)
    assert (values <= own[: len(values)] + 1e-9).all()

    residuals, bounds, _ = model.residuals(adjoint=operator.conj().T)
    np.testing.assert_allclose(residuals, true_residuals(model, operator), atol=1e-9)
    assert (np.abs(values[:, None] - np.append(own, 0)).min(axis=1) <= bounds + 1e-9).all()


@any_count
@real_and_complex
def test_defaults_on_clean_pairs_give_the_plain_method(count, complex_, rng):
    operator = normal(rng, 15, 12, complex_=complex_)
    images = normal(rng, count, 12, complex_=complex_)
    model, truth = learn(images, operator), normal(rng, 6, count) @ images
    assert model.alpha_ == 0
    assert_close(model.predict(truth), truth @ operator.T)
    assert_close(model.solve(truth @ operator.T), truth)


@any_count
@real_and_complex
@pytest.mark.parametrize("outputs", [7, 15])
def test_plain_solve_is_the_truncated_pseudo_inverse(count, complex_, outputs, rng):
    operator = normal(rng, outputs, 12, complex_=complex_)
    images, data = normal(rng, count, 12, complex_=complex_), normal(rng, 4, outputs)
    model, span = learn(images, operator, alpha=0), scipy.linalg.orth(images.T)
    for rank in (None, 3):
        inverse = np.linalg.pinv(truncate(operator @ span @ span.conj().T, rank), rtol=1e-10)
        assert_close(model.solve(data, noise=0, rank=rank), data @ inverse.T)
    assert_close(model.with_rank(3).solve(data, noise=0), data @ inverse.T)
    assert_close(learn(images, operator, alpha=0, rank=3).solve(data, noise=0), data @ inverse.T)


@any_count
@real_and_complex
def test_solve_with_known_noise_is_a_ridge_regression_from_data_to_images(count, complex_, rng):
    operator = normal(rng, 9, 12, complex_=complex_)
    images, queries = normal(rng, count, 12, complex_=complex_), normal(rng, 4, 9)
    data = images @ operator.T
    ridged = data.conj().T @ data + count * 0.5**2 * np.eye(9)
    expected = queries @ np.linalg.solve(ridged, data.conj().T @ images)
    assert_close(learn(images, operator, alpha=0).solve(queries, noise=0.5), expected)


def test_default_solve_fills_the_null_space_from_the_examples(rng):
    images = normal(rng, 300, 2) @ np.array([[1, 0, 1], [0, 1, 0]]) + 1e-3 * normal(rng, 300, 3)
    model = learn(images, np.eye(3)[:2])
    assert_close(model.solve([[2, 1]]), [[2, 1, 2]], 1e-3)
    assert_close(learn(images, np.eye(3)[:2], alpha=0).solve([[2, 1]], noise=0), [[2, 1, 0]])


@pytest.fixture
def smoothing(rng):
    return orthonormal(rng, 80, 40) * np.geomspace(2, 1e-3, 40) @ orthonormal(rng, 40, 40)


def test_each_query_gets_the_ridge_that_its_own_noise_calls_for(smoothing, rng):
    model, truth = learn(normal(rng, 300, 40), smoothing), normal(rng, 3, 50, 40)
    levels = np.array([0, 0.003, 0.1])
    data = truth @ smoothing.T + levels[:, None, None] * normal(rng, 3, 50, 80)
    solved = model.solve(data.reshape(150, 80)).reshape(truth.shape)
    assert_close(solved[0], truth[0], 1e-8)
    for index in (1, 2):
        told = mean_squared(model.solve(data[index], noise=levels[index]) - truth[index])
        assert mean_squared(solved[index] - truth[index]) < 1.1 * told


@pytest.mark.parametrize("count", [38, 40, 42, 80, 300])
def test_noisy_pairs_neither_inflate_the_spectrum_nor_blow_up_the_inverse(count, smoothing, rng):
    images = normal(rng, count + 100, 40)
    data = images @ smoothing.T + 0.03 * normal(rng, len(images), 80)
    model = rankmap.OperatorSVD().fit(images[:count], data[:count])
    assert model.singular_values_[0] == pytest.approx(2, rel=0.1)
    ridges = [ridge_map(data[:count], images[:count], a, None, False) for a in (0.03, 0.3, 3)]
    best = min(mean_squared(ridge(data[count:]) - images[count:]) for ridge in ridges)
    assert mean_squared(model.solve(data[count:]) - images[count:]) < 1.05 * best


@real_and_complex
@any_count
def test_weights_set_the_inner_products(complex_, count, rng):
    operator = normal(rng, 15, 12, complex_=complex_)
    images = normal(rng, count, 3, 4, complex_=complex_)
    image_weights, data_weights = rng.uniform(0.1, 5, (3, 4)), rng.uniform(0.1, 5, 15)
    into, out_of = np.sqrt(image_weights.ravel()), np.sqrt(data_weights)
    model = learn(images, operator, alpha=0, image_weights=image_weights, data_weights=data_weights)
    scaled = out_of[:, None] * operator / into
    plain = learn(flat(images) * into, scaled, alpha=0)

    span = scipy.linalg.orth((flat(images) * into).T)
    assert_close(model.singular_values_, scipy.linalg.svdvals(scaled @ span))
    assert model.image_vectors_.shape == (model.rank_, 3, 4)
    phi, psi = flat(model.image_vectors_), model.data_vectors_
    assert_close(phi * into**2 @ phi.conj().T, np.eye(model.rank_))
    assert_close(psi * data_weights @ psi.conj().T, np.eye(model.rank_))
    assert_close(phi @ operator.T, model.singular_values_[:, None] * psi)

    data = normal(rng, 4, 15)
    expected = plain.solve(data * out_of, noise=0, rank=3) / into
    assert_close(flat(model.solve(data, noise=0, rank=3)), expected)
    assert_close(flat(model.solve(data)), plain.solve(data * out_of) / into)
    assert_close(model.risk_curve_, plain.risk_curve_)
    assert_close(model.evaluate(images, flat(images) @ operator.T).errors, model.risk_curve_)
    residuals = model.residuals(adjoint=operator.conj().T).residuals
    np.testing.assert_allclose(residuals, true_residuals(plain, scaled), atol=1e-9)


def test_one_weight_for_all_entries_only_scales_the_values(rng):
    operator, images, data = normal(rng, 9, 6), normal(rng, 20, 6), normal(rng, 3, 9)
    model, plain = learn(images, operator, image_weights=4, data_weights=9), learn(images, operator)
    assert_close(model.singular_values_, 1.5 * plain.singular_values_)
    assert_close(model.solve(data, noise=0.4), plain.solve(data, noise=0.4))


def test_entries_with_no_weight_are_left_out(rng):
    operator, images = normal(rng, 9, 6), normal(rng, 20, 6)
    images[:, 0] = 0
    model = learn(images, operator, image_weights=[0, *[1] * 5], data_weights=[0, *[1] * 8])
    assert_close(model.singular_values_, scipy.linalg.svdvals(operator[1:, 1:]))
    assert_close(model.solve(images @ operator.T), images)


@real_and_complex
def test_held_out_pairs_estimate_the_residuals(complex_, rng):
    operator = normal(rng, 50, 40, complex_=complex_)
    model = learn(normal(rng, 10, 40, complex_=complex_), operator)
    for count, tolerance in [(30, 0.5), (3000, 0.05)]:
        probes = normal(rng, count, 40)
        residuals, _, proven = model.residuals(probes, probes @ operator.T)
        np.testing.assert_allclose(residuals, true_residuals(model, operator), rtol=tolerance)
        assert not proven


def test_bounds_from_noisy_pairs_still_hold(rng):
    operator, images = normal(rng, 9, 6), normal(rng, 12, 6)
    model = rankmap.OperatorSVD().fit(images, images @ operator.T + normal(rng, 12, 9))
    _, bounds, proven = model.residuals(adjoint=operator.T)
    gaps = np.abs(model.singular_values_[:, None] - np.append(scipy.linalg.svdvals(operator), 0))
    assert proven
    assert (gaps.min(axis=1) <= bounds).all()


@pytest.mark.parametrize("alpha", [0, "auto"])
def test_an_adjoint_function_proves_nothing_about_noisy_pairs(alpha, rng):
    operator, images = normal(rng, 9, 6), normal(rng, 12, 6)
    model = rankmap.OperatorSVD(alpha=alpha).fit(images, images @ operator.T + normal(rng, 12, 9))
    assert not model.residuals(adjoint=lambda data: operator.T @ data).proven


def test_an_adjoint_function_proves_the_bounds_of_clean_pairs(rng):
    operator = normal(rng, 9, 6)
    model = learn(normal(rng, 4, 6), operator)
    residuals, _, proven = model.residuals(adjoint=lambda data: operator.T @ data)
    assert_close(residuals, true_residuals(model, operator))
    assert proven


@real_and_complex
def test_outside_span_is_the_share_that_the_pairs_miss(complex_, rng):
    operator = normal(rng, 15, 12, complex_=complex_)
    images = normal(rng, 5, 12, complex_=complex_)
    model = learn(images, operator, rank=2)
    for name, known in {"images": images, "data": images @ operator.T}.items():
        queries = np.vstack([normal(rng, 3, known.shape[1]), known[:1]])
        missed = np.linalg.norm(queries.conj() @ scipy.linalg.null_space(known.conj()), axis=1)
        assert_close(
            model.outside_span(**{name: queries}), missed / np.linalg.norm(queries, axis=1)
        )
        assert model.outside_span(**{name: 0 * queries[:1]}) == [0]


def test_solve_keeps_shapes_and_single_precision(rng):
    images, operator = normal(rng, 30, 2, 3), normal(rng, 20, 6)
    data = (flat(images) @ operator.T).reshape(30, 4, 5)
    model = rankmap.OperatorSVD().fit(images, data)
    solved = model.solve(data.astype(np.float32))
    assert model.data_vectors_.shape == (6, 4, 5)
    assert solved.dtype == np.float32
    assert_close(solved, images, 1e-5)
    assert not model.solve(np.zeros((1, 4, 5))).any()


def test_automatic_rank_drops_the_values_that_are_only_noise(rng):
    operator, images = truncate(normal(rng, 15, 12), 4), normal(rng, 200, 12)
    data = images @ operator.T + 0.3 * normal(rng, 200, 15)
    assert rankmap.OperatorSVD(rank="auto").fit(images, data).rank_ == 4


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.solve(np.ones((1, 9)), noise=-1), ValueError, "noise is -1"),
        (lambda m: m.solve(np.ones((1, 9)), noise=np.nan), ValueError, "noise is nan"),
        (lambda m: m.solve(np.ones((1, 9)), rank=5), ValueError, "from 1 to 4"),
        (lambda m: m.solve(np.ones((1, 6))), ValueError, "data has 6 .* 9"),
        (lambda m: m.solve(np.full((1, 9), np.nan)), ValueError, "NaN at sample 0"),
        (lambda m: m.residuals(), TypeError, "held-out pairs .* adjoint"),
        (lambda m: m.residuals(adjoint=np.ones((9, 6))), ValueError, "adjoint"),
        (lambda m: m.residuals(m.image_vectors_, m.data_vectors_), ValueError, "lie in the span"),
        (lambda m: m.outside_span(), TypeError, "either data or images"),
    ],
)
def test_bad_queries(call, error, message, rng):
    with pytest.raises(error, match=message):
        call(learn(normal(rng, 4, 6), normal(rng, 9, 6)))
