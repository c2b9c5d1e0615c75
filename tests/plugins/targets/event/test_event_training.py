import math

import numpy as np
import pytest

import hedgerow
from hedgerow_core import HedgerowError, HedgerowWarning
from survival_samples import FEATURES, fit, risk, spec, table

TRAIN, TEST = table(), table(seed=1)
QUICK = {"trees": 30, "depth": 2}


@pytest.fixture(scope="module")
def model():
    return fit(TRAIN)


@pytest.mark.parametrize(
    ("epsilon", "learner"),
    [
        (1, {}),
        (1, {"grower": "greedy"}),
        (1, {"grower": "random"}),
        (1, {"use": "hybrid"}),
        (1, {"use": "linear"}),
        (math.inf, QUICK),
        (math.inf, {"use": "linear"}),
    ],
)
def test_every_learner_finds_the_true_risks(epsilon, learner):
    fitted = fit(TRAIN, epsilon, model=learner)
    for at in (15, 40, 90):
        predicted, true = fitted.predict_cdf(TEST, at), risk(TEST, at)
        assert predicted.mean() == pytest.approx(true.mean(), rel=0.15)
        assert np.abs(predicted - true).mean() < 0.07
    assert 0.85 < fitted.evaluate(TEST)["calibration_slope"] < 1.2


def test_quantiles_invert_risks_and_nothing_is_claimed_past_the_follow_up(model):
    medians, end = model.predict_quantile(TEST[:200], 0.5), model.predictor.baseline.end
    reached = np.isfinite(medians)
    assert 0 < reached.sum() < 200 and TRAIN.time.quantile(0.95) < end < 1.3 * TRAIN.time.max()
    assert np.diag(model.predict_cdf(TEST[:200][reached], medians[reached])) == pytest.approx(0.5)
    assert (model.predict_cdf(TEST[:200][~reached], end) < 0.5).all()
    assert not model.predict_cdf(TEST[:5], [-1, 0]).any()
    with pytest.raises(HedgerowError, match="followed beyond"):
        model.predict_cdf(TEST, 1.01 * end)


