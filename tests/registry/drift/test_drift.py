"""Drift is found where it is, and seldom where it is not."""

import json
import math

import attrs
import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.cli import main
from hedgerow.drift.baseline import Baseline
from hedgerow.drift.coverage import evidence_against
from hedgerow.drift.features import moved_features
from hedgerow_core import Column, FeatureDistribution, Rows
from hedgerow_plugins.growers.smooth.survey import _pooled

FEATURES = {"x": {"min": -5, "max": 5}, "cost": {"min": 0, "max": 1000}, "job": {"categories": ["a", "b", "rare"]}}
DATA = {"target": "y", "target_range": [-12, 12], "features": FEATURES}


def people(users, seed, copies=1, noise=1.0):
    """With `copies`, a tenth of the users have that many equal rows, and a higher x."""
    rng = np.random.default_rng(seed)
    heavy = rng.random(users) < 0.1
    x = rng.standard_normal(users) + heavy * (copies > 1)
    columns = {
        "id": np.arange(users),
        "x": x,
        "cost": rng.lognormal(2, 1, users) * (rng.random(users) < 0.3),
        "job": np.array(["a", "b", "rare"])[rng.choice(3, users, p=[0.7, 0.298, 0.002])],
        "y": x + noise * rng.standard_normal(users),
    }
    return pl.DataFrame(columns)[np.repeat(np.arange(users), np.where(heavy, copies, 1))]


def fit(seed=0, epsilon=1.0, copies=1, users=20_000, **conformal):
    spec = {
        "data": DATA | ({"user": "id"} if copies > 1 else {}),
        "privacy": {"epsilon": epsilon, "noise_seed": seed},
        "model": {"trees": 3},
        "conformal": {"score": "absolute", **conformal},
    }
    return hedgerow.build(spec).fit(people(users, 1000 + seed, copies))


@pytest.fixture(scope="module")
def model():
    return fit()


@pytest.mark.parametrize(("epsilon", "copies"), [(1.0, 1), (0.3, 20), (math.inf, 1)])
def test_fresh_rows_seldom_raise_an_alarm_however_many_they_are(epsilon, copies):
    many, alarms = people(60_000, 0, copies), []
    for seed in range(12):
        model = fit(seed, epsilon, copies, users=3000)
        tables = [many, people(3, seed, copies), *(people(500, 50 * seed + k, copies) for k in range(1, 4))]
        alarms.append([model.drift(table)["drifted"] for table in tables])
    assert np.mean(alarms) <= 0.05
    assert np.sum(alarms, axis=0)[0] <= 1


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("x", pl.col("x") + 0.5),
        ("x", pl.col("x") * 2),
        ("x", pl.when(pl.col("id") % 8 > 0).then("x")),
        ("cost", pl.col("cost") + 0.5 * pl.col("cost").std()),
        ("job", pl.when(pl.col("id") % 8 > 0).then("job").otherwise(pl.lit("new"))),
    ],
)
@pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")
def test_the_feature_that_moved_is_named(model, name, change):
    result = model.drift(people(500, 1).with_columns(change.alias(name)).drop("y"))
    assert (result["drifted"], list(result["features"]), result["coverage"]) == (True, [name], None)


def test_a_shift_is_described_by_a_share_that_can_be_checked(model):
    table = people(5000, 1).with_columns(pl.col("x") + 1)
    shift = model.drift(table)["features"]["x"]
    end = float(shift["values"].removeprefix("up to "))
    assert shift["now"] == pytest.approx((table["x"] <= end).mean(), abs=1e-3)
    assert shift["training"] == pytest.approx((people(50_000, 2)["x"] <= end).mean(), abs=0.04)


@pytest.mark.parametrize("conformal", [{}, {"calibrator": "per_group", "group": "job"}, {"confidence": 0.9}])
@pytest.mark.filterwarnings("ignore:too few calibration")
def test_labels_show_lost_coverage_that_the_features_cannot(conformal):
    model, table = fit(**conformal), people(1000, 1, noise=1.6)
    result = model.drift(table)
    assert result["drifted"] and not result["features"]
    assert result["coverage"]["now"] == pytest.approx(model.evaluate(table)["coverage"])
    assert result["coverage"]["now"] < result["coverage"]["least"] < result["coverage"]["promised"] + 0.01
    assert model.drift(table.drop("y"), table["y"]) == result
    assert not model.drift(people(1000, 1))["drifted"]


def test_a_rare_class_that_loses_its_own_promise_is_named_though_the_rest_hide_it():
    def labelled(users, seed):
        return people(users, seed).with_columns(y=(pl.col("y") > 2.2).cast(int))

    spec = {"data": {"target": "y", "classes": [0, 1], "features": FEATURES}, "model": {"trees": 6}}
    spec |= {"privacy": {"epsilon": 4.0, "noise_seed": 0}, "conformal": {"calibrator": "per_class", "non_empty": False}}
    model, table = hedgerow.build(spec).fit(labelled(40_000, 0)), labelled(20_000, 1)
    assert not model.drift(table)["drifted"]
    coverage = model.drift(table.with_columns(y=pl.col("y") | (pl.col("id") % 54 == 0).cast(int)))["coverage"]
    assert coverage["drifted"] and list(coverage["parts"]) == [1]
    assert coverage["now"] > coverage["least"]


