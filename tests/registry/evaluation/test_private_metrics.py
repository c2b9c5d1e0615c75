"""Private metrics come from their own users, cost nothing more, and have intervals that hold."""

import json
import math

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow.demo import demo_spec, demo_table
from hedgerow.discovery.registry import installed
from hedgerow.evaluation.exact import exact_figures
from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow.evaluation.private import measure
from hedgerow.spec import PrivacySpec
from hedgerow_core import BackendContext, Column, Rows, Schema, Statistic
from hedgerow_core.privacy.gate import Gate
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.backends.local import Local, LocalStore
from hedgerow_plugins.calibrators.subgroups import By
from hedgerow_plugins.targets import plain_kind
from hedgerow_plugins.targets.classes import Classes

SPEC = demo_spec() | {
    "model": {"grower": "greedy", "trees": 5, "depth": 3},
    "privacy": {"epsilon": 2.0, "noise_seed": 0},
    "evaluation": {"holdout": 0.2},
}
BY_REGION = SPEC | {"evaluation": {"by": ["region"]}}
TABLE = demo_table(8000)
TWO, AMOUNT = Column("y", "category", categories=("no", "yes")), Column("y", min=0, max=20_000)


class Given:
    """A predictor whose outputs are the features."""

    def predict(self, features):
        return features.astype(np.float64)


def chances(rng, users, offset=-1.5):
    """A model that gives too little."""
    true = 1 / (1 + np.exp(-offset - 1.5 * rng.standard_normal(users)))
    return TWO, np.column_stack([1 - 0.8 * true, 0.8 * true]), rng.random(users) < true


def rare_first(rng, users):
    _, prob, y = chances(rng, users, -3)
    return TWO, prob[:, ::-1], ~y


def amounts(rng, users):
    mean = rng.uniform(500, 3000, users)
    return AMOUNT, mean[:, None], np.maximum(mean + 100 + 200 * rng.standard_normal(users), 0)


def costs(rng, users):
    mean = rng.gamma(4, 50, users)
    return AMOUNT, mean[:, None], np.minimum(mean * rng.lognormal(-0.72, 1.2, users), 20_000)


def rows_of(sample, copies=1, weighted=False):
    column, outputs, target = sample
    context = {"sample_weight": 1000 * (1.0 + 3 * target)} if weighted else {}
    schema = Schema((), column, "id" if copies > 1 else None, {role: (Column("w"),) for role in context})
    rows = Rows(np.float32(outputs), np.float64(target), np.arange(len(target), dtype=np.uint64), context)
    return schema, rows.take(np.repeat(np.arange(len(rows)), copies))


def measured(schema, rows, seed, epsilon=1.0, by=()):
    budget, key = installed().load({"epsilon": epsilon}, PrivacySpec), Secret.from_seed(seed)
    context = BackendContext(schema, {"evaluate": 1.0}, key, key, lambda table, _: table, installed())
    with Local(1).open(rows, context) as store:
        account = budget.account("evaluation", schema.user, installed())
        gate = Gate(schema, Curator(store, budget.mechanism, key), account.budget("evaluate"))
        return measure(gate, ModelParts(schema.target, Given(), kind=plain_kind(schema)), by)


def truth(world, **options):
    schema, rows = rows_of(world(np.random.default_rng(0), 200_000), **options)
    model = ModelParts(schema.target, Given(), kind=plain_kind(schema))
    return exact_figures(schema, model, Outcomes.of(model, rows))


@pytest.mark.parametrize(
    ("world", "options", "epsilon", "widest"),
    [
        (chances, {}, 1.0, {"auc": 0.08, "predicted_over_observed": 0.2}),
        (chances, {}, 0.2, {"auc": 0.25}),
        (chances, {"copies": 4}, 1.0, {"auc": 0.08}),
        (chances, {"weighted": True}, 1.0, {"auc": 0.12}),
        (rare_first, {}, 1.0, {"auc": 0.09, "brier": 0.025}),
        (amounts, {}, 1.0, {"rmse": 150, "predicted_over_observed": 0.04}),
        (costs, {}, 1.0, {"predicted_over_observed": 0.6}),
    ],
)
@pytest.mark.filterwarnings("ignore:too few users were evaluated for all")
def test_intervals_hold_the_true_values_and_say_something(world, options, epsilon, widest):
    true, rng = truth(world, weighted=options.get("weighted", False)), np.random.default_rng(1)
    runs = [measured(*rows_of(world(rng, 3000), **options), seed, epsilon) for seed in range(40)]
    found = {name: [run.metrics[name] for run in runs if name in run.metrics] for name in runs[0].metrics.keys() & true}
    held = {name: np.mean([each.low <= true[name] <= each.high for each in found[name]]) for name in found}
    assert min(held.values()) >= 0.85, held
    assert np.mean(list(held.values())) >= 0.93, held
    for name, width in widest.items():
        assert len(found[name]) > 30 and np.median([each.high - each.low for each in found[name]]) < width, name
    name = "rmse" if "rmse" in true else "log_loss"
    constants = [run.constant[name] for run in runs if name in run.constant]
    assert np.mean([each.low <= true["constant"][name] <= each.high for each in constants]) >= 0.85
    assert len(constants) > 35 and sum(run.positive != true.get("positive") for run in runs) <= 1


