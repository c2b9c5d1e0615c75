import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import hedgerow
from hedgerow import HedgerowError
from hedgerow.sklearn import HedgerowClassifier, HedgerowRegressor

ESTIMATORS = [HedgerowClassifier, HedgerowRegressor]
FEATURES = {"age": {"min": 0, "max": 100}, "job": {"categories": ["cook", "nurse", "pilot"]}, "owner": "boolean"}


def table(rows=4000, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 60, rows),
            "job": rng.choice(["cook", "nurse", "pilot"], rows),
            "owner": rng.random(rows) < 0.5,
        }
    )
    value = X.age / 10 + 2 * (X.job == "nurse") + X.owner + rng.normal(0, 0.5, rows)
    return X, np.where(value > 5, "yes", "no"), value.to_numpy()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ESTIMATORS)
def test_scikit_learns_checks_pass_with_privacy_off(kind):
    check_estimator(kind(epsilon=math.inf, trees=10))
    check_dataframe_column_names_consistency(kind.__name__, kind(epsilon=math.inf, trees=2))


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_the_budget_has_no_default(kind):
    with pytest.raises(HedgerowError, match="epsilon is required"):
        kind().fit([[0], [1]], [0, 1])


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_what_is_not_declared_is_bought_and_follows_no_single_row(form):
    X, labels, _ = table()
    X.loc[0, ["age", "job"]] = [117_000, "astronaut"]
    labels = np.array(["the only one", *labels[1:]])
    with pytest.warns(hedgerow.HedgerowWarning, match="too rare to be found"):
        estimator = HedgerowClassifier(epsilon=2, noise_seed=0).fit(form(X.astype({"job": "category"})), labels)
    age, job, _ = estimator.model_.schema.features
    assert age.found and age.max < 1000
    assert job.categories == ("cook", "nurse", "pilot")
    assert (estimator.classes_.tolist(), estimator.classes_.dtype) == (["no", "yes"], np.dtype("U3"))
    assert "ranges" in {release.name for release in estimator.privacy_.releases}
    assert estimator.privacy_.epsilon <= 2
    assert estimator.score(form(X[1:].reset_index(drop=True)), labels[1:]) > 0.8


def test_declarations_give_the_specs_model():
    X, _, values = table()
    options = {"trees": 4, "depth": 2, "learning_rate": 0.4, "grower": "greedy"}
    spec = {
        "seed": 3,
        "data": {"target": "y", "target_range": [0, 12], "features": FEATURES},
        "privacy": {"epsilon": 1, "delta": 1e-7, "noise_seed": 5},
        "model": options | {"l2": 50},
        "conformal": {"alpha": 0.2, "holdout": 0.4},
    }
    estimator = HedgerowRegressor(1, delta=1e-7, noise_seed=5, random_state=3, n_jobs=1, **options)
    estimator.set_params(target_range=(0, 12), features=FEATURES, model={"l2": 50}, alpha=0.2)
    estimator.set_params(conformal={"holdout": 0.4}).fit(X, values)
    model = hedgerow.build(spec).fit(X, values)
    assert estimator.privacy_ == model.privacy
    assert (estimator.predict_interval(X) == model.predict_interval(X)).all()


def test_bounds_and_positions_declare_an_arrays_columns():
    X, labels, _ = table()
    options = {"classes": ["yes", "no"], "features": {1: FEATURES["job"]}, "bounds": (0, [99, 0, 1]), "alpha": 0.1}
    estimator = HedgerowClassifier(1, noise_seed=0, **options).fit(X.to_numpy(), labels)
    assert [column.bounds for column in estimator.model_.schema.features] == [(0, 99), (0, 2), (0, 1)]
    assert not any(column.found for column in estimator.model_.schema.features)
    assert estimator.classes_.tolist() == ["no", "yes"]
    assert 0.87 < estimator.predict_set(X.to_numpy())[np.arange(len(X)), (labels == "yes") * 1].mean() < 0.97


