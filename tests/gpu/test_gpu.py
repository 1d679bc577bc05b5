"""Fits and predictions on a GPU, with torch and with CuPy."""

import numpy as np
import pytest
from reference import (
    Problem,
    assert_close,
    assert_stays_on_device,
    every_kind,
    normal,
    real_and_complex,
    tall_and_wide,
)

import rankmap


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch", reason="needs torch and a GPU")
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU that torch can use")
    return torch


@pytest.fixture(params=["torch", "cupy"])
def library(request):
    """Functions that send a NumPy array to the GPU and bring it back."""
    if request.param == "torch":
        torch = request.getfixturevalue("torch")
        return lambda values: torch.asarray(values, device="cuda"), lambda v: v.cpu().numpy()
    cupy = pytest.importorskip("cupy", reason="needs CuPy and a GPU")
    if not cupy.cuda.is_available():
        pytest.skip("needs a GPU that CuPy can use")
    return cupy.asarray, cupy.asnumpy


@every_kind
@tall_and_wide
@real_and_complex
def test_results_equal_numpys_and_stay_on_the_gpu(kind, size, complex_, library):
    assert_stays_on_device(Problem.make(kind, size, complex_=complex_), *library)


def test_bytes_over_many_blocks(library, rng):
    (send, fetch), images = library, rng.integers(0, 256, (20_000, 16, 16), np.uint8)
    model, expected = (rankmap.Autoencoder(rank=10).fit(X) for X in (send(images), images))
    assert_close(fetch(model.predict(send(images))), expected.predict(images))


@pytest.fixture
def with_tf32(torch):
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision(before)


@pytest.mark.usefixtures("with_tf32")
def test_products_keep_their_precision_where_torch_would_round_them(torch, rng):
    samples = (normal(rng, 4096, 256) * np.linspace(1, 3, 256)).astype(np.float32)
    on_gpu = torch.asarray(samples, device="cuda")
    model, expected = (rankmap.Autoencoder(rank=32).fit(X) for X in (on_gpu, samples))
    predictions = model.predict(on_gpu)
    assert predictions.dtype == torch.float32
    assert_close(model.coef_.cpu(), expected.coef_)
    assert_close(predictions.cpu(), expected.predict(samples.astype(float)), 1e-6)
    assert torch.get_float32_matmul_precision() == "high"


def test_to_torch_runs_on_the_gpu(torch):
    problem = Problem.make("inverse")
    model = problem.fit(rank=3)
    outputs = model.to_torch(torch.float64).cuda()(torch.asarray(problem.queries, device="cuda"))
    assert_close(outputs.detach().cpu(), model.predict(problem.queries))
