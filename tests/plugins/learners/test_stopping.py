"""Early stopping without privacy."""

import math

import numpy as np
import pytest

import claims
from hedgerow_plugins.learners import stopping

COSTS = claims.TARGETS["costs"]


def deviance(model, rows):
    return model.predictor.loss.deviance(model.predict(rows), rows["y"]).mean()


def test_weak_signal_gets_few_trees_and_beats_the_constant():
    rows, new = claims.table("costs", 5000), claims.table("costs", seed=1)
    stopped, whole = (claims.fit(rows, COSTS, math.inf, **each) for each in ({}, {"trees": 100, "learning_rate": 0.1}))
    constant = stopped.predictor.loss.deviance(np.full(20_000, rows["y"].mean()), new["y"]).mean()
    assert len(stopped.predictor.forest.trees) < 50 and len(whole.predictor.forest.trees) == 100
    assert deviance(stopped, new) < constant < deviance(whole, new)
    assert stopped.predict(rows).mean() == pytest.approx(rows["y"].mean(), rel=1e-3)


def test_strong_signal_gets_all_trees_without_a_trial(monkeypatch):
    monkeypatch.delattr(stopping, "_held_out_losses")
    rows = claims.table("costs", 2000)
    rows["y"] = np.sin(4 * rows["x"]) * rows["noise"]
    assert len(claims.fit(rows, {"target_range": [-1, 1]}, math.inf).predictor.forest.trees) == 100


@pytest.mark.parametrize("rows", [120, 1000])
@pytest.mark.parametrize("distinct", [2, 5, 10])
@pytest.mark.parametrize("data", [{"classes": [0, 1]}, {"target_range": [0, 1]}], ids=str)
def test_copies_of_a_few_rows_are_learnt(data, distinct, rows):
    cell = np.arange(rows) % distinct
    table = {"x": cell / distinct, "noise": np.zeros(rows), "y": cell % 2}
    means = claims.means(claims.fit(table, data, math.inf), table)
    assert np.abs(means - table["y"]).max() < 0.2


def test_a_users_rows_stay_in_one_fold():
    """Trees that learn each user by heart would otherwise seem to gain."""
    rng = np.random.default_rng(0)
    user, (x, noise, y) = np.repeat(np.arange(300), 10), rng.random((3, 300))
    rows = {"id": user, "x": x[user] + 1e-4 * rng.random(3000), "noise": noise[user], "y": y[user]}
    assert len(claims.fit(rows, {"target_range": [0, 1], "user": "id"}, math.inf).predictor.forest.trees) < 20
