"""Intervals that follow the prediction, and stay within the target's range."""

import math

import numpy as np
import pytest

import hedgerow
from hedgerow import HedgerowWarning
from hedgerow_core.privacy.noise import Curator


def table(rows, seed, skewed=True, unit=1.0):
    rng = np.random.default_rng(seed)
    a = rng.random(rows)
    y = np.exp(3 + 3 * a) * rng.gamma(2, 0.5, rows) if skewed else 50 + 200 * a + 10 * rng.normal(size=rows)
    return {"a": a, "y": y * unit}


def fit(rows, high=4000, epsilon=2, seed=0, **conformal):
    data = {"target": "y", "target_range": [0, high], "features": {"a": {"min": 0, "max": 1}}}
    spec = {"data": data, "privacy": {"epsilon": epsilon, "noise_seed": seed}, "conformal": conformal}
    return hedgerow.build(spec | {"model": {"trees": 12} if epsilon == math.inf else {}}).fit(rows)


@pytest.mark.parametrize("epsilon", [2, math.inf])
def test_widths_follow_a_skewed_prediction_and_are_no_wider(epsilon):
    train, test = table(10_000, 0), table(5000, 1)
    model, plain = (fit(train, epsilon=epsilon, holdout=0.2, score=score) for score in (None, "absolute"))
    ends, figures = model.predict_interval(test), model.evaluate(test)
    widths = np.diff(ends)[:, 0]
    assert widths[test["a"] > 0.9].mean() > 3 * widths[test["a"] < 0.1].mean()
    assert 0.88 < figures["coverage"] < 0.93 and figures["interval_width"] < plain.evaluate(test)["interval_width"]
    assert ends.min() >= 0 and plain.predict_interval(test).min() == 0
    assert model.privacy.epsilon == pytest.approx(epsilon, abs=1e-4)


def test_the_options_of_scaled_set_the_widths():
    def widths(**options):
        predictor = hedgerow.conformal("scaled", **options).calibrate(np.zeros(9), np.ones(9))
        return predictor.predict_interval([0, 3])[:, 1] - [0, 3]

    assert widths(power=0.5) == pytest.approx([1, 2])
    assert widths(power=1, floor=3) == pytest.approx([1, 2])
    assert widths(power=1, origin=1) == pytest.approx([1, 3])


@pytest.mark.parametrize("epsilon", [2, math.inf])
def test_an_end_passes_the_range_where_true_values_do(epsilon):
    test, model = table(5000, 1), fit(table(10_000, 0), 200, epsilon)
    low, high = model.predict_interval(test).T
    assert (test["y"] > 200).mean() > 0.15 and 0.88 < model.evaluate(test)["coverage"] < 0.93
    assert low.min() >= 0 and 200 < high.max() < np.inf


def test_values_beyond_the_range_that_the_noise_hides_count_as_misses():
    """One in twenty lies just below 0, too few to see. An interval that stops at 0 misses each of them."""
    model, coverages, stopped = fit(table(4000, 0), score="absolute"), [], 0
    for seed in range(12):
        rows, test = table(500, seed + 1), table(3000, seed + 50)
        for each in rows, test:
            each["y"][each["a"] < 0.05] = -1
        fresh = model.calibrate(rows, alpha=0.2, privacy={"epsilon": 1, "noise_seed": seed})
        coverages.append(fresh.evaluate(test)["coverage"])
        stopped += fresh.predict_interval(test).min() == 0
    assert stopped >= 6 and np.mean(coverages) > 0.79


@pytest.mark.parametrize(("beyond", "lowest", "missed"), [(0, 0, 0), (1, -math.inf, 1), (2, -math.inf, 0)])
def test_a_single_value_beyond_the_range_opens_the_end_and_counts_as_a_miss(beyond, lowest, missed):
    rows = table(100, 1)
    rows["y"][:beyond] = -1
    calibration = fit(table(300, 0), epsilon=math.inf).calibrate(rows).calibration
    assert calibration.scorer.ends == (lowest, 4000)
    assert np.isinf(calibration.thresholds.parts[0].scores).sum() == missed


def test_a_confidence_says_when_the_range_is_too_narrow():
    with pytest.warns(HedgerowWarning, match="widen data.target_range"):
        fit(table(2000, 0), 200, math.inf, confidence=0.9)


@pytest.mark.parametrize("score", ["absolute", "cqr"])
def test_private_widths_do_not_depend_on_the_unit(score):
    widths = [
        fit(table(6000, 0, unit=unit), 4000 * unit, score=score).evaluate(table(2000, 1, unit=unit))["interval_width"]
        / unit
        for unit in (1.0, 1e-12, 1e25)
    ]
    assert widths[1:] == pytest.approx([widths[0]] * 2, rel=0.15)


@pytest.mark.parametrize(("rounds", "score"), [(8, "absolute"), (20, "scaled")])
def test_a_cap_on_round_trips_leaves_room_for_calibration(rounds, score, monkeypatch):
    monkeypatch.setattr(Curator, "rounds", rounds)
    model = fit(table(6000, 0))
    assert model.calibration.score == score and model.evaluate(table(3000, 1))["coverage"] > 0.88
