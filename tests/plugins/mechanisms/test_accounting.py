import math

import numpy as np
import pytest
from prv_accountant import PoissonSubsampledGaussianMechanism, PRVAccountant
from scipy.optimize import brentq
from scipy.stats import norm

from hedgerow_plugins.mechanisms.gaussian import Gaussian
from samples import fit, private


def closed_form(releases, delta):
    mu = math.sqrt(sum(release.count / release.noise_multiplier**2 for release in releases))
    return brentq(lambda e: norm.cdf(mu / 2 - e / mu) - math.exp(e + norm.logcdf(-mu / 2 - e / mu)) - delta, 0, 500)


def numerical(steps, delta):
    """(lower bound, estimate, upper bound) for (multiplier, rate, count) steps."""
    counts = [count for *_, count in steps]
    mechanisms = [PoissonSubsampledGaussianMechanism(rate, multiplier) for multiplier, rate, _ in steps]
    accountant = PRVAccountant(mechanisms, eps_error=0.01, delta_error=1e-8, max_self_compositions=counts)
    return accountant.compute_epsilon(delta, counts)


def test_gaussian_releases_compose_exactly():
    assert Gaussian().epsilon(300 / 60**2, 1e-5) == pytest.approx(1.084864, abs=1e-6)


@pytest.mark.parametrize("grower", ["greedy", "random", "smooth"])
@pytest.mark.parametrize("epsilon", [0.001, 1.0, 100.0])
def test_epsilon_recomputed_from_the_releases_is_the_budget(grower, epsilon):
    privacy = fit(privacy=private(epsilon), grower=grower).privacy
    assert closed_form(privacy.releases, privacy.delta) == pytest.approx(epsilon, rel=1e-6)
    assert closed_form(privacy.releases, privacy.delta) <= privacy.epsilon == epsilon


@pytest.mark.parametrize(("rate", "count", "least"), [(0.1, 300, 0.97), (0.01, 20, 0.3), (0.9, 3, 0.95)])
def test_a_plan_of_cohorts_stays_within_its_cost_and_gains_from_sampling(rate, count, least):
    cost = Gaussian().capacity(1.0, 0.99e-5) / count
    (multiplier,) = set(Gaussian().plan([cost] * count, [rate] * count, 1e-7))
    assert multiplier < Gaussian().noise_multiplier(cost)
    assert least < numerical([(multiplier, rate, count)], 1e-5)[1] <= 1.0


def directly_convolved(multiplier, rate, doublings, epsilon):
    """Bounds on the delta of 2^doublings sampled releases. Direct sums of positive terms keep a tail's precision."""
    step, points = 1e-4, 20_000
    losses = np.arange(-points // 4, points + 1) * step
    ratios = np.maximum(1 + np.expm1(losses) / rate, 1e-300)
    cuts = multiplier**2 * np.log(ratios) + 0.5  # the outputs at which the loss passes each grid point
    above = (1 - rate) * norm.sf(cuts / multiplier) + rate * norm.sf((cuts - 1) / multiplier)
    mass, lost = np.r_[0, -np.diff(above)], above[-1]  # each loss is rounded up
    for _ in range(doublings):
        whole = np.convolve(mass, mass)[points // 4 :]
        mass, lost = whole[: len(mass)], 2 * lost + whole[len(mass) :].sum()
    return [lost + mass @ np.maximum(-np.expm1(epsilon + slack - losses), 0) for slack in (step * 2**doublings, 0)]


@pytest.mark.parametrize("delta", [1e-11, 1e-15])
def test_sampling_earns_its_credit_at_a_tiny_delta_and_no_more(delta):
    cost = Gaussian().capacity(1.0, 0.99 * delta) / 16
    multiplier = Gaussian().plan([cost] * 16, [0.1] * 16, 0.01 * delta)[0]
    assert multiplier < 0.2 * Gaussian().noise_multiplier(cost)
    assert (
        directly_convolved(multiplier, 0.1, 4, 1.0)[1] <= delta < directly_convolved(0.85 * multiplier, 0.1, 4, 1.0)[0]
    )


def test_a_fit_with_cohorts_stays_within_the_budget():
    cohorts = {"cohort": {"use": "power", "base": 800}, "validation_cohort": 1000}
    privacy = fit(privacy=private(), rows=8000, trees=10, **cohorts).privacy
    steps = [(release.noise_multiplier, release.sample_rate, release.count) for release in privacy.releases]
    assert 0.95 < numerical(steps, privacy.delta)[1] <= privacy.epsilon <= 1.0


def test_a_seeded_or_noiseless_model_says_that_it_is_not_private():
    assert fit(privacy={"epsilon": 1.0}).privacy.private
    assert not fit(privacy=private()).privacy.private
    assert (fit().privacy.epsilon, fit().privacy.private) == (math.inf, False)
