import numpy as np
import pylops
import pytest
from scipy import ndimage, sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from rankmap.operators import Downsample, GaussianBlur, as_operator

FORMS = {
    "dense": lambda matrix: matrix,
    "list": lambda matrix: matrix.tolist(),
    "sparse": sparse.lil_array,
    "scipy": aslinearoperator,
    "pylops": lambda matrix: pylops.MatrixMult(matrix, dtype=matrix.dtype),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("unit", [1, 1.0, 1j])
@pytest.mark.parametrize(("outputs", "output_shape"), [(5, (5,)), (6, (2, 3))])
def test_matrix_like_forms(form, unit, outputs, output_shape, rng):
    matrix = unit * rng.integers(-9, 9, (outputs, 6))
    operator = as_operator(FORMS[form](matrix), (2, 3))
    assert (operator.input_shape, operator.output_shape) == ((2, 3), output_shape)
    assert (operator.dtype.kind == "c") == (unit == 1j)
    x, y = rng.standard_normal((4, 6)) * (1 + 2j), rng.standard_normal((4, outputs))
    np.testing.assert_allclose(operator.apply(x), x @ matrix.T)
    np.testing.assert_allclose(operator.apply_adjoint(y).reshape(4, 6), y @ matrix.conj())


def test_pylops_keeps_its_output_shape_and_the_imaginary_part(rng):
    x = rng.standard_normal((2, 4, 5)) + 1j * rng.standard_normal((2, 4, 5))
    padding = pylops.Pad((4, 5), ((1, 0), (0, 2)))
    expected = np.pad(x, ((0, 0), (1, 0), (0, 2)))
    np.testing.assert_array_equal(as_operator(padding, (4, 5)).apply(x), expected, strict=True)


def test_ours_adapts_to_the_samples():
    shrink = Downsample((4, 6), 2)
    assert as_operator(shrink, (4, 6)) is shrink
    assert as_operator(shrink, (24,)).output_shape == (6,)
    assert as_operator(GaussianBlur((4, 6)), (4, 6, 1)).output_shape == (4, 6, 1)


@pytest.mark.parametrize("operator", [[[3.0]], lambda x: 3 * x])
def test_scalar_samples(operator):
    np.testing.assert_array_equal(as_operator(operator, ()).apply([1, 2]), [3.0, 6.0], strict=True)


@pytest.mark.parametrize(
    "operator", [GaussianBlur((28, 28)), sparse.eye_array(784), pylops.Identity(784)]
)
def test_size_mismatch(operator):
    message = (
        r"^operator takes 784 values per sample, but the samples have 1024 \(32×32\)\. "
        r"Build it for shape \(32, 32\)\.$"
    )
    with pytest.raises(ValueError, match=message):
        as_operator(operator, (32, 32))


@pytest.mark.parametrize("operator", [GaussianBlur((4, 6)), pylops.Identity((4, 6))])
def test_swapped_axes_are_refused(operator):
    with pytest.raises(ValueError, match=r"24 \(4×6\).*24 \(6×4\)"):
        as_operator(operator, (6, 4))


@pytest.mark.parametrize("form", ["dense", "sparse"])
def test_non_finite_entries_are_named(form):
    with pytest.raises(ValueError, match=r"nan at \(1, 0\)"):
        as_operator(FORMS[form](np.array([[1, 0], [np.nan, 1]])), (2,))


@pytest.mark.parametrize("operator", [None, "blur", 3.0, [["a"]], lambda x: None])
def test_other_things_are_refused(operator):
    with pytest.raises(TypeError, match="operator must"):
        as_operator(operator, (1,))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ndimage.gaussian_filter(x.astype(np.float32), 3).astype(float),
        lambda x: np.diff(x.astype(np.float32)),
        np.fft.fft2,
        np.mean,
        lambda x: 1e-15 * x,
        lambda x: 1e15 * x[::2],
        np.zeros_like,
    ],
)
def test_linear_functions(function, rng):
    images = rng.integers(0, 256, (3, 12, 10), dtype=np.uint8)
    expected = np.array([function(image.astype(float)) for image in images])
    operator = as_operator(function, (12, 10))
    assert (operator.dtype.kind == "c") == np.iscomplexobj(expected)
    np.testing.assert_array_equal(operator.apply(images), expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + 1e-9,
        lambda x: x.clip(0, 1),
        lambda x: np.minimum(x, 255),
        lambda x: np.minimum(x.mean(), 65535),
        lambda x: np.maximum(x.mean(), -65535),
        lambda x: np.round(x, 6),
        lambda x: x + 1e-6 * x**3,
        lambda x: ndimage.median_filter(x, 3),
        lambda x: x * np.nan,
        lambda x: x[x > 0] if x.any() else x,
        np.abs,
        np.square,
        np.sqrt,
        np.sort,
        LinearOperator((120, 120), np.abs, dtype=float),
    ],
)
def test_nonlinear_functions_are_refused(function):
    with pytest.raises(ValueError, match="not linear"):
        as_operator(function, (12, 10))


def test_failing_function_is_explained():
    with pytest.raises(ValueError, match=r"failed on a float64 test sample of shape \(5,\)"):
        as_operator(lambda x: x.reshape(2, 2), (5,))


def test_function_cannot_change_the_samples_or_earlier_results(rng):
    buffer = np.empty(4)

    def double(x):
        x *= 2
        buffer[:] = x
        return buffer

    samples = rng.random((3, 4))
    original = samples.copy()
    np.testing.assert_array_equal(as_operator(double, (4,)).apply(samples), 2 * original)
    np.testing.assert_array_equal(samples, original)


def test_complex_samples_need_a_complex_linear_function():
    samples = np.array([[1j, 2]])
    np.testing.assert_array_equal(as_operator(np.cumsum, (2,)).apply(samples), [[1j, 2 + 1j]])
    with pytest.raises(ValueError, match="imaginary part"):
        as_operator(np.real, (2,)).apply(samples)


@pytest.mark.parametrize("operator", [np.cumsum, LinearOperator((3, 3), np.cumsum, dtype=float)])
def test_missing_adjoint(operator):
    with pytest.raises(TypeError, match="has no adjoint"):
        as_operator(operator, (3,)).apply_adjoint(np.ones((2, 3)))
