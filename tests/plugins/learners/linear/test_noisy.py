"""Under privacy, the intervals of `linear` hold the truth as often as they say."""

import attrs
import numpy as np
import pytest
from scipy.special import expit

import hedgerow
from hedgerow_core import Query, Release
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.learners.linear.equation import EquationSums
from hedgerow_plugins.parts import clipped_sum
from samples import OFF

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
SLOPES = np.array([0.8, -0.5, 0.0])
NAMES = ["a", "b", "c"]
TARGETS = {
    "logistic": {"classes": [0, 1]},
    "poisson": {"target_range": [0, 500]},
    "squared": {"target_range": [-50, 50]},
    "gamma": {"target_range": [0, 2000]},
    "hazards": {"target_range": [0, 4], "event": "event"},
}


def table(loss, users, seed, rows=1, level=0.0):
    """With several rows, a user's are all the same, so they say no more than one."""
    rng = np.random.default_rng(seed)
    x = 0.8 * rng.normal(size=(users, 3)) + 0.6 * rng.normal(size=(users, 1))
    margins, chance, ends = x @ SLOPES + level, rng.exponential(size=users), rng.uniform(0, 4, users)
    y = {
        "logistic": (margins + rng.logistic(size=users) > 0).astype(int),
        "poisson": rng.poisson(np.exp(margins)),
        "squared": margins + chance,
        "gamma": np.exp(margins) * chance,
        "hazards": np.minimum(chance / np.exp(margins), ends),
    }[loss]
    columns = dict(zip(NAMES, x.T, strict=True)) | {"y": y, "event": (y < ends).astype(int), "user": np.arange(users)}
    return {name: each.repeat(rows) for name, each in columns.items()}


def fit(loss, rows, seed, epsilon=1.0, **data):
    data = {"target": "y", "features": {name: {"min": -6, "max": 6} for name in NAMES}} | TARGETS[loss] | data
    privacy = {"epsilon": epsilon, "delta": 1e-5, "noise_seed": seed} if epsilon else OFF
    model = {"use": "linear"} | ({} if loss == "hazards" else {"loss": loss})
    return hedgerow.build({"data": data, "privacy": privacy, "model": model}).fit(rows)


def misses(models):
    """(fits, slopes): how far each estimate is from the truth, in its own standard errors."""
    found = np.array([[model.coefficients[name]["interval"] for name in NAMES] for model in models])
    return (found.mean(axis=2) - SLOPES) / np.ptp(found, axis=2) * 3.92


@pytest.mark.parametrize("loss", TARGETS)
def test_errors_are_of_the_right_size_where_noise_is_most_of_them(loss):
    errors = misses(fit(loss, table(loss, 3000, seed), seed, 0.4) for seed in range(40))
    assert 0.75 < np.sqrt(np.mean(errors**2)) < 1.2
    assert np.abs(errors.mean(axis=0)).max() < 0.5


def test_errors_allow_for_several_rows_of_a_user():
    errors = misses(fit("logistic", table("logistic", 1500, seed, 4), seed, 4.0, user="user") for seed in range(30))
    assert 0.75 < np.sqrt(np.mean(errors**2)) < 1.25


@pytest.mark.parametrize(("loss", "level"), [("logistic", -3.0), ("poisson", -3.0), ("hazards", 0.0)])
def test_tight_bounds_leave_no_bias(loss, level):
    """At this epsilon most rows are weighted down, and there are enough of them to show a bias of a few percent."""
    errors = misses(fit(loss, table(loss, 60_000, seed, level=level), seed, 0.15) for seed in range(6))
    assert np.abs(errors.mean(axis=0)).max() < 1.2


def test_a_found_range_does_not_cut_a_features_tail():
    rng = np.random.default_rng(0)
    x = rng.standard_t(2, 20_000)
    model = fit("squared", {"a": x, "y": 0.05 * x + rng.normal(0, 0.1, len(x))}, 0, features={"a": {}})
    assert model.schema.features[0].max < x.max()
    assert model.coefficients["a"]["value"] == pytest.approx(0.05, rel=0.05)
    assert np.diff(model.predict({"a": [300.0, 400.0]})) == pytest.approx(5, rel=0.05)


