"""Grids, held-out users, and the budget of many runs."""

import math
import sys
from types import SimpleNamespace

import attrs
import numpy as np
import polars as pl
import pytest
from scipy.stats import norm

import hedgerow
from hedgerow.cli import main
from hedgerow.demo import SPEC_TEXT, demo_spec, demo_table
from hedgerow.fit.pipeline import Pipeline
from hedgerow.sweep import sweep
from hedgerow_core import hookimpl
from hedgerow_plugins.mechanisms.gaussian import Gaussian

TABLE = demo_table(3000)
SPEC = demo_spec() | {"model": {"grower": "greedy", "trees": 4, "depth": 2}}
SEEDED = SPEC | {"privacy": {"epsilon": 4.0, "noise_seed": 0}}
OFF = SPEC | {"privacy": {"epsilon": math.inf, "noise_seed": 0}}

pytestmark = pytest.mark.filterwarnings("ignore:too few calibration")


@pytest.fixture
def fits(monkeypatch):
    """The table and the model of each fit."""
    made, fit = [], Pipeline.fit
    monkeypatch.setattr(Pipeline, "fit", lambda self, table: made.append((table, fit(self, table))) or made[-1][1])
    return made


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.toml").write_text(SPEC_TEXT + '[model]\ngrower = "greedy"\ntrees = 3\n')
    TABLE.write_csv("data.csv")
    return tmp_path


def test_every_setting_is_run_and_summarised():
    results = sweep(OFF, TABLE, {"model.depth": [1, 4], "conformal.alpha": [0.05, 0.2]}, repeats=2)
    table = results.table()
    assert table[:, :3].rows() == [("1", "0.05", 2), ("1", "0.2", 2), ("4", "0.05", 2), ("4", "0.2", 2)]
    assert table["accuracy"][2] > table["accuracy"][0] + 0.02
    assert table["coverage"].to_list() == pytest.approx([0.95, 0.8] * 2, abs=0.06)
    assert results.text().splitlines()[1].split()[:4] == ["1", "0.05", "2", f"{table['accuracy'][0]:.4f}"]
    repeats = [run.scores["accuracy"] for run in results.runs[:2]]
    assert (table["accuracy"][0], table["accuracy_sd"][0]) == pytest.approx((np.mean(repeats), np.std(repeats, ddof=1)))


def test_keys_reach_into_plugins_that_are_given_by_name_and_into_quoted_names(fits):
    spec = SEEDED | {"data": SPEC["data"] | {"features": {"a.b": {"min": 0, "max": 90}}}}
    grid = {"model.questions.count": [3], "model.questions": ["uniform"], 'data.features."a.b".max': [50]}
    sweep(spec, TABLE.rename({"age": "a.b"}), grid)
    assert fits[0][1].spec["model"]["questions"] == {"use": "uniform", "count": 3}
    assert fits[0][1].schema.features[0].max == 50
    assert spec["data"]["features"]["a.b"]["max"] == 90


def test_scores_come_from_whole_users_who_took_no_part_in_the_fit(fits):
    table, spec = TABLE.with_columns(pl.col("customer") % 1000), OFF | {"data": SPEC["data"] | {"user": "customer"}}
    results = sweep(spec, table, {"model.depth": [2, 3]}, repeats=2, test_share=0.4)
    trained = [set(frame.columns["customer"]) for frame, _ in fits]
    assert trained[0] == trained[2] != trained[1] == trained[3]
    assert len(fits[0][0]) == 3 * len(trained[0]) == pytest.approx(1800, abs=150)
    figures = fits[0][1].evaluate(table.filter(~pl.col("customer").is_in(trained[0])))
    assert results.runs[0].scores == {key: figures[key] for key in ("accuracy", "log_loss", "coverage", "set_size")} | {
        "worst_class_coverage": min(part["coverage"] for part in figures["by_class"].values())
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"grid": {"model.depth": [2, 0]}}, "with model.depth = 0: model.depth"),
        ({"grid": {"model.dept": [2]}}, "did you mean 'depth'"),
        ({"grid": {"conformal.score": ["aps", "absolute"]}}, "this score is for numbers"),
        ({"grid": {"data.user": ["customer", "nobody"]}}, "nobody"),
        ({"grid": {"model.depth": 2}}, "a list of values"),
        ({"grid": {"model.depth": []}}, "at least one value"),
        ({"grid": {"model.depth": [2, 2]}}, "only once"),
        ({"grid": {"seed": range(200), "model.trees": range(1, 200)}}, "the limit is 10,000"),
        ({"grid": {}, "repeats": 0}, "at least 1"),
        ({"grid": {}, "test_share": 1}, "between 0 and 1"),
    ],
)
def test_a_fault_anywhere_stops_the_sweep_before_any_run(fits, arguments, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        sweep(SPEC, TABLE, **arguments)
    assert not fits


def test_the_total_is_what_an_outsider_computes_from_the_releases():
    results = sweep(SPEC, TABLE, {"privacy.epsilon": [0.5, 2.0]}, repeats=2)
    releases = [each for run in results.runs for each in run.privacy.releases if each.stage == "train"]
    mu, epsilon = math.sqrt(sum(each.count / each.noise_multiplier**2 for each in releases)), results.spent.epsilon
    delta = norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)
    assert delta == pytest.approx(results.spent.delta, rel=1e-3) == pytest.approx(1e-5, rel=1e-3)
    assert results.spent.private
    assert f"4 runs spent epsilon {epsilon:.4g} at delta 1e-05. The scores are exact" in results.statement()


