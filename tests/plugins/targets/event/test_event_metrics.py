import math

import numpy as np
import pytest

from hedgerow_plugins.targets.event.exact import RiskSets
from survival_samples import fit, table

TIED = table(400, seed=1).assign(time=lambda frame: frame.time // 10, a=lambda frame: frame.a.round(), b=0.0)


@pytest.fixture(scope="module")
def model():
    return fit(table(8000), conformal={})


def test_concordance_is_the_weighted_share_of_pairs_in_order():
    times, events, hazards = TIED.time.to_numpy(), TIED.died.to_numpy() > 0, TIED.a.to_numpy()
    weights = 1.0 + TIED.index.to_numpy() % 3
    later = (times[:, None] < times) | ((times[:, None] == times) & ~events)
    pairs = events[:, None] * later * np.outer(weights, weights)
    expected = (pairs * (1 + np.sign(hazards[:, None] - hazards)) / 2).sum() / pairs.sum()
    assert RiskSets(times, events, weights).concordance(hazards) == pytest.approx(expected, abs=1e-12)


def test_the_exact_metrics_are_those_of_scikit_survival(model):
    sksurv = pytest.importorskip("sksurv.metrics")
    from sksurv.linear_model import CoxPHSurvivalAnalysis
    from sksurv.nonparametric import kaplan_meier_estimator
    from sksurv.util import Surv

    figures, hazards, y = model.evaluate(TIED, at=4), model.predict(TIED), Surv.from_arrays(TIED.died > 0, TIED.time)
    times, survival = kaplan_meier_estimator(y["event"], y["time"])
    assert figures["concordance"] == pytest.approx(sksurv.concordance_index_censored(y["event"], y["time"], hazards)[0])
    assert figures["brier"] == pytest.approx(sksurv.brier_score(y, y, 1 - model.predict_cdf(TIED, 4), 4)[1][0])
    assert figures["observed"] == pytest.approx(1 - survival[times == 4][0])
    assert figures["calibration_slope"] == pytest.approx(
        CoxPHSurvivalAnalysis().fit(np.log(hazards)[:, None], y).coef_[0]
    )


def test_without_censoring_the_metrics_are_those_of_a_yes_or_no(model):
    frame = table(2000, 1, 1e12)
    figures, risks = model.evaluate(frame, at=50), model.predict_cdf(frame, 50)
    assert figures["brier"] == pytest.approx(np.mean(((frame.time <= 50) - risks) ** 2))
    assert [figures["predicted"], figures["observed"]] == pytest.approx([risks.mean(), (frame.time <= 50).mean()])


def test_what_a_table_cannot_show_is_left_out(model):
    figures = model.evaluate(TIED.assign(died=0), at=150)
    assert "predicted" in figures and not {"concordance", "observed", "brier"} & figures.keys()


@pytest.mark.parametrize(("rows", "epsilon"), [(2000, 1.0), (20_000, 4.0)])
def test_private_metrics_lie_around_the_exact_ones(model, rows, epsilon):
    exact, held = model.evaluate(table(100_000, 1)), []
    for seed in range(2, 12):
        metrics = model.measure(table(rows, seed), privacy={"epsilon": epsilon, "noise_seed": seed}).metrics
        for name in ("concordance", "brier", "predicted", "observed"):
            low, high = metrics[name]["interval"]
            held.append(low <= exact[name] <= high)
            assert high - low < 5 / math.sqrt(rows)
    assert np.mean(held) >= 0.85


def test_private_curves_and_subgroups_follow_the_truth():
    fitted = fit(table(30_000), evaluation={"holdout": 0.5, "by": ["sex"]})
    low, *_, high = fitted.evaluation.curves
    assert low["observed"][-1] > high["observed"][-1] + 0.3
    assert all(curve["predicted"] == pytest.approx(curve["observed"], abs=0.08) for curve in (low, high))
    assert fitted.metrics["by"]["sex"]["F"]["concordance"]["value"] == pytest.approx(0.757, abs=0.03)
