"""A time to event in the rest of hedgerow."""

import math
import tomllib

import numpy as np
import onnxruntime
import pytest
import xgboost
from sklearn.model_selection import cross_val_score

import hedgerow
from hedgerow import cli
from hedgerow.audit import audit
from hedgerow.sklearn import HedgerowSurvival
from hedgerow.spec.starter import starter_spec
from hedgerow_core import HedgerowError, HedgerowWarning
from survival_samples import fit, risk, spec, table

TRAIN, TEST = table(), table(4000, seed=1)
X = TRAIN[["a", "b"]]


@pytest.fixture(scope="module")
def model():
    return fit(TRAIN, conformal={}, evaluation={"holdout": 0.25})


def test_onnx_gives_the_hazard_and_the_bound(model, tmp_path):
    model.to_onnx(tmp_path / "model.onnx")
    hazards, *ends = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, model.onnx_inputs(TEST))
    assert hazards == pytest.approx(model.predict(TEST), rel=1e-5)
    assert np.column_stack(ends) == pytest.approx(model.predict_interval(TEST), rel=1e-4)


def test_an_export_to_xgboost_is_a_cox_model_that_keeps_its_baseline(model, tmp_path):
    model.to_xgboost(tmp_path / "cox.json")
    booster = xgboost.Booster(model_file=tmp_path / "cox.json")
    matrix = xgboost.DMatrix(TEST[["a", "b", "sex"]].astype({"sex": "category"}), enable_categorical=True)
    assert "survival:cox" in booster.save_config()
    assert booster.predict(matrix) == pytest.approx(model.predict(TEST), rel=1e-5)
    assert hedgerow.from_xgboost(booster).predict_cdf(TEST, 40) == pytest.approx(model.predict_cdf(TEST, 40), rel=1e-5)


@pytest.mark.parametrize("epsilon", [2, math.inf])
def test_xgboosts_cox_model_gets_a_baseline_from_calibration(epsilon):
    theirs = xgboost.XGBRegressor(objective="survival:cox", n_estimators=30, max_depth=2, n_jobs=1)
    theirs.fit(X, TRAIN.time * (2 * TRAIN.died - 1))
    ours = hedgerow.from_xgboost(theirs, target="time", event="died")
    assert ours.predict(TEST) == pytest.approx(theirs.predict(TEST[["a", "b"]]), rel=1e-5)
    assert ours.evaluate(TEST)["concordance"] > 0.74
    with pytest.raises(HedgerowError, match="no baseline"):
        ours.predict_cdf(TEST, 40)
    adjusted = ours.calibrate(TEST, adjust="platt", privacy={"epsilon": epsilon, "noise_seed": 0})
    assert np.abs(adjusted.predict_cdf(TEST, 40) - risk(TEST, 40)).mean() < 0.05


def test_drift_tells_more_events_from_a_shorter_follow_up(model):
    assert not any(model.drift(each)["drifted"] for each in (TEST, table(4000, 2, 20), TEST[["a", "b", "sex"]]))
    sooner = model.drift(table(4000, 2, 300).assign(time=lambda frame: frame.time / 3))
    assert sooner["level"]["drifted"] and sooner["coverage"]["drifted"] and not sooner["features"]


def test_the_audit_finds_no_fault():
    result = audit(spec(data={"target_range": [0, 100]}, conformal={}, evaluation={}), runs=1, users=600)
    assert not result.faults and {"excess events", "slope", "censoring", "metrics"} <= {*result.releases}


def test_the_card_draws_the_curves(model, tmp_path):
    model.save(tmp_path / "model.json")
    cli.main(["report", str(tmp_path / "model.json"), "-o", str(tmp_path / "card.html")])
    page = (tmp_path / "card.html").read_text()
    assert "Survival by band of risk" in page and page.count("<polygon") == len(model.evaluation.curves) == 4


def test_the_estimator_takes_both_forms_of_y():
    structured = np.rec.fromarrays([TRAIN.died > 0, TRAIN.time], names=["event", "days"])
    estimator = HedgerowSurvival(1.0, alpha=0.1, noise_seed=0)
    first, second = (estimator.fit(X, y).predict_cdf(X, 40) for y in (structured, TRAIN[["died", "time"]]))
    assert np.array_equal(first, second) and np.abs(first - risk(TRAIN, 40)).mean() < 0.06
    assert 0.88 < (estimator.predict_interval(X)[:, 0] <= TRAIN.true).mean() < 0.96
    assert cross_val_score(HedgerowSurvival(math.inf, model={"use": "linear"}), X, structured, cv=2).min() > 0.74
    with pytest.raises(HedgerowError, match=r"the event .* and then the time"):
        estimator.fit(X, TRAIN[["time", "died"]])


def start(tmp_path, target="time", event=None, **columns):
    TRAIN[:600][["a", "time"]].assign(**columns).to_csv(tmp_path / "table.csv", index=False)
    started = tomllib.loads(starter_spec(hedgerow.open_table(tmp_path / "table.csv"), target, None, False, event))
    hedgerow.build(started)
    assert [*started["data"]["features"]] == ["a"]
    return started["data"].get("event")


DIED = TRAIN.died[:600]


def test_init_takes_an_event(tmp_path):
    assert start(tmp_path, event="y", y=DIED) == "y"
    assert start(tmp_path, event="y=b, c", y=np.resize([*"abc"], 600)) == {"column": "y", "is": ["b", "c"]}
    with pytest.raises(HedgerowError, match="which values"):
        start(tmp_path, event="y", y=np.resize([*"abc"], 600))
    with pytest.raises(HedgerowError, match="must be a time"):
        start(tmp_path, "a", "y", y=DIED)


@pytest.mark.parametrize(
    ("target", "columns", "event"),
    [
        ("time", {"died": DIED}, "died"),
        ("time", {"status": DIED + 1}, {"column": "status", "is": [2]}),
        ("time", {"status": np.where(DIED, "Dead", "Alive")}, {"column": "status", "is": ["Dead"]}),
        ("time", {"censored": DIED}, None),
        ("died", {"died": DIED}, None),
    ],
)
def test_init_proposes_an_event_and_keeps_it_and_the_time_out_of_the_features(tmp_path, target, columns, event):
    with pytest.warns(HedgerowWarning, match="--event"):
        assert start(tmp_path, target, **columns) == event