def test_settings_that_differ_only_in_calibration_train_once_and_still_pay(fits):
    grid = {"conformal.score": ["aps", "threshold"], "model.depth": [2, 3], "conformal.alpha": [0.1, 0.3]}
    results = sweep(SPEC | {"data": SPEC["data"] | {"features": {"age": "number", "plan": "category"}}}, TABLE, grid)
    assert len({id(model.predictor) for _, model in fits}) == sum(run.trained for run in results.runs) == 2
    assert len({repr(model.schema) for _, model in fits[:4]}) == 1
    assert [run.setting["model.depth"] for run in results.runs] == ["2", "2", "3", "3"] * 2
    assert {release.stage for release in results.runs[1].privacy.releases} == {"calibrate"}
    assert results.spent.epsilon > 3
    assert "6 of them reused trees" in results.statement()


def test_a_shared_model_is_calibrated_on_the_users_that_it_never_saw():
    noise = TABLE.with_columns(pl.col("outcome").shuffle(0))
    by_heart = {"privacy": {"epsilon": math.inf}, "model": {"trees": 15, "depth": 8, "learning_rate": 1.0}}
    runs = sweep(SPEC | by_heart, noise, {"conformal.non_empty": [False, True], "conformal.score": ["threshold"]}).runs
    assert runs[1].scores["coverage"] == pytest.approx(runs[0].scores["coverage"], abs=0.01)


def test_settings_that_need_other_users_or_other_predictions_train_anew():
    assert all(run.trained for run in sweep(OFF, TABLE, {"conformal.holdout": [0.2, 0.4]}).runs)
    data = {"target": "age", "target_range": [18, 90], "features": {"bill": SPEC["data"]["features"]["bill"]}}
    assert all(run.trained for run in sweep(OFF | {"data": data}, TABLE, {"conformal.score": ["absolute", "cqr"]}).runs)


def test_a_ledger_that_cannot_pay_for_every_run_pays_for_none(fits, tmp_path):
    spec = SPEC | {"privacy": {"epsilon": 1.0, "ledger": {"file": str(tmp_path / "people.ledger"), "epsilon": 1.6}}}
    with pytest.raises(hedgerow.HedgerowError, match="3 of these 3 runs"):
        sweep(spec, TABLE, {"conformal.alpha": [0.1, 0.2, 0.3]})
    assert not fits
    assert not any(run.error for run in sweep(spec, TABLE, {"conformal.alpha": [0.1, 0.2]}).runs)
    with pytest.raises(hedgerow.HedgerowError, match="ledger"):
        hedgerow.build(spec).fit(TABLE)


def test_a_legend_names_each_setting_in_words_and_fits_the_figure():
    grid = {"conformal.alpha": [0.1], "conformal.score": ["aps", {"use": "raps", "penalty": 0.1}]}
    figure = sweep(OFF, TABLE, grid | {"conformal.calibrator": ["marginal", "per_class"]}).plot()
    legend = figure.legends[0]
    assert legend.texts[3].get_text() == "score: raps (penalty 0.1), calibrator: per_class"
    assert len({(line.get_color(), line.get_marker()) for line in legend.legend_handles}) == 4
    figure.draw_without_rendering()
    assert 0 <= legend.get_window_extent().x0 < legend.get_window_extent().x1 <= figure.bbox.x1


