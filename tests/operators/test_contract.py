"""What every operator promises, on a grid of operators and types."""

import copy
import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pytest
from safetensors import numpy as safetensors
from scipy import sparse
from scipy.sparse.linalg import lsqr

from rankmap.operators import (
    Convolution,
    Downsample,
    Fourier,
    GaussianBlur,
    Mask,
    Operator,
    Radon,
    as_operator,
    describe,
    restore,
)

normal = np.random.default_rng(1).standard_normal
OPERATORS = {
    "blur": GaussianBlur((9, 7), 1.0, 5),
    "blur-signal": GaussianBlur(70, 2.0, mode="wrap"),
    "blur-colour": GaussianBlur((6, 7, 3), (1.0, 0.5)),
    "blur-volume": GaussianBlur((4, 5, 6), np.float32(1), np.int64(3)),
    "convolution": Convolution((8, 6), normal((3, 4))),
    "convolution-colour": Convolution((5, 6, 3), normal((2, 3)), "constant"),
    "convolution-complex": Convolution((5, 6), normal((3, 3)) + 1j * normal((3, 3))),
    "convolution-complex-signal": Convolution(11, [1, 2j, -3]),
    "downsample": Downsample((9, 8, 3), 2),
    "downsample-first": Downsample((9, 8), (2, 3), "first"),
    "fourier": Fourier((5, 4), normal((5, 4)) > 0),
    "fourier-colour": Fourier((5, 4, 3), normal((5, 4)) > 0),
    "mask": Mask((5, 4, 3), normal((5, 4)) > 0),
    "radon": Radon((8, 8), 5, 11),
    "radon-colour": Radon((6, 7, 3), [0.1, 2.0, 4.0], [-0.5, 0.0, 0.2, 3.0]),
    "dense": as_operator(normal((5, 12)), (3, 4)),
    "dense-complex": as_operator(normal((12, 12)) + 1j * normal((12, 12)), (3, 4)),
    "sparse": as_operator(sparse.coo_matrix(np.triu(normal((5, 12)))), (12,)),
    "sparse-complex": as_operator(sparse.csc_array(1j * np.triu(normal((5, 12)))), (12,)),
    "composed": Downsample((8, 6), 2) @ GaussianBlur((8, 6)),
    "adjoint": Radon((6, 6), 4, 7).H,
    "flattened": as_operator(Downsample((8, 6), 2), (48,)),
}


@pytest.fixture(params=OPERATORS)
def operator(request):
    return OPERATORS[request.param]


