"""Coverage in the long run, for any sequence."""

import math

import numpy as np
import pytest

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning, conformal
from hedgerow_plugins.mechanisms.gaussian import Gaussian

quiet = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")


def jumping(rows, seed=0):
    """Noise that grows sixfold, and falls back."""
    return np.random.default_rng(seed).normal(size=rows) * np.repeat([1, 6, 1], rows // 3)


def started(rows=300, unit=1.0, **options):
    return conformal("absolute", "online", **options).calibrate(np.zeros(rows), unit * jumping(3 * rows, 9)[:rows])


def follow(predictor, values, batch, delay=0):
    """Each row's threshold, when labels come `delay` batches late."""
    batches, issued = np.split(values, len(values) // batch), []
    for at in range(len(batches)):
        issued.append(predictor.thresholds([0.0]).item())
        if at >= delay:
            late = {"issued": issued[at - delay]} if delay else {}
            predictor = predictor.update(np.zeros(batch), batches[at - delay], **late)
    return np.repeat(issued, batch)


@quiet
@pytest.mark.parametrize(
    ("rows", "batch", "delay", "privacy"),
    [(1500, 1, 0, None), (6000, 20, 0, None), (60_000, 500, 0, None), (6000, 10, 8, None), (60_000, 400, 0, 1)],
)
def test_coverage_holds_through_a_jump(rows, batch, delay, privacy):
    values, privacy = jumping(rows), privacy and {"epsilon": privacy, "noise_seed": 0}
    issued = follow(started(1000, privacy=privacy), values, batch, delay)
    assert np.mean(np.abs(values) <= issued) == pytest.approx(0.9, abs=0.015)
    assert np.median(issued[rows // 2 : 2 * rows // 3]) == pytest.approx(6 * 1.645, rel=0.2)
    assert np.median(issued[-rows // 9 :]) == pytest.approx(1.645, rel=0.2)


@quiet
def test_misses_stay_bounded_when_each_value_is_chosen_to_be_missed():
    predictor, misses, rows = started(), 0, 8000
    for _ in range(rows // 10):
        threshold = predictor.thresholds([0.0]).item()
        misses += 10 * (threshold < math.inf)
        predictor = predictor.update(np.zeros(10), np.full(10, min(2 * threshold, 1e300)))
    assert misses <= 0.1 * rows + 50 + math.sqrt(rows) + 20


@quiet
def test_misses_stay_bounded_when_the_noise_is_larger_than_they_are():
    for seed in range(4):
        values = np.random.default_rng(seed).normal(size=20_000)
        issued = follow(started(20_000, privacy={"epsilon": 0.05, "noise_seed": seed}), values, 100)
        rows = np.arange(1, 20_001)
        assert (np.cumsum(np.abs(values) > issued) <= 0.1 * rows + 50 + np.sqrt(rows) + 200).all()


def test_an_infinite_interval_after_many_misses_says_why():
    behind = started().update(np.zeros(100), np.full(100, 1e9)).update(np.zeros(100), np.full(100, 1e9))
    with pytest.warns(HedgerowWarning, match="missed so far"):
        assert behind.predict_interval([0.0])[0, 1] == math.inf


def test_the_unit_does_not_matter():
    values = jumping(300)
    assert follow(started(unit=1e-9), 1e-9 * values, 5) == pytest.approx(1e-9 * follow(started(), values, 5))


@pytest.mark.parametrize("score", ["threshold", "cqr"])
def test_bounded_and_signed_scores_are_followed_too(score):
    rng, hits = np.random.default_rng(0), []

    def batch(rows, noise):
        if score == "cqr":
            return np.tile([-1.645, 1.645], (rows, 1)), noise * rng.normal(size=rows)
        logit = 3 * rng.normal(size=rows)
        return 1 / (1 + np.exp(-logit)), (logit + noise * rng.logistic(size=rows) > 0).astype(int)

    predictor = conformal(score, "online").calibrate(*batch(500, 1))
    for _ in range(150):
        rows = batch(30, 4)
        hits.append(predictor.evaluate(*rows)["coverage"])
        predictor = predictor.update(*rows)
    assert hits[0] < 0.85 and np.mean(hits) == pytest.approx(0.9, abs=0.015)


def test_an_update_is_a_copy_whose_state_survives_a_file(tmp_path):
    first = started()
    second = first.update(0.0, 50.0)
    second.save(tmp_path / "online.json")
    third, again = second.update([0, 0], [1, 50]), hedgerow.load(tmp_path / "online.json").update([0, 0], [1, 50])
    assert first.thresholds([0]) < second.thresholds([0]) < third.thresholds([0]) == again.thresholds([0])
    assert first.update([], []).thresholds([0]) == first.thresholds([0])
    assert "any sequence" in first.guarantee


def test_it_waits_for_enough_rows():
    with pytest.warns(HedgerowWarning, match="too few"):
        predictor = conformal("absolute", "online").calibrate([0] * 4, [1, 2, 3, 4])
        assert predictor.update([0] * 4, [5, 6, 7, 8]).thresholds([0]) == math.inf
    assert predictor.update([0] * 5, [5, 6, 7, 8, 9]).thresholds([0]) == pytest.approx(9)


def test_each_batch_of_new_users_pays_once():
    predictor = started(2000, privacy={"epsilon": 1})
    for _ in range(5):
        predictor = predictor.update(np.zeros(300), jumping(300), new_users=True)
    assert predictor.privacy.epsilon == pytest.approx(1, abs=1e-5) and predictor.privacy.private
    assert [job.kind for job in predictor.privacy.jobs] == ["calibration", "update"]
    assert predictor.calibration.thresholds.rows != 1500


@pytest.mark.parametrize("new_users", [False, True])
@quiet
def test_users_who_may_come_back_pay_for_each_batch(new_users):
    user, values = np.arange(900), jumping(900)
    standalone = conformal("absolute", "online", privacy={"epsilon": 1}).calibrate(0 * values, values, user=user)
    table = {"id": user, "x": 0 * values, "y": values}
    data = {"target": "y", "target_range": [-50, 50], "features": {"x": {"min": 0, "max": 1}}, "user": "id"}
    spec = {"data": data, "privacy": {"epsilon": 1}, "conformal": {"calibrator": "online", "holdout": 0.8}}
    model = hedgerow.build(spec).fit(table)
    for _ in range(3):
        standalone = standalone.update(0 * values, values, user=user, new_users=new_users)
        model = model.update(table, new_users=new_users)
    four_times = 2.155  # Gaussian costs add in squares
    for each in (standalone, model):
        assert each.privacy.epsilon == pytest.approx(1 if new_users else four_times, abs=0.01)


@quiet
def test_a_long_stream_costs_all_its_batches_and_keeps_a_short_history():
    predictor = started(privacy={"epsilon": 1, "delta": 1e-5})
    for _ in range(24):
        predictor = predictor.update(np.zeros(300), jumping(300))
    cost = sum(each.cost * each.count for each in predictor.privacy.releases if each.job == 0)
    spent = sum(each.cost * each.count for each in predictor.privacy.releases)
    assert spent == pytest.approx(25 * cost)
    assert predictor.privacy.epsilon == pytest.approx(Gaussian().epsilon(spent, 1e-5), abs=1e-4)
    assert [job.kind for job in predictor.privacy.jobs] == ["calibration", "update"]


def test_a_model_follows_its_rows():
    def table(rows, noise, seed=0):
        rng = np.random.default_rng(seed)
        return {"x": rng.random(rows), "y": noise * rng.normal(size=rows)}

    data = {"target": "y", "target_range": [-50, 50], "features": {"x": {"min": 0, "max": 1}}}
    spec = {"data": data, "privacy": {"epsilon": 2, "noise_seed": 0}, "conformal": {"calibrator": "online"}}
    model = first = hedgerow.build(spec).fit(table(5000, 1))
    for seed in range(6):
        model = model.update(table(1000, 3, seed), privacy={"noise_seed": 0}, new_users=True)
    assert first.evaluate(table(3000, 3))["coverage"] < 0.6 and model.evaluate(table(3000, 3))["coverage"] > 0.87
    assert model.privacy.epsilon == pytest.approx(2, abs=1e-4) and "long run" in " ".join(str(model).split())
    with pytest.raises(HedgerowError, match="are private"):
        model.update(table(10, 1), privacy={"epsilon": math.inf})


def test_misuse_is_named():
    for call, message in [
        (lambda: conformal("absolute").calibrate([0] * 9, [1] * 9).update(0, 1), "'online' can"),
        (lambda: started().predict_interval([0], alpha=0.2), "its own alpha"),
        (lambda: started().update([0, 0], [1]), "each of the 2 rows"),
        (lambda: started().update([0], [math.nan]), "NaN"),
        (lambda: started().update([0], [1], issued=[1, 2]), "issued"),
        (lambda: started().update([0], [1], user=[1]), "`user`"),
        (lambda: conformal("absolute", "online", confidence=0.9), "does not declare"),
    ]:
        with pytest.raises(HedgerowError, match=message):
            call()
