"""The weighted order statistic, which every exact calibrator uses."""

import functools
import math
from typing import Literal, Self

import attrs
import numpy as np

from hedgerow_core import Array, Cases, Floats, HedgerowError, Promise

_ROUNDING = 1e-12  # so that weights which reach the level exactly are not missed by a float's error


@attrs.frozen(eq=False)
class Ranking:
    """Increasing scores, each of weight 1 unless `weights` says otherwise. The test row's own weight sits at +inf."""

    scores: Floats
    weights: Floats | None = None

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None = None) -> Self:
        if weights is not None and not weights.all():
            scores, weights = scores[weights > 0], weights[weights > 0]
        if weights is None or (weights == 1).all():
            return cls(np.sort(scores))
        order = np.argsort(scores)
        return cls(scores[order], weights[order])

    def __attrs_post_init__(self) -> None:
        if self.scores.ndim != 1 or (self.weights is not None and self.weights.shape != self.scores.shape):
            raise HedgerowError("the calibration scores are damaged: they do not fit their weights")

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return np.full((1, 1), self.quantile(promise))

    def p_values(self, cases: Cases, scores: Floats, ties: Floats, own: Floats | float = 1.0) -> Floats:
        total, below, through = self._total, self._weight_before(scores, "left"), self._weight_before(scores, "right")
        with np.errstate(invalid="ignore"):
            return np.fmin((total - through + ties * (through - below + own)) / (total + own), 1.0)

    def quantile(self, promise: Promise, own: Floats | None = None) -> Floats | float:
        """The least score at which the weight so far is 1 - alpha of all weight, the test row's `own` included."""
        if self.weights is None and own is None:
            rank = needed(len(self.scores), promise)
            return self.scores[rank - 1] if rank <= len(self.scores) else np.inf
        weight: Floats | float = (1 - promise.alpha) * (self._total + (1.0 if own is None else own))
        if promise.confidence is not None:
            weight = needed(round(self._total), promise, spread=True)
        padded: Floats = self._padded[np.searchsorted(self._cumulative[1:], weight * (1 - _ROUNDING))]
        return padded

    def bounded(self, promise: Promise) -> bool:
        return bool(self.quantile(promise) < np.inf)

    @functools.cached_property
    def _cumulative(self) -> Floats:
        weights = np.ones(len(self.scores)) if self.weights is None else self.weights
        return np.append(0.0, np.cumsum(weights, dtype=np.longdouble).astype(np.float64))

    @functools.cached_property
    def _padded(self) -> Floats:
        return np.append(self.scores, np.inf)

    @property
    def _total(self) -> float:
        return len(self.scores) if self.weights is None else float(self._cumulative[-1])

    def _weight_before(self, scores: Floats, side: Literal["left", "right"]) -> Floats:
        places: Array = self.scores.searchsorted(scores, side)
        return places if self.weights is None else self._cumulative[places]


@functools.lru_cache(4096)
def needed(users: int, promise: Promise, spread: bool = False) -> int:
    """How many users must lie at or below the threshold.

    With a confidence, the binomial bound of Vovk 2012. Weights that are `spread` over rows cost a factor e in its
    failure chance (Bentkus 2004).
    """
    rank = promise.rank(users)
    if promise.confidence is None:
        return rank
    from scipy.stats import binom

    failure = (1 - promise.confidence) / (math.e if spread else 1)
    return max(rank, int(binom.isf(failure, users, 1 - promise.alpha)) + 1)
