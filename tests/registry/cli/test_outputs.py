"""The options of `predict` and `calibrate` that choose a model's outputs."""

import io
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow import cli
from hedgerow.ledger import Ledger

FEATURES = {"x": {"min": 0, "max": 1}, "sex": {"categories": ["F", "M"]}}
NUMBER = {"target": "y", "target_range": [-30, 30], "features": FEATURES}
EVENT = {"target": "days", "event": "died", "target_range": [0, 10], "features": FEATURES}


def table(seed, shift=0.0, rows=4000):
    rng = np.random.default_rng(seed)
    x, male = rng.random(rows), rng.random(rows) < 0.3
    time, end = rng.exponential(5 * np.exp(-x)), rng.uniform(0, 10, rows)
    y = 4 * x + shift + rng.normal(size=rows) * (1 + 3 * male)
    return pl.DataFrame(
        {"x": x, "sex": np.where(male, "M", "F"), "y": y, "days": np.fmin(time, end), "died": time < end}
    )


def fit(data, privacy=None):
    spec = {"data": data, "privacy": privacy or {"epsilon": "inf"}, "model": "linear"}
    return hedgerow.build(spec | {"conformal": {"score": "absolute"} if data is NUMBER else {}}).fit(table(0))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table(1).write_csv("new.csv")
    fit(NUMBER).save("model.json")

    def run(line, status=0):
        assert cli.main(line.split()) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


@pytest.mark.parametrize("data", [NUMBER, EVENT])
def test_predict_adds_a_column_for_each_value_and_level(run, data):
    (model := fit(data)).save("model.json")
    written = pl.read_csv(io.StringIO(run("predict model.json new.csv --at 2 --at 0.5 --quantile 0.25")))
    assert np.allclose(written["cdf_2", "cdf_0.5"], model.predict_cdf(table(1), [2, 0.5]))
    assert np.allclose(written["quantile_0.25"], model.predict_quantile(table(1), 0.25))


def test_predict_takes_a_negative_value_and_refuses_a_bad_level(run):
    assert "cdf_-1" in run("predict model.json new.csv --at -1")
    assert "level" in run("predict model.json new.csv --quantile 95 -o out.csv", 1) and not Path("out.csv").exists()


def test_calibrate_covers_within_groups_and_bounds_one_side(run):
    def men(path):
        return hedgerow.load(path).evaluate(table(2).filter(sex="M"))["coverage"]

    run("calibrate model.json new.csv --within sex --within x=0.5 -o within.json")
    assert men("model.json") < 0.8 < 0.87 < men("within.json")
    run("calibrate model.json new.csv --side upper -o upper.json")
    assert (hedgerow.load("upper.json").predict_interval(table(2))[:, 0] <= -30).all()


def test_calibrate_adjusts_the_predictions(run):
    table(1, shift=3).write_csv("moved.csv")
    run("calibrate model.json moved.csv --adjust platt -o adjusted.json")
    before, after = (hedgerow.load(path).predict(table(2)).mean() for path in ("model.json", "adjusted.json"))
    assert after - before == pytest.approx(3, abs=0.3)


def test_a_private_risk_is_measured_at_a_time_which_is_checked_first(tmp_path):
    model = fit(EVENT, {"epsilon": 4.0, "noise_seed": 0, "ledger": {"file": str(tmp_path / "ledger"), "epsilon": 20}})
    with pytest.raises(hedgerow.HedgerowError, match="no risk at 500"):
        model.measure(table(1), at=500)
    with Ledger.open(tmp_path / "ledger") as ledger:
        assert len(ledger.entries) == 1
    early, late = (model.measure(table(1), at=at, privacy={"noise_seed": 1}).metrics["observed"] for at in (1, 4))
    assert early["value"] + 0.3 < late["value"]