def test_a_saved_model_predicts_and_explains_the_same(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = hedgerow.load(tmp_path / "model.json")
    assert np.array_equal(loaded.predict_cdf(TEST, [10, 50]), model.predict_cdf(TEST, [10, 50]))
    assert model.predictor.slope != 1
    assert loaded.explain(TEST[:50]).sum(axis=1) == pytest.approx(np.log(model.predict(TEST[:50])))


@pytest.mark.parametrize("epsilon", [1, math.inf])
@pytest.mark.parametrize(("tick", "first"), [(1, 1), (1, 0), (0.5, 1), (30, 1)])
def test_risks_are_right_at_heavily_tied_times_and_at_zero(epsilon, tick, first):
    tied = TRAIN.assign(time=tick * (TRAIN.time // 40 + first))
    figures = fit(tied, epsilon, model={"use": "linear"}).evaluate(tied, at=tick * first)
    assert figures["predicted"] == pytest.approx(figures["observed"], rel=0.1)


@pytest.mark.parametrize("data", [{}, {"target_range": [0, 30]}, {"target_range": [0, 1e6]}])
def test_a_study_that_ends_at_once_has_a_risk_at_its_end(data):
    ended = TRAIN.assign(time=TRAIN.time.clip(upper=30), died=TRAIN.died * (TRAIN.time <= 30))
    fitted = fit(ended, data=data)
    assert fitted.predict_cdf(TEST, 30).mean() == pytest.approx(risk(TEST, 30).mean(), rel=0.1)
    assert fitted.predictor.baseline.end < 45


def test_a_time_beyond_the_declared_range_is_censored_there():
    fitted = fit(TRAIN, data={"target_range": [0, 40]})
    assert fitted.predict_cdf(TEST, 40).mean() == pytest.approx(risk(TEST, 40).mean(), rel=0.1)


@pytest.mark.parametrize("epsilon", [2, math.inf])
def test_weights_undo_a_sample_of_the_censored(epsilon):
    sample = TRAIN[(TRAIN.died == 1) | (TRAIN.index % 3 == 0)].assign(weight=lambda frame: 3 - 2 * frame.died)
    weighted, plain = (
        fit(sample, epsilon, data, model={"use": "linear"}) for data in ({"sample_weight": "weight"}, {})
    )
    assert weighted.predict_cdf(TEST, 40).mean() == pytest.approx(risk(TEST, 40).mean(), rel=0.1)
    assert plain.predict_cdf(TEST, 40).mean() > 1.2 * risk(TEST, 40).mean()


def test_users_with_several_rows_and_a_monotone_feature():
    features = FEATURES | {"b": FEATURES["b"] | {"monotone": "decreasing"}}
    fitted = fit(TRAIN.assign(id=TRAIN.index // 3), 2, {"user": "id", "features": features})
    assert fitted.predict_cdf(TEST, 40).mean() == pytest.approx(risk(TEST, 40).mean(), rel=0.1)
    steps = np.diff(fitted.predict({"a": np.zeros(200), "b": np.linspace(-3, 3, 200), "sex": ["F"] * 200}))
    assert steps.max() <= 0 < -steps.min()


def test_listed_labels_are_the_events():
    status = np.where(TRAIN.died, np.where(TRAIN.index % 2, "dead", "transplant"), "alive")
    event = {"event": {"column": "status", "is": ["dead", "transplant"]}}
    listed, flag = (fit(TRAIN.assign(status=status), math.inf, data, model={"use": "linear"}) for data in (event, {}))
    assert listed.predict_cdf(TEST, 40) == pytest.approx(flag.predict_cdf(TEST, 40))
    with pytest.warns(HedgerowWarning, match="count as censored"):
        assert flag.evaluate(TEST.assign(died=np.where(TEST.died, 1, TEST.index % 2 * 2))) == flag.evaluate(TEST)


@pytest.mark.parametrize("epsilon", [1, math.inf])
def test_adjusting_refits_the_baseline_and_the_slope(epsilon):
    later = TEST.assign(time=TEST.time / 2, a=TEST.a * 1.5, b=TEST.b * 1.5)
    wide = {"features": FEATURES | {name: {"min": -5, "max": 5} for name in "ab"}}
    before = fit(TRAIN, epsilon, wide, model={"use": "linear"}, conformal={})
    after = before.calibrate(later, adjust="platt", new_users=True)
    assert before.evaluate(later)["calibration_slope"] < 0.75 < 0.85 < after.evaluate(later)["calibration_slope"] < 1.15
    assert after.predict_cdf(later, 20).mean() == pytest.approx(risk(TEST, 40).mean(), rel=0.12)
    assert after.coefficients["a"]["value"] == pytest.approx(0.6, abs=0.1)


def test_a_warm_start_goes_on_from_the_earlier_trees(model):
    warm = hedgerow.build(spec()).fit(TEST, warm_start=model, new_users=True)
    assert len(warm.predictor.forest.trees) > len(model.predictor.forest.trees)
    assert np.abs(warm.predict_cdf(TRAIN, 40) - risk(TRAIN, 40)).mean() < 0.05


@pytest.mark.parametrize(
    ("columns", "epsilon", "message"),
    [
        ({"died": 0}, 1, "too few events"),
        ({"died": 0}, math.inf, "no events"),
        ({"died": TRAIN.died + 1}, 1, "holds 1 and 2"),
        ({"died": TRAIN.died.where(TRAIN.index != 7)}, 1, "row 8: the event is missing"),
        ({"time": TRAIN.time - 1}, 1, "not negative"),
        ({"time": 0}, math.inf, "nobody was followed"),
    ],
)
def test_a_table_that_cannot_be_fitted_is_refused(columns, epsilon, message):
    with pytest.raises(HedgerowError, match=message):
        fit(TRAIN.assign(**columns), epsilon, {"target_range": [0, 1000]})


@pytest.mark.parametrize(
    ("data", "learner", "message"),
    [
        ({"target_range": [-5, 5]}, {}, "runs from 0"),
        ({"classes": [0, 1]}, {}, "no classes"),
        ({"event": {"column": "died", "is": []}}, {}, "at least one"),
        ({"event": "a"}, {}, "cannot also be a feature"),
        ({}, {"loss": "squared"}, "poisson"),
    ],
)
def test_a_spec_that_cannot_work_is_refused(data, learner, message):
    with pytest.raises(HedgerowError, match=message):
        fit(TRAIN, 1, data, model=learner)
