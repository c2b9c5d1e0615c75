"""Sets and intervals from a spec."""

import copy
import json
import math
import pickle

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError


def table(rows, seed=0):
    """Noise that grows with `b`, and is larger at one site."""
    rng = np.random.default_rng(seed)
    a, b, site = rng.random(rows), rng.random(rows), rng.choice(["north", "south"], rows)
    value = 10 * a + (0.1 + 2 * b) * (1 + (site == "south")) * rng.normal(size=rows)
    label = np.array(["low", "middle", "high"])[np.searchsorted([5, 9], value)]
    return pd.DataFrame(
        {"a": a, "b": b, "site": site, "value": value, "label": label, "ratio": 1.0, "id": np.arange(rows) // 2}
    )


def spec(conformal, epsilon=math.inf, numeric=False, user=None, **model):
    target = (
        {"target": "value", "target_range": [-10, 20]}
        if numeric
        else {"target": "label", "classes": ["low", "middle", "high"]}
    )
    features = {"a": {"min": 0, "max": 1}, "b": {"min": 0, "max": 1}}
    return {
        "data": {**target, "features": features, "user": user},
        "privacy": {"epsilon": epsilon, "noise_seed": 0},
        "model": {"trees": 12, "depth": 3, **model},
        "conformal": conformal,
    }


TRAIN, TEST = table(12_000), table(4000, 1)
SITES = {"use": "per_group", "groups": ["north", "south"]}
CORNERS = {"use": "cluster", "reference": [[0.5, 0], [0.5, 1]]}


def fit(*arguments, **options):
    return hedgerow.build(spec(*arguments, **options)).fit(TRAIN)


@pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
@pytest.mark.parametrize(
    ("conformal", "epsilon"),
    [
        ({}, 2),
        ({"calibrator": "per_class"}, 8),
        ({"calibrator": SITES, "group": "site"}, 4),
        ({"calibrator": "per_group", "group": "site"}, 4),
        ({"calibrator": CORNERS, "embedding": ["a", "b"]}, 4),
        ({"calibrator": "class_cluster"}, math.inf),
        ({"calibrator": "weighted", "weight": "ratio"}, math.inf),
        ({"calibrator": "neighborhood", "embedding": "b"}, math.inf),
    ],
)
def test_a_model_covers_and_keeps_its_sets_when_saved(conformal, epsilon, tmp_path):
    model = fit(conformal, epsilon)
    assert 0.88 < model.evaluate(TEST)["coverage"] < 0.94
    model.save(tmp_path / "model.json")
    rows = TEST.drop(columns="label")[:200]
    for other in hedgerow.load(tmp_path / "model.json"), copy.deepcopy(model), pickle.loads(pickle.dumps(model)):
        assert (other.predict_set(rows[::-1])[::-1] == model.predict_set(rows)).all()
    prob, sets = model.predict_all(rows)
    assert (prob == model.predict_proba(rows)).all() and (sets == model.predict_set(rows)).all()


@pytest.mark.parametrize(("epsilon", "grower"), [(math.inf, None), (4, None), (8, "greedy")])
def test_scores_with_heads_follow_the_noise(epsilon, grower, tmp_path):
    plain = fit({"score": "absolute"}, epsilon, numeric=True, grower=grower).evaluate(TEST)
    for score in "normalized", "cqr":
        fit({"score": score}, epsilon, numeric=True, grower=grower).save(tmp_path / "model.json")
        model = hedgerow.load(tmp_path / "model.json")
        results, widths = model.evaluate(TEST), np.diff(model.predict_interval(TEST))[:, 0]
        assert 0.88 < results["coverage"] < 0.93 and results["interval_width"] < plain["interval_width"]
        assert widths[TEST.b > 0.7].mean() > 1.7 * widths[TEST.b < 0.3].mean()
        assert model.privacy.epsilon == pytest.approx(epsilon, abs=1e-4)


def test_heads_share_the_budget_with_validation():
    model = fit({"score": "cqr"}, 4, numeric=True, user="id", grower="greedy", validation_cohort=4000)
    assert len(model.predictor.validation) == 12 and model.privacy.epsilon <= 4
    assert {"validation", "quantile: leaves", "score counts"} <= {release.name for release in model.privacy.releases}


@pytest.mark.parametrize("epsilon", [math.inf, 8])
@pytest.mark.parametrize("level", [0.1, 0.5, 0.8])
def test_the_quantile_loss_finds_its_level(level, epsilon):
    model = fit(None, epsilon, numeric=True, loss={"use": "quantile", "level": level}, trees=40)
    below = TEST.value.to_numpy() <= model.predict(TEST)
    for part in TEST.a < 0.5, TEST.a >= 0.5:
        assert below[part].mean() == pytest.approx(level, abs=0.05)


def test_the_holdout_sets_the_share_that_calibrates():
    for holdout in 0.1, 0.5:
        scores = fit({"holdout": holdout, "calibrator": "marginal"}).calibration.thresholds.parts[0].scores
        assert len(scores) == pytest.approx(holdout * len(TRAIN), rel=0.1)


def test_a_private_model_holds_no_raw_score(tmp_path):
    fit({}, 1).save(tmp_path / "model.json")
    parts = json.loads((tmp_path / "model.json").read_text())["calibration"]["thresholds"]["parts"]
    assert [part["use"] for part in parts] == ["tail_counts"] * 3 and parts[0]["users"] % 1


def test_a_group_that_only_evaluation_reads_is_not_needed_to_predict():
    model = fit({"group": "site"}, numeric=True)
    groups = model.evaluate(TEST)["by_group"]
    assert groups["south"]["coverage"] < 0.87 < 0.93 < groups["north"]["coverage"]
    assert model.predict_interval(TEST[["a", "b"]]).shape == (4000, 2)


def test_evaluation_agrees_with_scikit_learn():
    from sklearn.metrics import roc_auc_score

    two = spec({})
    two["data"] |= {"target": "site", "classes": ["north", "south"]}
    model = hedgerow.build(two).fit(TRAIN)
    results = model.evaluate(TEST)
    assert results["auc"] == pytest.approx(roc_auc_score(TEST.site == "south", model.predict_proba(TEST)[:, 1]))
    assert results["accuracy"] == pytest.approx(np.mean(model.predict(TEST) == TEST.site))


def test_a_trained_model_can_be_calibrated_on_fresh_rows():
    model, fresh = fit(None, 2), table(5000, 2)
    with pytest.raises(HedgerowError, match="no sets"):
        model.predict_set(TEST)
    private = model.calibrate(fresh, alpha=0.2, new_users=True)
    assert private.privacy.epsilon == pytest.approx(2, abs=1e-4) and private.calibration.noisy
    assert 0.76 < private.evaluate(TEST)["coverage"] < 0.86
    exact = model.calibrate(fresh, privacy={"epsilon": math.inf}, calibrator="per_group", group="site", user="id")
    assert exact.privacy.epsilon == math.inf and model.calibration is None
    assert all(0.87 < part["coverage"] < 0.93 for part in exact.evaluate(TEST)["by_group"].values())


def test_a_private_calibration_does_not_make_open_trees_private():
    model = fit(None, numeric=True).calibrate(table(5000, 2), privacy={"epsilon": 1})
    assert model.calibration.noisy and model.privacy.epsilon == math.inf and not model.privacy.private
    with pytest.raises(HedgerowError, match="not trained to give"):
        model.calibrate(TEST, score="cqr")


def test_a_single_class_is_always_in_its_set():
    one = spec({})
    one["data"]["classes"] = ["low"]
    rows = TRAIN[TRAIN.label == "low"]
    model = hedgerow.build(one).fit(rows)
    assert model.predict_set(rows).tolist() == [[True]] * len(rows) and model.evaluate(rows)["coverage"] == 1


@pytest.mark.parametrize(
    ("conformal", "numeric", "message"),
    [
        ({"score": "cqr"}, False, "for numbers"),
        ({"score": "aps"}, True, "for classes"),
        ({"non_empty": True}, True, "non_empty"),
        ({"calibrator": "per_group"}, False, "conformal.group"),
        ({"calibrator": "per_group", "group": "label"}, False, "target"),
        ({"weight": "ratio"}, False, "does not read"),
        ({"calibrator": "weighted", "weight": "ratio"}, False, "cannot be private"),
        ({"calibrator": "cluster", "embedding": ["a"]}, False, "reference"),
    ],
)
def test_pairs_that_cannot_work_are_refused_at_build(conformal, numeric, message):
    with pytest.raises(HedgerowError, match=message):
        hedgerow.build(spec(conformal, 1, numeric))


def test_the_scale_of_the_quantile_loss_bounds_each_step():
    x = np.linspace(0, 1, 400)[:, None]
    data = {"target": "y", "target_range": [0, 10], "features": {"x": {"min": 0, "max": 1}}}

    def reach(scale):
        model = {"loss": {"use": "quantile", "scale": scale}, "trees": 1, "learning_rate": 1.0}
        fitted = hedgerow.build({"data": data, "privacy": {"epsilon": "inf"}, "model": model}).fit(x, 10 * x[:, 0])
        return np.ptp(fitted.predict(x))

    assert 0 < reach(0.1) <= 0.2 + 1e-6 < reach(1.0)
