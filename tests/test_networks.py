import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankmap
from rankmap.networks import GramSchmidtNetwork, PCANetwork, QRNetwork, SpectralNetwork, activation


def normal(rng, *shape, kind=float):
    values = rng.standard_normal(shape)
    return values + 1j * rng.standard_normal(shape) if kind is complex else values


def with_spectrum(rng, rows, columns, values, kind=float):
    left, right = (np.linalg.qr(normal(rng, n, len(values), kind=kind)).Q for n in (rows, columns))
    return left * values @ right.conj().T


def projectors(vectors):
    rows = vectors.reshape(len(vectors), -1)
    return rows[:, :, None] * rows[:, None].conj()


@pytest.fixture(params=[float, complex])
def kind(request):
    return request.param


def test_activation_is_defined_at_zero():
    np.testing.assert_allclose(activation([[0, 0], [3j, 4]], 0), [[0, 0], [0.6j, 0.8]])


@given(
    count=st.integers(1, 9),
    epsilon=st.sampled_from([0, 1e-3, 0.5, 10]),
    kind=st.sampled_from([float, complex]),
)
def test_data_follow_the_images_for_every_epsilon(count, epsilon, kind):
    rng = np.random.default_rng(count)
    images, operator = normal(rng, count, 6, kind=kind), normal(rng, 4, 6, kind=kind)
    network = GramSchmidtNetwork(images, images @ operator.T, epsilon=epsilon)
    np.testing.assert_allclose(network.data, network.images @ operator.T, atol=1e-10)
    np.testing.assert_allclose(network.weights @ network.images, images, atol=1e-12)


def test_layers_follow_the_papers_formula(rng, kind):
    images, outputs = normal(rng, 4, 2, 3, kind=kind), []
    for image, layer in zip(images, GramSchmidtNetwork(images, epsilon=0.3).layers, strict=True):
        weights = [np.vdot(earlier, image) for earlier in outputs]
        residual = image - sum(c * earlier for c, earlier in zip(weights, outputs, strict=True))
        outputs.append(activation(residual.ravel(), 0.3).reshape(2, 3))
        np.testing.assert_allclose(layer.weights, weights)
        np.testing.assert_allclose(layer.scale, np.hypot(np.linalg.norm(residual), 0.3))
        np.testing.assert_allclose(layer.image, outputs[-1])


def test_qr_equals_lapacks_up_to_signs(rng, kind):
    matrix = normal(rng, 7, 5, kind=kind)
    q, r = np.linalg.qr(matrix)
    signs, network = np.sign(r.diagonal()), QRNetwork(matrix)
    np.testing.assert_allclose(network.q, q * signs, atol=1e-13)
    np.testing.assert_allclose(network.r, r / signs[:, None], atol=1e-13)


def test_second_pass_keeps_orthogonality(rng):
    matrix = with_spectrum(rng, 40, 20, np.logspace(0, -9, 20))
    default, classical = (QRNetwork(matrix, passes=passes).q for passes in (None, 1))
    assert abs(default.T @ default - np.eye(20)).max() < 1e-14
    assert abs(classical.T @ classical - np.eye(20)).max() > 1e-3


@pytest.mark.parametrize("values", [[5, 3, 2, 1, 0.1], [4, 4, 2, 2, 2], [3, 1, 0, 0, 0], [0] * 5])
def test_pca_finds_a_prescribed_spectrum(values, rng, kind):
    factor = with_spectrum(rng, 5, 5, np.sqrt(values), kind)
    covariance = factor @ factor.conj().T
    network = PCANetwork(covariance)
    np.testing.assert_allclose(network.values, values, atol=1e-12)
    rebuilt = np.tensordot(network.values, projectors(network.vectors), axes=1)
    np.testing.assert_allclose(rebuilt, covariance, atol=1e-12)


def test_pca_converges_at_the_ratio_of_the_eigenvalues():
    shallow, deep = (PCANetwork([[2, 1], [1, 2]], depth=depth) for depth in (10, 11))
    assert len(deep.layers) == 11
    assert deep.residual / shallow.residual == pytest.approx(1 / 3)


def test_pca_says_when_it_cannot_converge():
    with pytest.raises(ValueError, match="did not separate"):
        PCANetwork([[1, 1e-6], [1e-6, 1]])


