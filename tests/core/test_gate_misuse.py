"""Ways in which a mistaken plugin could get an answer that was not paid for, or that has no noise."""

import attrs
import numpy as np
import pytest

import hedgerow
import samples
from hedgerow_core import BudgetError, Contribution, HedgerowError, Layout, Release
from hedgerow_core.privacy.population import Ticket
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.statistics.counts import Count


@pytest.fixture
def stages():
    holding, context = samples.holding(np.zeros(50), holdout=0.5)
    with holding as store:
        yield [samples.population(store, context, stage=stage)[0] for stage in ("train", "calibrate")]


def test_only_a_ticket_of_this_population_is_honoured(stages):
    train, calibrate = stages
    (ticket,) = train.plan([("count", 0.5, 1.0)])
    for population, offered in [(calibrate, ticket), (train, Ticket(Release("free", "train", 0.0)))]:
        with pytest.raises(BudgetError, match="not issued here"):
            population.ask(Count(), offered)
    assert train.ask(Count(), ticket).sigma > 0


@pytest.mark.parametrize("multiplier", [0.0, np.nan])
def test_a_mechanism_cannot_switch_the_noise_off(stages, multiplier, monkeypatch):
    monkeypatch.setattr(Gaussian, "noise_multiplier", lambda self, cost: multiplier)
    with pytest.raises(BudgetError, match="no noise"):
        stages[0].ask(Count(), 0.5)


def test_a_plan_too_small_for_its_delta_gives_no_budget_back(stages):
    with pytest.raises(BudgetError, match="too small"):
        stages[0].plan([("count", 1e-9, 0.5)])
    assert stages[0].remaining == 1


def test_noise_too_wide_for_its_integers_is_refused(stages):
    with pytest.raises(HedgerowError, match="64 bits"):
        stages[0].ask(Count(), 1e-30)


def test_wide_noise_covers_the_low_bits():
    noise = Gaussian().noise((100_000,), 2.0**57, bytes(32))
    assert np.bincount(noise % 16).min() > 0.9 * len(noise) / 16
    assert noise.std() == pytest.approx(2.0**57, rel=0.01)


def test_a_bound_too_small_to_square_is_refused(stages):
    @attrs.frozen
    class Faint:
        def layout(self):
            return Layout(1e-200)

        def contribute(self, rows):
            return Contribution(np.full((len(rows), 1), 1e-197))

    with pytest.raises(HedgerowError, match="bound of Faint"):
        stages[0].ask(Faint(), 0.5)


@pytest.mark.parametrize("lone", [-0.0, 1.5, np.nan])
@pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")
def test_one_user_does_not_change_how_found_labels_are_spelled(lone):
    data = {"target": "y", "classes": [0, 1], "features": {"x": "category"}}
    pipeline = hedgerow.build({"data": data, "privacy": samples.private(20), "model": {"grower": "greedy", "trees": 1}})
    model = pipeline.fit({"x": np.array([lone, *[0, 1] * 200]), "y": np.arange(401) % 2})
    assert repr(model.schema.features[0].categories) == "(0, 1)"