def complex_normal(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def dense(operator):
    return operator.apply(np.eye(operator.shape[1])).T


def test_adjoint_is_exact(operator, rng):
    x = complex_normal(rng, 3, *operator.input_shape)
    y = complex_normal(rng, 3, *operator.output_shape)
    expected = np.vdot(operator.apply(x), y)
    assert np.vdot(x, operator.apply_adjoint(y)) == pytest.approx(expected, rel=1e-12)


def test_every_form_of_input_agrees(operator, rng):
    batch = rng.standard_normal((3, *operator.input_shape))
    result = operator.apply(batch)
    assert result.shape == (3, *operator.output_shape)
    for given, expected in [
        (batch[1], result[1]),
        (batch[1].ravel(), result[1].ravel()),
        (batch.reshape(3, -1), result.reshape(3, -1)),
        (batch[:0], result[:0]),
        (batch.tolist(), result),
        (np.asfortranarray(batch), result),
        (batch[::-2], result[::-2]),
    ]:
        np.testing.assert_allclose(operator.apply(given), expected, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("given", "real_result"),
    [("u1", "f8"), ("?", "f8"), ("f2", "f4"), ("f4", "f4"), (">f8", "f8"), ("c8", "c8")],
)
def test_types(operator, given, real_result, rng):
    expected_type = np.result_type(real_result, "c8" if operator.dtype.kind == "c" else "f4")
    matrix = dense(operator)
    for apply, reference in [(operator.apply, matrix.T), (operator.apply_adjoint, matrix.conj())]:
        rows = rng.integers(200, 256, (2, len(reference))).astype(given)
        rows.flags.writeable = False
        result = apply(rows)
        assert result.dtype == expected_type
        assert not np.shares_memory(result, rows)
        np.testing.assert_allclose(
            result.reshape(2, -1), rows.astype(complex) @ reference, atol=2e-3
        )


def test_batches_longer_than_a_block(operator, rng):
    rows = rng.standard_normal((3001, operator.shape[1]))
    np.testing.assert_allclose(operator.apply(rows), rows @ dense(operator).T, atol=1e-12)


def test_is_a_scipy_linear_operator(operator, rng):
    matrix = dense(operator)
    x, y = complex_normal(rng, matrix.shape[1], 2), complex_normal(rng, matrix.shape[0])
    np.testing.assert_allclose(operator @ x, matrix @ x, atol=1e-12)
    np.testing.assert_allclose((2 * operator) @ x[:, 0], 2 * matrix @ x[:, 0], atol=1e-12)
    np.testing.assert_allclose(operator.H @ y, matrix.conj().T @ y, atol=1e-12)
    np.testing.assert_allclose(operator.T @ y, matrix.T @ y, atol=1e-12)
    ridge = np.linalg.solve(matrix.conj().T @ matrix + np.eye(len(x)), matrix.conj().T @ y)
    np.testing.assert_allclose(lsqr(operator, y, 1, 1e-12, 1e-12)[0], ridge, atol=1e-8)


def test_survives_copying_and_does_not_change_with_use(operator):
    before = joblib.hash(operator)
    matrix = dense(operator)
    assert joblib.hash(operator) == before
    for twin in (copy.deepcopy(operator), pickle.loads(pickle.dumps(operator))):
        np.testing.assert_array_equal(dense(twin), matrix)
        assert repr(twin) == repr(operator)


def test_survives_json_and_safetensors(operator):
    spec, arrays = describe(operator)
    twin = restore(json.loads(json.dumps(spec)), safetensors.load(safetensors.save(arrays)))
    assert (twin.input_shape, twin.output_shape) == (operator.input_shape, operator.output_shape)
    np.testing.assert_array_equal(dense(twin), dense(operator))


@pytest.mark.parametrize(
    "damage",
    [
        lambda spec, arrays: spec.update(kind="hologram"),
        lambda spec, arrays: spec.update(colour="red"),
        lambda spec, arrays: spec.pop("kind"),
        lambda spec, arrays: arrays.clear(),
        lambda spec, arrays: arrays["operator.matrix.indices"].fill(99),
    ],
)
def test_damaged_record_is_refused(damage):
    spec, arrays = describe(as_operator(sparse.eye_array(3), (3,)))
    damage(spec, arrays)
    with pytest.raises(ValueError, match="damaged"):
        restore(spec, arrays)


def test_code_is_not_described():
    class Brighter(GaussianBlur):
        def _forward(self, batch):
            return 2 * super()._forward(batch)

    blur = GaussianBlur(4)
    assert describe(Brighter(4)) is None
    assert describe(blur @ as_operator(np.cumsum, (4,))) is None
    assert describe(as_operator(2 * blur, (4,))) is None


def test_composition_applies_the_inner_operator_first():
    blur, shrink = GaussianBlur((8, 6)), Downsample((8, 6), 2)
    both = shrink @ blur
    assert isinstance(both, Operator)
    assert (both.input_shape, both.output_shape) == ((8, 6), (4, 3))
    np.testing.assert_allclose(dense(both), dense(shrink) @ dense(blur), atol=1e-15)
    with pytest.raises(ValueError, match=r"outer operator for shape \(4, 3\)"):
        blur @ shrink
    with pytest.raises(ValueError, match=r"48 \(6×8\).*48 \(8×6\)"):
        GaussianBlur((6, 8)) @ blur


@pytest.mark.parametrize("shape", [(), (7, 9), (2, 7, 9), (2, 9, 7, 1), (126,)])
def test_wrong_shape_is_refused(shape):
    with pytest.raises(ValueError, match=r"takes samples of shape \(9, 7\)"):
        OPERATORS["blur"].apply(np.zeros(shape))


def test_text_is_refused():
    with pytest.raises(TypeError, match="arrays of numbers"):
        GaussianBlur(2).apply(["1", "2"])


def test_repr_is_short():
    assert repr(Mask((2, 3), np.ones((2, 3))) @ Downsample((4, 6))) == (
        "Mask(shape=(2, 3), keep=<2×3 ndarray>) @ Downsample(shape=(4, 6), factor=2, method='mean')"
    )


def test_fourier_is_numpys_orthonormal_transform(rng):
    x, keep = rng.random((2, 5, 4, 3)), rng.random((5, 4)) > 0.5
    expected = np.fft.fft2(x, axes=(1, 2), norm="ortho")[:, keep]
    np.testing.assert_allclose(Fourier((5, 4, 3), keep).apply(x), expected, atol=1e-14)


def test_import_is_light():
    code = "import sys, rankmap.operators, rankmap.networks; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.signal", "scipy.stats", "scipy.fft", "pylops", "torch"} & set(loaded)
