"""A printed guarantee claims no more than what holds."""

import numpy as np
import pytest

import hedgerow


def test_a_rate_over_users_says_that_each_weighs_the_same():
    user = np.r_[np.arange(2000), np.repeat(2000 + np.arange(50), 40)]
    prob, y = np.full(len(user), 0.9), user < 2000
    cutoff = hedgerow.decision(precision=0.9).calibrate(prob, y, user=user)
    assert y[cutoff.decide(prob)].mean() == 0.5 and "Each user weighs the same" in cutoff.guarantee
    assert "weighs" not in hedgerow.decision(recall=0.9).calibrate(prob, y).guarantee
    whole = hedgerow.conformal("absolute", cover="user").calibrate(prob, 1.0 * y, user=user)
    assert "weighs" not in whole.guarantee


@pytest.mark.parametrize(("calibrator", "end"), [("per_class", ", for each class on its own."), ("marginal", ".")])
def test_a_confidence_is_not_claimed_for_all_classes_at_once(calibrator, end):
    prob = np.linspace(0, 1, 400)
    fitted = hedgerow.conformal(calibrator=calibrator, confidence=0.9).calibrate(prob, np.arange(400) % 2)
    assert fitted.guarantee.endswith(f"90% of calibrations{end}")


@pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
def test_coverage_is_not_claimed_within_a_class_that_was_not_found():
    labels = [f"rare {row}" if row < 100 else "ab"[row % 2] for row in range(10_000)]
    table = {"x": np.arange(10_000) % 2, "y": labels}
    data = {"target": "y", "features": {"x": "boolean"}}
    spec = {"data": data, "privacy": {"epsilon": 2, "noise_seed": 0}, "conformal": {}}
    model = hedgerow.build(spec).fit(table)
    assert not model.predict_set(table, unlisted=True)[:100, -1].any()
    assert "overall and within each listed class" in " ".join(str(model).split())


@pytest.mark.parametrize(("prob", "shown"), [(0.99991234, "about 0.9999123 or"), (0.12345, "about 0.123 or")])
def test_a_cut_off_is_not_rounded_to_one(prob, shown):
    assert shown in hedgerow.decision(recall=0.9).calibrate(np.full(50, prob), np.ones(50, int)).guarantee
