"""Running any score over any number of rows."""

import functools
from collections.abc import Callable
from typing import Any, Self, cast

import attrs
import numpy as np
from attrs.validators import ge, lt, max_len, min_len

from hedgerow_core import (
    Array,
    Bools,
    Cases,
    Floats,
    HedgerowError,
    IntervalScore,
    Predictor,
    Score,
    Singles,
    heads_of,
    traits,
)
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.kernels import ranks
from hedgerow_plugins.kernels.draws import row_draws
from hedgerow_plugins.kernels.intervals import all_finite, reaching
from hedgerow_plugins.kernels.probabilities import first_fault
from hedgerow_plugins.kernels.threads import each, slices

_BLOCK = 2**17  # values at a time: they stay in the cache, and a score's temporaries stay small
_MANY = 2**19  # rows or values that are worth a second thread, however little each takes
_TOLERANCE = 8e-3  # of a row's sum; outputs that were cut to bfloat16 need this much
_OPEN = (-np.inf, np.inf)


@attrs.frozen
class Scorer:
    """A score, with all that it takes to apply it to a model's outputs. A score that is NaN counts as infinite.

    Attributes:
        key: The public key of the rows' random draws.
        scored: A target value outside this range gets an infinite score.
        ends: The finite ends of an interval stop at these values.
        alpha: The level for which any quantiles that the score reads were predicted.
        targets: How many columns the target has. With several, the score reads all of a predictor's columns.
    """

    score: Score
    key: int = attrs.field(validator=[ge(0), lt(2**63)])
    scored: tuple[float, ...] = attrs.field(default=_OPEN, validator=[min_len(2), max_len(2)])
    ends: tuple[float, ...] = attrs.field(default=_OPEN, validator=[min_len(2), max_len(2)])
    alpha: float = 0.1
    targets: int = 1

    @classmethod
    def of(cls, score: Score | None, seed: int | None, **fields: Any) -> Self:
        """A scorer whose draws follow from the seed, or without one from a new key."""
        assert score is not None
        return cls(score, int.from_bytes(Secret.from_seed(seed).derive("draws")[:6]), **fields)

    @functools.cached_property
    def traits(self) -> traits.Score:
        return traits.Score.of(self.score)

    @functools.cached_property
    def for_numbers(self) -> bool:
        return self.traits.interval is not None

    @functools.cached_property
    def heads(self) -> tuple[float | str, ...]:
        """What each column of a prediction holds."""
        return tuple(self.traits.heads(self.alpha)) if self.traits.heads else ("point",)

    def cases(self, outputs: Floats, identity: Array, context: dict[str, Array]) -> Cases:
        return Cases(outputs, identity, self.key, context)

    def cases_of(self, predictor: Predictor, outputs: Floats, features: Singles, context: dict[str, Array]) -> Cases:
        """The cases of what a predictor gave for these features."""
        if self.for_numbers and self.targets == 1:
            outputs = outputs[:, self.columns(predictor)]
        elif self.traits.reads_logits:
            outputs = np.log(np.maximum(outputs, 1e-300))
        return self.cases(outputs, features, context)

    def draws(self, cases: Cases, stream: int = 0) -> Floats:
        """(N,) uniform draws. The score gets stream 0, and each stream is independent of the others."""
        return row_draws(np.ascontiguousarray(cases.identity), cases.key, stream)

    def check(self, outputs: Floats, exclusive: bool = True) -> None:
        """Refuse outputs that the score cannot read. Unless classes are `exclusive`, a row need not sum to 1."""
        if not self.for_numbers:
            if not self.traits.validate:
                _check_probabilities(outputs, exclusive)
        elif not all_finite(outputs.ravel()):
            raise HedgerowError(f"predictions hold {'NaN' if np.isnan(outputs).any() else 'an infinite value'}")
        elif self.traits.heads and outputs.shape[1] != len(heads := self.heads):
            shape = f"(N, {len(heads)})" if len(heads) > 1 else "(N,)"
            raise HedgerowError(f"this score needs predictions of shape {shape}, not {outputs.shape}")
        if self.traits.validate:
            self.traits.validate(self._inputs(outputs))

    def true_scores(self, cases: Cases, target: Floats) -> Floats:
        """(N,) scores of class positions or values."""
        work = self._value_scores if self.for_numbers else self._class_scores
        return _in_blocks(lambda block, part: work(block, target[part]), cases, target.shape[:1])

    def all_scores(self, cases: Cases) -> Floats:
        """(N, K) scores of every class."""
        return _in_blocks(lambda block, part: self._all_scores(block), cases, cases.outputs.shape)

    def sets(self, cases: Cases, thresholds: Floats) -> Bools:
        """(N, K): the classes whose score is within the (N or 1, K or 1) thresholds."""

        def work(block: Cases, part: slice) -> Bools:
            limits = thresholds[part] if len(thresholds) > 1 else thresholds
            if limits.shape[1] > 1 or not self.traits.sets:
                return self._all_scores(block) <= limits
            return np.asarray(self.traits.sets(self._inputs(block.outputs), self._u(block), _per_row(limits, block)))

        return _in_blocks(work, cases, cases.outputs.shape, np.bool_)

    def intervals(self, cases: Cases, thresholds: Floats) -> Floats:
        """(N, 2) or (N, T, 2): the ends of the values whose score is within the (N or 1, 1) thresholds.

        Two columns of thresholds are one for each end.
        """
        if thresholds.shape[1] == 2:
            return np.column_stack([self.intervals(cases, thresholds[:, [end]])[:, end] for end in (0, 1)])
        # The ends are most of the memory that this needs, so blocks would only add a copy.
        if not len(cases) and self.targets == 1:
            return np.empty((0, 2))
        unbounded = thresholds == np.inf
        ends = self._ends(self._inputs(cases.outputs), _per_row(np.where(unbounded, 0.0, thresholds), cases))
        if self.ends != _OPEN:
            ends = np.where(np.isinf(ends), ends, np.clip(ends, self.ends[0], self.ends[1]))
        return np.where(unbounded.reshape(-1, *[1] * (ends.ndim - 1)), _OPEN, ends) if unbounded.any() else ends

    def columns(self, predictor: Predictor) -> list[int]:
        """Which of a predictor's columns an interval score reads: the point is first, and its heads follow."""
        wanted, offered = self.heads, heads_of(predictor)
        levels = (column for column, head in enumerate(offered, 1) if head != "spread")
        named = {head: column for column, head in enumerate(("point", *offered))}
        columns = [named.get(head, -1) if isinstance(head, str) else next(levels, -1) for head in wanted]
        if min(columns) < 0:
            raise HedgerowError("this score needs quantiles or a spread, which the model was not trained to give")
        return columns

    def _inputs(self, outputs: Floats) -> Floats:
        if self.for_numbers and outputs.shape[1] == self.targets == 1:
            return outputs[:, 0]
        return np.ascontiguousarray(outputs, np.float64)

    def _u(self, cases: Cases) -> Floats:
        return self.draws(cases) if self.traits.uses_draws else np.empty(0)

    def _all_scores(self, cases: Cases) -> Floats:
        scores = self.score.nonconformity(self._inputs(cases.outputs), self._u(cases))
        return np.fmin(self._shaped(scores, cases.outputs.shape), np.inf)

    def _class_scores(self, cases: Cases, target: Floats) -> Floats:
        if not 0 <= target.min() <= target.max() < cases.outputs.shape[1]:
            known = (target >= 0) & (target < cases.outputs.shape[1])
            return np.where(known, self._class_scores(cases, np.where(known, target, 0)), np.inf)
        labels = target.astype(np.int64)
        if not self.traits.true_class:
            return self._all_scores(cases)[np.arange(len(cases)), labels]
        scores = self.traits.true_class(self._inputs(cases.outputs), labels, self._u(cases))
        return np.fmin(self._shaped(scores, target.shape), np.inf)

    def _value_scores(self, cases: Cases, target: Floats) -> Floats:
        inputs = self._inputs(cases.outputs)
        scores = self._shaped(self.score.nonconformity(inputs, target), target.shape[:1])
        if self.targets > 1:
            return np.fmin(scores, np.inf)
        scores = reaching(scores, self._ends(inputs, scores), target)
        if self.scored != _OPEN:
            scores[(target < self.scored[0]) | (target > self.scored[1])] = np.inf
        return scores

    def _ends(self, inputs: Floats, thresholds: Floats) -> Floats:
        ends = interval_ends(cast(IntervalScore, self.score), inputs, thresholds)
        each_target = np.ndim(ends) == 3 and self.targets > 1
        return self._shaped(ends, (len(inputs), self.targets, 2) if each_target else (len(inputs), 2))

    def _shaped(self, values: Any, shape: tuple[int, ...]) -> Floats:
        if np.shape(values) != shape:
            raise HedgerowError(f"the score {type(self.score).__name__} gave shape {np.shape(values)}, not {shape}")
        return np.ascontiguousarray(values, np.float64)


