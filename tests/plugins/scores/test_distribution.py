"""Predictive distributions, one-sided bounds, and intervals that follow the errors."""

import functools
import math

import numpy as np
import onnxruntime
import pytest
from crepes import ConformalPredictiveSystem
from scipy import stats

import hedgerow
from hedgerow import HedgerowError

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
RANGES = {"cost": [0, 4000], "count": [0, 60], "even": [0, 400], "falling": [-300, 300], "hump": [-300, 300]}


def table(kind, rows, seed):
    rng = np.random.default_rng(seed)
    a = rng.random(rows)
    y = {
        "cost": (rng.random(rows) < 0.7) * np.exp(3 + 3 * a) * rng.gamma(2, 0.5, rows),
        "count": rng.poisson(np.exp(3 * a - 1)),
        "even": 50 + 200 * a + 10 * rng.normal(size=rows),
        "hump": 200 * a - 100 + (10 + 30 * np.sin(np.pi * a)) * rng.normal(size=rows),
        "falling": 200 * a - 100 + (35 - 30 * a) * rng.normal(size=rows),
    }[kind]
    return {"a": a, "y": y}


@functools.cache
def fit(kind, epsilon=1, rows=20_000, **conformal):
    data = {"target": "y", "target_range": RANGES[kind], "features": {"a": {"min": 0, "max": 1}}}
    spec = {"data": data, "privacy": {"epsilon": epsilon, "noise_seed": 0}, "conformal": conformal}
    return hedgerow.build(spec | {"model": {"trees": 40} if epsilon == math.inf else {}}).fit(table(kind, rows, 0))


def errors(rows, seed):
    rng = np.random.default_rng(seed)
    prediction = rng.normal(size=rows)
    return prediction, prediction + rng.exponential(size=rows) - 1


def covered(ends, y):
    return (ends[:, 0] <= y) & (y <= ends[:, 1])


@pytest.mark.parametrize("epsilon", [1, math.inf])
@pytest.mark.parametrize("kind", ["cost", "even", "falling", "hump"])
def test_each_fifth_of_the_predictions_is_covered(kind, epsilon):
    model, test = fit(kind, epsilon), table(kind, 20_000, 1)
    ends, fifth = model.predict_interval(test), (5 * test["a"]).astype(int)
    rates = np.bincount(fifth, covered(ends, test["y"])) / np.bincount(fifth)
    assert rates.min() > 0.86 and rates.max() < 0.94


def test_a_fitted_interval_follows_the_skew():
    """Of exponential errors, the shortest 90% span 2.3, and those around the mean 2.6."""
    new, y = errors(5000, 1)
    ends = hedgerow.conformal("scaled", seed=0).calibrate(*errors(40_000, 0)).predict_interval(new)
    assert np.diff(ends).mean() < 2.45 and covered(ends, y).mean() > 0.885


def test_scaled_fits_itself_to_any_outputs():
    rng = np.random.default_rng(0)
    prediction = rng.uniform(-100, -1, 8000)
    scaled = hedgerow.conformal("scaled", seed=0).calibrate(prediction, prediction * rng.normal(1, 0.1, 8000))
    far, near = np.diff(scaled.predict_interval([-80, -20]))[:, 0]
    assert far / near == pytest.approx(4, rel=0.2)


def test_the_knots_and_the_shift_of_scaled_set_the_ends():
    scaled = hedgerow.conformal("scaled", knots=[0, 10], widths=[1, 3], shift=0.5).calibrate(
        np.zeros(9), np.full(9, 1.5)
    )
    assert scaled.predict_interval([5, 20]).tolist() == [[4, 8], [18.5, 24.5]]
    with pytest.raises(HedgerowError, match="knots must increase"):
        hedgerow.conformal("scaled", knots=[1, 0], widths=[1, 1])


@pytest.mark.parametrize("epsilon", [1, math.inf])
@pytest.mark.parametrize("kind", ["cost", "count", "falling"])
def test_a_default_model_gives_calibrated_distributions(kind, epsilon, tmp_path):
    fit(kind, epsilon).save(tmp_path / "model.json")
    model, test = hedgerow.load(tmp_path / "model.json"), table(kind, 20_000, 1)
    at = np.r_[-np.inf, np.quantile(test["y"], LEVELS, method="lower"), np.inf]
    chances, quantiles = model.predict_cdf(test, at), model.predict_quantile(test, LEVELS)
    assert (np.diff(chances) >= 0).all() and (np.diff(quantiles) >= 0).all()
    assert (chances[:, 0] == 0).all() and (chances[:, -1] == 1).all()
    for half in test["a"] < 0.5, test["a"] >= 0.5:
        assert chances[half].mean(axis=0) == pytest.approx((test["y"][half, None] <= at).mean(axis=0), abs=0.08)
    y = test["y"][:, None]
    assert ((y < quantiles).mean(axis=0) < np.add(LEVELS, 0.04)).all()
    assert ((y <= quantiles).mean(axis=0) > np.subtract(LEVELS, 0.04)).all()
    assert (quantiles % 1 == 0).all() == (kind == "count")
    assert np.array_equal(model.predict_quantile(test, 0.5), quantiles[:, 2])