def sampled(world, users, rng, bounds=None, weights=None):
    """The schema and rows of a world, under another declared range or with sample weights of the target."""
    column, outputs, target = world(rng, users)
    if bounds:
        column = attrs.evolve(column, min=bounds[0], max=bounds[1])
    schema, rows = rows_of((column, outputs, target))
    if weights is None:
        return schema, rows
    context = {"sample_weight": weights(rng, rows.target)}
    return attrs.evolve(schema, context={"sample_weight": (Column("w"),)}), attrs.evolve(rows, context=context)


def rare(rng, users):
    return chances(rng, users, -4.7)


def balanced(rng, target):
    return np.where(target, 21, 0.51)


@pytest.mark.parametrize(
    ("world", "users", "options"),
    [
        (rare, 6000, {"weights": balanced}),
        (chances, 500, {"weights": lambda rng, target: np.where(target, 2, 0.66)}),
        (chances, 3000, {"weights": lambda rng, target: rng.lognormal(target, 1.2)}),
        (amounts, 6000, {"weights": lambda rng, target: np.where(target > 3100, 30.0, 1)}),
        (amounts, 800, {"bounds": (0, 100)}),
        (amounts, 800, {"bounds": (4000, 4001)}),
        (costs, 3000, {"bounds": (0, 50)}),
        (amounts, 300, {"bounds": (0, 1e12)}),
        (amounts, 3000, {"bounds": (-1e9, 1e9)}),
    ],
)
@pytest.mark.filterwarnings("ignore:too few users were evaluated for all")
def test_intervals_hold_under_uneven_weights_and_a_wrong_range(world, users, options):
    rng = np.random.default_rng(0)
    schema, rows = sampled(world, 200_000, rng, **options)
    model = ModelParts(schema.target, Given(), kind=plain_kind(schema))
    true = exact_figures(schema, model, Outcomes.of(model, rows))
    runs = [measured(*sampled(world, users, rng, **options), seed) for seed in range(20)]
    held = [
        each.low <= exact[name] <= each.high
        for run in runs
        for found, exact in ((run.metrics, true), (run.constant, true["constant"]))
        for name, each in found.items()
        if name in exact
    ]
    assert np.mean(held) >= 0.9
    widths = [run.metrics["observed"].high - run.metrics["observed"].low for run in runs if "observed" in run.metrics]
    assert len(widths) >= 17 and np.median(widths) < 1.5 * true["observed"]


def claims(rng, users):
    """Few users have any, so a subgroup's noise hides all its large errors."""
    mean = rng.gamma(4, 0.02, users)
    return Column("y", min=0, max=20), mean[:, None], rng.poisson(mean)


@pytest.mark.parametrize(("world", "users"), [(chances, 6000), (claims, 1500)])
def test_intervals_hold_in_subgroups_that_follow_the_prediction(world, users):
    def grouped(users):
        schema, rows = rows_of(world(rng, users))
        third = 3 * rows.features[:, -1].argsort().argsort() // users
        context = {"by:g": (Column("g", "category", categories=("a", "b", "c")),)}
        return attrs.evolve(schema, context=context), attrs.evolve(rows, context={"by:g": 1.0 * third})

    rng = np.random.default_rng(0)
    schema, rows = grouped(200_000)
    model, held = ModelParts(schema.target, Given(), kind=plain_kind(schema)), {}
    true = [
        exact_figures(schema, model, Outcomes.of(model, rows.take(rows.context["by:g"] == k)), positive=1)
        for k in range(3)
    ]
    for seed in range(12):
        for exact, metrics in zip(true, measured(*grouped(users), seed, by=[By("g")]).by[0].metrics, strict=False):
            for name in metrics.keys() & exact:
                held.setdefault(name, []).append(metrics[name].low <= exact[name] <= metrics[name].high)
    shares = {name: np.mean(each) for name, each in held.items() if len(each) > 30}
    assert len(shares) >= 4 and min(shares.values()) > 0.85 and np.mean([*shares.values()]) > 0.93, shares


def test_weighted_metrics_are_left_out_if_a_class_is_too_rare_to_show_its_weights():
    with pytest.warns(hedgerow.HedgerowWarning, match="weighted metrics are left out"):
        found = measured(*sampled(rare, 300, np.random.default_rng(0), weights=balanced), 0)
    assert list(found.metrics) == ["users"] and not found.bands


def test_a_kind_that_cannot_measure_itself_still_gets_its_coverage(model, monkeypatch):
    monkeypatch.delattr(Classes, "measure")
    found = model.measure(demo_table(2000, 1), privacy={"epsilon": 1.0, "noise_seed": 0}).metrics
    assert list(found) == ["users", "coverage"]
    assert found["coverage"]["value"] == pytest.approx(model.evaluate(demo_table(2000, 1))["coverage"], abs=0.02)