def test_the_delta_that_finding_labels_sets_aside_adds_up():
    results = sweep(SEEDED, TABLE, {"data.features.plan": ["category"]}, repeats=3)
    aside = results.runs[0].privacy.jobs[0].aside
    assert aside > 0
    assert sum(job.aside for job in results.spent.jobs) == pytest.approx(3 * aside)
    assert "noise_seed" in results.statement()


def test_runs_under_different_mechanisms_add_their_epsilons():
    other = attrs.frozen(type("Other", (Gaussian,), {}))
    registry = hedgerow.Registry({"other": SimpleNamespace(hedgerow_mechanisms=hookimpl(lambda: {"other": other}))})
    spent = sweep(SEEDED, TABLE, {"privacy.mechanism": ["gaussian", "other"]}, registry=registry).spent
    assert (spent.epsilon, spent.delta) == pytest.approx((8, 2e-5), rel=1e-4)


def test_one_run_without_privacy_makes_the_total_unbounded():
    results = sweep(SPEC, TABLE, {"privacy.epsilon": [1, math.inf]})
    assert results.spent.epsilon == math.inf
    assert "unbounded" in results.statement()


def test_a_run_that_fails_is_charged_in_full_and_keeps_the_others_results():
    data = {"target": "outcome", "target_type": "category", "features": SPEC["data"]["features"]}
    with pytest.warns(hedgerow.HedgerowWarning, match="privacy.epsilon = 0.001 failed"):
        results = sweep(SEEDED | {"data": data}, TABLE, {"privacy.epsilon": [0.001, 4.0]})
    assert results.table()["runs"].to_list() == [0, 1]
    assert (results.spent.epsilon, results.spent.delta) == pytest.approx((4.000001, 1e-5), rel=1e-7)


def test_the_plot_draws_the_table_and_keeps_labels_as_text(tmp_path):
    table = TABLE.with_columns(pl.col("customer").alias(name) for name in ("$\\bad{$", "_<b>"))
    results = sweep(OFF, table, {"model.depth": [1, 3], "data.user": ["$\\bad{$", "_<b>"]})
    figure = results.plot(tmp_path / "plot.svg")
    assert [axes.get_title() for axes in figure.axes] == [
        "accuracy",
        "log_loss",
        "coverage",
        "worst_class_coverage",
        "set_size",
    ]
    assert list(figure.axes[0].lines[0].get_ydata()) == results.table()["accuracy"][::2].to_list()
    assert [text.get_text() for text in figure.legends[0].texts] == ["$\\bad{$", "_<b>"]
    assert "<b>" not in (tmp_path / "plot.svg").read_text()


def test_the_command_prints_the_table_and_says_the_total(folder, capfd):
    settings = ["--set", "model.clip=0.5,{use: decay, base: 1}", "--set", "conformal.score=threshold,aps"]
    assert main(["sweep", "spec.toml", "data.csv", *settings, "--plot", "plot.png"]) == 0
    out, err = capfd.readouterr()
    assert pl.read_csv(out.encode())["conformal.score"].to_list() == ["threshold", "aps"] * 2
    assert "4 runs spent epsilon 2.1" in err
    assert (folder / "plot.png").read_bytes().startswith(b"\x89PNG")
    assert main(["sweep", "spec.toml", "data.csv", "--repeats", "2", "-o", "table.csv"]) == 0
    assert pl.read_csv("table.csv")["runs"].to_list() == [2]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "model.depth"], "expected a key and its values"),
        (["--set", "model.depth={2"], "cannot read the values"),
        (["--set", 'model.clip={use = "decay"}'], "with colons"),
        (["--set", "seed=1", "--set", "seed=2"], "given twice"),
        (["--plot", "plot.txt"], "name a .png"),
        (["-o", "table.xlsx"], "name a .csv"),
        (["-o", "data.csv"], "also an input"),
    ],
)
def test_the_command_refuses_bad_arguments_before_any_run(folder, fits, capsys, arguments, message):
    assert main(["sweep", "spec.toml", "data.csv", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not fits


def test_a_plot_without_its_extra_says_what_to_install_before_any_run(folder, fits, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["sweep", "spec.toml", "data.csv", "--plot", "plot.png"]) == 1
    assert "pip install 'hedgerow[plots]'" in capsys.readouterr().err
    assert not fits
