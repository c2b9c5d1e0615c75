"""A model that should not be trusted says so first: as a warning, in its summary and on its card."""

import math
import warnings

import numpy as np
import pytest

import claims
import hedgerow
from hedgerow import HedgerowWarning
from hedgerow.report import report

ROWS = claims.table("counts", 3000) | {"y": np.random.default_rng(0).normal(100, 10, 3000)}
RANGE = {"target_range": [0, 1000]}


@pytest.mark.parametrize(
    "sections", [{}, {"model": {"use": "hybrid"}}, {"conformal": {"score": "cqr"}}], ids=["trees", "hybrid", "heads"]
)
def test_twenty_users_are_said_to_be_too_few_also_after_loading(sections, tmp_path):
    with pytest.warns(HedgerowWarning, match="too few users show even the mean of 'y'"):
        model = hedgerow.build(claims.spec(RANGE | {"user": "who"}) | sections).fit(
            ROWS | {"who": np.arange(3000) % 20}
        )
    model.save(tmp_path / "model.json")
    loaded = hedgerow.load(tmp_path / "model.json")
    assert repr(loaded).split()[:4] == ["Caution", "At", "this", "epsilon,"]
    card = report(loaded)
    assert card.index("This model is mostly noise") < card.index("This page is")


@pytest.mark.parametrize(
    ("kind", "rows", "rate"), [("costs", 2000, 0.005), ("counts", 500, 0.01), ("rare", 2000, 0.003), ("rare", 20, 0.4)]
)
def test_a_handful_of_events_is_always_said_to_be_too_few(kind, rows, rate):
    for seed in range(8):
        with pytest.warns(HedgerowWarning, match="mostly noise"):
            claims.fit(claims.table(kind, rows, seed, rate), claims.TARGETS[kind], seed=seed)


def test_a_range_that_was_found_from_few_users_is_said_to_be_too_uncertain():
    rows = {name: values[:150] for name, values in ROWS.items()}
    for seed in range(8):
        with pytest.warns(HedgerowWarning, match="mostly noise"):
            claims.fit(rows, {"target_type": "number"}, seed=seed)


@pytest.mark.filterwarnings("ignore:At this epsilon")
def test_a_range_too_loose_to_search_is_reported_whenever_it_sets_the_level():
    rows = {name: values[:500] for name, values in ROWS.items()} | {"y": np.random.default_rng(0).normal(1e9, 10, 500)}
    fits = [claims.fit(rows, {"target_range": [0, 4e9]}, seed=seed) for seed in range(8)]
    wrong = [each for each in fits if abs(each.predict(rows).mean() - rows["y"].mean()) > 3]
    assert wrong and all("tighter target_range" in " ".join(repr(each).split()) for each in wrong)


@pytest.mark.parametrize("epsilon", [1, math.inf])
@pytest.mark.parametrize(
    ("name", "values"),
    [("y", ROWS["y"] * 12), ("x", ROWS["x"] * 100), ("x", ROWS["x"] - 0.7)],
    ids=["y", "high", "low"],
)
def test_values_mostly_beyond_a_declared_range_are_named(name, values, epsilon, tmp_path):
    with pytest.warns(HedgerowWarning, match=f"values of '{name}' lie beyond the declared range"):
        claims.fit(ROWS | {name: values}, RANGE, epsilon, trees=5).save(tmp_path / "model.json")
    assert hedgerow.load(tmp_path / "model.json").predictor.outside == (name,)


@pytest.mark.parametrize("epsilon", [1, math.inf])
def test_values_at_the_ends_of_their_ranges_are_not(epsilon):
    rows = ROWS | {"x": 1.0 * (ROWS["x"] > 0.2), "y": 1000.0 * (ROWS["x"] > 0.3)}
    with warnings.catch_warnings(action="error"):
        assert "Caution" not in repr(claims.fit(rows, RANGE, epsilon, trees=5))
