"""Private thresholds as earlier releases stored them. Their counts are read by the rule that they were made for."""

import functools
import math
from statistics import NormalDist

import attrs
import numpy as np

from hedgerow_core import Bools, Cases, Floats, Promise
from hedgerow_plugins.calibrators.bounds import SLACK, allowed_misses, fewest_users
from hedgerow_plugins.calibrators.noisy import TailCounts
from hedgerow_plugins.calibrators.running import decoder, deviation

_LEVELS = np.r_[1:10, 10:200:2, 200:1000:10] / 1000  # the p-values that can be given, besides 1
_DRAWS = 4000


@attrs.frozen(eq=False)
class NoisyCounts(TailCounts):
    """Format version 2. Its margin holds for noise of any shape (Scarf 1958), and its p-values lie on a grid."""

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        return np.append(_LEVELS, 1.0)[len(_LEVELS) - np.searchsorted(self._by_level, scores)]

    def _passes(self, promise: Promise) -> Bools:
        fewest, alpha = fewest_users(self.users, self.sigma, promise.alpha * SLACK), promise.alpha * (1 - SLACK)
        room, noise = alpha * fewest, self.sigma * math.hypot(1, alpha)
        allowed = alpha * (self.users + 1) - 1 - noise**2 / (4 * room) - noise / 4 if room > 0 else -np.inf
        allowed -= promise.alpha * (self.weighting == "worst")
        return self.above <= min(allowed, allowed_misses(self.users, promise, self.weighting, self.sigma))

    @functools.cached_property
    def _by_level(self) -> Floats:
        return np.maximum.accumulate([self.quantile(Promise(level)) for level in _LEVELS[::-1].tolist()])


@attrs.frozen(eq=False)
class NoisyRanking(NoisyCounts):
    """Format version 1. The threshold is the lowest edge that passes, with a margin m for the worst noise W on any.

    No rank gains more than h = alpha (n + 1), so coverage holds on average once E[min(h, m - W)] >= 0.
    """

    def quantile(self, promise: Promise) -> float:
        allowed = self._on_average(promise.alpha) if promise.confidence is None else self._surely(promise)
        passing = np.flatnonzero(self.above <= allowed)
        return float(self.edges[passing[0]]) if len(passing) else np.inf

    def _on_average(self, alpha: float) -> float:
        """How many users may seem to lie above the threshold."""
        fewest, alpha = fewest_users(self.users, self.sigma, alpha * SLACK), alpha * (1 - SLACK)
        room = alpha * (fewest + 1)
        if room <= 1:
            return -np.inf
        # E[min(h, m - W)] = h - E[max(W - (m - h), 0)], so m - h is where W's mean excess falls to h.
        excesses, points = _mean_excess(len(self.edges) + 1, alpha)
        if room / self.sigma < excesses[0]:
            return -np.inf
        margin = room + self.sigma * float(np.interp(room / self.sigma, excesses, points))
        return alpha * (self.users + 1) - 1 - margin

    def _surely(self, promise: Promise) -> float:
        """The same for a confidence. The sample, the count of users and the other counts share the failure chance."""
        failure = (1 - (promise.confidence or 0)) / 3
        fewest = max(math.floor(fewest_users(self.users, self.sigma, failure)), 0)
        misses = math.floor(allowed_misses(fewest, Promise(promise.alpha, 1 - failure), "spread"))
        return misses + self.sigma * NormalDist().inv_cdf(failure / len(self.edges)) if misses >= 0 else -np.inf


@functools.lru_cache(1024)
def _mean_excess(cells: int, alpha: float) -> tuple[Floats, Floats]:
    """Increasing upper bounds on E[max(W - x, 0)], three standard errors above a simulation's, and their x."""
    noise = _noise(cells)
    worst = np.sort(alpha * noise[:, -1] - noise[:, :-1].min(axis=1))[::-1]
    # The few largest draws say too little of the tail, so the table starts after them. It ends in a straight line.
    points, counts = np.append(worst[20:], -1e9), np.append(np.arange(20, _DRAWS), _DRAWS)
    first, second = np.cumsum(worst)[counts - 1], np.cumsum(worst**2)[counts - 1]
    mean = (first - counts * points) / _DRAWS
    variance = (second - 2 * points * first + counts * points**2) / _DRAWS - mean**2
    variance[-1] = worst.var()
    return mean + 3 * np.sqrt(variance / _DRAWS), points


@functools.lru_cache(4)
def _noise(cells: int) -> Floats:
    return np.random.default_rng(0).standard_normal((_DRAWS, cells)) @ decoder(cells).T / deviation(cells)
