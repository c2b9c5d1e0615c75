"""Private predictions add up to the targets, whatever made them."""

import math
import warnings

import numpy as np
import pytest

import claims
import hedgerow
from hedgerow import HedgerowWarning
from hedgerow_core.privacy.noise import Curator
from hedgerow_plugins.learners import correction
from hedgerow_plugins.learners.correction import Corrector

pytestmark = pytest.mark.filterwarnings("ignore:About .* of the mean")
MODELS = [{"grower": "smooth"}, {"grower": "greedy"}, {"grower": "random"}, {"use": "hybrid"}]


def ratio(kind, **model):
    rows = claims.table(kind, 8000)
    fits = (claims.fit(rows, claims.TARGETS[kind], 6.0, seed=seed, **model) for seed in range(3))
    return np.median([claims.means(model, rows).mean() for model in fits]) / rows["y"].mean()


@pytest.mark.parametrize("kind", claims.TARGETS)
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_the_mean_is_right(model, kind):
    assert ratio(kind, **model) == pytest.approx(1, abs=0.1)


def test_it_is_the_correction_that_makes_it_so(monkeypatch):
    assert ratio("costs", clip=0.3) == pytest.approx(1, abs=0.1)
    monkeypatch.setattr(Corrector, "correct", lambda self, model: model)
    assert ratio("costs", clip=0.3) < 0.8


@pytest.mark.parametrize("kind", ["counts", "costs"])
def test_the_squared_loss_is_unbiased_within_the_range(kind):
    assert ratio(kind, loss="squared") == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("rounds", [7, 14, 30])
def test_the_mean_is_right_under_a_cap_on_round_trips(rounds, monkeypatch):
    monkeypatch.setattr(Curator, "rounds", rounds)
    assert ratio("costs") == pytest.approx(1, abs=0.12)


def test_a_warm_start_is_corrected_and_keeps_the_earlier_trees():
    rows, data = claims.table("counts"), claims.TARGETS["counts"]
    earlier = claims.fit(claims.table("counts", seed=1, rate=0.02), data)
    later = hedgerow.build(claims.spec(data)).fit(rows, warm_start=earlier)
    kept = earlier.predictor.forest.trees
    assert later.predictor.forest.trees[: len(kept)] == kept
    assert later.predict(rows).mean() == pytest.approx(rows["y"].mean(), rel=0.1)


def test_trees_that_are_mostly_noise_shrink_towards_the_constant():
    rng = np.random.default_rng(0)
    rows = {"x": rng.random(5000), "noise": rng.random(5000), "y": rng.normal(size=5000)}
    model = claims.fit(rows, {"target_range": [-5, 5]}, grower="random", depth=6, trees=100, learning_rate=1.0)
    assert np.mean((model.predict(rows) - rows["y"]) ** 2) < 1.05 * rows["y"].var()


@pytest.mark.parametrize("usual", [0.0, 20.0], ids=["mostly zero", "mostly small"])
def test_a_few_large_targets_are_learnt_and_count_in_the_mean(usual):
    rows = claims.table("counts", 10_000)
    rows["y"] = np.where(rows["x"] > 0.95, 3000, usual) * np.random.default_rng(1).lognormal(0, 0.3, 10_000)
    predictions = claims.fit(rows, {"target_range": [0, 10_000]}).predict(rows)
    assert np.sqrt(np.mean((predictions - rows["y"]) ** 2)) < 0.6 * rows["y"].std()
    assert predictions.mean() == pytest.approx(rows["y"].mean(), rel=0.15)


def test_a_small_group_far_past_the_rest_counts_in_the_mean():
    rows, rng = claims.table("counts"), np.random.default_rng(1)
    rows["y"] = rng.gamma(2, 50, 20_000) + 20_000 * (np.arange(20_000) < 100)
    fits = [claims.fit(rows, {"target_range": [0, 100_000]}, seed=seed) for seed in range(3)]
    assert np.median([each.predict(rows).mean() for each in fits]) == pytest.approx(rows["y"].mean(), rel=0.2)


