"""Running any score over any number of rows."""

import functools
from collections.abc import Callable
from typing import Any, cast

import attrs
import numpy as np
from attrs.validators import max_len, min_len

from hedgerow_core import (
    Array,
    Bools,
    Cases,
    Floats,
    HedgerowError,
    IntervalScore,
    Ints,
    Population,
    Predictor,
    Promise,
    Score,
    SetScore,
    Singles,
    TrueClassScore,
    ValidatingScore,
    heads_of,
    interval_ends,
    reads_logits,
    score_heads,
    uses_draws,
)
from hedgerow_plugins.calibrators.probabilities import check_probabilities
from hedgerow_plugins.calibrators.sample import Sample
from hedgerow_plugins.calibrators.source import Source
from hedgerow_plugins.calibrators.target_range import choose_ends
from hedgerow_plugins.kernels.draws import row_draws
from hedgerow_plugins.kernels.intervals import all_finite, reaching
from hedgerow_plugins.kernels.threads import each, slices

_BLOCK = 2**17  # values at a time: they stay in the cache, and a score's temporaries stay small
_MANY = 2**19  # rows that are worth a second thread, however little each takes
_OPEN = (-np.inf, np.inf)


@attrs.frozen
class BlockScorer:
    """A score, and the key of its rows' draws. A score that is NaN counts as infinite.

    So does that of a value outside `scored`. Finite intervals stop at `ends`.
    """

    score: Score
    key: int = attrs.field(validator=[attrs.validators.ge(0), attrs.validators.lt(2**63)])
    scored: tuple[float, ...] = attrs.field(default=_OPEN, validator=[min_len(2), max_len(2)])
    ends: tuple[float, ...] = attrs.field(default=_OPEN, validator=[min_len(2), max_len(2)])

    @functools.cached_property
    def for_numbers(self) -> bool:
        return isinstance(self.score, IntervalScore)

    @functools.cached_property
    def _heads(self) -> tuple[float | str, ...] | None:
        """What a prediction's columns hold. Alpha moves the quantiles' levels but not their places, so any will do."""
        return score_heads(self.score, 0.1)

    @functools.cached_property
    def _validate(self) -> Callable[[Floats], None] | None:
        return self.score.validate if isinstance(self.score, ValidatingScore) else None

    @functools.cached_property
    def _true_class(self) -> Callable[[Floats, Ints, Floats], Floats] | None:
        return self.score.true_class if isinstance(self.score, TrueClassScore) else None

    @functools.cached_property
    def _sets(self) -> Callable[[Floats, Floats, Floats], Bools] | None:
        return self.score.sets if isinstance(self.score, SetScore) else None

    @functools.cached_property
    def _uses_draws(self) -> bool:
        return uses_draws(self.score)

    @functools.cached_property
    def _reads_logits(self) -> bool:
        return reads_logits(self.score)

    def within(self, population: Population, low: float, high: float, promise: Promise) -> "BlockScorer":
        scored, ends = choose_ends(population, low, high, promise)
        return attrs.evolve(self, scored=tuple(scored.tolist()), ends=tuple(ends.tolist()))

    def sample(
        self, population: Population, predictor: Predictor | None, promise: Promise, positive: int | None = None
    ) -> Sample:
        return Sample(population, promise, Source(self, predictor, population.schema.target, positive))

    def cases(self, outputs: Floats, identity: Array, context: dict[str, Array]) -> Cases:
        return Cases(outputs, identity, self.key, context)

    def cases_of(self, predictor: Predictor, outputs: Floats, features: Singles, context: dict[str, Array]) -> Cases:
        if self.for_numbers:
            outputs = outputs[:, self.columns(predictor)]
        elif self._reads_logits:
            outputs = np.log(np.maximum(outputs, 1e-300))
        return self.cases(outputs, features, context)

    def draws(self, cases: Cases, stream: int = 0) -> Floats:
        return row_draws(np.ascontiguousarray(cases.identity), cases.key, stream)

    def check(self, outputs: Floats, exclusive: bool = True) -> None:
        if not self.for_numbers:
            if not self._validate:
                check_probabilities(outputs, exclusive)
        elif not all_finite(outputs.ravel()):
            raise HedgerowError(f"predictions hold {'NaN' if np.isnan(outputs).any() else 'an infinite value'}")
        elif (heads := self._heads) and outputs.shape[1] != len(heads):
            shape = f"(N, {len(heads)})" if len(heads) > 1 else "(N,)"
            raise HedgerowError(f"this score needs predictions of shape {shape}, not {outputs.shape}")
        if self._validate:
            self._validate(self._inputs(outputs))

    def true_scores(self, cases: Cases, target: Floats) -> Floats:
        work = self._value_scores if self.for_numbers else self._class_scores
        return _in_blocks(lambda block, part: work(block, target[part]), cases, target.shape)

    def all_scores(self, cases: Cases) -> Floats:
        return _in_blocks(lambda block, part: self._all_scores(block), cases, cases.outputs.shape)

    def sets(self, cases: Cases, thresholds: Floats) -> Bools:
        def work(block: Cases, part: slice) -> Bools:
            limits = thresholds[part] if len(thresholds) > 1 else thresholds
            if limits.shape[1] > 1 or not self._sets:
                return self._all_scores(block) <= limits
            return self._sets(self._inputs(block.outputs), self._u(block), _per_row(limits, block))

        return _in_blocks(work, cases, cases.outputs.shape, np.bool_)

    def intervals(self, cases: Cases, thresholds: Floats) -> Floats:
        # The ends are most of the memory that this needs, so blocks would only add a copy.
        if not len(cases):
            return np.empty((0, 2))
        unbounded = thresholds == np.inf
        ends = self._ends(self._inputs(cases.outputs), _per_row(np.where(unbounded, 0.0, thresholds), cases))
        ends = ends if self.ends == _OPEN else np.clip(ends, self.ends[0], self.ends[1])
        return np.where(unbounded, _OPEN, ends) if unbounded.any() else ends

    def columns(self, predictor: Predictor) -> list[int]:
        wanted, offered = self._heads or ("point",), heads_of(predictor)
        levels = (column for column, head in enumerate(offered, 1) if head != "spread")
        named = {head: column for column, head in enumerate(("point", *offered))}
        columns = [named.get(head, -1) if isinstance(head, str) else next(levels, -1) for head in wanted]
        if min(columns) < 0:
            raise HedgerowError("this score needs quantiles or a spread, which the model was not trained to give")
        return columns

    def _inputs(self, outputs: Floats) -> Floats:
        if self.for_numbers and outputs.shape[1] == 1:
            return outputs[:, 0]
        return np.ascontiguousarray(outputs, np.float64)

    def _u(self, cases: Cases) -> Floats:
        return self.draws(cases) if self._uses_draws else np.empty(0)

    def _all_scores(self, cases: Cases) -> Floats:
        scores = self.score.nonconformity(self._inputs(cases.outputs), self._u(cases))
        return np.fmin(self._shaped(scores, cases.outputs.shape), np.inf)

    def _class_scores(self, cases: Cases, target: Floats) -> Floats:
        if not 0 <= target.min() <= target.max() < cases.outputs.shape[1]:
            known = (target >= 0) & (target < cases.outputs.shape[1])
            return np.where(known, self._class_scores(cases, np.where(known, target, 0)), np.inf)
        labels = target.astype(np.int64)
        if not self._true_class:
            return self._all_scores(cases)[np.arange(len(cases)), labels]
        scores = self._true_class(self._inputs(cases.outputs), labels, self._u(cases))
        return np.fmin(self._shaped(scores, target.shape), np.inf)

    def _value_scores(self, cases: Cases, target: Floats) -> Floats:
        inputs = self._inputs(cases.outputs)
        scores = self._shaped(self.score.nonconformity(inputs, target), target.shape)
        scores = reaching(scores, self._ends(inputs, scores), target)
        if self.scored != _OPEN:
            scores[(target < self.scored[0]) | (target > self.scored[1])] = np.inf
        return scores

    def _ends(self, inputs: Floats, thresholds: Floats) -> Floats:
        return self._shaped(interval_ends(cast(IntervalScore, self.score), inputs, thresholds), (len(inputs), 2))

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
