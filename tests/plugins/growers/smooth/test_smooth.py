import math

import attrs
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import hedgerow
import samples
from hedgerow import HedgerowError
from hedgerow_plugins.backends import local
from hedgerow_plugins.growers.smooth import plan

NUMBER = {"min": -5, "max": 5}


def fit(X, y, epsilon=1.0, seed=0, column=NUMBER, target=None, user=None, **model):
    table = {f"x{j}": X[:, j] for j in range(X.shape[1])}
    data = {"target": "y", "features": dict.fromkeys(table, column), **(target or {"classes": [0, 1]})}
    if user is not None:
        data["user"], table["user"] = "user", user
    privacy = samples.OFF if epsilon == math.inf else samples.private(epsilon, seed)
    return hedgerow.build({"data": data, "privacy": privacy, "model": model}).fit(pl.DataFrame(table | {"y": y}))


def draw(rows, log_odds, features=4, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features))
    return X, (log_odds(X) + rng.logistic(size=rows) > 0).astype(int)


def auc(model, X, y):
    return roc_auc_score(y, model.predict_proba(X)[:, 1])


def additive(X):
    return 1.5 * X[:, 0] + np.abs(X[:, 1]) - 1


def trees(model):
    return model.predictor.forest.trees


def depth(tree):
    depths = np.zeros(len(tree.feature), int)
    for node in np.flatnonzero(tree.feature >= 0):
        depths[tree.left[node] : tree.left[node] + 2] = depths[node] + 1
    return depths.max()


def test_it_is_the_default_under_privacy_and_beats_the_other_growers_on_a_small_budget():
    X, y = draw(4000, additive, features=20)
    test = draw(4000, additive, features=20, seed=1)

    def score(**model):
        return np.mean([auc(fit(X, y, 0.2, seed, **model), *test) for seed in range(3)])

    assert score() == score(grower="smooth") > max(score(grower="greedy"), score(grower="random"), 0.76) + 0.02


def test_a_larger_budget_finds_interactions():
    (X, y), test = (draw(20_000, lambda X: 3 * X[:, 0] * X[:, 1], seed=seed) for seed in (0, 1))
    assert auc(fit(X, y, 3.0), *test) > 0.8
    assert auc(fit(X, y, 3.0, depth=1), *test) < 0.55


def test_one_interaction_among_many_features_is_followed_up():
    (X, y), test = (draw(40_000, lambda X: 2 * X[:, 0] * X[:, 1] + X[:, :2].sum(1), 16, seed) for seed in (0, 1))
    assert np.mean([auc(fit(X, y, 1.0, seed), *test) for seed in range(3)]) > 0.79  # the truth gives 0.84


def test_it_follows_a_small_difference_between_correlated_features(monkeypatch):
    def correlated(seed):
        X, y = draw(20_000, lambda X: 2 * X[:, 1], seed=seed)
        return np.column_stack([X[:, 0], X[:, 0] + 0.15 * X[:, 1], X[:, :1] + 0.15 * X[:, 2:]]), y

    decorrelated = auc(fit(*correlated(0), depth=1), *correlated(1))
    monkeypatch.setattr(plan, "_GRAM_PASSES", 0)
    assert decorrelated > max(auc(fit(*correlated(0), depth=1), *correlated(1)) + 0.015, 0.82)  # the truth gives 0.86


def test_probabilities_stay_calibrated_although_gradients_are_clipped():
    (X, y), (test, labels) = (draw(20_000, lambda X: additive(X) - 2, seed=seed) for seed in (0, 1))
    prob = fit(X, y).predict_proba(test)[:, 1]
    for quarter in np.array_split(np.argsort(prob), 4):
        assert prob[quarter].mean() == pytest.approx(labels[quarter].mean(), abs=0.03)


def test_the_mean_of_a_skewed_target_is_kept():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = np.exp(X[:, 0] / 2 + rng.normal(size=len(X)))
    assert fit(X, y, target={"target_range": [0, 1000]}).predict(X).mean() == pytest.approx(y.mean(), rel=0.06)


@pytest.mark.parametrize("level", [0.1, 0.9])
def test_a_quantile_loss_gives_its_quantile(level):
    X, y = samples.arrays(8000, classes=0)
    model = fit(X, y, target={"target_range": [-10, 10]}, loss={"use": "quantile", "level": level})
    assert np.mean(y <= model.predict(X)) == pytest.approx(level, abs=0.03)


def test_bounds_a_hundred_times_too_wide_cost_little():
    (X, y), test = (draw(20_000, additive, seed=seed) for seed in (0, 1))
    assert auc(fit(X, y, column={"min": -300, "max": 500}), *test) > auc(fit(X, y), *test) - 0.005


def test_a_target_range_a_million_times_too_wide_costs_little():
    X, y = samples.arrays(8000, classes=0)
    tight, loose = (np.std(fit(X, y, target={"target_range": [-r, r]}).predict(X) - y) for r in (10, 1e7))
    assert loose < 1.15 * tight


