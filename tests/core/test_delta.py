"""What delta pays for, and what it may not."""

import warnings

import attrs
import numpy as np
import pytest
from scipy.stats import kstest, norm, truncnorm

import hedgerow
import samples
from hedgerow_core import HedgerowWarning, LabelCounts
from hedgerow_core.privacy.budget import Budget, Reserve
from hedgerow_core.privacy.gate import Gate
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.mechanisms import gaussian
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.statistics.counts import Count


@attrs.frozen
class Labels:
    counts: tuple[int, ...]
    rounds = None

    def count_labels(self, queries):
        return [LabelCounts(self.counts, tuple(range(len(self.counts))))] * len(queries)


@attrs.frozen
class Watched(Gaussian):
    """Notes the chance that each threshold is set at."""

    chances: list[float] = attrs.Factory(list)

    def tail(self, delta):
        self.chances.append(delta)
        return super().tail(delta)


@pytest.mark.parametrize("users", [100, 100_000])
@pytest.mark.parametrize("delta", [1e-5, 0.1])
def test_the_chance_to_name_any_lone_user_is_small_for_a_table_of_any_size(users, delta):
    mechanism, budget = Watched(), Budget(Gaussian(), 1.0, delta, "train", Reserve(delta / 100, taken=True))
    gate = Gate(None, Curator(Labels((5000, *[1] * users)), mechanism, Secret.from_seed(0)), budget)
    assert [list(found) for share in (0.6, 0.4) for found in gate.frequent(["a", "b"], share)] == [[0]] * 4
    of_total, of_label = mechanism.chances[::2], mechanism.chances[1::2]
    assert sum(of_total) + users * sum(of_label) <= 1e-4
    assert sum(of_label) <= sum(release.delta for release in budget.releases) <= delta / 100


def test_the_number_of_users_that_a_search_releases_is_paid_for(monkeypatch):
    scales, noise = [], Gaussian.noise
    monkeypatch.setattr(Gaussian, "noise", lambda *given: scales.append(given[2]) or noise(*given))
    budget = Budget(Gaussian(), 1.0, 1e-5, "train")
    Gate(None, Curator(Labels((5000,)), Gaussian(), Secret()), budget).frequent(["a"], 0.5)
    assert sum(scale**-2 for scale in scales) == pytest.approx(budget.releases[0].cost)


def test_more_searches_take_no_more_from_the_noise():
    budget = Budget(Gaussian(), 1.0, 1e-5, "train")
    gate = Gate(None, Curator(Labels((5000,)), Gaussian(), Secret()), budget)
    gate.frequent(["a"], 0.01)
    before = gate.remaining
    for _ in range(30):
        gate.frequent(["a"], 0.01)
    assert before < 0.99 and gate.remaining == pytest.approx(before - 0.3)


@pytest.mark.parametrize(("delta", "warned"), [(1e-3, 1), (1e-4, 0)])
def test_a_delta_that_is_too_large_for_the_users_is_told_once(delta, warned):
    opening, context = samples.holding(np.zeros(5000))
    with opening as store, warnings.catch_warnings(record=True, action="always", category=HedgerowWarning) as caught:
        gate = Gate(context.schema, Curator(store, Gaussian(), Secret()), Budget(Gaussian(), 1.0, delta, "train"))
        gate.ask_all([(Count(), 0.5)] * 2)
    assert ["set privacy.delta to 1e-05" in str(each.message) for each in caught] == [True] * warned


def test_a_delta_that_the_noise_cannot_deliver_is_refused():
    with pytest.raises(hedgerow.HedgerowError, match="cannot deliver"):
        hedgerow.build(samples.spec(privacy={"epsilon": 1.0, "delta": 1e-20}))


def test_far_draws_are_made_again_from_the_true_tail(monkeypatch):
    generator = np.random.default_rng(0)
    assert kstest([gaussian._beyond(generator, 15.0) for _ in range(2000)], truncnorm(15, np.inf).cdf).pvalue > 0.01
    before = Gaussian().noise((20_000,), 1e6, bytes(32))
    monkeypatch.setattr(gaussian, "_FAR", 1.0)
    after = Gaussian().noise((20_000,), 1e6, bytes(32))
    assert np.mean(after != before) > 0.3 and kstest(after / 1e6, norm.cdf).pvalue > 0.01
