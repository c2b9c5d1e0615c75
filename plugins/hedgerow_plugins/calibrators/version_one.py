"""Private thresholds as files of format version 1 hold them. They are read from their counts by that version's rule.

The threshold is the lowest edge that seems to leave few enough users above it, less a margin m. Noise of at most W
can only make that the exact threshold of a rank that is off by m - W, and no rank gains more than h = alpha (n + 1).
W is independent of the scores, so coverage holds on average once E[min(h, m - W)] >= 0.
"""

import functools
import math
from statistics import NormalDist

import attrs
import numpy as np

from hedgerow_core import Floats, Promise
from hedgerow_plugins.calibrators.bounds import allowed_misses
from hedgerow_plugins.calibrators.noisy import NoisyCounts
from hedgerow_plugins.calibrators.running import decoder, deviation

_SLACK = 1e-3  # the part of alpha that pays for the chance that there are far fewer users than it seems
_DRAWS = 4000


@attrs.frozen(eq=False)
class NoisyRanking(NoisyCounts):
    """Noisy counts with a margin for the worst noise on any edge."""

    def quantile(self, promise: Promise) -> float:
        allowed = self._on_average(promise.alpha) if promise.confidence is None else self._surely(promise)
        passing = np.flatnonzero(self.above <= allowed)
        return float(self.edges[passing[0]]) if len(passing) else np.inf

    def _on_average(self, alpha: float) -> float:
        """How many users may seem to lie above the threshold."""
        fewest, alpha = self._fewest(alpha * _SLACK), alpha * (1 - _SLACK)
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
        fewest = max(math.floor(self._fewest(failure)), 0)
        misses = math.floor(allowed_misses(fewest, Promise(promise.alpha, 1 - failure), "spread"))
        return misses + self.sigma * NormalDist().inv_cdf(failure / len(self.edges)) if misses >= 0 else -np.inf

    def _fewest(self, failure: float) -> float:
        return self.users + self.sigma * NormalDist().inv_cdf(max(failure, 1e-300))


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