@pytest.mark.parametrize("epsilon", [2, math.inf])
@pytest.mark.parametrize("classes", [[False, True], [-1.0, 4.0], ["1", "2"]])
def test_labels_come_back_as_they_were_given(classes, epsilon):
    X, labels, _ = table(2000)
    y = np.array(classes)[(labels == "yes") * 1]
    estimator = HedgerowClassifier(epsilon, noise_seed=0, trees=5).fit(X, y)
    # Under privacy whole numbers are integers, since one row can make them floats.
    dtype = np.int64 if y.dtype.kind == "f" and epsilon < math.inf else y.dtype
    assert (estimator.classes_.tolist(), estimator.classes_.dtype) == (classes, dtype)
    assert estimator.score(X, y) > 0.8


def test_spaces_around_labels_are_kept_or_refused():
    X, labels, _ = table(2000)
    y = np.char.add(" ", labels)
    assert HedgerowClassifier(math.inf, trees=5).fit(X, y).score(X, y) > 0.8
    assert HedgerowClassifier(2, classes=[" no", " yes"], noise_seed=0).fit(X, y).score(X, y) > 0.8
    with pytest.raises(HedgerowError, match="spaces around"):
        HedgerowClassifier(2).fit(X, y)


def test_random_state_does_not_fix_the_noise():
    X, _, values = table(500)
    estimator = HedgerowRegressor(1, features=FEATURES, target_range=(0, 12), random_state=0)
    assert (clone(estimator).fit(X, values).predict(X) != estimator.fit(X, values).predict(X)).any()
    assert estimator.privacy_.private


def test_a_user_with_many_rows_counts_as_one():
    X, labels, _ = table()
    X.loc[:999, "job"] = "astronaut"
    user = np.r_[np.zeros(1000), np.arange(1, 3001)]
    estimator = HedgerowClassifier(2, noise_seed=0, trees=2)
    assert "astronaut" in estimator.fit(X, labels).model_.schema.features[1].categories
    with pytest.warns(hedgerow.HedgerowWarning, match="too rare to be found"):
        assert "astronaut" not in estimator.fit(X, labels, user=user).model_.schema.features[1].categories


def test_it_works_in_a_searched_pipeline_and_pickles():
    X, labels, _ = table(600)
    pipeline = make_pipeline(FunctionTransformer(), HedgerowClassifier(math.inf, trees=3, alpha=0.1))
    search = GridSearchCV(pipeline, {"hedgerowclassifier__depth": [1, 4]}, cv=2, scoring="roc_auc").fit(X, labels)
    assert search.best_params_ == {"hedgerowclassifier__depth": 4}
    best = search.best_estimator_[-1]
    assert best.feature_names_in_.tolist() == list(X)
    assert (pickle.loads(pickle.dumps(best)).predict_set(X) == best.predict_set(X)).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"features": {"aeg": "number"}}, "did you mean 'age'"),
        ({"bounds": (0, [1, 2])}, "two lists of 3"),
        ({"trees": 2, "model": {"trees": 3}}, "given twice"),
        ({"depth": 0}, "model.depth"),
        ({"classes": ["no", "maybe"]}, "yes"),
    ],
)
def test_wrong_options_are_named(options, cause):
    with pytest.raises(HedgerowError, match=cause):
        HedgerowClassifier(1, **options).fit(*table(50)[:2])


def test_sets_need_an_alpha():
    with pytest.raises(HedgerowError, match="with an alpha"):
        HedgerowClassifier(math.inf, trees=1).fit([[0], [1]], [0, 1]).predict_set([[0]])


def test_a_column_of_durations_is_named():
    X, labels, _ = table(50)
    with pytest.raises(HedgerowError, match="'stay'"):
        HedgerowClassifier(1).fit(X.assign(stay=pd.Timedelta(days=2)), labels)