def levels(draw, data, rows, fits, **model):
    """Each fit's mean prediction over the mean of its own table."""
    tables = [
        claims.table("counts", rows, seed) | {"y": draw(np.random.default_rng(seed), rows)} for seed in range(fits)
    ]
    with warnings.catch_warnings(action="ignore"):
        models = [claims.fit(each, data, seed=seed, **model) for seed, each in enumerate(tables)]
    return np.array(
        [claims.means(fit, each).mean() / each["y"].mean() for fit, each in zip(models, tables, strict=True)]
    )


def test_a_power_laws_tail_is_added_back(monkeypatch):
    def median():
        return np.median(levels(lambda rng, n: 100 * rng.pareto(1.8, n), {"target_range": [0, 1e7]}, 3000, 15))

    restored = median()
    monkeypatch.setattr(correction, "_RESTORED", 0)
    assert median() + 0.03 < restored == pytest.approx(1, abs=0.08)


def test_the_summarys_mean_sharpens_the_level(monkeypatch):
    def error():
        return np.abs(levels(lambda rng, n: 1 * (rng.random(n) < 0.03), {"classes": [0, 1]}, 2500, 20) - 1).mean()

    combined = error()
    monkeypatch.setattr(Corrector, "_towards_summary", lambda _, model, draws, doubt: (0, doubt))
    assert combined < 0.9 * error()


@pytest.mark.parametrize(
    ("draw", "top"),
    [(lambda rng, n: rng.poisson(0.4, n), 30), (lambda rng, n: rng.lognormal(7, 1, n) * (rng.random(n) < 0.3), 1e9)],
    ids=["counts", "costs"],
)
def test_no_small_model_collapses_or_explodes(draw, top):
    found = levels(draw, {"target_range": [0, top]}, 400, 30, loss="poisson")
    assert found.min() > 0.25 and found.max() < 3


@pytest.mark.parametrize(("centre", "bounds"), [(100, [0, 1e6]), (3, [-1e5, 1e5]), (2000, [0, 5000]), (1e6, [0, 4e6])])
def test_a_loose_range_does_not_set_the_level_of_a_small_table(centre, bounds):
    found = levels(lambda rng, n: rng.normal(centre, 10, n), {"target_range": bounds}, 700, 8)
    assert np.abs(found - 1).max() * centre < 2.5


def test_a_thin_tail_is_reported():
    rows = claims.table("counts", 5000)
    rows["y"] = np.random.default_rng(1).lognormal(0, 2.5, 5000).clip(0, 1e6)
    with pytest.warns(HedgerowWarning, match=r"About \d+% of the mean of 'y' lies in a tail"):
        fits = [claims.fit(rows, {"target_range": [0, 1e6]}, 0.5, seed) for seed in range(5)]
    assert any("too thin to measure" in " ".join(repr(each).split()) for each in fits)


def test_a_tail_that_is_seen_gives_no_warning():
    with warnings.catch_warnings(action="error"):
        assert claims.fit(claims.table("costs"), claims.TARGETS["costs"], 5).predictor.cut_off < 0.05


@pytest.mark.parametrize("epsilon", [1, math.inf])
def test_predictions_stay_within_a_declared_range_but_not_a_found_one(epsilon):
    rows = claims.table("counts", 5000)
    rows["y"] = ((rows["x"] > 0.5) & (rows["noise"] > 0.5)) + 0.0
    model = claims.fit(rows, {"target_range": [0, 1]}, epsilon, loss="squared", depth=1, trees=30)
    unclipped = model.predictor.predict(np.column_stack([rows["x"], rows["noise"]]).astype(np.float32))[:, 0]
    assert unclipped.min() < 0 and (model.predict(rows) == unclipped.clip(0, 1)).all()
    assert (
        claims.fit(rows, {"target_type": "number"}, epsilon, loss="squared", depth=1, trees=30).predict(rows).min() < 0
    )


@pytest.mark.parametrize("epsilon", [3, math.inf])
@pytest.mark.parametrize("top", [1e6, 1e12])
def test_a_very_loose_range_does_not_move_the_mean(top, epsilon):
    rows = claims.table("counts", 8000)
    rows["y"] = rows["y"] * 2.5
    predictions = claims.fit(rows, {"target_range": [0, top]}, epsilon, loss="poisson", trees=10).predict(rows)
    assert predictions.mean() == pytest.approx(rows["y"].mean(), rel=0.1 if epsilon < math.inf else 0.01)
