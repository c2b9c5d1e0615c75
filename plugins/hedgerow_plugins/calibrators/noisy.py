"""Thresholds from noisy counts of the users whose scores lie above some edges.

Edges are tested from the highest down, and the threshold is the last one before the first that fails. An edge passes
if its noisy count is at most alpha times the noisy total, less a margin.

Why that covers on average. Of n users, let R - 1 lie above the threshold, with R = 0 if it is infinite. A threshold of
that rank misses a new user with chance R / (n + 1), so we need E[R] <= h, where h = alpha (n + 1). For R to reach r,
the highest edge with r - 1 users or more above it must pass. That edge is fixed before the noise is drawn, wherever
the edges came from. So P(R >= r) is at most the chance that r plus one Gaussian draw is below h - margin, at whichever
edge's standard deviation is worst for r. That bound does not depend on the scores, and its integral over r is
`_mean_rank(h - margin)`. The margin is the least for which this is at most h. It falls as h grows, so it is taken at a
lower bound on h, and a thousandth of alpha pays for the chance that the bound fails.
"""

import functools
import math

import attrs
import numpy as np

from hedgerow_core import Bools, Cases, Floats, HedgerowError, Promise
from hedgerow_plugins.calibrators.bounds import SLACK, Weighting, allowed_misses
from hedgerow_plugins.calibrators.running import decoder, deviation

_MOST_USERS = 1e15


@attrs.frozen(eq=False)
class TailCounts:
    """Noisy counts of the users `above` each increasing edge, and of all `users`. The latter has noise `sigma`."""

    edges: Floats
    above: Floats
    users: float
    sigma: float
    weighting: Weighting = "whole"

    def __attrs_post_init__(self) -> None:
        if self.edges.shape != self.above.shape or self.edges.ndim != 1 or not 0 < len(self.edges) < 1024:
            raise HedgerowError("the calibration counts are damaged: they do not fit their edges")
        if not (abs(self.users) < _MOST_USERS and 0 < self.sigma < _MOST_USERS):
            raise HedgerowError("the calibration counts are damaged: their total or their noise is out of range")

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return np.full((1, 1), self.quantile(promise))

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        """The least alpha at which each score is above the threshold."""
        return np.append(1.0, self._levels)[np.searchsorted(self.edges, scores)]

    def quantile(self, promise: Promise) -> float:
        passed = int(np.logical_and.accumulate(self._passes(promise)[::-1]).sum())
        return float(self.edges[-passed]) if passed else np.inf

    def counts(self) -> list[tuple[float, float]]:
        return [(self.users, self.sigma)]

    def bounded(self, promise: Promise) -> bool:
        """Where the noise is half of the allowed misses, stopping at the highest edge is hardly better than none."""
        few = promise.alpha * self.users < 2 * self.sigma
        return bool(self.quantile(promise) < (self.edges[-1] if few else np.inf))

    def _passes(self, promise: Promise) -> Bools:
        passes = self._passes_on_average(np.array([promise.alpha]))
        return passes & (self.above <= allowed_misses(self.users, promise, self.weighting, self.sigma))

    def _passes_on_average(self, alpha: Floats) -> Bools:
        """Test the edges at one alpha, or each at its own."""
        from scipy.special import ndtri

        doubt = -self.sigma * ndtri(np.maximum(alpha * SLACK, 1e-300))  # the most that the total may be too high
        alpha, cells = alpha * (1 - SLACK), len(self.edges) + 1
        # An edge is tested by its count less alpha times the total, and the noises of the two are correlated.
        rows, total, a = decoder(cells)[:-1], decoder(cells)[-1], alpha[:, None]
        variances = (rows**2).sum(axis=1) - 2 * a * (rows @ total) + a**2 * (total @ total)
        noise = self.sigma / deviation(cells) * np.sqrt(variances)
        rank = self.above + 1 + alpha * (self.weighting == "worst")
        mean = _mean_rank(rank - alpha * doubt, noise.min(axis=1), noise.max(axis=1))
        return np.asarray(mean < alpha * (self.users - doubt + 1))

    @functools.cached_property
    def _levels(self) -> Floats:
        """For each edge, the least alpha at which it and all above it pass, or 1. It is found by bisection."""
        fails, passes = np.full(len(self.edges), 1 / _MOST_USERS), np.ones(len(self.edges))
        for _ in range(60):
            passed = self._passes_on_average(middle := np.sqrt(fails * passes))
            fails, passes = np.where(passed, fails, middle), np.where(passed, middle, passes)
        return np.maximum.accumulate(passes[::-1])[::-1]


def _mean_rank(limit: Floats, least: Floats, most: Floats) -> Floats:
    """The integral over r > 0 of P(r + s Z <= limit), with the s from `least` to `most` that is worst for each r."""
    from scipy.special import ndtr

    noise = np.where(limit > 0, least, most)
    z = limit / noise
    return np.asarray(limit * ndtr(z) + (noise * np.exp(-(z**2) / 2) + most - noise) / math.sqrt(2 * math.pi))