def test_a_small_table_has_a_usable_distribution():
    model, test = fit("even", rows=700), table("even", 5000, 1)
    assert (test["y"][:, None] <= model.predict_quantile(test, LEVELS)).mean(axis=0) == pytest.approx(LEVELS, abs=0.15)


@pytest.mark.parametrize("rows", [99, 1000])
def test_percentiles_and_intervals_equal_those_of_crepes(rows):
    (prediction, y), (new, truth) = errors(rows, 0), errors(50, 1)
    ours, peer = hedgerow.conformal("signed").calibrate(prediction, y), ConformalPredictiveSystem().fit(y - prediction)
    expected = peer.predict(new, lower_percentiles=[5, 25], higher_percentiles=[50, 75, 95])
    assert ours.predict_quantile(new, LEVELS) == pytest.approx(expected)
    assert ours.predict_interval(new) == pytest.approx(expected[:, [0, -1]])
    assert ours.predict_cdf(new, 0.3) == pytest.approx(peer.predict(new, y=0.3).ravel(), abs=1.01 / rows)
    assert np.array_equal(ours.p_values(new, truth) > 0.1, covered(ours.predict_interval(new), truth))


@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_private_signed_residuals_need_no_range(unit):
    signed = hedgerow.conformal("signed", privacy={"epsilon": 1, "noise_seed": 0})
    signed, (new, y) = signed.calibrate(*np.multiply(errors(5000, 0), unit)), np.multiply(errors(20_000, 1), unit)
    assert stats.expon.cdf(signed.predict_quantile([0], LEVELS)[0] / unit + 1) == pytest.approx(LEVELS, abs=0.03)
    low, high = signed.predict_interval(new).T
    assert 0.02 < (y < low).mean() < 0.06 and 0.02 < (y > high).mean() < 0.06
    assert signed.privacy.epsilon == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("privacy", [None, {"epsilon": 2, "noise_seed": 0}])
def test_each_user_weighs_the_same_in_a_distribution(privacy):
    y, user = np.r_[np.linspace(0, 1, 2000), np.full(8000, 5.0)], np.minimum(np.arange(10_000), 2000)
    signed = hedgerow.conformal("signed", privacy=privacy).calibrate(np.zeros(10_000), y, user=user)
    assert signed.predict_quantile([0], [0.3, 0.8])[0] == pytest.approx([0.3, 0.8], abs=0.05)


@pytest.mark.parametrize("side", ["upper", "lower", "both"])
@pytest.mark.parametrize("score", [None, "signed", "normalized", "cqr"])
def test_a_side_is_covered_at_the_level_in_python_and_in_onnx(score, side, tmp_path):
    model, test = fit("falling", 2, 8000, score=score, side=side), table("falling", 5000, 1)
    ends = model.predict_interval(test)
    assert np.isinf(ends).all(axis=0).tolist() == [side == "upper", side == "lower"]
    assert 0.88 < model.evaluate(test)["coverage"] == covered(ends, test["y"]).mean() < 0.935
    model.to_onnx(tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["lower", "upper"], model.onnx_inputs(test))
    assert np.column_stack(exported) == pytest.approx(ends, abs=1e-5)


def test_a_one_sided_bound_is_the_conformal_rank():
    """Of 19 residuals, the 18th covers 18 in 20, and the 17th would not."""
    bounds = (
        hedgerow.conformal("absolute", side=side).calibrate(np.zeros(19), np.arange(19.0))
        for side in ("upper", "lower")
    )
    assert [each.predict_interval([0])[0].tolist() for each in bounds] == [[-np.inf, 17], [1, np.inf]]


def test_recalibration_keeps_or_changes_the_side():
    model, rows = fit("falling", 2, 8000, score=None, side="upper"), table("falling", 2000, 2)
    assert np.isinf(model.calibrate(rows).predict_interval(rows)[:, 0]).all()
    assert np.isfinite(model.calibrate(rows, side="both").predict_interval(rows)).all()
    with pytest.raises(HedgerowError, match="side"):
        hedgerow.conformal("aps", side="upper")


@pytest.mark.parametrize("value", [math.nan, "high", [], [[0.5]], None, True, [0.5, [0.5]]])
def test_a_bad_argument_is_refused(value):
    signed = hedgerow.conformal("signed").calibrate(*errors(50, 0))
    for method, name in (signed.predict_cdf, "at"), (signed.predict_quantile, "level"):
        with pytest.raises(HedgerowError, match=f"{name} must be a number"):
            method([0.0], value)