@pytest.mark.parametrize(("shift", "low", "high"), [(0, -1e4, 1e4), (200, 0, 1000)])
def test_a_loose_range_costs_little(shift, low, high):
    rows = table("logistic", 4000, 0)
    features = {name: {"min": -6, "max": 6} for name in NAMES} | {"a": {"min": low, "max": high}}
    loose, tight = fit("logistic", rows | {"a": rows["a"] + shift}, 0, features=features), fit("logistic", rows, 0)
    assert np.ptp(loose.coefficients["a"]["interval"]) < 1.3 * np.ptp(tight.coefficients["a"]["interval"])
    assert np.abs(misses([loose])).max() < 3


def test_many_users_pay_little_for_privacy():
    rows = table("logistic", 20_000, 0)
    noisy, exact = (np.ptp(fit("logistic", rows, 0, each).coefficients["a"]["interval"]) for each in (1.0, None))
    assert 1.0 < noisy / exact < 1.25


def test_a_category_that_noise_hides_has_no_bounded_interval():
    rows = table("logistic", 2000, 0) | {"g": np.resize(["p", "q"], 2000)}
    features = {name: {"min": -6, "max": 6} for name in NAMES} | {"g": {"categories": ["p", "q", "empty"]}}
    found = fit("logistic", rows, 0, features=features).coefficients
    assert found["g=empty"]["interval"] == [-np.inf, np.inf]
    assert np.ptp(found["g=q"]["interval"]) < 1


@pytest.mark.parametrize("users", [100, 500])
def test_small_tables_predict_no_worse_than_a_constant(users):
    test = table("logistic", 3000, 99)
    chances = [fit("logistic", table("logistic", users, seed), seed).predict_proba(test)[:, 1] for seed in range(12)]
    errors = np.mean((np.array(chances) - test["y"]) ** 2, axis=1)
    assert errors.mean() < (0.275 if users == 100 else 0.235)


def test_many_classes_are_learned_by_short_steps_where_noise_blurs_the_hessian():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(6000, 8))
    y = (x @ rng.normal(size=(8, 8)) + rng.gumbel(size=(6000, 8))).argmax(axis=1)
    data = {"target": "y", "classes": list(range(8)), "features": {f"x{j}": {"min": -5, "max": 5} for j in range(8)}}
    noisy, exact = (
        (hedgerow.build({"data": data, "privacy": privacy, "model": "linear"}).fit(x, y).predict(x) == y).mean()
        for privacy in ({"epsilon": 1.0, "delta": 1e-5, "noise_seed": 0}, OFF)
    )
    assert noisy > exact - 0.015


@pytest.mark.parametrize("loss", ["hazards", "poisson"])
def test_a_user_who_comes_first_moves_no_sum_by_more_than_its_sensitivity(loss, monkeypatch):
    asked, contribute = {}, EquationSums.contribute

    def noting(statistic, rows):
        asked[statistic.of] = statistic, rows
        return contribute(statistic, rows)

    with monkeypatch.context() as patch:
        patch.setattr(EquationSums, "contribute", noting)
        fit(loss, table(loss, 3000, 0), 0)
    assert len(asked) >= 4
    for statistic, rows in asked.values():
        query = Query(statistic, Release("sums", "train", noise_multiplier=1.0), 0)
        rows.features[0], rows.target[0] = [6, -6, 6], 1
        fewer = attrs.evolve(rows.take(slice(1, None)), user=rows.user[:-1])
        more, less = (clipped_sum(each.take(slice(None)), query, Secret()) for each in (rows, fewer))
        assert 0 < np.linalg.norm((more - less).astype(float)) <= query.layout.sensitivity


@pytest.mark.parametrize("share", [0.03, 0.1])
def test_amounts_that_are_mostly_zero_predict_no_worse_than_a_constant(share):
    losses = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        some, z = rng.random((4000, 4)) < share, rng.normal(size=4000)
        X, chance = np.column_stack([some * rng.lognormal(3, 1, some.shape), z]), expit(some @ [1, -1, 0.5, 0] + z)
        data = {"target": "y", "classes": [False, True], "features": dict.fromkeys("abcde", "number")}
        spec = {"data": data, "privacy": {"epsilon": 1.0, "noise_seed": seed}, "model": {"use": "linear"}}
        logs = np.log(hedgerow.build(spec).fit(X[:1500], (rng.random(4000) < chance)[:1500]).predict_proba(X))
        losses.append(-np.mean(chance * logs[:, 1] + (1 - chance) * logs[:, 0]))
    assert max(losses) < 1.02 * np.log(2)