def test_the_evidence_seldom_reaches_its_bar_however_often_it_is_looked_at():
    rng = np.random.default_rng(0)

    def alarms(rate):
        losses = 1.0 * (rng.random(2000) < rate)
        return max(evidence_against(losses[:seen] - 0.1) for seen in range(40, 2001, 40)) >= 10

    assert np.mean([alarms(0.1) for _ in range(200)]) <= 0.1
    assert all(alarms(0.15) for _ in range(10))


def test_what_cannot_be_tested_is_refused_or_said(model):
    imported = attrs.evolve(model, predictor=attrs.evolve(model.predictor, distributions=()))
    assert imported.drift(people(100, 1))["features_tested"] == 0
    with pytest.raises(hedgerow.HedgerowError, match="only its coverage can be tested"):
        imported.drift(people(100, 1).drop("y"))
    with pytest.raises(hedgerow.HedgerowError, match="no rows"):
        model.drift(people(100, 1)[:0])
    with pytest.raises(hedgerow.HedgerowError, match="no column 'id'"):
        fit(copies=2, users=3000).drift(people(100, 1).drop("id"))


def test_the_command_exits_with_one_if_the_table_has_drifted(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    people(500, 1).drop("y").write_csv("same.csv")
    people(500, 1, noise=2).with_columns(pl.col("x") + 0.5).write_csv("moved.csv")
    assert main(["drift", "model.json", "same.csv"]) == 0
    assert "Coverage was not tested" in capsys.readouterr().out
    assert main(["drift", "model.json", "moved.csv"]) == 1
    out = capsys.readouterr().out
    assert "moved: 1 of 3" in out and "no longer holds" in out
    assert main(["drift", "model.json", "moved.csv", "--json"]) == 1
    assert json.loads(capsys.readouterr().out) == model.drift("moved.csv")


def test_neither_an_error_nor_a_crash_exits_with_one(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    people(50, 1).write_csv("rows.csv")
    assert main(["drift", "model.json", "absent.csv"]) == main(["drift", "--no-such-option"]) == 2
    monkeypatch.delattr(hedgerow.Model, "drift")
    assert main(["drift", "model.json", "rows.csv"]) == 2
    assert "AttributeError" in capsys.readouterr().err


def outcomes(kind, users, seed, level=1.0):
    """A table whose mean outcome is multiplied by `level`, and its [data]."""
    rng = np.random.default_rng(seed)
    x, years = rng.uniform(-2, 2, users), rng.uniform(0.2, 1, users)
    event = 1 * (rng.random(users) < level / (1 + np.exp(2 - x)))
    y, data = {
        "event": (event, {"classes": [0, 1]}),
        "weighted": (event, {"classes": [0, 1], "sample_weight": "w"}),
        "classes": (np.where(event, 2, x > rng.normal(size=users)), {"classes": [0, 1, 2]}),
        "value": (level * (10 + x) + 3 * rng.normal(size=users), {"target_range": [-20, 40]}),
        "cost": (level * rng.lognormal(x / 2, 1), {"target_range": [0, 500]}),
        "count": (rng.poisson(level * years * np.exp(x / 2 - 1)), {"target_range": [0, 20], "exposure": "years"}),
    }[kind]
    table = pl.DataFrame({"x": x, "years": years, "w": 1.0 + 5 * event, "y": y})
    return table, {"target": "y", "features": {"x": {"min": -2, "max": 2}}, **data}


def fit_outcomes(kind, users=10_000, seed=0, epsilon=1.0, **sections):
    table, data = outcomes(kind, users, 100 + seed)
    return hedgerow.build({"data": data, "privacy": {"epsilon": epsilon, "noise_seed": seed}, **sections}).fit(table)


@pytest.mark.parametrize("kind", ["event", "weighted", "classes", "value", "cost", "count"])
@pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")
def test_a_level_that_has_halved_is_found_and_a_models_own_error_is_not(kind):
    model, many = fit_outcomes(kind, 20_000), outcomes(kind, 100_000, 1)[0]
    result = model.drift(outcomes(kind, 8000, 2, level=0.5)[0])
    assert result["drifted"] and result["level"]["drifted"]
    assert result["level"]["observed"] < result["level"]["predicted"] - result["level"]["allowed"]
    assert sum(model.drift(many[start : start + 40])["drifted"] for start in range(0, 2400, 40)) <= 3
    assert sum(fit_outcomes(kind, 2000, seed).drift(many)["drifted"] for seed in range(5)) <= 1
    assert not model.drift(many)["drifted"]


@pytest.mark.parametrize("epsilon", [1.0, math.inf])
def test_class_weights_are_no_drift_with_or_without_their_column(epsilon):
    model, table = fit_outcomes("weighted", epsilon=epsilon), outcomes("weighted", 30_000, 1)[0]
    for rows in (table, table.drop("w"), table.drop("w", "y")):
        assert not model.drift(rows)["drifted"]
        assert "x" in model.drift(rows.with_columns(pl.col("x") / 2 - 1.5))["features"]
    assert model.drift(table.drop("w"))["level"] is None


def test_a_quantile_has_no_level_and_an_empty_target_no_labels():
    table = outcomes("cost", 5000, 1)[0]
    assert fit_outcomes("cost", model={"loss": "quantile", "trees": 5}).drift(table)["level"] is None
    assert fit_outcomes("cost").drift(table.with_columns(y=None))["level"] is None


@pytest.mark.parametrize("unit", [12, 1 / 12])
def test_exposure_in_another_unit_is_found(unit):
    model, table = fit_outcomes("count"), outcomes("count", 2000, 1)[0]
    assert not model.drift(table.drop("y"))["drifted"]
    changed = table.with_columns(pl.col("years") * unit)
    assert model.drift(changed)["level"]["drifted"]
    result = model.drift(changed.drop("y"))
    assert result["drifted"] and result["exposure"]["now"] / result["exposure"]["training"] == pytest.approx(unit, 0.2)


@pytest.mark.parametrize(("declared", "filler"), [("category", "elsewhere"), ({"categories": ["a", "b"]}, "Unknown")])
@pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")
def test_empty_cells_that_became_a_label_are_found(declared, filler):
    def table(seed):
        rng = np.random.default_rng(seed)
        shops = rng.choice(
            ["a", "b", "c", None, *map(str, range(100, 500))], 6000, p=[0.3, 0.3, 0.1, 0.2, *[0.1 / 400] * 400]
        )
        return pl.DataFrame({"shop": shops.tolist(), "y": rng.integers(0, 2, 6000)})

    data = {"target": "y", "classes": [0, 1], "features": {"shop": declared}}
    model = hedgerow.build({"data": data, "privacy": {"epsilon": 1.0, "noise_seed": 0}}).fit(table(0))
    assert not model.drift(table(1))["drifted"]
    shift = model.drift(table(1).fill_null(filler))["features"]["shop"]
    assert filler in shift["values"] and shift["now"] == pytest.approx(0.2, abs=0.02)


@pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")
def test_a_category_without_any_found_label_leaves_the_others_tested():
    table, data = outcomes("value", 3000, 0)
    table, data["features"]["shop"] = table.with_columns(shop=pl.int_range(3000).cast(str)), "category"
    model = hedgerow.build({"data": data, "privacy": {"epsilon": 1.0, "noise_seed": 0}}).fit(table)
    assert list(model.drift(table.with_columns(pl.col("x") + 1))["features"]) == ["x"]


def test_half_a_deviation_is_found_with_a_few_thousand_users():
    moved = people(500, 1).with_columns(pl.col("x") + 0.5).drop("y")
    assert sum("x" in fit(seed, users=2000).drift(moved)["features"] for seed in range(10)) >= 9


def test_pooled_counts_have_the_noise_that_they_state():
    rng, column, truth = np.random.default_rng(0), Column("x", min=0, max=8), np.arange(9.0) * 100

    def pooled(spoilt=0):
        kept = None
        for starts in ([0, 4, 8], [0, 2, 4, 8], range(9)):
            counts = np.add.reduceat(truth, starts) + rng.normal(0, 5, len(starts)) + spoilt * (kept is None)
            latest = FeatureDistribution.of(column, np.float32(starts[1:-1]), counts, 5.0)
            kept = _pooled(latest, kept) if kept else latest
        return kept

    errors = np.array([np.append((each := pooled()).counts, each.missing) - truth for _ in range(1500)])
    assert np.abs(errors.mean(axis=0)).max() < 0.5
    assert np.cov(errors.T) == pytest.approx(each.covariance_with(np.eye(9)), abs=2.5)
    assert errors[:, :4].sum(axis=1).var() < 100 / 5
    assert len(pooled(spoilt=500).earlier) == 1


def test_the_most_categories_are_tested_in_little_memory(model):
    column = attrs.evolve(model.schema.features[2], categories=tuple(range(65_000)))
    trained = FeatureDistribution.of(column, np.arange(0.5, 64_999), np.append(np.full(65_000, 10.0), 0), 0.0)
    rows = Rows(np.full((200, 1), 7, np.float32), np.zeros(200), np.arange(200))
    assert moved_features([column], Baseline((trained,), 0.0), rows, 0.025)["job"]["values"] == "7"


def test_later_tables_need_no_sample_weights_to_be_tested_or_to_calibrate():
    spec = {"data": DATA | {"sample_weight": "w"}, "privacy": {"epsilon": "inf"}, "model": {"trees": 3}}
    spec["conformal"] = {"score": "absolute", "calibrator": "online"}
    model = hedgerow.build(spec).fit(people(2000, 0).with_columns(w=2.0)).calibrate(people(500, 1))
    assert model.update(people(50, 2)).drift(people(500, 3, noise=3))["coverage"]["drifted"]
    assert "sample_weight" in model.schema.context
