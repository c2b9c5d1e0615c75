"""Calibration in which every row also trains."""

from collections.abc import Iterable, Sequence
from typing import Self

import attrs
import numpy as np

from hedgerow.calibration.fitted import warn_too_few
from hedgerow.calibration.running import make_scorer
from hedgerow.discovery.registry import installed
from hedgerow.spec import ConformalSpec
from hedgerow_core import Bools, Cases, Floats, Promise, Scorer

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

    @classmethod
    def of(cls, spec: ConformalSpec, seed: int | None, folds: Iterable[tuple[Floats, Floats]]) -> Self:
        """From each fold's outputs under the model that left it out, with its class positions or values."""
        assert spec.score is not None
        scorer = make_scorer(spec.score, seed, installed())
        scores = tuple(np.sort(scorer.true_scores(_cases(scorer, outputs), target)) for outputs, target in folds)
        if spec.promise.rank(rows := sum(map(len, scores))) > rows:
            warn_too_few(spec.promise, scorer.for_numbers)
        return cls(scorer, scores, spec.promise)

    def sets(self, outputs: Sequence[Floats]) -> Bools:
        """`outputs` has those of each fold's model, for the same rows."""
        folds, better = [_cases(self.scorer, each) for each in outputs], np.zeros(outputs[0].shape, np.int64)
        for cases, scores in zip(folds, self.scores, strict=True):
            better += np.searchsorted(scores, self.scorer.all_scores(cases))
        return better < self.promise.rank(self._rows)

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

    def _around(self, cases: Cases, scores: Floats) -> Floats:
        """(N, scores, 2)."""
        repeated = cases.take(np.repeat(np.arange(len(cases)), len(scores)))
        return self.scorer.intervals(repeated, np.tile(scores, len(cases))[:, None]).reshape(len(cases), -1, 2)


def _cases(scorer: Scorer, outputs: Floats) -> Cases:
    scorer.check(outputs)
    return scorer.cases(outputs, outputs, {})
