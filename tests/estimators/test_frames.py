"""Frames of every library: columns by name, rows by label, categories by level."""

from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import assert_close
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, StratifiedKFold

import rankmap
from rankmap import Moments, ReducedRankRegression
from rankmap._data.completion import completed
from rankmap._data.samples import Samples

LIBRARIES = {
    "pandas": (lambda frame: frame, lambda frame: frame),
    "polars": (pl.from_pandas, pl.DataFrame.to_pandas),
    "lazy polars": (lambda f: pl.from_pandas(f).lazy(), lambda f: f.collect().to_pandas()),
    "Arrow": (pa.Table.from_pandas, pa.Table.to_pandas),
    "Dask": (lambda f: dd.from_pandas(f, npartitions=3, sort=False), dd.DataFrame.compute),
}
COUNT = 40
LEVELS = ["ash", "elm", "oak"]


@pytest.fixture(params=LIBRARIES)
def library(request):
    """Functions that turn a frame of pandas into one of the library, and back."""
    return LIBRARIES[request.param]


def numbers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(COUNT, 3)), columns=["a", "b", "c"])
    y = X.to_numpy() @ rng.normal(size=(3, 2)) + rng.normal(0, 0.3, (COUNT, 2))
    return X, pd.DataFrame(y, columns=["u", "v"])


def trees():
    """A table with a category, its targets, and the table encoded by pandas."""
    X, y = numbers()
    X.insert(1, "tree", pd.Categorical(np.repeat(["oak", "ash", "elm"], [20, 10, 10])))
    y = y.add(X["tree"].cat.codes ** 2, axis=0)
    plain = pd.get_dummies(X, prefix_sep="=", dtype=float)
    return X, y, plain[["a", *(f"tree={level}" for level in LEVELS), "b", "c"]]


def fitted(*data, **options):
    return ReducedRankRegression(alpha=2.0).fit(*data, **options)


def ridge(X, y, weights=None):
    return Ridge(2.0).fit(np.asarray(X), np.asarray(y), weights)


def test_columns_are_matched_by_name_and_the_library_comes_back(library):
    (send, fetch), (X, y) = library, numbers()
    model = fitted(send(X), send(y))
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    queries = send(X.assign(note="spare")[["note", "c", "a", "b"]].rename(columns={"a": "A"}))
    predictions, bars = model.predict(queries, return_std=True)
    assert type(predictions) is type(bars) is type(queries)
    assert list(fetch(predictions).columns) == list(fetch(bars).columns) == ["u", "v"]
    assert_close(fetch(predictions), ridge(X, y).predict(X.to_numpy()))
    assert model.score(queries, send(y[["v", "u"]])) == pytest.approx(model.score(X, y))
    with pytest.raises(ValueError, match="no column named 'b'"):
        model.predict(send(X.drop(columns="b")))


def test_every_type_of_number_is_taken_and_nothing_else(library):
    (send, _), (X, y) = library, numbers()
    X = X.assign(a=(X.a > 0), b=(9 * X.b).round().astype("Int16"), c=X.c.astype("float32"))
    assert_close(fitted(send(X), y).coef_, ridge(X.astype(float), y).coef_)
    for column, dtype in ("a", "boolean"), ("b", "Int16"):
        with pytest.raises(ValueError, match=f"NaN at sample 17, entry '{column}'"):
            fitted(send(X.assign(**{column: X[column].astype(dtype).mask(X.index == 17)})), y)
    for cells in "text", pd.Timestamp("2020-01-01"), pd.Timedelta(days=1):
        with pytest.raises(ValueError, match="column 'extra'"):
            fitted(send(X.assign(extra=cells)), y)


def test_a_series_of_dask_holds_targets_or_weights():
    X, y = (side.set_axis(INDEXES["text"]) for side in numbers())
    targets, weights = (dd.from_pandas(each[::-1], 2, sort=False) for each in (y.u, y.v**2))
    assert_close(fitted(X, targets, sample_weight=weights).coef_, ridge(X, y.u, y.v**2).coef_)


def test_a_batch_of_arrow_records_is_a_frame_too():
    X, y = numbers()
    predictions = fitted(X, y).predict(pa.RecordBatch.from_pandas(X[["c", "b", "a"]]))
    assert_close(predictions.to_pandas(), ridge(X, y).predict(X.to_numpy()))


def test_numbered_columns_are_names_once_the_fit_had_them_in_another_order():
    X, y = numbers()
    X.columns = range(3)
    assert_close(fitted(X[[2, 0, 1]], y).predict(X), ridge(X, y).predict(X.to_numpy()))


def test_names_that_repeat_are_refused_only_where_they_must_be_matched():
    X, y = numbers()
    twice = X.set_axis(["a", "a", "c"], axis=1)
    model = fitted(twice, y)
    assert_close(model.predict(twice), ridge(X, y).predict(X.to_numpy()))
    with pytest.raises(ValueError, match="'a' repeats"):
        model.predict(twice.iloc[:, ::-1])


