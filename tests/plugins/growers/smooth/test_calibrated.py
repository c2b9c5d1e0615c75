"""The values of default private probabilities, and not only their order."""

import numpy as np
import pytest
from scipy.special import expit, logit, softmax

import hedgerow

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")


def fits(draw, features, classes, rows, seeds=10):
    data = {"target": "y", "classes": list(range(classes)), "features": features}
    for seed in range(seeds):
        X, chances = draw(rng := np.random.default_rng(seed), rows)
        y = (chances.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
        yield hedgerow.build({"data": data, "privacy": {"epsilon": 1.0, "noise_seed": seed}}).fit(X, y)


def numbers(count):
    return {f"x{j}": {"min": -4, "max": 4} for j in range(count)}


def two(chance):
    return np.column_stack([1 - chance, chance])


@pytest.mark.parametrize("rows", [1000, 4000, 20_000])
def test_log_odds_are_not_stretched(rows):
    def draw(rng, rows):
        return (X := rng.normal(size=(rows, 4))), two(expit(X @ [0.6, 0.4, 0.2, 0] - 0.3))

    X, truth = draw(np.random.default_rng(99), 4000)
    fitted = (logit(model.predict_proba(X)[:, 1]) for model in fits(draw, numbers(4), 2, rows))
    assert 0.85 < np.median([np.polyfit(each, logit(truth[:, 1]), 1)[0] for each in fitted]) < 1.15


def test_the_log_odds_of_several_classes_are_not_stretched():
    def draw(rng, rows):
        return (X := rng.normal(size=(rows, 3))), softmax(0.6 * X, axis=1)

    X, truth = draw(np.random.default_rng(99), 4000)
    fitted = (np.diff(np.log(model.predict_proba(X))).ravel() for model in fits(draw, numbers(3), 3, 1500))
    assert 0.85 < np.median([np.polyfit(each, np.diff(np.log(truth)).ravel(), 1)[0] for each in fitted]) < 1.15


def test_a_small_group_with_a_high_risk_gets_its_risk():
    def draw(rng, rows):
        return (X := 1.0 * (rng.random((rows, 1)) < 0.08)), two(np.where(X[:, 0], 0.6, 0.1))

    risks = [model.predict_proba([[0.0], [1.0]])[:, 1] for model in fits(draw, {"x": "boolean"}, 2, 4000)]
    assert np.mean(risks, axis=0) == pytest.approx([0.1, 0.6], abs=0.04)


def test_a_fit_to_no_signal_is_nearly_a_constant():
    def draw(rng, rows):
        return rng.normal(size=(rows, 8)), two(np.full(rows, 0.4))

    X, truth = draw(np.random.default_rng(99), 2000)
    losses = [(truth * np.log(model.predict_proba(X))).sum() for model in fits(draw, numbers(8), 2, 800, 30)]
    ratios = np.array(losses) / (truth * np.log(truth)).sum()
    assert ratios.mean() < 1.005 and (ratios > 1.02).sum() <= 1 and ratios.max() < 1.04


@pytest.mark.parametrize(
    ("feature", "values"),
    [
        ({"min": 0, "max": 100}, lambda rng, rows: rng.normal([90, 5], 0.01, (rows, 2))),
        ("boolean", lambda rng, rows: 1.0 * (rng.random((rows, 2)) < [0.01, 0.02])),
    ],
    ids=["numbers", "rare flags"],
)
def test_features_that_hardly_vary_leave_the_shares_of_the_classes(feature, values):
    shares = np.array([0.35, 0.25, 0.2, 0.1, 0.1])

    def draw(rng, rows):
        return values(rng, rows), np.tile(shares, (rows, 1))

    X = values(np.random.default_rng(99), 2000)
    losses = [
        np.log(model.predict_proba(X)).mean(axis=0) for model in fits(draw, dict.fromkeys("ab", feature), 5, 1000, 20)
    ]
    assert (np.array(losses) @ shares / (np.log(shares) @ shares)).max() < 1.1
