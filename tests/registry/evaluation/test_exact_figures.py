"""Exact figures agree with scikit-learn's, and expose a biased model."""

import math

import numpy as np
import pytest
from sklearn import metrics

import hedgerow
from hedgerow.demo import demo_spec, demo_table
from hedgerow.evaluation.exact import exact_figures
from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow_core import Column, HedgerowError, Rows, Schema
from hedgerow_plugins.targets import plain_kind

RNG = np.random.default_rng(0)
WEIGHTS = RNG.exponential(size=3000)


class Given:
    """A predictor whose outputs are the features."""

    def predict(self, features):
        return features.astype(np.float64)


def figures(outputs, target, classes=None, **context):
    column = Column("y", "category" if classes else "number", categories=classes)
    rows = Rows(np.float32(outputs), np.float64(target), np.arange(len(target), dtype=np.uint64), context)
    model = ModelParts(column, Given(), kind=plain_kind(Schema((), column)))
    return exact_figures(Schema((), column), model, Outcomes.of(model, rows))


def rare_outcome():
    """Chances that float32 holds exactly, with many ties."""
    chances = np.ceil(RNG.beta(0.5, 10, 3000) * 256) / 256
    return np.column_stack([1 - chances, chances]), RNG.random(3000) < chances


@pytest.mark.parametrize("context", [{}, {"sample_weight": WEIGHTS}])
def test_two_classes_agree_with_scikit_learn_and_so_does_the_constant(context):
    (prob, y), weights = rare_outcome(), context.get("sample_weight")
    ours = figures(prob, y, ("no", "yes"), **context)
    for result, chances in (ours, prob[:, 1]), (ours["constant"], np.full(len(y), np.average(y, weights=weights))):
        for name, metric in [
            ("auc", metrics.roc_auc_score),
            ("average_precision", metrics.average_precision_score),
            ("log_loss", metrics.log_loss),
            ("brier", metrics.brier_score_loss),
        ]:
            assert result[name] == pytest.approx(metric(y, chances, sample_weight=weights)), name
        assert result["accuracy"] == pytest.approx(metrics.accuracy_score(y, chances > 0.5, sample_weight=weights))


def test_the_rare_class_is_the_positive_one_wherever_it_is_listed():
    prob, y = rare_outcome()
    first, second = figures(prob[:, ::-1], ~y, ("yes", "no")), figures(prob, y, ("no", "yes"))
    assert first["positive"] == second["positive"] == "yes"
    for name in ("auc", "average_precision", "predicted_over_observed"):
        assert first[name] == pytest.approx(second[name])


def test_many_classes_agree_with_scikit_learn_and_show_each_ones_share():
    prob = RNG.multinomial(60, RNG.dirichlet([1, 2, 3], 3000)) / 64 + np.array([1, 1, 2]) / 64
    y = RNG.integers(3, size=3000)
    ours = figures(prob, y, ("a", "b", "c"))
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(y, prob))
    assert ours["brier"] == pytest.approx(np.square(prob - np.eye(3)[y]).sum(axis=1).mean())
    assert ours["class_shares"]["a"]["predicted_over_observed"] == pytest.approx(prob[:, 0].mean() / np.mean(y == 0))


def test_a_model_that_predicts_too_little_shows_it_overall_and_in_every_decile():
    mean = RNG.gamma(2, 50, 3000)
    ours = figures(mean[:, None] / 2, mean)
    assert ours["predicted_over_observed"] == pytest.approx(0.5)
    assert [(part["rows"], round(part["predicted_over_observed"], 4)) for part in ours["by_decile"].values()] == [
        (300, 0.5)
    ] * 10
    assert ours["by_decile"][10]["observed"] == pytest.approx(np.sort(mean)[-300:].mean())
    assert ours["constant"]["rmse"] == pytest.approx(mean.std())


def test_a_weight_counts_like_repeating_the_row():
    predicted, y, copies = RNG.random((200, 1)), RNG.random(200), RNG.integers(0, 4, 200)
    weighted = figures(predicted, y, sample_weight=1.0 * copies)
    repeated = figures(predicted.repeat(copies, axis=0), y.repeat(copies))
    for name in ("rmse", "mae", "deviance", "predicted_over_observed", "constant"):
        assert weighted[name] == pytest.approx(repeated[name])
    assert weighted["by_decile"][3]["observed"] == pytest.approx(repeated["by_decile"][3]["observed"])
    with pytest.raises(HedgerowError, match="no rows to evaluate that have any weight"):
        figures(predicted, y, sample_weight=np.zeros(200))


def test_deviance_is_that_of_the_models_loss_and_the_constant_is_a_rate():
    years, age = RNG.uniform(0.1, 2, 4000), RNG.random(4000)
    table = {"age": age, "years": years, "w": WEIGHTS.repeat(2)[:4000], "claims": RNG.poisson(years * (0.2 + age))}
    data = {"target": "claims", "target_range": [0, 20], "exposure": "years", "sample_weight": "w"}
    spec = {"data": data | {"features": {"age": {"min": 0, "max": 1}}}, "model": {"loss": "poisson", "trees": 10}}
    model = hedgerow.build(spec | {"privacy": {"epsilon": math.inf}}).fit(table)
    ours, predicted, claims, weights = model.evaluate(table), model.predict(table), table["claims"], table["w"]
    rate = weights @ claims / (weights @ years)
    for result, prediction in (ours, predicted), (ours["constant"], rate * years):
        expected = metrics.mean_poisson_deviance(claims, prediction, sample_weight=weights)
        assert result["deviance"] == pytest.approx(expected)
    assert (ours["observed"], ours["predicted"]) == pytest.approx((rate, weights @ predicted / (weights @ years)))
    assert all(0.15 < part["predicted"] < 1.5 for part in ours["by_decile"].values())


def test_a_class_that_the_model_does_not_know_costs_it_and_the_constant_alike():
    ours = figures([[0.5, 0.25]] * 4, [0, 0, 1, math.nan], ("no", "yes"))
    for name in ("accuracy", "log_loss", "brier"):
        assert ours[name] == pytest.approx(ours["constant"][name])


def test_what_the_rows_leave_undefined_is_left_out():
    nobody = figures([[0.9, 0.1], [0.8, 0.2]], [0, 0], ("no", "yes"))
    assert not {"auc", "average_precision"} & set(nobody)
    assert nobody["predicted_over_observed"] == math.inf
    assert "predicted_over_observed" not in figures([[1.0], [-1.0]], [2, -1])


def test_a_users_rows_weigh_one_in_all_however_they_fall_into_groups():
    predictor = hedgerow.conformal("threshold").calibrate([0.7] * 19, [1] * 19)
    prob, users, groups = [0.9, 0.9, 0.9, 0.9, 0.1], [1, 1, 1, 1, 2], list("abbba")
    parts = predictor.evaluate(prob, [1] * 5, user=users, group=groups)["by_group"]
    assert parts["a"]["coverage"] == pytest.approx(0.25 / 1.25)


def test_a_model_gives_these_figures():
    spec = demo_spec() | {"privacy": {"epsilon": math.inf}, "model": {"trees": 10}}
    model, table = hedgerow.build(spec).fit(demo_table(2000)), demo_table(500, 1)
    ours, labels = model.evaluate(table), [model.classes.index(label) for label in table["outcome"]]
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(labels, model.predict_proba(table)))
    assert ours["log_loss"] < ours["constant"]["log_loss"]