INDEXES = {
    "text": pd.Index([f"s{row}" for row in range(COUNT)]),
    "named numbers": pd.Index(range(COUNT), name="id"),
    "dates": pd.date_range("2020-01-01", periods=COUNT),
    "two levels": pd.MultiIndex.from_product([range(4), list("abcdefghij")]),
}


@pytest.mark.parametrize("index", INDEXES)
@given(orders=st.lists(st.permutations(range(COUNT)), min_size=2, max_size=2))
def test_targets_and_weights_are_paired_by_label(index, orders):
    X, y = (side.set_axis(INDEXES[index]) for side in numbers())
    weights = pd.Series(np.arange(COUNT) % 4, X.index)
    model = fitted(X, y.iloc[orders[0]], sample_weight=weights.iloc[orders[1]])
    assert_close(model.coef_, ridge(X, y, weights).coef_)
    assert model.score(X, y.iloc[orders[1]]) == pytest.approx(model.score(X.values, y.values))


@pytest.mark.parametrize("name", ["Arrow", "Dask"])
def test_other_libraries_that_keep_an_index_are_paired_too(name):
    send, fetch = LIBRARIES[name]
    X, y = (side.set_axis(INDEXES["named numbers"]) for side in numbers())
    model = fitted(send(X), send(y[::-1]))
    assert_close(model.coef_, ridge(X, y).coef_)
    assert fetch(model.predict(send(X[::-1]))).index.equals(X.index[::-1])


def test_files_are_paired_as_the_command_line_pairs_them(tmp_path):
    X, y = (side.set_axis(INDEXES["named numbers"]) for side in numbers())
    X.to_csv(tmp_path / "x.csv")
    y[::-1].to_csv(tmp_path / "y.csv")
    inputs = rankmap.read(tmp_path / "x.csv")
    assert_close(fitted(inputs, rankmap.read(tmp_path / "y.csv")).coef_, ridge(X, y).coef_)
    assert_close(fitted(inputs, y.u[::-1]).coef_, ridge(X, y.u).coef_)  # Text meets numbers.


def test_an_unnamed_index_of_whole_numbers_means_position():
    X, y = numbers()
    assert_close(fitted(X[:-1], y[1:]).coef_, ridge(X[:-1], y[1:]).coef_)
    assert_close(fitted(X, y[::-1]).coef_, ridge(X, y[::-1]).coef_)


def test_labels_with_no_partner_are_refused_with_advice_that_works():
    X, y = (side.set_axis(INDEXES["dates"]) for side in numbers())
    with pytest.raises(ValueError, match=r"'2020-01-01' in X has no partner in y.*labels of X"):
        fitted(X[:-1], y[1:])
    assert_close(fitted(X[:-1], y[1:].set_axis(X.index[:-1])).coef_, ridge(X[:-1], y[1:]).coef_)


def test_groups_are_paired_by_label():
    X, y = (side.set_axis(INDEXES["text"]) for side in numbers())
    groups = pd.Series(np.repeat(list("pqrs"), [4, 8, 12, 16]), X.index)
    model = ReducedRankRegression(cv=GroupKFold(4))
    expected = model.fit(X.values, y.values, groups=groups.values).search_["alpha_errors"]
    assert_close(model.fit(X, y, groups=groups[::-1]).search_["alpha_errors"], expected)


@pytest.mark.parametrize("form", ["column", "reversed series", "category"])
def test_stratified_folds_take_the_labels_in_any_form(form):
    X, y = (side.set_axis(INDEXES["text"]) for side in numbers())
    labels = (y.u > 0.5).astype(int)
    given = {"column": labels.values[:, None], "reversed series": labels[::-1]}
    given["category"] = labels.map({0: "low", 1: "high"}).astype("category")
    errors = [
        ReducedRankRegression(cv=cv).fit(X, given[form]).search_["alpha_errors"]
        for cv in (StratifiedKFold(3), list(StratifiedKFold(3).split(X, labels)))
    ]
    assert_close(*errors)


def test_a_category_has_a_coefficient_for_each_level(library, tmp_path):
    (send, fetch), (X, y, plain) = library, trees()
    model, expected = fitted(send(X), send(y)), ridge(plain, y)
    assert model.map_.input_names == tuple(plain.columns)
    assert (list(model.feature_names_in_), model.n_features_in_) == (list(X.columns), 4)
    assert_close(model.coef_, expected.coef_)

    model.save(tmp_path / "model")
    loaded, wanted = rankmap.load(tmp_path / "model"), expected.predict(plain.values)[25:]
    reordered = X.tree.cat.set_categories(["yew", *LEVELS[::-1]])
    for tree in reordered, X.tree.astype(str):
        assert_close(fetch(loaded.predict(send(X.assign(tree=tree).iloc[25:, ::-1]))), wanted)
    assert_close(fetch(loaded.predict(send(plain.iloc[25:, ::-1]))), wanted)