def _per_row(thresholds: Floats, cases: Cases) -> Floats:
    return np.full(len(cases), thresholds[:, 0], np.float64)


def _in_blocks(
    work: Callable[[Cases, slice], Array], cases: Cases, shape: tuple[int, ...], dtype: type = np.float64
) -> Array:
    step = max(_BLOCK // max(cases.outputs.shape[1], 4), 1)

    if len(cases) <= step:
        return work(cases, slice(None)) if len(cases) else np.empty(shape, dtype)
    out: Array = np.empty(shape, dtype)

    def fill(share: slice) -> None:
        for start in range(share.start, share.stop, step):
            part = slice(start, min(start + step, share.stop))
            out[part] = work(cases.take(part), part)

    each(fill, slices(len(cases), 2 * step if cases.outputs.shape[1] > 2 else _MANY // 2))
    return out


def _check_probabilities(prob: Floats, exclusive: bool) -> None:
    """Refuse values outside [0, 1] and, if classes are `exclusive`, rows that do not sum to 1."""
    sums = (1 - _TOLERANCE, 1 + _TOLERANCE) if exclusive else (0.0, ranks.LARGEST_SUM)
    parts = slices(len(prob), _MANY // prob.shape[1])
    for part, row in zip(parts, each(lambda part: first_fault(prob[part], 1 + _TOLERANCE, *sums), parts), strict=True):
        if row >= 0:
            raise HedgerowError(_fault(prob[part][row], part.start + row, exclusive))


def _fault(row: Floats, index: int, exclusive: bool) -> str:
    if np.isnan(row).any():
        return f"probabilities hold NaN, first in row {index}"
    if row.min() < 0 or row.max() > 1 + _TOLERANCE:
        found = f"row {index} runs from {row.min():g} to {row.max():g}"
        return f"probabilities must be between 0 and 1, but {found}; if these are logits, apply softmax first"
    total = 1 if exclusive else f"at most {ranks.LARGEST_SUM:g}"
    return f"each row of probabilities must sum to {total}, but row {index} sums to {row.sum():g}"


def interval_ends(score: IntervalScore, prediction: Floats, thresholds: Floats) -> Array:
    """The score's intervals as (N, 2), in whichever form it gives them."""
    ends = score.interval(prediction, thresholds)
    return np.column_stack(ends) if isinstance(ends, tuple) else ends
