import math

import numpy as np
import pytest

from survival_samples import SHAPE, fit, risk, table

TEST = table(20_000, seed=1)
QUANTILES = 100 * (-math.log(0.9) / TEST.hazard.to_numpy()) ** (1 / SHAPE)
ANY = {"use": "survival", "censoring": "any"}

pytestmark = pytest.mark.filterwarnings("ignore:on this table")


@pytest.fixture(scope="module")
def model():
    return fit(table(8000), conformal={})


def bounds(model, follow_up, seed, epsilon=1.0, **conformal):
    privacy = {"epsilon": epsilon, "noise_seed": seed}
    ends = model.calibrate(table(5000, seed, follow_up), new_users=True, privacy=privacy, **conformal).predict_interval(
        TEST
    )
    assert (ends[:, 1] == np.inf).all()
    return ends[:, 0]


@pytest.mark.parametrize("epsilon", [1.0, math.inf])
@pytest.mark.parametrize("follow_up", [280, 26])  # About 30% and 80% are censored.
def test_the_bound_covers_the_true_time_and_is_near_its_quantile(model, follow_up, epsilon):
    lows = np.array([bounds(model, follow_up, seed, epsilon) for seed in range(2, 10)])
    assert 0.893 < 1 - risk(TEST, lows).mean() < 0.92
    assert (lows / QUANTILES).mean() > 0.8


def test_a_wrong_model_still_covers(model):
    later = table(8000, 2, 60).assign(a=lambda frame: -frame.a)
    low = model.calibrate(later, new_users=True, privacy={"epsilon": "inf"}).predict_interval(TEST.assign(a=-TEST.a))
    assert 0.88 < 1 - risk(TEST, low[:, 0]).mean() < 0.92


def test_assuming_nothing_covers_when_the_sick_drop_out(model):
    frame = table(8000, 2, 1e9)
    leaves = frame.index % 2 == 0  # Half are censored just before their event.
    frame = frame.assign(time=frame.time * np.where(leaves, 0.99, 1), died=1 * ~leaves)
    default, safe = (model.calibrate(frame, new_users=True, **options) for options in ({}, {"score": ANY}))
    missed = [risk(TEST, each.predict_interval(TEST)[:, 0]).mean() for each in (default, safe)]
    assert missed[0] > 0.15 and missed[1] < 0.11
    assert "assumes that censoring" in " ".join(repr(default).split())
    assert "nothing is assumed of censoring" in " ".join(repr(safe).split())


def test_the_bound_holds_within_groups_that_the_model_gets_wrong(model):
    frame = table(12_000, 2)
    faster = np.where(frame.sex == "M", frame.true / 3, frame.true)
    censored = np.random.default_rng(0).exponential(100, len(frame))
    frame, men = frame.assign(time=np.minimum(faster, censored), died=faster <= censored), TEST[TEST.sex == "M"]
    lows = (
        model.calibrate(frame, new_users=True, **each).predict_interval(men)[:, 0] for each in ({}, {"within": ["sex"]})
    )
    overall, within = (risk(men, 3 * low).mean() for low in lows)
    assert overall > 0.13 and within < 0.115


@pytest.mark.parametrize("epsilon", [2.0, math.inf])
def test_the_bound_holds_in_a_group_that_is_followed_for_longer(model, epsilon):
    frame = table(20_000, 2, 30)
    frame.loc[frame.sex == "F", "died"], frame["time"] = 1, frame.time.where(frame.sex == "M", frame.true)
    fitted = model.calibrate(frame, within=["sex"], new_users=True, privacy={"epsilon": epsilon, "noise_seed": 0})
    assert risk(TEST, fitted.predict_interval(TEST)[:, 0])[TEST.sex == "F"].mean() < 0.107


@pytest.mark.parametrize("follow_up", [100, 25])
def test_coverage_is_measured_from_censored_times(model, follow_up):
    true = 1 - risk(TEST, model.predict_interval(TEST)[:, 0]).mean()
    assert model.evaluate(table(20_000, 3, follow_up))["coverage"] == pytest.approx(true, abs=0.012)