@pytest.mark.filterwarnings("ignore:.*is read as dates")
@pytest.mark.parametrize(
    "form",
    [pd.DataFrame, pl.from_pandas, pd.DataFrame.to_numpy, lambda X: X.astype(str), lambda X: X.map(pd.Timestamp.date)],
)
def test_dates_lie_on_a_time_line(form):
    days = np.random.default_rng(0).permutation(1500)
    X = pd.DataFrame({"joined": pd.to_datetime(18_000 + days, unit="D")})
    estimator = HedgerowClassifier(math.inf, trees=3).fit(form(X[:1000]), days[:1000] > 600)
    assert estimator.score(form(X[1000:].reset_index(drop=True)), days[1000:] > 600) > 0.98


@pytest.mark.parametrize("epsilon", [5, math.inf])
def test_the_third_argument_weighs_the_rows(epsilon):
    rng = np.random.default_rng(0)
    X, y = rng.random((4000, 1)), rng.integers(0, 2, 4000)
    estimator = HedgerowClassifier(epsilon, classes=[0, 1], bounds=(0, 1), trees=5, noise_seed=0).fit(X, y, 1 + 2 * y)
    assert estimator.predict_proba(X)[:, 1].mean() == pytest.approx(0.75, abs=0.04)
    assert estimator.model_.schema.user is None
    with pytest.raises(HedgerowError, match="ids go in user"):
        estimator.fit(X, y, [f"person {row}" for row in range(4000)])


@pytest.mark.parametrize(("form", "years", "age"), [(pd.DataFrame, "years", "age"), (pd.DataFrame.to_numpy, 0, 1)])
def test_exposure_monotone_and_the_range_give_the_specs_model(form, years, age):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"years": rng.uniform(0.1, 4, 4000), "age": rng.uniform(0, 9, 4000)})
    y = rng.poisson(X.years * (1 + np.sin(X.age) / 2)).clip(max=5)
    features = {"age": {"min": 0, "max": 9, "monotone": "decreasing"}}
    data = {"target": "y", "target_range": [0, 5], "exposure": "years", "features": features}
    model = hedgerow.build({"data": data, "privacy": {"epsilon": 5, "noise_seed": 0}, "model": {"loss": "tweedie"}})
    estimator = HedgerowRegressor(5, noise_seed=0, target_range=(0, 5), loss="tweedie", exposure=years, bounds=(0, 9))
    estimator.set_params(features={age: {"monotone": "decreasing"}}).fit(form(X), y)
    assert (estimator.predict(form(X)) == model.fit(X, y).predict(X)).all()


def test_whole_weights_count_as_copies_also_where_none_are_made():
    X, _, values = table(300)
    weights, estimator = np.random.default_rng(0).integers(0, 4, 300), HedgerowRegressor(math.inf, trees=3, depth=2)
    copied = estimator.fit(X.loc[X.index.repeat(weights)], values.repeat(weights)).predict(X)
    np.testing.assert_allclose(estimator.fit(X, values, weights * (1 + 1e-9)).predict(X), copied, rtol=1e-3)


def test_decisions_and_metrics_are_at_hand():
    X, labels, _ = table(8000)
    options = {"decision": {"positive": "yes", "recall": 0.98}, "evaluation": {}}
    estimator = HedgerowClassifier(5, classes=["no", "yes"], features=FEATURES, noise_seed=0, **options).fit(X, labels)
    assert estimator.decide(X)[labels == "yes"].mean() > 0.96 > (estimator.predict(X) == "yes")[labels == "yes"].mean()
    assert estimator.model_.metrics["auc"]["value"] > 0.9


def test_a_ledger_stops_a_search_at_its_limit(tmp_path):
    X, _, values = table(500)
    ledger = {"file": str(tmp_path / "people.ledger"), "epsilon": 1.6}
    estimator = HedgerowRegressor(1, privacy={"ledger": ledger}, features=FEATURES, target_range=(0, 12), trees=1)
    clone(estimator).fit(X, values), clone(estimator).fit(X, values)
    with pytest.raises(HedgerowError, match="ledger's limit"):
        estimator.fit(X, values)


def test_without_scikit_learn_the_import_says_what_to_install():
    program = "import sys; sys.modules['sklearn'] = None; import hedgerow.sklearn"
    assert (
        "hedgerow[scikit-learn]" in subprocess.run([sys.executable, "-c", program], capture_output=True).stderr.decode()
    )
