"""Calibration in which every row also trains."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Bools, Cases, Floats, Promise, Scorer
from hedgerow_plugins.calibrators.ranking import needed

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

    def bounded(self, promise: Promise) -> bool:
        return needed(self._rows, promise) <= self._rows

    def sets(self, folds: Sequence[Cases]) -> Bools:
        """`folds` has the same rows under each fold's model."""
        better = np.zeros(folds[0].outputs.shape, np.int64)
        for cases, scores in zip(folds, self.scores, strict=True):
            better += np.searchsorted(scores, self.scorer.all_scores(cases))
        return better < needed(self._rows, self.promise)

    def intervals(self, folds: Sequence[Cases]) -> Floats:
        """Each score gives an interval around its fold's prediction. All but the outermost ends are taken in."""
        ends = np.full((len(folds[0]), 2), [-np.inf, np.inf])
        if (beyond := self._rows - needed(self._rows, self.promise)) < 0:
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