def test_a_noisy_log_loss_is_no_lower_than_the_brier_score_allows():
    rng = np.random.default_rng(0)
    for seed in range(20):
        found = measured(*rows_of(chances(rng, 500)), seed).metrics
        assert found["log_loss"].value >= 2.4 * found["brier"].value


def test_bands_show_where_a_model_is_off():
    bands = measured(*rows_of(chances(np.random.default_rng(0), 50_000)), 0).bands
    assert len(bands) == 10
    assert sum(band.share for band in bands) == pytest.approx(1)
    assert [band.predicted / band.observed.value for band in bands[2:]] == pytest.approx([0.8] * 8, abs=0.06)


def test_no_band_is_mere_noise():
    rng = np.random.default_rng(0)
    bands = [band for seed in range(40) for band in measured(*rows_of(rare_first(rng, 3000)), seed).bands]
    assert min(band.share for band in bands) > 0.01
    assert max(band.observed.high - band.observed.low for band in bands) < 0.9


def test_too_few_users_give_no_figures_and_a_warning():
    with pytest.warns(hedgerow.HedgerowWarning, match="too few users were evaluated"):
        assert not measured(*rows_of(chances(np.random.default_rng(0), 20)), 0).metrics


@pytest.fixture(scope="module")
def model():
    return hedgerow.build(SPEC).fit(TABLE)


def test_a_fit_measures_itself_on_a_third_part_at_no_further_cost(model, tmp_path):
    assert {release.stage for release in model.privacy.releases} == {"train", "calibrate", "evaluate"}
    assert model.privacy.epsilon == pytest.approx(2, abs=1e-4)
    assert model.metrics["users"]["value"] == pytest.approx(0.2 * len(TABLE), rel=0.1)
    exact = model.evaluate(demo_table(20_000, 1))
    for name in ("accuracy", "log_loss", "coverage", "set_size"):
        low, high = model.metrics[name]["interval"]
        assert low < exact[name] < high, name
    assert model.metrics["accuracy"]["constant"]["value"] == pytest.approx(exact["constant"]["accuracy"], abs=0.04)
    model.save(tmp_path / "model.json")
    assert hedgerow.load(tmp_path / "model.json").metrics == model.metrics


def test_a_model_that_has_learnt_its_rows_by_heart_is_measured_on_others():
    rng = np.random.default_rng(0)
    table = {"x": rng.random(1500), "z": rng.random(1500), "y": rng.integers(2, size=1500)}
    data = {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}, "z": {"min": 0, "max": 1}}}
    model = {"trees": 40, "depth": 8, "learning_rate": 1.0}
    spec = {
        "data": data,
        "privacy": {"epsilon": math.inf, "noise_seed": 0},
        "model": model,
        "evaluation": {"holdout": 0.3},
    }
    fitted = hedgerow.build(spec).fit(table)
    assert fitted.evaluate(table)["auc"] > 0.75
    assert fitted.metrics["auc"]["value"] == pytest.approx(0.5, abs=0.08)


def test_the_questions_give_the_same_answers_once_they_have_travelled(monkeypatch):
    total, registry, model = LocalStore.total, installed(), hedgerow.build(BY_REGION).fit(TABLE)

    def sent(query):
        text = json.dumps(registry.dump(query.statistic, Statistic))
        return attrs.evolve(query, statistic=registry.load(json.loads(text), Statistic))

    monkeypatch.setattr(LocalStore, "total", lambda store, queries: total(store, list(map(sent, queries))))
    assert hedgerow.build(BY_REGION).fit(TABLE).metrics == model.metrics


def test_recalibration_keeps_the_metrics_that_still_hold(model):
    kept = model.calibrate(demo_table(2000, 2), alpha=0.3).metrics
    assert kept == {name: each for name, each in model.metrics.items() if name not in ("coverage", "set_size")}


def test_a_spec_whose_metrics_could_not_be_fair_is_refused(model):
    with pytest.raises(hedgerow.HedgerowError, match="holdouts add up to 1,"):
        hedgerow.build(SPEC | {"evaluation": {"holdout": 0.8}})
    with pytest.raises(hedgerow.HedgerowError, match="cannot evaluate this one"):
        hedgerow.build(SPEC | {"conformal": None}).fit(TABLE, warm_start=model)
    assert attrs.evolve(model, evaluation=None).metrics == {}


@pytest.mark.parametrize("seed", [1017, 1028])
def test_two_clusters_of_predictions_never_share_a_band(seed):
    # With this noise, the model's two predictions lie at the near ends of their cells.
    x = np.tile(np.random.default_rng(0).random(1500), 4)
    spec = {
        "data": {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}, "job": "category"}},
        "privacy": {"epsilon": 1.7, "noise_seed": seed},
        "model": {"grower": "greedy", "trees": 2, "depth": 2},
        "conformal": {},
        "evaluation": {"holdout": 0.2},
        "decision": {"positive": 1, "recall": 0.8},
    }
    model = hedgerow.build(spec).fit({"x": x, "job": np.where(x > 0.3, "cook", "nurse"), "y": (x > 0.5) * 1})
    assert model.metrics["auc"]["value"] > 0.9
