import math
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, ShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning
from hedgerow.sklearn import ConformalClassifier, ConformalRegressor, HedgerowClassifier, HedgerowRegressor

ANIMALS = np.array(["cat", "dog", "eel"])


def table(rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2))
    values = X[:, 0] + rng.normal(0, 0.7, rows)
    return X, ANIMALS[np.digitize(values, [-0.5, 0.5])], values


def coverage(wrapper):
    X, labels, values = table(3000, 99)
    if isinstance(wrapper, ConformalRegressor):
        low, high = wrapper.predict_interval(X).T
        return np.mean((low <= values) & (values <= high))
    return wrapper.predict_set(X)[labels[:, None] == wrapper.classes_].mean()


class Remembering(RegressorMixin, BaseEstimator):
    """Keeps the first column of the rows that it was trained on."""

    def fit(self, X, y):
        self.seen_ = set(X[:, 0])
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize("wrapper", [ConformalClassifier(LogisticRegression()), ConformalRegressor(LinearRegression())])
def test_scikit_learns_checks_pass(wrapper, cv):
    wrapper = clone(wrapper).set_params(cv=cv)
    check_estimator(wrapper)
    check_dataframe_column_names_consistency(type(wrapper).__name__, wrapper)


@pytest.mark.parametrize("cv", [None, 5])
@pytest.mark.parametrize("classes", [True, False])
def test_an_estimator_that_memorises_is_still_covered(classes, cv):
    X, labels, values = table(3000)
    if classes:
        wrapper = ConformalClassifier(DecisionTreeClassifier(min_samples_leaf=5, random_state=0))
    else:
        wrapper = ConformalRegressor(DecisionTreeRegressor(random_state=0))
    wrapper.set_params(alpha=0.25, cv=cv, holdout=0.5, random_state=0).fit(X, labels if classes else values)
    assert 0.72 < coverage(wrapper) < 0.9
    assert not hasattr(wrapper.estimator, "tree_")


def test_a_fitted_estimator_is_calibrated_as_it_is():
    fitted, (X, labels, _) = GaussianNB().fit(*table(200, 1)[:2]), table(500)
    options = {"score": "raps", "calibrator": "per_class", "alpha": 0.4, "non_empty": True, "seed": 0}
    direct = hedgerow.conformal(classes=ANIMALS, **options).calibrate(fitted.predict_proba(X), labels)
    wrapper = ConformalClassifier(fitted, alpha=0.4, nonconformity="raps", calibrator="per_class", random_state=0)
    wrapper.set_params(conformal={"non_empty": True})
    for same in (wrapper, clone(wrapper).set_params(estimator=FrozenEstimator(fitted))):
        assert (same.fit(X, labels).predict_set(X) == direct.predict_set(fitted.predict_proba(X))).all()
    assert clone(wrapper.set_params(prefit=True)).fit(X, labels).estimator_ is fitted
    assert wrapper.set_params(prefit=False).fit(X, labels).estimator_.class_count_.sum() == 400


@pytest.mark.parametrize("cv", [KFold(4), LeaveOneOut()])
def test_cv_plus_intervals_follow_the_definition(cv):
    (X, _, y), new = table(39), table(20, 1)[0]
    lows, highs = [], []
    for train, held in cv.split(X):
        model = LinearRegression().fit(X[train], y[train])
        for residual in np.abs(y[held] - model.predict(X[held])):
            lows.append(model.predict(new) - residual)
            highs.append(model.predict(new) + residual)
    expected = np.column_stack([np.sort(lows, axis=0)[4 - 1], np.sort(highs, axis=0)[36 - 1]])
    np.testing.assert_allclose(ConformalRegressor(LinearRegression(), cv=cv).fit(X, y).predict_interval(new), expected)


