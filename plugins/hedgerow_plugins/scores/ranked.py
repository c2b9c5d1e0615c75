"""Class scores that follow the order of a row's probabilities. Tied classes are ordered by the row's draw U."""

import functools
from abc import ABC, abstractmethod
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt

from hedgerow_core import Bools, CalibrationSample, Floats, Ints, NotExportable, Score, Tensor
from hedgerow_plugins.kernels import ranks
from hedgerow_plugins.scores import onnx
from hedgerow_plugins.scores.tuning import smallest_sets

_FEW = 20  # classes
_PENALTIES = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)


@attrs.frozen
class _Ranked(ABC):
    randomize: bool = True  # if not, U = 1

    @abstractmethod
    def _form(self) -> ranks.Form: ...

    def nonconformity(self, prob: Floats, u: Floats) -> Floats:
        if prob.shape[1] <= _FEW:
            return ranks.pairwise(prob, u, self._form())
        scores, tied = ranks.in_order(prob, np.argsort(-prob, axis=1), u, self._form())
        if tied.any():
            prob, u = prob[tied], u[tied]
            order = np.lexsort((ranks.lots(u, prob.shape[1]), -prob), axis=1)
            scores[tied] = ranks.in_order(prob, order, u, self._form())[0]
        return scores

    def true_class(self, prob: Floats, labels: Ints, u: Floats) -> Floats:
        return ranks.true_class(prob, labels, u, self._form())

    def sets(self, prob: Floats, u: Floats, thresholds: Floats) -> Bools:
        if prob.shape[1] <= _FEW:
            return self.nonconformity(prob, u) <= thresholds[:, None]
        return ranks.sets(prob, u, thresholds, _shuffled(prob.shape[1]), self._form())

    def to_onnx(self, prob: Tensor) -> Tensor:
        if self.randomize:
            raise NotExportable(self, "it makes a random draw for each row, unless randomize is false")
        return onnx.ranked(prob, self._form())


@attrs.frozen
class Adaptive(_Ranked):
    """The mass of the likelier classes, plus U times the class's own (Romano, Sesia and Candes 2020).

    Sets are larger than those of `threshold`, but coverage is more even between easy and hard rows.
    """

    range: ClassVar = (0.0, 1.0)

    def _form(self) -> ranks.Form:
        return ranks.MASS, 0.0, 0, self.randomize


@attrs.frozen
class Regularized(_Ranked):
    """`aps`, plus `penalty` for each rank past the first `free` (Angelopoulos et al. 2021). It trims long tails.

    With `tune`, a quarter of the calibration users are set aside to choose the penalty that gives the smallest sets.
    """

    penalty: float = attrs.field(default=0.01, validator=[ge(0), lt(np.inf)])
    free: int = attrs.field(default=1, validator=[ge(0), le(10**9)])
    tune: bool = False
    range: ClassVar = (0.0, np.inf)

    @property
    def aside(self) -> float:
        return 0.25 if self.tune else 0.0

    def fit(self, sample: CalibrationSample) -> Score:
        penalties = dict.fromkeys([self.penalty, *_PENALTIES])
        return smallest_sets(sample, tuple(attrs.evolve(self, penalty=each, tune=False) for each in penalties))

    def _form(self) -> ranks.Form:
        return ranks.MASS, float(self.penalty), self.free, self.randomize


@attrs.frozen
class Sorted(_Ranked):
    """U times the top probability for the top class; else that probability + (rank - 2 + U) `weight`.

    Only the top probability is trusted, and for the rest only their order (Huang et al. 2024).
    """

    weight: float = attrs.field(default=0.2, validator=[gt(0), lt(np.inf)])
    range: ClassVar = (0.0, np.inf)

    def _form(self) -> ranks.Form:
        return ranks.TOP, float(self.weight), 0, self.randomize


@attrs.frozen
class Rank(_Ranked):
    """The number of likelier classes, plus U. Every set holds the top k or k + 1 classes."""

    range: ClassVar = (0.0, np.inf)

    def _form(self) -> ranks.Form:
        return ranks.RANK, 0.0, 0, self.randomize


@functools.lru_cache
def _shuffled(classes: int) -> Ints:
    return np.random.default_rng(0).permutation(classes)