@pytest.mark.parametrize("alpha", [0.0, 2.0, "auto"])
def test_categories_need_no_second_pass(alpha, monkeypatch):
    X, y, plain = trees()
    X, plain = X.assign(site=pd.Categorical(["only"] * COUNT)), plain.assign(site=1.0)
    expected = ReducedRankRegression(alpha=alpha).fit(plain, y)
    monkeypatch.delattr("rankmap._moments.gather._as_root")
    model = ReducedRankRegression(alpha=alpha).fit(X, y)
    assert_close(model.coef_, expected.coef_)
    assert_close(model.map_.std, expected.map_.std)
    risks = np.cumsum(np.linalg.eigvalsh(plain.cov(ddof=0)))[::-1]
    assert_close(rankmap.Autoencoder().fit(X).risk_curve_, risks[:6])


def test_a_level_that_was_declared_but_not_seen_is_named(library):
    (send, fetch), (X, y, _) = library, trees()
    model = fitted(send(X[:30]), y[:30])
    with pytest.raises(ValueError, match=r"column 'tree' of X holds 'elm'.*'ash', 'oak'"):
        fetch(model.predict(send(X)))


def test_a_missing_level_is_a_gap(library):
    X, y, _ = trees()
    X.loc[22, "tree"] = None
    with pytest.raises(ValueError, match="NaN at sample 22, entry 'tree'"):
        fitted(library[0](X), y)


def test_levels_that_are_numbers_match_whatever_their_type():
    X, y, plain = trees()
    codes = X.tree.cat.codes
    model = fitted(X.assign(tree=codes.astype("category")), y)
    for tree in codes, codes.astype(float), codes.astype(str):
        assert_close(model.predict(X.assign(tree=tree)), ridge(plain, y).predict(plain.values))


def test_a_frame_that_goes_by_position_never_brings_levels_of_its_own():
    X, y, plain = trees()
    numbered, wanted = X.set_axis(range(4), axis=1), ridge(plain, y).predict(plain.values[:1])
    for training in X, numbered:
        assert_close(fitted(training, y).predict(numbered[:1]), wanted)
    coded = X.assign(tree=X.tree.cat.rename_categories([3, 5, 7]))
    values = coded.to_numpy(float)
    assert_close(fitted(values, y).predict(coded[:1]), ridge(values, y).predict(values[:1]))


def test_categorical_targets_give_a_score_for_each_level():
    X, _, plain = trees()
    inputs, levels = X.drop(columns="tree"), plain.filter(like="tree")
    for send, fetch in LIBRARIES["pandas"], LIBRARIES["polars"]:
        scores = fetch(fitted(send(inputs), send(X)["tree"]).predict(send(inputs)))
        assert list(scores.columns) == list(levels.columns)
        assert_close(scores, ridge(inputs, levels).predict(inputs.values))


@pytest.mark.parametrize("edges", [[0, 3, 22, 33, 40], [0, 20, 30, 40], [0, 38, 40]])
def test_streams_and_merges_gain_levels_as_they_come(edges, tmp_path):
    X, y, plain = trees()
    y, targets = y.assign(tree=X.tree), y.join(plain.filter(like="tree"))
    stream, parts = ReducedRankRegression(alpha=2.0), []
    for start, stop in pairwise(edges):
        sides = [side.iloc[start:stop, :: -1 if start else 1] for side in (X, y)]
        stream.partial_fit(*sides)
        Moments.from_samples(*sides).save(tmp_path / "part")
        parts.append(Moments.load(tmp_path / "part"))
    for model in stream, fitted(sum(parts)), fitted(parts[0]).partial_fit(sum(parts[1:])):
        assert model.map_.input_names == tuple(plain.columns)
        assert_close(model.coef_, ridge(plain, targets).coef_)


def test_a_category_that_only_identifies_samples_is_refused_before_memory_runs_out():
    ids = pd.DataFrame({"id": pd.Categorical(np.arange(300_000))})
    with pytest.raises(MemoryError, match="Each level"):
        rankmap.Autoencoder().fit(ids)


def test_a_completed_frame_keeps_its_form(library):
    (send, fetch), (X, _, plain) = library, trees()
    space = Samples.of(X, "X").space
    X = X.assign(b=X.b.astype("float32"), c=(9 * X.c).astype(int))
    plain = plain.assign(b=X.b, c=X.c)
    whole = X.assign(note="spare").iloc[:20, ::-1]
    holed = whole.assign(tree=whole.tree.mask(whole.index == 2), a=whole.a.mask(whole.index == 5))
    samples = Samples.of(send(holed), "X", space=space)
    known = plain.values[:20]
    if hasattr(samples.values, "dask"):
        known = dd.from_pandas(plain[:20], npartitions=3).to_dask_array()
    result = completed(known, samples)
    assert type(result) is type(send(holed))
    pd.testing.assert_frame_equal(fetch(result), fetch(send(whole)), check_categorical=False)
    assert isinstance(fetch(result).tree.dtype, pd.CategoricalDtype)
