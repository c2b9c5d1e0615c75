"""Calibration in which every row also trains."""

from collections.abc import Iterable, Sequence
from typing import Self

import attrs
import numpy as np

from hedgerow.calibration.fitted import add_likeliest, warn_too_few
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import installed
from hedgerow.spec import ConformalSpec
from hedgerow.spec.conformal import NonEmpty
from hedgerow_core import Bools, Cases, Column, Floats, HedgerowError, Promise, Schema
from hedgerow_plugins.calibrators.scorer import Scorer

_BLOCK = 2**20  # candidate ends at a time


@attrs.frozen(eq=False)
class CrossValidationPlus:
    """CV+ (Barber et al. 2021; for classes, Romano, Sesia and Candes 2020).

    A new row is compared with each fold's increasing `scores` under the model that left that fold out. Coverage is
    about 1 - alpha in practice, and at least 1 - 2 alpha - sqrt(2 / n) for folds of equal size.
    """

    scorer: Scorer
    scores: tuple[Floats, ...]
    promise: Promise
    labels: tuple[Floats, ...] | None = None  # of the scores, if each class is compared only with its own
    non_empty: NonEmpty = False

    @classmethod
    def of(cls, spec: ConformalSpec, seed: int | None, folds: Iterable[tuple[Floats, Floats]]) -> Self:
        """From each fold's outputs under the model that left it out, with its class positions or values."""
        registry, folds = installed(), list(folds)
        scorer, promise = Scorer.of(spec.score, seed, alpha=spec.alpha), Promise(spec.alpha)
        classes = None if scorer.for_numbers else tuple(range(folds[0][0].shape[1]))
        schema = Schema((), Column("y", "number" if classes is None else "category", categories=classes))
        spec = spec.with_defaults(schema, registry)
        name = registry.name_of("calibrator", spec.calibrator)
        if name not in (defaults.CALIBRATOR, defaults.CLASS_CALIBRATOR) or spec.promise(schema) != promise:
            raise HedgerowError(f"CV+ takes one alpha, and {defaults.CALIBRATOR!r} or {defaults.CLASS_CALIBRATOR!r}")
        scores = [scorer.true_scores(_cases(scorer, outputs), target) for outputs, target in folds]
        labels = tuple(target[np.argsort(each)] for each, (_, target) in zip(scores, folds, strict=True))
        by_class = name == defaults.CLASS_CALIBRATOR
        fitted = cls(
            scorer, tuple(map(np.sort, scores)), promise, labels if by_class else None, spec.non_empty or False
        )
        if promise.rank(fewest := min(fitted._rows_of(len(classes or [0])))) > fewest:
            warn_too_few(promise, scorer.for_numbers, by_class)
        return fitted

    def sets(self, outputs: Sequence[Floats]) -> Bools:
        """`outputs` has those of each fold's model, for the same rows."""
        better, classes = np.zeros(outputs[0].shape, np.int64), outputs[0].shape[1]
        for fold, scores in enumerate(self.scores):
            candidates = self.scorer.all_scores(_cases(self.scorer, outputs[fold]))
            for k in range(classes):
                own = scores if self.labels is None else scores[self.labels[fold] == k]
                better[:, k] += np.searchsorted(own, candidates[:, k])
        inside: Bools = better < [self.promise.rank(rows) for rows in self._rows_of(classes)]
        add_likeliest(inside, np.mean(outputs, axis=0), self.non_empty)
        return inside

    def intervals(self, outputs: Sequence[Floats]) -> Floats:
        """Each score gives an interval around its fold's prediction. All but the outermost ends are taken in."""
        folds = [_cases(self.scorer, each) for each in outputs]
        ends = np.full((len(folds[0]), 2), [-np.inf, np.inf])
        if (beyond := self._rows - self.promise.rank(self._rows)) < 0:
            return ends
        highest = [scores[-beyond - 1 :] for scores in self.scores]
        step = max(_BLOCK // sum(map(len, highest)), 1)
        for start in range(0, len(ends), step):
            part = slice(start, start + step)
            around = [self._around(cases.take(part), scores) for cases, scores in zip(folds, highest, strict=True)]
            low, high = np.moveaxis(np.concatenate(around, axis=1), 2, 0)
            ends[part, 0] = np.partition(low, beyond)[:, beyond]
            ends[part, 1] = np.partition(high, -beyond - 1)[:, -beyond - 1]
        return np.sort(ends)  # with a large alpha the ends can cross

    @property
    def _rows(self) -> int:
        return sum(map(len, self.scores))

    def _rows_of(self, classes: int) -> list[int]:
        """How many scores each class is compared with."""
        if self.labels is None:
            return [self._rows] * classes
        return [*map(int, np.bincount(np.concatenate(self.labels).astype(np.intp), minlength=classes))]

    def _around(self, cases: Cases, scores: Floats) -> Floats:
        """(N, scores, 2)."""
        repeated = cases.take(np.repeat(np.arange(len(cases)), len(scores)))
        return self.scorer.intervals(repeated, np.tile(scores, len(cases))[:, None]).reshape(len(cases), -1, 2)


def _cases(scorer: Scorer, outputs: Floats) -> Cases:
    scorer.check(outputs)
    return scorer.cases(outputs, outputs, {})
