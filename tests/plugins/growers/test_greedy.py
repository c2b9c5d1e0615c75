import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.metrics import log_loss, roc_auc_score

import hedgerow
from hedgerow_core import Forest, Rows
from hedgerow_core.privacy.noise import Curator
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.trees.packed import Packed
from samples import OFF, arrays, fit, private, spec

TEST = arrays(3000, seed=1)


def table_spec(features, privacy=OFF, target=None, **model):
    data = {"target": "y", "features": features, **(target or {"classes": [0, 1]})}
    return {"data": data, "privacy": privacy, "model": {"grower": "greedy", "trees": 10, "depth": 2, **model}}


def test_trees_are_those_of_xgboost_where_the_bins_are_the_same():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 20, (3000, 3)).astype(np.float32)
    y = np.sin(X[:, 0] / 3) * X[:, 1] / 10 + rng.normal(size=3000)
    X[rng.random(X.shape) < 0.1] = np.nan
    features = {name: {"min": 0, "max": 19, "integer": True} for name in "abc"}
    ours = hedgerow.build(table_spec(features, target={"target_range": [-10, 10]}, depth=4)).fit(X, y)
    theirs = xgboost.XGBRegressor(n_estimators=10, max_depth=4, n_jobs=1).fit(X, y)
    assert np.quantile(np.abs(ours.predict(X) - theirs.predict(X)), 0.99) < 1e-3


@pytest.mark.parametrize("classes", [2, 3])
def test_accuracy_matches_xgboost(classes):
    X, y = arrays(6000, classes=classes)
    test, labels = arrays(6000, classes=classes, seed=1)
    ours = hedgerow.build(spec(classes=classes, trees=40, depth=4)).fit(X, y).predict_proba(test)
    theirs = xgboost.XGBClassifier(n_estimators=40, max_depth=4, n_jobs=1).fit(X, y).predict_proba(test)
    assert log_loss(labels, ours) < 1.05 * log_loss(labels, theirs)


def test_private_defaults_learn_a_weak_signal_among_many_features():
    (X, y), (test, labels) = arrays(8000, 30), arrays(3000, 30, seed=1)
    model = hedgerow.build(spec(30, privacy=private(), trees=None, depth=None)).fit(X, y)
    assert roc_auc_score(labels, model.predict_proba(test)[:, 1]) > 0.78


def test_private_trees_learn():
    model = fit(privacy=private(), rows=20_000, trees=None, depth=None)
    assert roc_auc_score(TEST[1], model.predict_proba(TEST[0])[:, 1]) > 0.85


@pytest.mark.parametrize("privacy", [OFF, private(10)], ids=["exact", "private"])
@pytest.mark.parametrize(
    "option",
    [
        {"trees": 6},
        {"depth": 2},
        {"learning_rate": 0.1},
        {"learning_rate": {"use": "decay", "base": 0.3, "per_tree": 0.5}},
        {"l2": 50},
        {"min_gain": 20},
        {"second_order": False},
        {"second_order": {"use": "at_leaves", "base": False}},
        {"cohort": 500},
        {"questions": "uniform"},
        {"questions": "random"},
        {"questions": {"use": "quantile", "count": 3}},
        {"loss": "softmax"},
        {"grower": {"use": "greedy", "min_child_weight": 80}},
        {"grower": {"use": "greedy", "features_per_layer": 1}},
    ],
    ids=str,
)
def test_each_option_changes_the_model(option, privacy):
    before, after = (fit(privacy=privacy, **options).predict_proba(TEST[0]) for options in ({}, option))
    assert np.abs(before - after).max() > 0.01


def test_each_part_of_a_decaying_clip_takes_effect():
    clips = [0.9, {"use": "decay", "base": 0.9, "per_layer": 0.5}, {"use": "decay", "base": 0.9, "per_tree": 0.5}, 0.3]
    assert len({fit(privacy=private(), clip=clip).predict_proba(TEST[0]).sum(axis=0)[0] for clip in clips}) == 4


def test_second_order_at_the_leaves_differs_from_both_constants():
    orders = [True, False, {"use": "at_leaves", "base": False}]
    assert len({fit(second_order=order).predict_proba(TEST[0])[:, 0].sum() for order in orders}) == 3


