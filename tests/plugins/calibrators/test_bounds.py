"""The misses that a threshold may leave: each bound against exact chances or a simulation, and one step looser."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from hedgerow_core import Promise
from hedgerow_plugins.calibrators.bounds import allowed_misses


@pytest.mark.parametrize("users", [30, 200, 5000])
def test_the_exact_bounds_are_the_loosest_that_hold(users):
    on_average = math.floor(allowed_misses(users, Promise(0.1)))
    assert (on_average + 1) / (users + 1) <= 0.1 < (on_average + 2) / (users + 1)
    surely = allowed_misses(users, Promise(0.1, 0.9))
    assert binom.cdf(surely, users, 0.1) <= 0.1 < binom.cdf(surely + 1, users, 0.1)


@pytest.mark.parametrize("users", [300, 2000])
def test_a_confidence_pays_for_the_noise_and_little_more(users):
    rng, sigma = np.random.default_rng(0), 10
    above = rng.binomial(users, 0.1, 400) + sigma * rng.normal(size=400)
    allowed = np.array(
        [allowed_misses(users + sigma * each, Promise(0.1, 0.9), "whole", sigma) for each in rng.normal(size=400)]
    )
    assert np.mean(above <= allowed) <= 0.1 < np.mean(above <= allowed + sigma)


@pytest.mark.parametrize("weighting", ["partial", "worst"])
@pytest.mark.parametrize("sigma", [0.0, 10.0])
def test_a_confidence_holds_for_users_who_are_partly_in_a_group(weighting, sigma):
    rng = np.random.default_rng(0)
    shares = rng.choice([0, 0.2, 1], (300, 3000))
    lost = (
        (rng.random(shares.shape) < 0.1) * shares if weighting == "partial" else rng.random(shares.shape) < 0.1 * shares
    )
    above, users = (each.sum(axis=1) + sigma * rng.normal(size=300) for each in (lost, shares))
    allowed = np.array([allowed_misses(each, Promise(0.1, 0.9), weighting, sigma) for each in users.tolist()])
    assert np.mean(above <= allowed) <= 0.1 < np.mean(above <= allowed + 0.03 * users)
