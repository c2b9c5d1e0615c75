"""Thresholds from noisy counts.

Edges are tried from the highest down, and the threshold is the last before one that seems to leave too many users
above it. A threshold that is too low by some amount must then have passed the first edge that is too low by as much.
That edge is fixed before the noise is drawn, so only the noise of one count has to be paid for, however many edges
there are and wherever they came from.
"""

import functools

import attrs
import numpy as np

from hedgerow_core import Cases, Floats, HedgerowError, Promise
from hedgerow_plugins.calibrators.bounds import Weighting, allowed_misses

_MOST_USERS = 1e15
_LEVELS = np.r_[1:10, 10:200:2, 200:1000:10] / 1000  # the p-values that can be given, besides 1


@attrs.frozen(eq=False)
class NoisyCounts:
    """Noisy counts of the users `above` each increasing edge, and `users` in all. The last has noise `sigma`."""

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
        """The least level, of those on a grid, at which the score is left out."""
        return np.append(_LEVELS, 1.0)[len(_LEVELS) - np.searchsorted(self._by_level, scores)]

    def quantile(self, promise: Promise) -> float:
        passes = self.above <= allowed_misses(self.users, promise, self.weighting, self.sigma)
        passed = int(np.logical_and.accumulate(passes[::-1]).sum())
        return float(self.edges[-passed]) if passed else np.inf

    def counts(self) -> list[tuple[float, float]]:
        return [(self.users, self.sigma)]

    def bounded(self, promise: Promise) -> bool:
        return self.quantile(promise) < np.inf

    @functools.cached_property
    def _by_level(self) -> Floats:
        return np.maximum.accumulate([self.quantile(Promise(level)) for level in _LEVELS[::-1].tolist()])
