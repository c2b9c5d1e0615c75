import math

import attrs
import numpy as np
import pytest

from hedgerow_core import BudgetError, Contribution, HedgerowError, Layout
from hedgerow_core.privacy.budget import Budget
from hedgerow_core.privacy.gate import Gate
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.statistics.counts import BinCounts, Count
from hedgerow_plugins.trees.grid import Grid
from samples import holding, population


@attrs.frozen
class Zeros:
    def layout(self):
        return Layout(bound=2.0, nodes=20_000)

    def contribute(self, rows):
        return Contribution(np.zeros((len(rows), 1)))


@pytest.fixture
def opened():
    opening, context = holding(np.zeros(10_000))
    with opening as store:
        yield store, context


def test_noise_is_as_large_as_the_budget_says(opened):
    people, budget = population(*opened)
    answer = people.ask(Zeros(), 0.25)
    assert answer.steps.dtype == np.int64
    assert answer.sigma == pytest.approx(2.0 * budget.releases[0].noise_multiplier, rel=1e-4)
    assert answer.total.std() == pytest.approx(answer.sigma, rel=0.02)


def test_no_two_releases_share_their_noise(opened):
    first, budget = population(*opened)
    later = Gate(first.schema, first._store, budget)
    noises = [people.ask(Zeros(), 0.1).total.ravel() for people in (first, first, later)]
    noises.append(population(*opened, stage="calibrate")[0].ask(Zeros(), 0.1).total.ravel())
    assert np.abs(np.corrcoef(noises) - np.eye(4)).max() < 0.03


def test_an_overspend_raises_and_is_not_recorded(opened):
    people, budget = population(*opened)
    people.ask(Count(), 0.7)
    with pytest.raises(BudgetError, match=r"30\.00% is left"):
        people.ask(Count(), 0.31)
    assert len(budget.releases) == 1


def test_shares_that_sum_to_one_fit(opened):
    people, _ = population(*opened)
    people.ask_all([(Count(), 1 / 7)] * 7)
    assert people.remaining == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("share", [0, -0.5, math.nan, math.inf])
def test_a_share_must_be_a_positive_number(opened, share):
    with pytest.raises(BudgetError):
        population(*opened)[0].ask(Count(), share)


def test_without_privacy_sums_are_exact_and_rows_may_be_seen(opened):
    people, budget = population(*opened, epsilon=math.inf)
    assert people.ask(Count(), 5).total.item() == 10_000
    assert people.reveal(Count()).shape == (10_000, 1)
    assert not budget.releases


def test_rows_stay_hidden_under_privacy(opened):
    with pytest.raises(HedgerowError, match="raw values"):
        population(*opened)[0].reveal(Count())


def test_a_store_that_adds_no_noise_is_refused(opened):
    store, context = opened
    with pytest.raises(BudgetError, match="without noise"):
        Gate(context.schema, store, Budget(Gaussian(), 1.0, 1e-5, "train")).ask(Count(), 0.5)


def test_a_sum_that_depends_on_positions_is_refused_under_privacy(opened):
    with pytest.raises(HedgerowError, match="cannot be made private"):
        population(*opened)[0].ask(BinCounts((0,), Grid.of([[0.0]]), sample=0.5), 0.5)


def test_a_ticket_asks_a_fresh_cohort_once(opened):
    people, _ = population(*opened, epsilon=math.inf)
    tickets = people.plan([("count", 0.5, 0.1)] * 2)
    counts = [people.ask(Count(), ticket).total.item() for ticket in tickets]
    assert counts[0] != counts[1]
    assert counts == pytest.approx([1000, 1000], abs=120)
    with pytest.raises(BudgetError, match="used before"):
        people.ask(Count(), tickets[0])


def test_round_trips_are_capped(opened):
    people, _ = population(*opened)
    people._rounds = 1
    people.ask_all([(Count(), 0.1)] * 3)
    with pytest.raises(HedgerowError, match="round trips"):
        people.ask(Count(), 0.1)


def test_secrets_are_fresh_and_do_not_print():
    assert Secret().key != Secret().key
    assert repr(Secret()) == "Secret()"
