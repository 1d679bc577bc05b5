"""Samples and operators in every container and type give the map of the plain float64 array."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pylops
import pytest
from reference import (
    FROM_PAIRS,
    Problem,
    assert_close,
    assert_same_model,
    every_kind,
    real_and_complex,
    tall_and_wide,
)
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

import rankmap


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


CONTAINERS = {
    "read-only": read_only,
    "Fortran order": lambda values: read_only(values.T).T,
    "strided": lambda values: read_only(np.repeat(values[::-1], 2, axis=1))[::-1, ::2],
    "big-endian": lambda values: values.astype(">f8"),
    "objects": lambda values: values.astype(object),
    "lists": np.ndarray.tolist,
    "list of rows": list,
    "masked": np.ma.masked_invalid,
    "csr": sparse.csr_array,
    "csc matrix": sparse.csc_matrix,
    "coo": sparse.coo_array,
    "DataFrame": pd.DataFrame,
    "nullable DataFrame": lambda values: pd.DataFrame(values).astype("Float64"),
}


@pytest.mark.parametrize("kind", ["inverse", "regression", "operator"])
@tall_and_wide
@pytest.mark.parametrize("container", CONTAINERS)
def test_containers(kind, size, container):
    problem, convert = Problem.make(kind, size), CONTAINERS[container]
    model, expected = problem.converted(convert).fit(), problem.fit()
    assert_close(model.coef_, expected.coef_)
    queries, answers = convert(problem.queries), convert(problem.answers)
    for method in ("predict", "transform", "novelty"):
        assert_close(getattr(model, method)(queries), getattr(expected, method)(problem.queries))
    score = expected.score(problem.queries, problem.answers)
    assert model.score(queries, answers) == pytest.approx(score)


@every_kind
@tall_and_wide
def test_no_call_changes_the_callers_arrays(kind, size, rng):
    problem = Problem.make(kind, size)
    weights, noise = rng.uniform(1, 2, len(problem.X)), rng.random(problem.queries.shape[1])
    codes = rng.random((4, 3))
    given = [*problem.data, problem.operator, problem.queries, problem.answers]
    given += [weights, noise, codes]
    before = [values.copy() for values in given]
    model = problem.fit(weights, noise=noise, rank=3).partial_fit(*problem.data)
    for method in (model.predict, model.transform, model.novelty):
        method(problem.queries)
    model.inverse_transform(codes)
    model.evaluate(*problem.data, sample_weight=weights)
    if kind == "operator":
        model.solve(problem.answers)
        model.outside_span(problem.answers)
    np.testing.assert_equal(given, before)


@pytest.mark.parametrize("kind", ["autoencoder", "inverse", "regression", "operator"])
@tall_and_wide
@pytest.mark.parametrize(
    "dtype", ["bool", "uint8", "int8", "uint16", "int64", "float16", "float32", "complex64"]
)
def test_values_are_taken_as_they_are(kind, size, dtype):
    def narrow(values):
        if dtype == "bool":
            return values > np.median(values, axis=0)
        return (np.clip(10 * values, -127, 127) + 128 * dtype.startswith("u")).astype(dtype)

    def widen(values):
        return values.astype(np.result_type(values, float))

    problem = Problem.make(kind, size)
    queries, problem = narrow(problem.queries), problem.converted(narrow)
    model, expected = problem.fit(), problem.converted(widen).fit()
    assert_same_model(model, expected, widen(queries))
    single = dtype in ("float32", "complex64")
    assert model.predict(queries).dtype == (dtype if single else float)
    assert_close(model.predict(queries), expected.predict(widen(queries)), 1e-5 if single else 1e-9)


@pytest.mark.parametrize("types", [("uint8", "int8"), ("uint8", "float64"), ("float32", "uint8")])
def test_inputs_and_targets_of_different_types_over_many_blocks(types, rng):
    X, y = rng.integers(0, 128, (9000, 5)), rng.integers(0, 128, (9000, 3))
    problem = Problem("regression", X.astype(types[0]), y.astype(types[1]), None, X[:5], y[:5])
    assert_close(problem.fit_plainly(rank=2).coef_, problem.textbook(2).matrix)


OPERATORS = {
    "lists": np.ndarray.tolist,
    "csr": sparse.csr_array,
    "coo matrix": sparse.coo_matrix,
    "SciPy": aslinearoperator,
    "SciPy, one way": lambda F: LinearOperator(F.shape, F.dot, dtype=F.dtype),
    "PyLops": lambda F: pylops.MatrixMult(F, dtype=F.dtype),
    "function": lambda F: lambda sample: F @ sample,
}


@pytest.mark.parametrize("kind", ["forward", "inverse"])
@pytest.mark.parametrize("form", OPERATORS)
@real_and_complex
def test_operator_forms(kind, form, complex_):
    problem = Problem.make(kind, complex_=complex_)
    model = problem.fit_plainly(operator=OPERATORS[form](problem.operator), rank=3)
    assert_close(model.coef_, problem.textbook(3).matrix)


def table(values, prefix):
    columns = [f"{prefix}{index}" for index in range(values.shape[1])]
    return pd.DataFrame(values, index=[f"row {i}" for i in range(len(values))], columns=columns)


@pytest.mark.parametrize("kind", ["autoencoder", "denoiser", *FROM_PAIRS])
def test_column_names_are_kept_and_matched(kind):
    problem, prefix = Problem.make(kind), "y" if kind in FROM_PAIRS else "x"
    targets = table(problem.y, "y") if kind in FROM_PAIRS else None
    model, plain = (
        problem.estimator(rank=3).fit(table(problem.X, "x"), targets),
        problem.fit(rank=3),
    )
    queries = table(problem.queries, "x")
    assert list(model.feature_names_in_) == list(queries.columns)
    assert not hasattr(plain, "feature_names_in_")

    shuffled = queries.iloc[:, ::-1].assign(note="spare")
    expected = plain.predict(problem.queries, return_std=True)
    for result, values in zip(model.predict(shuffled, return_std=True), expected, strict=True):
        pd.testing.assert_frame_equal(result, table(values, prefix))
    assert_close(model.predict(problem.queries), expected[0])
    score = plain.score(problem.queries, problem.answers)
    answers = table(problem.answers, prefix).iloc[:, ::-1]
    assert model.score(shuffled, answers) == pytest.approx(score)
    with pytest.raises(ValueError, match="x3"):
        model.predict(queries.drop(columns="x3"))


def test_a_stream_matches_columns_by_name():
    problem = Problem.make("regression")
    X, y = table(problem.X, "x"), table(problem.y, "y")
    model = problem.estimator().partial_fit(X[:20], y[:20])
    model.partial_fit(X.iloc[20:, ::-1], y.iloc[20:, ::-1])
    assert_same_model(model, problem.fit(), problem.queries)


def test_an_inverse_map_returns_the_samples_columns():
    problem = Problem.make("inverse")
    model = problem.estimator().fit(table(problem.X, "x"))
    expected = table(problem.fit().predict(problem.queries), "x")
    pd.testing.assert_frame_equal(model.predict(table(problem.queries, "sensor")), expected)


def test_noise_levels_in_a_series_are_matched_by_name(rng):
    problem, levels = Problem.make("denoiser"), rng.uniform(0.1, 2, 8)
    samples = table(problem.X, "x")
    noise = pd.Series(levels, samples.columns)[::-1]
    model = problem.estimator(noise=noise).fit(samples)
    assert_close(model.coef_, problem.fit(noise=levels).coef_)


def test_solve_matches_and_returns_names():
    problem = Problem.make("operator")
    model = problem.estimator().fit(table(problem.X, "x"), table(problem.y, "y"))
    solved = model.solve(table(problem.answers, "y").iloc[:, ::-1])
    pd.testing.assert_frame_equal(solved, table(problem.fit().solve(problem.answers), "x"))


def test_a_series_is_one_target_per_sample():
    problem = Problem.make("regression")
    problem = replace(problem, y=problem.y[:, 0])
    model = problem.estimator().fit(table(problem.X, "x"), pd.Series(problem.y, name="yield"))
    assert_close(model.predict(table(problem.queries, "x")), problem.fit().predict(problem.queries))


def test_set_output_names_the_codes():
    samples = table(Problem.make("autoencoder").X, "x")
    codes = rankmap.Autoencoder(rank=2).set_output(transform="pandas").fit_transform(samples)
    assert list(codes.columns) == ["autoencoder0", "autoencoder1"]
    assert codes.index.equals(samples.index)