def test_the_mean_is_unbiased_when_users_with_more_rows_have_other_outcomes():
    rng = np.random.default_rng(0)
    sizes = rng.choice([1, 2, 20], 8000, p=[0.6, 0.33, 0.07])
    user = np.repeat(np.arange(len(sizes)), sizes)
    X, y = draw(len(user), lambda X: X[:, 0] + 2 * (sizes[user] > 2) - 1)
    by_user = np.average(y, weights=1 / sizes[user])
    assert y.mean() - by_user > 0.1
    means = [fit(X, y, 2.0, seed, user=user).predict_proba(X)[:, 1].mean() for seed in range(9)]
    assert np.median(means) == pytest.approx(y.mean(), abs=0.02)


def test_more_rows_for_each_user_help():
    (X, y), test = (draw(12_000, additive, features=10, seed=seed) for seed in (0, 1))
    user = np.arange(len(y)) // 20

    def score(rows):
        return np.mean([auc(fit(X[rows], y[rows], 0.5, seed, user=user[rows]), *test) for seed in range(4)])

    assert score(slice(None)) > score(slice(None, None, 20)) + 0.02


@pytest.mark.parametrize("grower", ["smooth", "random"])
@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize(("rows", "epsilon"), [(1, 1.0), (300, 0.001), (3000, 5.0), (300, 1000.0)])
def test_any_size_and_budget_gives_finite_trees_and_spends_all_of_it(grower, classes, rows, epsilon):
    X, y = samples.arrays(3000, classes=classes)
    spec = samples.spec(4, classes, samples.private(epsilon)) | {"model": {"grower": grower}}
    model = hedgerow.build(spec).fit(X[:rows], y[:rows])
    assert np.isfinite(model.predictor.margins(X)).all()
    assert model.privacy.epsilon == pytest.approx(epsilon, rel=1e-4)


@pytest.mark.parametrize("grower", ["smooth", "random"])
def test_without_privacy_it_comes_close_to_greedy(grower):
    (X, y), test = (draw(6000, lambda X: additive(X) + X[:, 2] * X[:, 3], seed=seed) for seed in (0, 1))
    assert auc(fit(X, y, math.inf, grower=grower), *test) > auc(fit(X, y, math.inf), *test) - 0.02


@pytest.mark.parametrize("grower", ["smooth", "random"])
@pytest.mark.parametrize("value", [0.0, np.nan])
def test_a_constant_feature_and_a_constant_target_are_learned(grower, value):
    X, y = np.full((2000, 1), value), np.full(2000, 3.0)
    model = fit(X, y, 5.0, column={"min": 0, "max": 0}, target={"target_range": [0, 10]}, grower=grower)
    assert model.predict(X[:1]) == pytest.approx(3, abs=0.2)


SHARED = [{"trees": 7}, {"depth": 2}, {"learning_rate": 0.2}, {"clip": 0.1}, {"questions": "log"}]
RANDOM_ONLY = [{"l2": 500.0}, {"cohort": 500}, {"second_order": False}]


@pytest.mark.parametrize(
    ("grower", "option"), [*(("smooth", o) for o in SHARED), *(("random", o) for o in SHARED + RANDOM_ONLY)], ids=str
)
def test_each_option_changes_the_model(grower, option):
    X, y = draw(3000, additive)
    plain, changed = (fit(X, y, 3.0, grower=grower, **each).predict_proba(X) for each in ({}, option))
    assert np.abs(plain - changed).max() > 0.01


@pytest.mark.parametrize("option", [*RANDOM_ONLY, {"min_gain": 1.0}], ids=str)
def test_an_option_that_smooth_lacks_is_refused_by_name_or_makes_greedy_the_default(option):
    X, y = draw(500, additive)
    with pytest.raises(HedgerowError, match=f"model.{next(iter(option))}"):
        fit(X, y, grower="smooth", **option)
    default, greedy = (fit(X, y, trees=2, **option, **each).predict_proba(X) for each in ({}, {"grower": "greedy"}))
    assert np.array_equal(default, greedy)


def test_random_refuses_a_least_gain():
    with pytest.raises(HedgerowError, match=r"model\.min_gain"):
        fit(*draw(100, additive), grower="random", min_gain=1.0)


def test_random_splits_ignore_the_data():
    first, second = (trees(fit(*draw(2000, additive, seed=s), grower="random", trees=5, depth=3)) for s in (0, 1))
    for one, other in zip(first, second, strict=True):
        assert np.array_equal(one.feature, other.feature)
        assert not np.array_equal(one.value, other.value)


@pytest.mark.parametrize("most", [1, 3])
def test_no_tree_is_deeper_than_asked(most):
    assert max(map(depth, trees(fit(*draw(6000, additive), 3.0, depth=most)))) == most


def test_steps_on_one_feature_are_merged():
    model = fit(*draw(2000, additive), 0.3, trees=50)
    assert len(trees(model)) <= 1 + 4


@pytest.mark.parametrize("grower", ["smooth", "random"])
@pytest.mark.parametrize("rounds", [8, 26])
@pytest.mark.parametrize("classes", [0, 2])
def test_it_keeps_within_the_backends_round_trips(monkeypatch, grower, rounds, classes):
    store = local.LocalStore
    monkeypatch.setattr(local, "LocalStore", lambda *a, **k: attrs.evolve(store(*a, **k), rounds=rounds))
    X, y = samples.arrays(8000, classes=classes)
    target = None if classes else {"target_range": [-10, 10]}
    model = fit(X, y, 5.0, target=target, user=np.arange(len(y)) // 2, grower=grower)
    assert np.corrcoef(model.predictor.margins(X)[:, 0], y)[0, 1] > 0.3