@pytest.mark.parametrize(
    ("cohort", "sizes"),
    [
        (500, [500, 500, 500, 500]),
        ({"use": "power", "base": 500}, [500, 1000, 2000, 500]),
        ({"use": "linear", "base": 500, "leaf_nodes_reduction_factor": 4}, [500, 1000, 1500, 125]),
        ({"use": "power", "base": 4000}, [4000, 8000, 10_000, 4000]),
    ],
)
def test_the_ledger_shows_each_layers_sample_rate(cohort, sizes):
    releases = fit(privacy=private(3), rows=10_000, cohort=cohort).privacy.releases
    rates = {release.name: release.sample_rate for release in releases}
    layers = [rates[name] for name in ("layer 0", "layer 1", "layer 2", "leaves")]
    assert layers == pytest.approx(np.array(sizes) / 10_000, rel=0.01)


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_validation_gives_a_noisy_charged_metric_per_tree(classes):
    X, y = arrays(20_000, classes=classes)
    options = spec(classes=classes, privacy=private(3), validation_cohort={"use": "at_root", "base": 10**6})
    model = hedgerow.build(options).fit(X, y)
    exact = np.mean(model.predict(X) == y) if classes else np.abs(model.predict(X) - y).mean()
    metrics = model.predictor.validation
    assert (
        [release.count for release in model.privacy.releases if release.name == "validation"] == [len(metrics)] == [5]
    )
    assert 1e-6 < abs(metrics[-1] - exact) < 0.02


def test_the_learning_rate_applies_at_depth_one():
    slow, fast = (fit(classes=0, trees=1, depth=1, learning_rate=rate).predictor.forest for rate in (0.1, 0.2))
    assert fast.trees[0].value == pytest.approx(2 * slow.trees[0].value)
    assert np.ptp(slow.trees[0].value) > 0


@pytest.mark.parametrize("privacy", [OFF, private()], ids=["exact", "private"])
@pytest.mark.parametrize(
    ("feature", "x", "y"),
    [
        ("boolean", [0, 1] * 20, [0, 1] * 20),
        ({"min": 3, "max": 3}, [3] * 40, [0, 1] * 20),
        ({"min": 0, "max": 9}, list(range(10)) * 4, [1] * 40),
        ({"min": 0, "max": 9}, [np.nan] * 40, [0, 1] * 20),
        ({"min": 0, "max": 9}, [np.inf, -np.inf] * 20, [0, 1] * 20),
    ],
)
def test_degenerate_tables_end_with_finite_leaves(feature, x, y, privacy):
    options = table_spec({"x": feature}, privacy, l2=0, depth=3, grower={"use": "greedy", "min_child_weight": 0})
    model = hedgerow.build(options).fit(np.array(x, float)[:, None], y)
    assert all(np.isfinite(tree.value).all() for tree in model.predictor.forest.trees)
    assert np.isfinite(model.predict_proba(np.array([[0.0], [np.nan]]))).all()


@pytest.mark.parametrize("side", [0, 1, 2])
def test_missing_values_take_the_side_that_they_were_trained_on(side):
    x = np.tile([1.0, 8.0, np.nan], 100)[:, None]
    y = np.tile(np.arange(3) == side, 100).astype(int)
    assert (hedgerow.build(table_spec({"x": {"min": 0, "max": 9}}, depth=1)).fit(x, y).predict(x) == y).all()


@pytest.mark.parametrize("categories", [6, 600])
def test_one_split_separates_any_subset_of_categories(categories):
    rng = np.random.default_rng(0)
    names = np.array([f"c{code}" for code in range(categories)])
    table = pd.DataFrame({"c": np.tile(names, 30), "y": np.tile(rng.integers(0, 2, categories), 30)})
    model = hedgerow.build(table_spec({"c": {"categories": list(names)}}, trees=1, depth=1, learning_rate=1)).fit(table)
    assert (model.predict(table) == table.y).all()


@pytest.mark.parametrize("privacy", [OFF, private()], ids=["exact", "private"])
def test_the_number_of_threads_does_not_change_the_model(privacy):
    X, y = arrays(70_000, 40, classes=3)
    options = spec(40, 3, privacy, trees=2, depth=7)
    one, three = (hedgerow.build(options | {"backend": {"threads": n}}).fit(X, y).predict_proba(X) for n in (1, 3))
    assert (one == three).all()