def test_cv_plus_sets_follow_the_definition():
    (X, labels, _), new, better = table(39), table(200, 1)[0], 0
    for train, held in KFold(4).split(X):
        model = GaussianNB().fit(X[train], labels[train])
        for score in 1 - model.predict_proba(X[held])[labels[held, None] == ANIMALS]:
            better = better + (score < 1 - model.predict_proba(new))
    wrapper = ConformalClassifier(GaussianNB(), nonconformity="threshold", calibrator="marginal", cv=KFold(4))
    wrapper.fit(X, labels)
    assert (wrapper.predict_set(new) == (better < 36)).all()


def test_cv_plus_is_unbounded_with_too_few_rows():
    X, _, y = table(9)
    assert np.isfinite(ConformalRegressor(LinearRegression(), cv=3).fit(X, y).predict_interval(X)).all()
    with pytest.warns(HedgerowWarning, match="too few"):
        assert np.isinf(ConformalRegressor(LinearRegression(), cv=3).fit(X[1:], y[1:]).predict_interval(X)).all()


def test_a_class_that_a_fold_lacks_keeps_its_column():
    X, labels, _ = table(60)
    labels[0] = "ant"
    wrapper = ConformalClassifier(DecisionTreeClassifier(max_depth=1), cv=3, random_state=0).fit(X, labels)
    assert wrapper.classes_.tolist() == ["ant", *ANIMALS]
    assert wrapper.predict_set(X).shape == (60, 4)
    assert coverage(wrapper) > 0.8


@pytest.mark.parametrize("privacy", [None, {"epsilon": 50, "noise_seed": 0}])
def test_each_user_is_on_one_side_of_the_split(privacy):
    X = np.column_stack([np.arange(2000), np.arange(2000) % 500])
    wrapper = ConformalRegressor(Remembering(), holdout=0.3, privacy=privacy, random_state=0)
    seen = wrapper.fit(X, X[:, 0], user=X[:, 1]).estimator_.seen_
    assert len(seen) == 4 * len({row % 500 for row in seen})
    assert 0.64 < len(seen) / 2000 < 0.76


def test_a_private_split_does_not_follow_the_public_seed():
    X = np.arange(2000.0)[:, None]
    wrapper = ConformalRegressor(Remembering(), privacy={"epsilon": 50}, random_state=0)
    assert wrapper.fit(X, X[:, 0]).estimator_.seen_ != wrapper.fit(X, X[:, 0]).estimator_.seen_


