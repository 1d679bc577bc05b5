"""The estimators behave as scikit-learn and its tools expect."""

import pickle

import numpy as np
import pytest
import sklearn
from reference import (
    Affine,
    Problem,
    assert_close,
    assert_same_model,
    every_kind,
    normal,
    ridge_map,
    tall_and_wide,
)
from sklearn.base import clone, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import rankmap


class RunningSum:
    """An operator for samples of any size, since the checks choose their own."""

    def __call__(self, sample):
        return np.cumsum(sample)

    def __repr__(self):
        return "RunningSum()"  # A function's address would give each process other test names.


def inapplicable(estimator):
    reasons = {"check_complex_data": "it demands an error, but complex data is supported"}
    if not is_regressor(estimator):
        reason = "it demands one prediction per sample, but these maps predict whole samples"
        reasons |= {f"check_estimator_sparse_{form}": reason for form in ("array", "matrix")}
    return reasons


@parametrize_with_checks(
    [
        rankmap.Autoencoder(),
        rankmap.Denoiser(noise=0.1),
        rankmap.ForwardMap(operator=RunningSum()),
        rankmap.InverseMap(operator=RunningSum(), noise=0.1),
        rankmap.ReducedRankRegression(),
        rankmap.OperatorSVD(),
    ],
    expected_failed_checks=inapplicable,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@every_kind
def test_parameters_are_keyword_only(kind):
    with pytest.raises(TypeError, match="positional"):
        type(Problem.make(kind).estimator())(2)


@every_kind
def test_an_unfitted_estimator_says_so(kind, tmp_path):
    problem = Problem.make(kind)
    model = clone(problem.fit())
    for name in ("predict", "transform", "inverse_transform", "novelty", "evaluate", "score"):
        with pytest.raises(NotFittedError):
            getattr(model, name)(problem.queries)
    with pytest.raises(NotFittedError):
        model.save(tmp_path / "model.safetensors")
    assert not any(hasattr(model, name) for name in ("coef_", "rank_", "map_", "n_features_in_"))


@every_kind
@tall_and_wide
def test_clones_and_pickles_give_the_same_model(kind, size):
    problem = Problem.make(kind, size)
    model = problem.fit(rank=3)
    assert_same_model(clone(model).fit(*problem.data), model, problem.queries)
    assert_same_model(pickle.loads(pickle.dumps(model)), model, problem.queries)


@every_kind
@tall_and_wide
def test_a_pickled_stream_can_go_on(kind, size):
    problem = Problem.make(kind, size)
    resumed = pickle.loads(pickle.dumps(problem.rows(slice(5)).stream([2])))
    resumed.partial_fit(*problem.rows(np.s_[5:]).data)
    from_moments = problem.estimator().fit(rankmap.Moments.from_samples(*problem.data))
    assert_same_model(resumed, from_moments, problem.queries)


def test_a_pickle_keeps_what_cv_chose():
    problem = Problem.make("regression")
    model = problem.fit(cv=3, rank="auto")
    assert_same_model(pickle.loads(pickle.dumps(model)), model, problem.queries)


@every_kind
def test_a_second_fit_forgets_the_first(kind):
    first, second = Problem.make(kind, seed=1), Problem.make(kind, "wide")
    model = first.fit().with_rank(2).set_params(**second.estimator().get_params())
    assert_same_model(model.fit(*second.data), second.fit(), second.queries)


@every_kind
def test_cross_validation_scores_each_fold(kind):
    problem, expected = Problem.make(kind), []
    for train, test in KFold(3).split(problem.X):
        model, joint = problem.rows(train).fit(rank=2), problem.rows(test).joint()
        error = joint.risk(Affine(model.coef_, model.intercept_))
        expected.append(1 - error / joint.targets.trace())
    assert_close(cross_val_score(problem.estimator(rank=2), *problem.data, cv=3), expected)


@every_kind
def test_grid_search_picks_a_rank(kind):
    problem = Problem.make(kind)
    search = GridSearchCV(problem.estimator(), {"rank": [1, 5]}, cv=3, error_score="raise")
    assert search.fit(*problem.data).best_params_ == {"rank": 5}
    assert_close(search.predict(problem.queries), problem.fit(rank=5).predict(problem.queries))


def test_grid_search_takes_images_and_a_built_in_operator(rng):
    images = normal(rng, 15, 6, 6).cumsum(axis=1).cumsum(axis=2)
    model = rankmap.InverseMap(operator=rankmap.operators.GaussianBlur((6, 6)), noise=0.05)
    search = GridSearchCV(model, {"shrinkage": [0, 0.5]}, cv=3, error_score="raise").fit(images)
    assert search.best_params_ == {"shrinkage": 0.5}


def test_the_last_step_of_a_pipeline():
    problem = Problem.make("regression")
    pipeline = make_pipeline(StandardScaler(), problem.estimator(rank=2, alpha=3.0))
    scale = problem.X.std(axis=0)
    expected = ridge_map(problem.X / scale, problem.y, 3.0, rank=2)(problem.queries / scale)
    assert_close(pipeline.fit(*problem.data).predict(problem.queries), expected)
    score = r2_score(problem.answers, expected, multioutput="variance_weighted")
    assert pipeline.score(problem.queries, problem.answers) == pytest.approx(score)


def test_a_pipeline_passes_groups_on():
    problem, groups = Problem.make("regression"), np.arange(60) % 5
    pipeline = make_pipeline(problem.estimator(cv=GroupKFold(3)))
    pipeline.fit(*problem.data, reducedrankregression__groups=groups)
    assert pipeline[-1].alpha_ == clone(pipeline[-1]).fit(*problem.data, groups=groups).alpha_


def test_an_encoder_before_a_classifier(rng):
    labels = np.array(["cat", "dog"])[np.arange(80) % 2]
    images = normal(rng, 80, 3, 4) + 3 * (labels == "cat")[:, None, None]
    pipeline = make_pipeline(rankmap.Autoencoder(rank=2), LogisticRegression())
    assert pipeline.fit(images, labels).score(images, labels) == 1


def test_scikit_learns_scorers_work_on_a_regression():
    problem = Problem.make("regression")
    model = problem.estimator(alpha=1.0)
    scores = cross_val_score(model, *problem.data, cv=2, scoring="neg_mean_squared_error")
    errors = ridge_map(problem.X[30:], problem.y[30:], 1.0)(problem.X[:30]) - problem.y[:30]
    assert scores[0] == pytest.approx(-np.mean(errors**2))


@pytest.mark.parametrize("model", [rankmap.Autoencoder(), rankmap.ReducedRankRegression()], ids=str)
def test_the_names_given_for_the_inputs_are_checked(model):
    estimator_checks.check_transformer_get_feature_names_out(type(model).__name__, model)
    estimator_checks.check_transformer_get_feature_names_out_pandas(type(model).__name__, model)


def test_a_copy_of_lower_rank_has_its_own_configuration():
    problem = Problem.make("regression")
    with sklearn.config_context(enable_metadata_routing=True):
        model = problem.fit().set_output(transform="default").set_fit_request(sample_weight=True)
        lower = model.with_rank(2).set_output(transform="pandas")
        assert lower.get_metadata_routing().fit.requests["sample_weight"] is True
        lower.set_fit_request(sample_weight=False)
        assert model.get_metadata_routing().fit.requests["sample_weight"] is True
    assert type(model.transform(problem.queries)) is np.ndarray
    assert list(lower.transform(problem.queries).columns) == list(lower.get_feature_names_out())
