"""Arrays of other libraries are fitted and mapped as they are, and come back as the same type."""

import array_api_strict as strict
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


@pytest.fixture(params=["torch", "strict"])
def library(request):
    """Functions that send a NumPy array to the library and bring it back."""
    if request.param == "torch":
        torch = request.getfixturevalue("torch")
        return torch.asarray, torch.Tensor.numpy
    # Arrays on this device refuse to turn into NumPy's unasked, as a GPU's do.
    device, host = strict.Device("device1"), strict.Device("CPU_DEVICE")
    return lambda v: strict.asarray(v, device=device), lambda v: np.from_dlpack(v.to_device(host))


@every_kind
@tall_and_wide
@real_and_complex
def test_results_equal_numpys_and_keep_their_type(kind, size, complex_, library):
    assert_stays_on_device(Problem.make(kind, size, complex_=complex_), *library)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.bool_])
def test_narrow_types_are_summed_in_double_precision(dtype, library, rng):
    (send, fetch), samples = library, rng.integers(0, 200, (5000, 3, 2)).astype(dtype)
    model = rankmap.Autoencoder(rank=2).fit(send(samples))
    expected = rankmap.Autoencoder(rank=2).fit(samples)
    assert_close(fetch(model.coef_), expected.coef_)
    predictions = fetch(model.predict(send(samples)))
    assert predictions.dtype == expected.predict(samples).dtype
    assert_close(predictions, expected.predict(samples), 1e-6)


def test_weights_folds_and_batches(library, rng):
    (send, fetch), problem = library, Problem.make("regression")
    weights = rng.integers(0, 3, 60)
    model = problem.converted(send).fit(send(weights), cv=3)
    assert_close(fetch(model.coef_), problem.fit(weights, cv=3).coef_)
    model = problem.rows(slice(5)).stream([])
    model.partial_fit(send(problem.X[5:]), problem.y[5:])
    assert_close(model.predict(problem.queries), problem.fit().predict(problem.queries))


def test_the_operator_and_the_noise_may_be_on_the_device_too(library, rng):
    (send, fetch), problem, noise = library, Problem.make("inverse"), rng.random(6)
    model = problem.converted(send).fit(operator=send(problem.operator), noise=send(noise))
    assert_close(fetch(model.coef_), problem.fit(noise=noise).coef_)


def test_nan_is_named(library):
    problem = Problem.make("autoencoder")
    model = problem.fit(rank=2)
    problem.X[4, 3] = np.nan
    for call in (model.fit, model.predict):
        with pytest.raises(ValueError, match="NaN at sample 4, entry 3"):
            call(library[0](problem.X))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@tall_and_wide
def test_half_precision_tensors(dtype, size, torch):
    samples = torch.asarray(Problem.make("autoencoder", size).X).to(getattr(torch, dtype))
    exact = samples.double().numpy()
    predictions = rankmap.Autoencoder(rank=2).fit(samples).predict(samples)
    assert_close(predictions.double(), rankmap.Autoencoder(rank=2).fit(exact).predict(exact))


def test_gradients_pass_through_predict(torch):
    problem = Problem.make("autoencoder")
    samples = torch.tensor(problem.X, requires_grad=True)
    model = rankmap.Autoencoder(rank=2).fit(samples)
    model.predict(samples)[0, 3].backward()
    assert_close(samples.grad[0], problem.fit(rank=2).coef_[3])


@every_kind
@real_and_complex
def test_to_torch_is_the_map(kind, complex_, torch):
    problem = Problem.make(kind, (30, 12, 12), complex_=complex_)
    model = problem.converted(lambda values: values.reshape(30, 3, 4)).fit(rank=3)
    module, queries = model.to_torch(torch.float64), problem.queries.reshape(7, 3, 4)
    assert isinstance(module, torch.nn.Module)
    assert_close(module(torch.asarray(queries)).detach(), model.predict(queries))
    assert_close(module.encoder(torch.asarray(problem.queries)).detach(), model.transform(queries))


@pytest.mark.parametrize("shapes", [((4,), ()), ((2, 2), (3,))], ids=str)
def test_to_torch_starts_training_at_a_stationary_point(shapes, torch, rng):
    X, y = (normal(rng, 50, *shape) for shape in shapes)
    model = rankmap.ReducedRankRegression(rank=1, alpha=0).fit(X, y)
    module, coef = model.to_torch(), model.coef_
    errors = module(torch.asarray(X).float()) - torch.asarray(y).float()
    loss = errors.square().sum() / 50
    loss.backward()
    assert loss.item() == pytest.approx(model.risk_, rel=1e-5)
    for parameter in module.parameters():
        assert parameter.grad.abs().max() < 1e-5
        parameter.data.zero_()
    assert_close(model.coef_, coef, 0)


@pytest.mark.parametrize("method", ["predict", "transform", "novelty"])
def test_inference_mode_does_not_spoil_later_gradients(method, torch):
    problem = Problem.make("autoencoder")
    gradients = []
    for mode in (torch.inference_mode, torch.no_grad):
        call = getattr(problem.fit(rank=2), method)
        samples = torch.tensor(problem.X, requires_grad=True)
        with mode():
            call(samples)
        gradients.append(torch.autograd.grad(call(samples).square().sum(), samples)[0])
    assert gradients[0].any()
    assert_close(*gradients)


@every_kind
@real_and_complex
def test_a_device_with_no_double_precision(kind, complex_):
    device, host = strict.Device("no_float64"), strict.Device("CPU_DEVICE")
    single = np.complex64 if complex_ else np.float32
    problem = Problem.make(kind, complex_=complex_).converted(lambda values: values.astype(single))

    def send(values):
        return strict.asarray(values.astype(single), device=device)

    model, expected = problem.converted(send).fit(rank=3), problem.fit(rank=3)
    assert_close(model.map_.coef, expected.coef_)
    assert model.coef_.device == device
    queries, answers = problem.queries, problem.answers
    calls = dict.fromkeys(["predict", "transform", "novelty"], queries)
    if kind == "operator":
        calls |= dict.fromkeys(["solve", "outside_span"], answers)
    for method, values in calls.items():
        result = getattr(model, method)(send(values))
        assert result.device == device
        wanted = getattr(expected, method)(values)
        np.testing.assert_allclose(np.from_dlpack(result.to_device(host)), wanted, 1e-3, 1e-4)
    assert model.predict(send(queries), return_std=True)[1].device == device
    score = expected.score(queries, answers)
    assert model.score(send(queries), send(answers)) == pytest.approx(score, rel=1e-4)


def test_error_bars_of_gaps_on_a_device_with_no_double_precision(rng):
    samples, device = rng.integers(0, 9, (40, 4), np.uint8), strict.Device("no_float64")
    model = rankmap.Autoencoder(rank=2, missing="fill").fit(samples)
    _, bars = model.predict(strict.asarray(samples, device=device), return_std=True)
    found = np.from_dlpack(bars.to_device(strict.Device("CPU_DEVICE")))
    np.testing.assert_allclose(found, model.predict(samples, return_std=True)[1], 1e-4)


def test_single_precision_on_a_device_loses_no_digits_to_an_offset(rng):
    samples = (1e4 + rng.normal(size=(200, 5))).astype(np.float32)
    model = rankmap.Autoencoder(rank=2).fit(samples)
    codes = model.transform(strict.asarray(samples, device=strict.Device("no_float64")))
    codes = np.from_dlpack(codes.to_device(strict.Device("CPU_DEVICE")))
    assert_close(codes, model.transform(samples.astype(float)), 1e-5)