@pytest.mark.parametrize("scale", [1e-15, 1, 1e15])
def test_whole_network_equals_a_dense_svd_despite_dependent_images(scale, rng, kind):
    operator, basis = normal(rng, 12, 8, kind=kind), normal(rng, 5, 8, kind=kind)
    images = scale * np.vstack([0 * basis[0], basis[:2], basis[0] - basis[1], basis, basis[3]])
    network = SpectralNetwork(images.reshape(-1, 2, 4), (images @ operator.T).reshape(-1, 3, 4))

    restricted = operator @ np.linalg.pinv(basis.conj()) @ basis.conj()
    left, values, right = np.linalg.svd(restricted)
    np.testing.assert_allclose(network.singular_values, values[:5], rtol=1e-12)
    for found, expected in [(network.data_vectors, left.T), (network.image_vectors, right.conj())]:
        np.testing.assert_allclose(projectors(found), projectors(expected[:5]), atol=1e-10)

    x, y = normal(rng, 2, 8, kind=kind), normal(rng, 2, 12, kind=kind)
    predicted = network.predict(x.reshape(2, 2, 4))
    np.testing.assert_allclose(predicted.reshape(2, 12), x @ restricted.T, atol=1e-10)
    truncated = network.decode(network.encode(y.reshape(2, 3, 4))[:, :3])
    inverse = np.linalg.pinv(restricted, rtol=values[2:4].mean() / values[0])
    np.testing.assert_allclose(truncated.reshape(2, 8), y @ inverse.T, atol=1e-10)


def test_overlapping_images_never_inflate_the_values(rng):
    t = np.linspace(0, 1, 100)
    images = np.exp(-(((t - np.linspace(0.3, 0.7, 20)[:, None]) / 0.3) ** 2))
    operator = normal(rng, 120, 100)
    network = GramSchmidtNetwork(images, images @ operator.T)
    np.testing.assert_allclose(network.data, network.images @ operator.T, atol=1e-6)


def test_whole_network_equals_operator_svd(rng, kind):
    images = normal(rng, 6, 3, 3, kind=kind)
    data = images.reshape(6, 9) @ with_spectrum(rng, 11, 9, 0.6 ** np.arange(9), kind).T
    network, model = SpectralNetwork(images, data), rankmap.OperatorSVD(alpha=0).fit(images, data)
    x, y = normal(rng, 2, 3, 3, kind=kind), normal(rng, 2, 11, kind=kind)
    for found, expected in [
        (network.singular_values, model.singular_values_),
        (projectors(network.image_vectors), projectors(model.image_vectors_)),
        (projectors(network.data_vectors), projectors(model.data_vectors_)),
        (network.predict(x), model.predict(x)),
        (network.solve(y), model.solve(y, noise=0)),
    ]:
        np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("library", ["torch", "array_api_strict"])
def test_other_libraries_agree_with_numpy(library, rng):
    xp = array_api_strict if library == "array_api_strict" else pytest.importorskip(library)
    images, data, query = normal(rng, 3, 5), normal(rng, 3, 4), normal(rng, 2, 4)
    network = SpectralNetwork(xp.asarray(images), xp.asarray(data), depth=20)
    solved = network.solve(xp.asarray(query))
    assert type(solved) is type(xp.asarray(query))
    expected = SpectralNetwork(images, data, depth=20).solve(query)
    np.testing.assert_allclose(np.from_dlpack(solved), expected, atol=1e-12)


def test_single_precision_stays_single(rng):
    images = normal(rng, 3, 5).astype(np.float32)
    solved = SpectralNetwork(images, 1e15 * images[:, ::-1]).solve(1e15 * images[:, ::-1])
    np.testing.assert_allclose(solved, images, atol=1e-5, strict=True)


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_gradients_equal_finite_differences(epsilon, rng, kind, torch):
    def run(images, data, query):
        network = SpectralNetwork(images, data, epsilon=epsilon, depth=3)
        return network.singular_values, network.solve(query)

    inputs = [torch.tensor(normal(rng, n, 4, kind=kind), requires_grad=True) for n in (3, 3, 1)]
    assert torch.autograd.gradcheck(run, inputs, fast_mode=True)


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_gradients_stay_finite_on_blank_and_repeated_images(epsilon, torch):
    images = torch.tensor([[0.0, 0.0], [1.0, 2.0], [1.0, 2.0]], requires_grad=True)
    SpectralNetwork(images, 2 * images, epsilon=epsilon, depth=5).solve(images).sum().backward()
    assert torch.isfinite(images.grad).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: GramSchmidtNetwork(np.eye(2), np.eye(3)), "same number of samples"),
        (lambda: GramSchmidtNetwork([1, 2]), "two or more axes"),
        (lambda: GramSchmidtNetwork([[1, np.nan]]), "images must hold only finite"),
        (lambda: GramSchmidtNetwork(np.eye(2), epsilon=-1), "epsilon"),
        (lambda: QRNetwork(np.ones((2, 2, 2))), "two axes"),
        (lambda: PCANetwork(np.ones((2, 3))), "square"),
        (lambda: PCANetwork([[1, 2], [0, 1]]), "conjugate transpose"),
        (lambda: PCANetwork(np.eye(2), depth=0), "depth"),
        (lambda: SpectralNetwork(np.eye(2), np.eye(2)).solve([1, 2]), r"samples of shape \(2,\)"),
        (lambda: SpectralNetwork(np.eye(2), np.eye(2)).decode(np.eye(3)), "at most 2"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()
