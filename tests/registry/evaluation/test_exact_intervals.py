"""The intervals of exact figures hold, also with several rows per user, and the newer figures agree with peers."""

import numpy as np
import pytest
import statsmodels.api as sm

from hedgerow.evaluation.exact import exact_figures
from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow_core import Column, Rows, Schema
from hedgerow_plugins.targets import plain_kind

TWO = Column("y", "category", categories=("no", "yes"))


class Given:
    def predict(self, features):
        return features.astype(np.float64)


class Plain:
    """A kind of target that gives no intervals."""

    def metrics(self, schema, predictor, predictions, rows, weights):
        return {"error": float(np.abs(predictions[:, 0] - rows.target).mean()), "at": 5.0}


def figures(column, outputs, target, copies=1, kind=None, **context):
    rows = Rows(np.float32(outputs), np.float64(target), np.arange(len(target), dtype=np.uint64), context)
    schema, rows = Schema((), column, "id" if copies > 1 else None), rows.take(np.arange(len(rows)).repeat(copies))
    model = ModelParts(column, Given(), kind=kind or plain_kind(schema))
    return exact_figures(schema, model, Outcomes.of(model, rows))


def chances(rng, users):
    """A model that is too sure."""
    odds = rng.normal(-2.5, 2, users)
    said, true = (1 / (1 + np.exp(-each)) for each in (odds, 0.6 * odds - 0.7))
    return TWO, np.column_stack([1 - said, said]), rng.random(users) < true


def costs(rng, users):
    mean = rng.gamma(4, 50, users)
    return Column("y"), mean[:, None], mean * rng.gamma(0.7, 1.5, users)


@pytest.mark.parametrize(
    ("world", "options", "count"),
    [(costs, {"copies": 3}, 10), (chances, {"copies": 3}, 10), (costs, {"kind": Plain()}, 1)],
)
def test_intervals_hold_about_95_percent_of_the_time(world, options, count):
    rng = np.random.default_rng(0)
    true, runs = (
        figures(*world(rng, 400_000), kind=options.get("kind")),
        [figures(*world(rng, 800), **options) for _ in range(600)],
    )
    names = [name for name in true if f"{name}_interval" in true]
    held = {
        name: np.mean([each[f"{name}_interval"][0] <= true[name] <= each[f"{name}_interval"][1] for each in runs])
        for name in names
    }
    assert len(held) == count and 0.9 <= min(held.values()) <= max(held.values()) < 0.995, held
    assert 0.91 < np.mean([*held.values()]) < 0.975


def test_the_calibration_slope_and_intercept_are_those_of_statsmodels():
    column, prob, y = chances(np.random.default_rng(0), 5000)
    ours, odds = figures(column, prob, y), np.log(prob[:, 1] / prob[:, 0])
    slope = sm.GLM(y, sm.add_constant(odds), sm.families.Binomial()).fit(cov_type="HC0")
    intercept = sm.GLM(y, np.ones(len(y)), sm.families.Binomial(), offset=odds).fit(cov_type="HC0")
    for name, fit in ("calibration_slope", slope), ("calibration_intercept", intercept):
        assert ours[name] == pytest.approx(fit.params[-1], abs=1e-4)
        assert ours[f"{name}_interval"] == pytest.approx(fit.conf_int()[-1], abs=0.01)
    column, mean, cost = costs(np.random.default_rng(0), 500)
    assert figures(column, mean, cost)["calibration_slope"] == pytest.approx(np.polyfit(mean[:, 0], cost, 1)[0])


def test_a_slope_is_found_for_a_model_that_is_far_too_sure_and_left_out_if_there_is_none():
    rng = np.random.default_rng(0)
    said = 1 / (1 + np.exp(-(odds := rng.normal(-8, 4, 5000))))
    y = rng.random(5000) < 1 / (1 + np.exp(-1 - odds / 10))
    assert figures(TWO, np.column_stack([1 - said, said]), y)["calibration_slope"] == pytest.approx(0.1, abs=0.03)
    for prob in [[0.7, 0.3]] * 4, [[0.9, 0.1], [0.8, 0.2], [0.3, 0.7], [0.1, 0.9]]:
        assert "calibration_slope" not in figures(TWO, prob, [0, 0, 1, 1])


def test_net_benefit_is_cases_less_weighted_false_alarms():
    column, prob, y = chances(np.random.default_rng(0), 2000)
    flagged, at = prob[:, 1] >= 0.2, figures(column, prob, y)["net_benefit"][0.2]
    assert at["model"] == pytest.approx(np.mean(flagged & y) - np.mean(flagged & ~y) / 4)
    assert (at["flag_all"], at["flagged"]) == pytest.approx((y.mean() - (1 - y.mean()) / 4, flagged.mean()))


def test_gini_and_lift_follow_the_lorenz_curve_by_predicted_rate():
    rng = np.random.default_rng(0)
    column, rate, cost = costs(rng, 1000)
    years, order = rng.uniform(0.1, 1, 1000), rate[:, 0].argsort()
    schema = Schema((), column)
    rows = Rows(np.float32(rate), cost * years, np.arange(1000), {"exposure": years})
    ours = plain_kind(schema).metrics(schema, Given(), rate * years[:, None], rows, np.ones(1000))
    across, up = (np.r_[0, np.cumsum(each[order])] / each.sum() for each in (years, cost * years))
    assert ours["gini"] == pytest.approx(1 - 2 * np.trapezoid(up, across))
    assert ours["lift"] == pytest.approx(ours["by_decile"][10]["observed"] / ours["observed"])
    assert "gini" not in figures(column, rate, cost - 100)