@pytest.mark.parametrize(("depth", "classes", "privacy"), [(4, 3, OFF), (11, 2, OFF), (3, 3, private())])
def test_a_row_gets_the_same_margins_alone_in_a_batch_and_in_training(depth, classes, privacy):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(20_000, 2)), rng.integers(0, 9, 20_000)].astype(np.float32)
    y = (X.sum(axis=1) + rng.normal(size=20_000)).astype(int) % classes
    X[rng.random(X.shape) < 0.1] = np.nan
    features = {"a": {"min": -5, "max": 5}, "b": {"min": -5, "max": 5}, "c": {"categories": list(range(9))}}
    options = table_spec(features, privacy, {"classes": list(range(classes))}, depth=depth, trees=3)
    predictor = hedgerow.build(options).fit(X, y).predictor
    thresholds = predictor.forest.trees[0].threshold
    X[: len(thresholds), :2] = thresholds[:, None]
    alone = np.concatenate([predictor.predict(X[start : start + 1]) for start in range(300)])
    assert (predictor.predict(X)[:300] == alone).all()
    rows = Rows(X, y.astype(float), np.arange(len(X), dtype=np.uint64))
    progress.margins(rows, Forest(predictor.forest.base, predictor.forest.trees[:1]))
    assert (progress.margins(rows, predictor.forest) == predictor.margins(X)).all()


@pytest.mark.parametrize(("array", "value"), [("left", 0), ("left", 10**6), ("subset", 5), ("threshold", np.nan)])
def test_a_damaged_tree_never_reaches_a_kernel(array, value):
    tree = fit().predictor.forest.trees[0]
    getattr(tree, array)[0] = value
    with pytest.raises(hedgerow.HedgerowError, match="damaged"):
        Packed([tree], 1)


@pytest.mark.parametrize("offset", [95, 5, -5])
def test_the_targets_offset_does_not_change_a_private_fits_error(offset):
    X, y = arrays(5000, classes=0)
    errors = []
    for shift in (0, offset):
        options = spec(classes=0, privacy=private())
        options["data"]["target_range"] = [shift - 5, shift + 5]
        errors.append(np.mean((hedgerow.build(options).fit(X, y + shift).predict(X) - shift - y) ** 2))
    assert errors[0] == pytest.approx(errors[1], rel=0.04)


def test_users_with_more_rows_do_not_pull_the_mean():
    rng = np.random.default_rng(0)
    sizes = rng.choice([1, 5], 8000)
    rates = np.repeat(np.where(sizes == 1, 0.95, 0.75), sizes)
    table = pd.DataFrame(
        {"x": rng.random(len(rates)), "y": rng.binomial(1, rates), "id": np.repeat(range(8000), sizes)}
    )
    options = table_spec({"x": {"min": 0, "max": 1}}, private(3), trees=30)
    options["data"]["user"] = "id"
    assert hedgerow.build(options).fit(table).predict_proba(table)[:, 1].mean() == pytest.approx(
        table.y.mean(), abs=0.015
    )


@pytest.mark.parametrize("grower", ["greedy", "random"])
def test_trees_are_fitted_to_a_cap_on_round_trips_or_refused(grower, monkeypatch):
    monkeypatch.setattr(Curator, "rounds", 12)
    assert sum(release.count for release in fit(privacy=private(), grower=grower, trees=None).privacy.releases) <= 12
    with pytest.raises(hedgerow.HedgerowError, match="leaves room for"):
        fit(privacy=private(), grower=grower, trees=20)


@pytest.mark.parametrize(("grower", "option"), [("smooth", "l2"), ("smooth", "cohort"), ("random", "min_gain")])
def test_an_option_that_the_grower_has_no_use_for_fails_at_build(grower, option):
    with pytest.raises(hedgerow.HedgerowError, match=f"model.{option}: this grower has no use"):
        hedgerow.build(spec(privacy=private(), grower=grower, **{option: 100}))


@pytest.mark.filterwarnings("error")
def test_an_option_that_changes_the_default_grower_says_so_at_build():
    with pytest.warns(hedgerow.HedgerowWarning, match="model.l2 .* 'greedy' is used"):
        hedgerow.build(spec(privacy=private(), grower=None, l2=5))
    hedgerow.build(spec(privacy=private(), grower="greedy", l2=5))
    hedgerow.build(spec(privacy=OFF, grower=None, l2=5))
