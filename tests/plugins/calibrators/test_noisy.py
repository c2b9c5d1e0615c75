"""Thresholds from noisy counts: their margin against the noise itself, and their p-values."""

import math

import numpy as np
import pytest

from hedgerow_core import Promise
from hedgerow_plugins.calibrators.noisy import TailCounts
from hedgerow_plugins.calibrators.running import decoder, deviation


def noise(draws, cells, sigma):
    """Of the count above each edge from the highest down, and last of the total."""
    return np.random.default_rng(0).normal(size=(draws, cells)) @ decoder(cells).T * sigma / deviation(cells)


def largest_passing(users, cells, sigma, alpha):
    """The highest noisy count that passes, for a noisy total."""
    low, high = -1e4, 1e4
    for _ in range(24):
        middle = (low + high) / 2
        counts = TailCounts(np.arange(cells - 1.0), np.full(cells - 1, middle), users, sigma)
        low, high = (middle, high) if counts.quantile(Promise(alpha)) < math.inf else (low, middle)
    return low


@pytest.mark.parametrize(
    ("users", "alpha", "sigma", "tight"),
    [(120, 0.1, 8, True), (400, 0.1, 8, True), (60, 0.5, 2, True), (3000, 0.01, 8, True), (50, 0.1, 8, False)],
)
def test_the_margin_bounds_the_mean_rank_and_one_more_miss_would_not(users, alpha, sigma, tight):
    """The chance of each rank is taken at the edge whose noise is worst for it, which covers all possible scores."""
    draws, totals = noise(40_000, 14, sigma), users + sigma * np.linspace(-5, 5, 21)
    passing = np.interp(users + draws[:, -1], totals, [largest_passing(each, 14, sigma, alpha) for each in totals])
    ranks = np.arange(0.01, alpha * users + 8 * sigma, 0.02)

    def mean_rank(looser):
        reached = np.sort(passing[:, None] + looser + 1 - draws[:, :-1], axis=0).T
        return 0.02 * np.max([1 - np.searchsorted(each, ranks) / len(each) for each in reached], axis=0).sum()

    assert mean_rank(0) <= alpha * (users + 1) + 0.05
    assert not tight or mean_rank(1) > alpha * (users + 1) + 0.05


@pytest.mark.parametrize(("users", "sigma"), [(2000, 10), (120, 8), (300, 20), (100, 100), (500, 100)])
def test_the_margin_covers_when_edges_crowd_just_below_the_threshold(users, sigma):
    """Every edge is then a chance for noise to pass a threshold that is too low."""
    draws = noise(300, 32, sigma)
    for coverage in 0.895, 0.88, 0.85, 0.5:
        above, edges = np.full(31, (1 - coverage) * (users + 1) - 1), np.full(31, coverage)
        counts = [TailCounts(edges, above + each[-2::-1], users + each[-1], sigma) for each in draws]
        assert np.mean([min(each.quantile(Promise(0.1)), 1) for each in counts]) >= 0.9


@pytest.mark.parametrize(("users", "sigma"), [(40, 8), (150, 8), (10**6, 10), (30, 0.01)])
def test_a_p_value_is_at_most_alpha_exactly_where_the_score_is_above_the_threshold(users, sigma):
    edges, scores = np.arange(20.0), np.arange(-0.5, 20.5, 0.5)
    for each in noise(5, 21, sigma):
        counts = TailCounts(edges, users * np.geomspace(0.95, 1e-6, 20) + each[-2::-1], users + each[-1], sigma)
        values = counts.p_values(None, scores, 1.0)
        for alpha in np.geomspace(1e-6, 0.99, 40).tolist():
            assert ((values <= alpha) == (scores > counts.quantile(Promise(alpha)))).all()
