"""The weighted order statistic, which every exact calibrator uses."""

import functools
import math
from typing import Any, Literal, Self

import attrs
import numpy as np

from hedgerow_core import Array, Cases, Floats, HedgerowError, Promise
from hedgerow_plugins.calibrators.bounds import Weighting, allowed_misses

_SELECTIONS = 3
_ROUNDING = 1e-12  # so that weights which reach the level exactly are not missed by a float's error


@attrs.frozen(eq=False)
class Ranking:
    """Scores of weight 1 in any order, or increasing ones with their `weights`. The test row's own weight sits at +inf.

    `weighting` says what weights stand for. If only each user's worst row counts, they weigh `users` in all.
    """

    scores: Floats = attrs.field(metadata={"written": np.sort})  # a file should not tell the order of the rows
    weights: Floats | None = None
    weighting: Weighting = "spread"
    users: float | None = None

    @classmethod
    def of(cls, scores: Floats, weights: Floats | None = None, weighting: Weighting = "spread") -> Self:
        if weights is not None and not weights.all():
            scores, weights = scores[weights > 0], weights[weights > 0]
        if weights is None or (weights == 1).all():
            return cls(scores)
        order = np.argsort(scores)
        return cls(scores[order], weights[order], weighting)

    def __attrs_post_init__(self) -> None:
        if self.scores.ndim != 1 or (self.weights is not None and self.weights.shape != self.scores.shape):
            raise HedgerowError("the calibration scores are damaged: they do not fit their weights")

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle should not tell the order of the rows either."""
        return type(self), (self._sorted, self.weights, self.weighting, self.users)

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return np.full((1, 1), self.quantile(promise))

    def p_values(self, cases: Cases, scores: Floats, ties: Floats, own: Floats | float = 1.0) -> Floats:
        total, below, through = self._total, self._weight_before(scores, "left"), self._weight_before(scores, "right")
        with np.errstate(invalid="ignore"):
            return np.fmin((total - through + ties * (through - below + own)) / (self.counts()[0][0] + own), 1.0)

    def quantile(self, promise: Promise, own: Floats | None = None) -> Floats | float:
        """The least score at which the weight so far is 1 - alpha of all weight, the test row's `own` included."""
        if own is not None:
            weight: Floats | float = (1 - promise.alpha) * (self._total + own)
        elif self.users is not None:
            weight = self._total - allowed_misses(self.users, promise, "worst")
        elif self.weights is None:
            rank = len(self.scores) - math.floor(allowed_misses(len(self.scores), promise))
            return self._ranked(rank) if rank <= len(self.scores) else np.inf
        else:
            weight = self._total - allowed_misses(self._total, promise, self.weighting)
        padded: Floats = self._padded[np.searchsorted(self._cumulative[1:], weight * (1 - _ROUNDING))]
        return padded

    def bounded(self, promise: Promise) -> bool:
        return bool(self.quantile(promise) < np.inf)

    def counts(self) -> list[tuple[float, float]]:
        return [(self._total if self.users is None else self.users, 0.0)]

    def _ranked(self, rank: int) -> float:
        """The score with this rank, from 1. A few are selected faster than all are sorted."""
        if rank not in (known := self._selected):
            ordered = np.partition(self.scores, rank - 1) if len(known) < _SELECTIONS else self._sorted
            known[rank] = float(ordered[rank - 1])
        return known[rank]

    @functools.cached_property
    def _selected(self) -> dict[int, float]:
        return {}

    @functools.cached_property
    def _sorted(self) -> Floats:
        return np.sort(self.scores) if self.weights is None else self.scores

    @functools.cached_property
    def _cumulative(self) -> Floats:
        weights = np.ones(len(self.scores)) if self.weights is None else self.weights
        return np.append(0.0, np.cumsum(weights, dtype=np.longdouble).astype(np.float64))

    @functools.cached_property
    def _padded(self) -> Floats:
        return np.append(self._sorted, np.inf)

    @property
    def _total(self) -> float:
        return len(self.scores) if self.weights is None else float(self._cumulative[-1])

    def _weight_before(self, scores: Floats, side: Literal["left", "right"]) -> Floats:
        places: Array = self._sorted.searchsorted(scores, side)
        return places if self.weights is None else self._cumulative[places]
