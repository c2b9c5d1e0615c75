"""What calibration leaves behind."""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from fractions import Fraction
from numbers import Real
from typing import TypeAlias

import attrs
import numpy as np

from hedgerow.spec.conformal import NonEmpty
from hedgerow_core import (
    Array,
    Bools,
    CalibrationSample,
    Cases,
    Floats,
    Guarantee,
    HedgerowError,
    HedgerowWarning,
    Label,
    Population,
    Predictor,
    Promise,
    Thresholds,
    traits,
)
from hedgerow_plugins.calibrators.sample import Sample
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.calibrators.subgroups import Partition
from hedgerow_plugins.scores.distribution import Distribution

Alpha: TypeAlias = float | Sequence[float] | None
Smooth: TypeAlias = bool | float | Floats

_TIES = 1  # the stream of draws that smooths p-values
_MOST_NAMED = 8


@attrs.frozen(eq=False)
class Calibration:
    """A score with its thresholds, under the names that the spec gave them.

    Attributes:
        needs: The roles of the context that the thresholds read at prediction.
        non_empty: Whether an empty set gets the likeliest class. With "likeliest", every set does.
        noisy: Whether the thresholds are private.
        open_classes: Whether the classes were found, so that a row may have one that is not listed.
        updates: How many batches the thresholds have seen since calibration.
        partitions: The columns of `within`, with their groups.
        distribution: That of a number's errors, from which its quantiles come.
    """

    score: str
    calibrator: str
    scorer: Scorer
    thresholds: Thresholds
    promise: Promise
    needs: tuple[str, ...] = ()
    non_empty: NonEmpty = False
    noisy: bool = False
    open_classes: bool = False
    updates: int = 0
    partitions: tuple[Partition, ...] = attrs.field(default=(), metadata={"sparse": True})
    distribution: Distribution | None = attrs.field(default=None, metadata={"sparse": True})

    @property
    def for_numbers(self) -> bool:
        return self.scorer.for_numbers

    @functools.cached_property
    def traits(self) -> traits.Thresholds:
        own = traits.Thresholds.of(self.thresholds)
        further = self.distribution.outputs(self.scorer) if self.distribution else {}
        return attrs.evolve(own, outputs={**own.outputs, **further})

    @property
    def bounded(self) -> bool:
        """False if a threshold had too few users."""
        return self.traits.bounded(self.promise)

    @property
    def short_groups(self) -> list[str]:
        """The groups of `within` that had too few users, so that nothing is ruled out for their rows."""
        return self.traits.short_groups(self.promise)

    @property
    def guarantee(self) -> Guarantee | None:
        """None if the fitted calibrator states none."""
        return self.traits.guarantee(self.promise) if self.traits.guarantee else None

    @property
    def counts(self) -> list[tuple[float, float]]:
        """For each threshold, its calibration users and the noise in that count. Empty if they are not known."""
        return self.traits.counts()

    def sample(self, population: Population, predictor: Predictor | None) -> CalibrationSample:
        """The scores of further users, for an update."""
        return Sample.of(self.scorer, population, predictor, self.promise)

    def limits(self, cases: Cases, alpha: Alpha = None) -> Floats:
        """The highest score that is included, shaped (N or 1, K or 1)."""
        return self._by_alpha(lambda limits: limits, cases, alpha)

    def sets(self, cases: Cases, alpha: Alpha = None, unlisted: bool = False, warn: bool = True) -> Bools:
        """With `unlisted`, one more column says whether the set also holds every class that is not listed.

        The warning of full sets tells of the rows, so a statistic of private ones must not `warn`.
        """

        def sets(limits: Floats) -> Bools:
            inside = self.scorer.sets(cases, limits)
            add_likeliest(inside, cases.outputs, self.non_empty)
            return np.column_stack([inside, self._holds_unlisted(cases, limits)]) if unlisted else inside

        if self.for_numbers:
            raise HedgerowError(f"the score {self.score!r} is for numbers; use predict_interval")
        return self._by_alpha(sets, cases, alpha, warn)

    def intervals(self, cases: Cases, alpha: Alpha = None, warn: bool = True) -> Floats:
        if not self.for_numbers:
            raise HedgerowError(f"the score {self.score!r} is for classes; use predict_set")
        return self._by_alpha(lambda limits: self.scorer.intervals(cases, limits), cases, alpha, warn)

    def losses(self, sets: Bools, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        """(N,) values of the loss that the guarantee bounds, for (N, K) sets and true labels."""
        if self.traits.loss:
            return np.asarray(self.traits.loss.loss(sets, truth, classes))
        return np.asarray(1.0 * (truth & ~sets).any(axis=1))

    def p_values(self, cases: Cases, y: Floats | None = None, smooth: Smooth = False) -> Floats:
        """(N, K) for every class, or (N,) for given targets. `smooth` is true, or the draws that split ties."""
        if self.for_numbers and y is None:
            raise HedgerowError("a p-value is that of a candidate value; pass the candidates as y")
        ties = self._tie_draws(cases) if smooth is True else np.asarray(1.0 if smooth is False else smooth)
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

    def always_held(self, classes: int) -> list[int]:
        """The classes that no set can rule out, as far as thresholds that are the same for all rows show."""
        if self.needs:
            return []
        limits = self.thresholds.thresholds(Cases(np.full((2, classes), 1 / classes), np.eye(2), 0), self.promise)
        held = np.broadcast_to(limits[0] >= self.scorer.traits.range[1], classes)
        return [*map(int, np.flatnonzero(held))] if len(limits) == 1 else []

    def _tie_draws(self, cases: Cases) -> Floats:
        """Equal rows would share a draw, so each repeat of a row gets another."""
        draws = self.scorer.draws(cases, _TIES)
        order = np.argsort(draws, kind="stable")
        repeats = np.empty(len(draws))
        repeats[order] = np.arange(len(draws)) - np.searchsorted(draws[order], draws[order])
        fresh = self.scorer.draws(attrs.evolve(cases, identity=np.column_stack([draws, repeats])), _TIES)
        return np.where(repeats > 0, fresh, draws)

    def _holds_unlisted(self, cases: Cases, limits: Floats) -> Bools:
        """Such a class has an infinite score, and was counted against the threshold of the row's likeliest class."""
        likeliest = np.broadcast_to(limits, cases.outputs.shape)[np.arange(len(cases)), cases.outputs.argmax(axis=1)]
        return np.asarray((likeliest == np.inf) & self.open_classes)

    def _by_alpha(self, work: Callable[[Floats], Array], cases: Cases, alpha: Alpha, warn: bool = True) -> Array:
        """Several alphas lie along a further, last axis."""
        if alpha is not None and np.ndim(alpha) == 1 and np.size(alpha):
            return np.stack([self._by_alpha(work, cases, each, warn) for each in list(alpha)], axis=-1)  # type: ignore[arg-type]
        promise = self.promise
        if alpha is not None:
            if not (isinstance(alpha, Real) and 0 < float(alpha) < 1):
                raise HedgerowError(f"alpha must be a number between 0 and 1, or a list of them, not {alpha!r:.60}")
            promise = attrs.evolve(promise, alpha=float(alpha), alphas=None)
        limits = self.thresholds.thresholds(cases, promise)
        if warn and limits.size and limits.max() == np.inf:
            if self.traits.update and self.bounded:
                message = "too many rows may have been missed so far, so nothing is ruled out until that evens out"
                warnings.warn(message, HedgerowWarning, stacklevel=2)
            elif self.partitions and self.traits.bounded(promise):
                self._warn_of_groups(cases, limits.max(axis=1) == np.inf)
            else:
                warn_too_few(promise, self.for_numbers, limits.size > 1, self.noisy, self.open_classes)
        return work(limits)

    def _warn_of_groups(self, cases: Cases, unbounded: Bools) -> None:
        """Name the groups in which all of these rows have an infinite threshold."""
        names: list[str] = []
        for partition in self.partitions:
            groups = partition.groups(cases.context[partition.role])
            names += map(partition.describe, np.setdiff1d(groups[unbounded], groups[~unbounded]).tolist())
        rows = f"{unbounded.sum():,} of {len(cases):,} rows"
        message = f"nothing is ruled out for {rows}, since one of their groups had too few calibration users"
        warnings.warn(f"{message}: see {some_groups(names)}" if names else message, HedgerowWarning, stacklevel=3)


def some_groups(names: Sequence[str]) -> str:
    """The first few of these groups, in words."""
    return "; ".join(names[:_MOST_NAMED]) + f"; and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)


def add_likeliest(sets: Bools, outputs: Floats, non_empty: NonEmpty) -> None:
    """Add each row's likeliest class to the sets that `non_empty` says. A larger set keeps every guarantee."""
    if non_empty == "likeliest":
        np.put_along_axis(sets, outputs.argmax(axis=1, keepdims=True), True, axis=1)
    elif non_empty:
        empty = np.flatnonzero(~sets.any(axis=1))
        sets[empty, outputs[empty].argmax(axis=1)] = True


def fewest_users(promise: Promise) -> int:
    """How many calibration users give a finite threshold, without noise."""
    fewest = math.ceil(1 / Fraction(str(promise.alpha))) - 1
    if promise.confidence is None:
        return fewest
    return max(fewest, math.ceil(math.log1p(-promise.confidence) / math.log1p(-promise.alpha)))


def warn_too_few(
    promise: Promise, for_numbers: bool, local: bool = False, noisy: bool = False, open_classes: bool = False
) -> None:
    """Say that a threshold is infinite, and what it takes to get a finite one."""
    result = "intervals are infinite" if for_numbers else "nothing is ruled out" if local else "sets are full"
    advice = f"{fewest_users(promise)} rows, of different users, are the fewest that give a finite threshold"
    if noisy:
        result += ", or nearly so"
        advice += ", and privacy needs many more; raise epsilon, alpha or the holdout"
    if open_classes:
        advice += ". Or too many rows have classes too rare to be found, which such sets hold too; list data.classes"
    where = "for some classes, groups or rows, " * local
    message = f"too few calibration rows for alpha {promise.alpha:g}, so {where}{result}: {advice}"
    warnings.warn(message, HedgerowWarning, stacklevel=2)
