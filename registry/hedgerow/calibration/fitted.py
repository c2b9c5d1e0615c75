"""What calibration leaves behind."""

import math
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from numbers import Real
from typing import TypeAlias

import attrs
import numpy as np

from hedgerow_core import (
    Array,
    Bools,
    Cases,
    Floats,
    Guarantee,
    GuaranteedThresholds,
    HedgerowError,
    HedgerowWarning,
    Promise,
    Scorer,
    Thresholds,
    is_bounded,
)

Alpha: TypeAlias = float | Sequence[float] | None
Smooth: TypeAlias = bool | float | Floats

_TIES = 1  # the stream of draws that smooths p-values


@attrs.frozen(eq=False)
class Calibration:
    """A score with its thresholds, under the names that the spec gave them. `needs` is the context that they read."""

    score: str
    calibrator: str
    scorer: Scorer
    thresholds: Thresholds
    promise: Promise
    needs: tuple[str, ...] = ()
    non_empty: bool = False
    noisy: bool = False

    @property
    def for_numbers(self) -> bool:
        return self.scorer.for_numbers

    @property
    def guarantee(self) -> Guarantee | None:
        """None if the fitted calibrator states none."""
        return self.thresholds.guarantee(self.promise) if isinstance(self.thresholds, GuaranteedThresholds) else None

    def limits(self, cases: Cases, alpha: Alpha = None) -> Floats:
        """The highest score that is let in, shaped (N or 1, K or 1)."""
        return self._by_alpha(lambda limits: limits, cases, alpha)

    def sets(self, cases: Cases, alpha: Alpha = None) -> Bools:
        def sets(limits: Floats) -> Bools:
            inside = self.scorer.sets(cases, limits)
            if self.non_empty:
                empty = np.flatnonzero(~inside.any(axis=1))
                inside[empty, cases.outputs[empty].argmax(axis=1)] = True
            return inside

        if self.for_numbers:
            raise HedgerowError(f"the score {self.score!r} is for numbers; use predict_interval")
        return self._by_alpha(sets, cases, alpha)

    def intervals(self, cases: Cases, alpha: Alpha = None) -> Floats:
        if not self.for_numbers:
            raise HedgerowError(f"the score {self.score!r} is for classes; use predict_set")
        return self._by_alpha(lambda limits: self.scorer.intervals(cases, limits), cases, alpha)

    def p_values(self, cases: Cases, y: Floats | None = None, smooth: Smooth = False) -> Floats:
        """(N, K) for every class, or (N,) for given targets. `smooth` is true, or the draws that split ties."""
        if self.for_numbers and y is None:
            raise HedgerowError("a p-value is that of a candidate value; pass the candidates as y")
        ties = self.scorer.draws(cases, _TIES) if smooth is True else np.asarray(1.0 if smooth is False else smooth)
        if (
            ties.shape not in ((), (len(cases),))
            or ties.dtype.kind not in "iuf"
            or not ((ties >= 0) & (ties <= 1)).all()
        ):
            raise HedgerowError("smooth must be true, false, or draws between 0 and 1: one, or one for each row")
        ties = np.broadcast_to(ties, len(cases))[:, None]
        if self.for_numbers and y is not None:
            scores = self.scorer.true_scores(cases, y)[:, None]
            return self.thresholds.p_values(cases, scores, ties)[:, 0]
        values = self.thresholds.p_values(cases, self.scorer.all_scores(cases), ties)
        if y is None:
            return values
        return np.where(np.isnan(y), 0.0, values[np.arange(len(y)), np.nan_to_num(y).astype(np.intp)])

    def warn_if_unbounded(self) -> None:
        if not is_bounded(self.thresholds, self.promise):
            self._warn(self.promise)

    def _by_alpha(self, work: Callable[[Floats], Array], cases: Cases, alpha: Alpha) -> Array:
        """Several alphas lie along a further, last axis."""
        if alpha is not None and np.ndim(alpha) == 1 and np.size(alpha):
            return np.stack([self._by_alpha(work, cases, each) for each in list(alpha)], axis=-1)  # type: ignore[arg-type]
        promise = self.promise
        if alpha is not None:
            if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
                raise HedgerowError(f"alpha must be a number between 0 and 1, or a list of them, not {alpha!r:.60}")
            promise = attrs.evolve(promise, alpha=float(alpha))
        limits = self.thresholds.thresholds(cases, promise)
        if limits.size and limits.max() == np.inf:
            self._warn(promise)
        return work(limits)

    def _warn(self, promise: Promise) -> None:
        local = self.guarantee is None or self.guarantee.within is not None or bool(self.needs)
        warn_too_few(promise, self.for_numbers, local, self.noisy)


def warn_too_few(promise: Promise, for_numbers: bool, local: bool = False, noisy: bool = False) -> None:
    """Say that a threshold is infinite, and what it takes to get a finite one."""
    fewest = math.ceil(1 / Fraction(str(promise.alpha))) - 1
    if promise.confidence is not None:
        fewest = max(fewest, math.ceil(math.log1p(-promise.confidence) / math.log1p(-promise.alpha)))
    result = "intervals are infinite" if for_numbers else "sets are full"
    if local:
        result = (
            f"for some classes, groups or rows, {'intervals are infinite' if for_numbers else 'nothing is ruled out'}"
        )
    advice = f"{fewest} rows, of different users, are the fewest that give a finite threshold"
    if noisy:
        advice += ", and privacy needs many more; raise epsilon, alpha or the holdout"
    message = f"too few calibration rows for alpha {promise.alpha:g}, so {result}: {advice}"
    warnings.warn(message, HedgerowWarning, stacklevel=2)