def test_calibration_inherits_a_private_estimators_budget_and_users():
    X, labels, _ = table(8000)
    labels[::1000] = list("abcdefgh")
    pipeline = make_pipeline(FunctionTransformer(), HedgerowClassifier(2, bounds=(-4, 4), noise_seed=0))
    wrapper = ConformalClassifier(pipeline, holdout=0.5, random_state=0).fit(X, labels, user=np.arange(8000) // 2)
    assert 1.99 < wrapper.privacy_.epsilon <= 2
    assert wrapper.estimator_[-1].model_.schema.user
    assert wrapper.classes_.tolist() == ANIMALS.tolist()
    assert 0.88 < coverage(wrapper) < 0.95


def test_the_statement_covers_the_training_of_a_private_estimator():
    X, labels, _ = table(8000)
    inner = HedgerowClassifier(2, classes=ANIMALS, bounds=(-4, 4), grower="random", trees=1)
    wrapper = ConformalClassifier(inner, calibrator="marginal", privacy={"epsilon": 1}).fit(X, labels)
    assert (wrapper.privacy_.epsilon, wrapper.conformal_.privacy.epsilon) == pytest.approx((2, 1), abs=0.01)


@pytest.mark.parametrize("cv", [None, 3])
@pytest.mark.parametrize(("score", "columns"), [("cqr", (-1, 1)), ("normalized", (0, 9))])
def test_an_estimator_of_two_columns_predicts_one_value(score, columns, cv):
    class TwoColumns(LinearRegression):
        def predict(self, X):
            return super().predict(X)[:, None] + columns

    X, _, values = table(300)
    wrapper = ConformalRegressor(TwoColumns(), nonconformity=score, cv=cv, random_state=0).fit(X, values)
    np.testing.assert_allclose(wrapper.predict(X), LinearRegression.predict(wrapper.estimator_, X), atol=1e-12)
    assert wrapper.score(X, values) > 0.5


@pytest.mark.parametrize("cv", [None, 3])
def test_by_default_a_rare_class_is_covered(cv):
    (X, _, values), (new, _, truth) = table(8000), table(8000, 1)
    wrapper = ConformalClassifier(LogisticRegression(), cv=cv, random_state=0).fit(X, values > 2)
    assert wrapper.predict_set(new)[truth > 2, 1].mean() > 0.82


def test_a_score_that_reads_logits_gets_the_estimators_margins():
    fitted, (X, labels, _) = LogisticRegression().fit(*table(200, 1)[:2]), table(500)
    wrapper = ConformalClassifier(fitted, nonconformity="energy", random_state=0).fit(X, labels)
    np.testing.assert_allclose(wrapper._outputs(fitted, X), fitted.decision_function(X), atol=1e-9)
    assert (wrapper.predict_proba(X) == fitted.predict_proba(X)).all()
    assert 0.87 < coverage(wrapper) < 0.95


def test_context_is_split_with_the_rows_by_position():
    X, _, values = table(2000)
    group = pd.Series(np.where(X[:, 1] > 0, "wide", "narrow"), index=np.arange(2000)[::-1])
    wrapper = ConformalRegressor(Remembering(), calibrator="per_group", random_state=0)
    wrapper.fit(X, np.where(group == "wide", 10, 1) * values, group=group)
    wide, narrow = wrapper.predict_interval(X[:2], group=["wide", "narrow"])[:, 1]
    assert wide > 7 * narrow


def test_a_search_reaches_the_wrapped_estimator():
    X, _, values = table(300)
    wrapper = ConformalRegressor(HedgerowRegressor(math.inf, depth=2), random_state=0)
    search = GridSearchCV(wrapper, {"estimator__trees": [1, 8]}, cv=2).fit(X, values)
    assert search.best_params_ == {"estimator__trees": 8}
    assert search.best_estimator_.predict_interval(X).shape == (300, 2)


@pytest.mark.parametrize(
    ("estimator", "options", "cause"),
    [
        (HedgerowClassifier(1.0), {"cv": 3}, "cannot be private"),
        (GaussianNB(), {"cv": 3, "privacy": {"epsilon": 1}}, "cannot be private"),
        (GaussianNB(), {"cv": 3, "prefit": True}, "prefit"),
        (GaussianNB(), {"cv": 3, "calibrator": "class_cluster"}, "takes one alpha"),
        (GaussianNB(), {"cv": ShuffleSplit(3)}, "exactly once"),
        (GaussianNB(), {"nonconformity": "absolute"}, "does not suit"),
        (GaussianNB(), {"holdout": 1}, "holdout"),
        (GaussianNB(), {"alpha": 2}, "alpha"),
        (GaussianNB(), {"prefit": True}, "fitted"),
        (GaussianNB().fit([[0, 0], [1, 1]], [0, 1]), {}, "'cat'"),
        (HedgerowClassifier(), {}, "epsilon is required"),
        (LinearSVC(), {}, "predict_proba"),
        (SimpleNamespace(predict_proba=None), {}, "no scikit-learn estimator"),
    ],
)
def test_what_cannot_work_is_refused(estimator, options, cause):
    with pytest.raises(HedgerowError, match=cause):
        ConformalClassifier(estimator, **options).fit(*table(60)[:2])


def test_cross_validation_takes_the_marginal_calibrator_as_a_table_too():
    X, _, values = table(60)
    named, tabled = (
        ConformalRegressor(LinearRegression(), cv=3, calibrator=calibrator, random_state=0).fit(X, values)
        for calibrator in ("marginal", {"use": "marginal"})
    )
    assert (named.predict_interval(X) == tabled.predict_interval(X)).all()
