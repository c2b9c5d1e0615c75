import math

import attrs
import numpy as np
import pytest

from hedgerow_core import BudgetError, Contribution, Purpose
from hedgerow_plugins.statistics.counts import Count
from samples import holding, population


@pytest.fixture
def opened():
    held, context = holding(np.zeros(1000))
    with held as store:
        yield store, context


def test_a_portion_cannot_pass_its_share_and_leaves_the_rest(opened):
    whole, budget = population(*opened)
    part = whole.portion(0.4)
    inner = part.portion(0.5)
    assert inner.noise_multiplier(1) == whole.noise_multiplier(0.2)
    inner.ask(Count(), 0.5)
    assert (inner.remaining, part.remaining, whole.remaining) == pytest.approx((0.5, 0.75, 0.9))
    for overspend in (
        lambda: inner.ask(Count(), 0.51),
        lambda: inner.ask_all([(Count(), 2.0), (Count(), -1.9)]),
        lambda: inner.plan([("count", 0.51, 0.5)]),
        lambda: inner.frequent(["x0"], 0.51),
        lambda: inner.portion(0.51),
    ):
        with pytest.raises(BudgetError, match=r"50\.00% is left"):
            overspend()
    assert len(budget.releases) == 1


def test_portions_that_sum_to_one_fit_and_then_none_is_left(opened):
    whole, _ = population(*opened)
    for part in [whole.portion(1 / 7) for _ in range(7)]:
        part.ask_all([(Count(), 1 / 3)] * 3)
    assert whole.remaining == pytest.approx(0, abs=1e-9)
    with pytest.raises(BudgetError):
        whole.portion(0.01)


def test_a_portion_shrinks_when_the_whole_is_spent_past_it(opened):
    whole, _ = population(*opened)
    part = whole.portion(0.5)
    whole.ask(Count(), 0.75)
    assert part.remaining == pytest.approx(0.5)


@pytest.mark.parametrize("share", [0.0, 0.5, 3.0])
def test_without_privacy_any_portion_answers(opened, share):
    whole, _ = population(*opened, epsilon=math.inf)
    whole.ask(Count(), 1.0)
    part = whole.portion(share)
    assert part.remaining == 1 and part.ask(Count(), 0.5).total.item() == 1000


def test_a_portion_gets_its_part_of_the_round_trips(opened):
    whole, _ = population(*opened)
    whole._rounds = 10
    part = whole.portion(0.3)
    part.ask(Count(), 0.5)
    assert (part.rounds_left, whole.rounds_left) == (2, 9)


@attrs.frozen
class Halved:
    statistic: Count

    def layout(self):
        return self.statistic.layout()

    def contribute(self, rows):
        return Contribution(self.statistic.contribute(rows).values / 2)


def test_a_portion_wraps_its_statistics_and_labels_their_releases(opened):
    whole, budget = population(*opened, epsilon=50.0)
    part = whole.portion(0.5, through=Halved, prefix="half: ", purpose="Halving")
    assert part.ask(Count(), 1.0, purpose=Purpose.USERS).total.item() == pytest.approx(500, abs=2)
    whole.portion(0.5).ask(Count(), 1.0, "count", Purpose.USERS)
    labels = [(release.name, release.purpose) for release in budget.releases]
    assert labels == [("half: Count", "Halving"), ("count", "Counting people")]
