"""Sets whose mean loss is bounded."""

import math

import attrs
import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning, conformal
from hedgerow.kit import check_plugin
from hedgerow_core import hookimpl


@attrs.frozen
class AnyMissed:
    description = "whether a row's set misses any true label"

    def loss(self, sets, truth, classes):
        return 1.0 * (truth & ~sets).any(axis=1)


@attrs.frozen
class Size(AnyMissed):
    def loss(self, sets, truth, classes):
        return sets.mean(axis=1)


class Package:
    hedgerow_losses = hookimpl(lambda self: {"any_missed": AnyMissed, "size": Size})


REGISTRY = hedgerow.Registry({"mine": Package()})
COSTS = {"use": "class_cost", "costs": {0: 0.2, 1: 0.5}}


def sample(loss, users, seed, rows=1):
    """Users with more rows have easier ones."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, rows + 1, users)
    user = np.arange(users).repeat(sizes)
    sharpness = (1 / sizes[user])[:, None]
    if loss == COSTS:
        prob = rng.gamma(sharpness * np.ones(4)) + 1e-9
        prob /= prob.sum(axis=1, keepdims=True)
        y = (prob.cumsum(axis=1)[:, :-1] < rng.random((len(user), 1))).sum(axis=1)
    else:
        prob = rng.beta(sharpness * np.ones(5), sharpness)
        y = rng.random(prob.shape) < prob
    return prob, y, {} if rows == 1 else {"user": user}


def risks(loss, epsilon, rows, repeats, users=1000, **options):
    prob, y, context = sample(loss, 10_000, 999, rows)
    for seed in range(repeats):
        privacy, calibrator = {"epsilon": epsilon, "noise_seed": seed}, {"use": "risk", "loss": loss}
        blank = conformal("threshold", calibrator, 0.1, privacy=privacy, registry=REGISTRY, **options)
        outputs, labels, given = sample(loss, users, seed, rows)
        yield blank.calibrate(outputs, labels, **given).evaluate(prob, y, **context)["risk"]


@pytest.mark.parametrize("loss", ["missed_labels", COSTS, "any_missed"])
@pytest.mark.parametrize(("epsilon", "rows"), [(math.inf, 1), (math.inf, 4), (2, 1), (2, 4)])
def test_the_risk_is_within_its_bound(loss, epsilon, rows):
    assert 0.085 < np.mean([*risks(loss, epsilon, rows, 12)]) < 0.105
    assert 0.05 < max(risks(loss, epsilon, rows, 6, confidence=0.95)) < 0.1


def test_one_step_further_would_break_the_bound():
    """Each of 19 rows has two labels. At alpha 0.1 they may lose 1 in all, which is two labels and not three."""
    prob = np.linspace(0.01, 0.99, 38).reshape(19, 2)
    assert (~conformal("threshold", "risk").calibrate(prob, np.ones((19, 2))).predict_set(prob)).sum() == 2


def test_one_label_a_row_gives_the_marginal_threshold():
    prob, y, _ = sample(COSTS, 500, 0)
    risk, marginal = (conformal("threshold", each).calibrate(prob, y).thresholds(prob) for each in ("risk", "marginal"))
    assert risk == marginal > conformal("threshold", "risk", loss=COSTS).calibrate(prob, y).thresholds(prob)


@pytest.mark.parametrize("score", ["threshold", "aps", "rank"])
def test_sets_of_many_labels_survive_a_file(score, tmp_path):
    rng = np.random.default_rng(0)
    prob = rng.random((1000, 30))
    labels = rng.random(prob.shape) < prob
    conformal(score, "risk", seed=0).calibrate(prob, labels).save(tmp_path / "sets.json")
    loaded = hedgerow.load(tmp_path / "sets.json")
    assert loaded.evaluate(prob, labels)["risk"] == pytest.approx(0.099, abs=0.001)
    assert "share of its true labels that a row's set misses is at most 0.1" in loaded.guarantee


def test_frames_of_chances_and_labels_are_matched_by_name():
    prob, y, _ = sample("missed_labels", 500, 0)
    chances, labels = (pd.DataFrame(each, columns=list("abcde")) for each in (prob, y))
    fitted = conformal("threshold", "risk").calibrate(chances, labels[list("edcba")])
    assert fitted.thresholds(prob) == conformal("threshold", "risk").calibrate(prob, y).thresholds(prob)
    assert (fitted.predict_set(chances[list("baced")]) == fitted.predict_set(prob)).all()


def test_too_few_rows_give_full_sets():
    with pytest.warns(HedgerowWarning, match="too few"):
        assert conformal("threshold", "risk").calibrate([[0.9, 0.8]], [[1, 1]]).predict_set([[0, 0]]).all()


def test_a_spec_bounds_a_cost():
    prob, y, _ = sample(COSTS, 12_000, 0)
    data = {"target": "y", "classes": [0, 1, 2, 3], "features": {"x": {"min": 0, "max": 1}}}
    section = {"calibrator": {"use": "risk", "loss": COSTS}}
    model = hedgerow.build({"data": data, "privacy": {"epsilon": 4, "noise_seed": 0}, "conformal": section})
    figures = (fitted := model.fit(prob[:, :1], y)).evaluate(prob[:, :1], y)
    assert 0.08 < figures["risk"] < 0.115 and figures["coverage"] < 0.87
    assert "90%" not in str(fitted) and "cost of the class" in " ".join(str(fitted).split())
    with pytest.raises(HedgerowError, match="loss of a set"):
        hedgerow.build({"data": data, "privacy": {"epsilon": 1}, "model": {"loss": "missed_labels"}})


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"calibrator": "marginal"}, [[0, 1]], "several labels"),
        ({}, [[0, 2]], "0 or 1"),
        ({}, [[0, 1], [1, 1]], "each of the 1 rows"),
        ({}, [[0, 1, 1]], r"shape \(N, 2\)"),
        ({"loss": "squared"}, [0], "loss of a set"),
        ({"loss": {"use": "class_cost", "costs": {0: 5}}}, [0], "from 0 to 1"),
        ({"loss": {"use": "class_cost", "costs": {7: 1}}}, [0], "not one of the classes"),
        ({"cover": "user"}, [0], "does not declare"),
        ({"score": "absolute"}, [0], "needs classes"),
    ],
)
def test_bad_input_is_named(options, y, message):
    with pytest.raises(HedgerowError, match=message):
        conformal(**{"calibrator": "risk"} | options).calibrate([[0.5, 0.5]], y)


def test_the_kit_checks_a_set_loss():
    check_plugin("loss", "any_missed", {"mine": Package()})
    with pytest.raises(AssertionError, match="larger set"):
        check_plugin("loss", "size", {"mine": Package()})
