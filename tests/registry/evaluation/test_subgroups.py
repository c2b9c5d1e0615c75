"""Figures by category and band, exact and private, and the worst-covered slice."""

import json
import math

import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.cli import main

SPEC = {
    "data": {
        "target": "y",
        "classes": ["no", "yes"],
        "features": {"age": {"min": 0, "max": 100, "integer": True}, "ward": {"categories": ["a", "b"]}},
    },
    "privacy": {"epsilon": 2.0, "noise_seed": 0},
    "model": {"trees": 8},
    "conformal": {"calibrator": "marginal"},
}


def patients(count, seed=0):
    """Age predicts the outcome for one sex only, and neither sex nor income is a feature."""
    rng = np.random.default_rng(seed)
    age, sex = rng.integers(100, size=count), rng.choice(["F", "M"], count, p=[0.7, 0.3])
    y = np.where(rng.random(count) < np.where(sex == "F", (age / 100) ** 3, 0.4), "yes", "no")
    ward, income = rng.choice(["a", "b"], count), rng.uniform(0, 1000, count)
    return pl.DataFrame({"age": age, "ward": ward, "sex": sex, "income": income, "y": y})


TRAIN, TEST = patients(20_000), patients(4000, 1)


@pytest.fixture(scope="module")
def model():
    sections = {"evaluation": {"by": ["sex", {"age": [40, 65]}]}, "decision": {"positive": "yes", "recall": 0.8}}
    return hedgerow.build(SPEC | sections).fit(TRAIN)


def test_a_group_has_the_figures_that_its_rows_have_alone(model):
    found = model.evaluate(TEST, by=["sex", "ward", {"age": [40, 65]}])["by"]
    assert found["sex"]["F"] == model.evaluate(TEST.filter(sex="F"))
    assert found["ward"]["b"] == model.evaluate(TEST.filter(ward="b"))
    assert found["age"]["40 to under 65"] == model.evaluate(TEST.filter(pl.col("age").is_between(40, 64)))
    assert found["sex"]["M"]["flagged"] == pytest.approx(model.decide(TEST.filter(sex="M")).mean())


def test_numbers_are_cut_into_bands_and_no_row_is_lost(model):
    table = TEST.with_columns(income=pl.when(pl.col("ward") == "a").then("income"))
    table = table.with_columns(day=pl.col("age").cast(pl.Date))
    found = model.evaluate(table, by=["age", "income", "day"])["by"]
    assert [len(groups) for groups in found.values()] == [4, 5, 4] and "under 1970-01-2" in next(iter(found["day"]))
    assert found["income"]["(missing)"]["rows"] == len(table.filter(ward="b"))
    assert all(sum(group["rows"] for group in groups.values()) == len(table) for groups in found.values())


def test_groups_of_one_row_and_of_one_class_have_what_can_be_said(model):
    groups = model.evaluate(TEST[:5].with_columns(name=pl.Series(list("vwxyz"))), by="name")["by"]["name"]
    assert len(groups) == 5 and all(each["positive"] == "yes" and "auc" not in each for each in groups.values())
    assert "NaN" not in json.dumps(groups)


def test_a_list_that_cannot_be_followed_is_refused(model):
    for by, message in (["sxe"], "sxe"), (["sex", "sex"], "each column once"), (["id"], "4,000 groups"):
        with pytest.raises(hedgerow.HedgerowError, match=message):
            model.evaluate(TEST.with_columns(id=pl.format("n{}", "income")), by=by)
    with pytest.raises(hedgerow.HedgerowError, match="cannot be read off the rows"):
        model.measure(TEST, by=["income"])


def test_a_fit_says_so_if_a_column_of_numbers_needs_its_bands_declared():
    with pytest.warns(hedgerow.HedgerowWarning, match="no group of 'income' has enough users"):
        hedgerow.build(SPEC | {"evaluation": {"by": ["income"]}}).fit(TEST)


def test_a_fit_measures_its_subgroups_within_its_budget(model, tmp_path):
    exact = model.evaluate(patients(50_000, 2), by=["sex", {"age": [40, 65]}])["by"]
    held = [
        each["interval"][0] <= exact[column][label][name] <= each["interval"][1]
        for column, groups in model.metrics["by"].items()
        for label, metrics in groups.items()
        for name, each in metrics.items()
        if name in exact[column][label]
    ]
    assert len(held) > 50 and np.mean(held) > 0.9
    women, men = model.metrics["by"]["sex"].values()
    assert women["auc"]["interval"][0] > men["auc"]["interval"][1]
    assert model.privacy.epsilon == pytest.approx(2, abs=1e-4)
    model.save(tmp_path / "model.json")
    assert hedgerow.load(tmp_path / "model.json").metrics == model.metrics


def test_later_tables_need_the_column_only_to_be_measured_by_it(model):
    assert "by" not in model.evaluate(TEST.drop("sex"))
    assert list(model.measure(TEST).metrics["by"]["sex"]) == ["F", "M"]
    assert "by" not in model.measure(TEST.drop("sex"), by=[]).metrics
    women = model.calibrate(TEST.drop("sex")).metrics["by"]["sex"]["F"]
    assert "auc" in women and "coverage" not in women


def test_the_worst_slice_is_found_and_chance_is_not_taken_for_one():
    rng = np.random.default_rng(0)
    features = {f"x{k}": {"min": 0, "max": 1} for k in range(10)}

    def table(count):
        return pl.DataFrame({name: rng.random(count) for name in (*features, "y")})

    data = {"target": "y", "target_range": [-9, 9], "features": features}
    spec = {"data": data, "privacy": {"epsilon": math.inf, "noise_seed": 0}, "model": {"trees": 1, "depth": 1}}
    model = hedgerow.build(spec | {"conformal": {"score": "absolute"}}).fit(table(5000))
    found = [model.evaluate(table(1000)) for _ in range(20)]
    assert sum(each["worst_slice"]["coverage_interval"][1] < each["coverage"] for each in found) <= 1
    moved = table(60_000).with_columns(y=pl.col("y") + 0.3 * (pl.col("x7") > 0.8))
    worst = model.evaluate(moved)["worst_slice"]
    inside = moved.filter(pl.col("x7") >= float(worst["slice"].removesuffix(" and over")))
    assert (worst["feature"], worst["rows"]) == ("x7", len(inside)) and worst["coverage"] < 0.7
    assert worst["coverage"] == pytest.approx(model.evaluate(inside)["coverage"])


def test_the_command_prints_each_group(model, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model.save("model.json")
    TEST.write_csv("test.csv")
    command = ["evaluate", "model.json", "test.csv", "--by", "sex", "--by", "age=50"]
    assert main([*command, "--json"]) == 0
    auc = json.loads(capsys.readouterr().out)["by"]["age"]["under 50"]["auc"]
    assert auc == pytest.approx(model.evaluate(TEST.filter(pl.col("age") < 50))["auc"])
    assert main(command) == 0
    assert f"auc under 50 {auc:.4g}" in " ".join(capsys.readouterr().out.split())
    assert main([*command, "--epsilon", "1"]) == 0
    assert "50 and over" in capsys.readouterr().out
    assert main([*command, "--at", "5"]) and "time to event" in capsys.readouterr().err
