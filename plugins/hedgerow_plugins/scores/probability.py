"""Class scores that need no order and no draw."""

from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import Bools, Floats, Ints, Tensor
from hedgerow_plugins.kernels.probabilities import likely
from hedgerow_plugins.scores import onnx


@attrs.frozen
class Threshold:
    """1 - p. With good probabilities, the smallest sets on average (Sadinle, Lei and Wasserman 2019)."""

    range: ClassVar = (0.0, 1.0)
    uses_draws: ClassVar = False

    def nonconformity(self, prob: Floats, u: Floats) -> Floats:
        return 1 - prob

    def true_class(self, prob: Floats, labels: Ints, u: Floats) -> Floats:
        return 1 - prob.ravel().take(np.arange(0, prob.size, prob.shape[1]) + labels)

    def sets(self, prob: Floats, u: Floats, thresholds: Floats) -> Bools:
        return likely(prob, thresholds)

    def to_onnx(self, prob: Tensor) -> Tensor:
        return 1 - prob


@attrs.frozen
class Margin:
    """The highest probability of any other class, minus the class's own (Johansson et al. 2017)."""

    range: ClassVar = (-1.0, 1.0)
    uses_draws: ClassVar = False

    def nonconformity(self, prob: Floats, u: Floats) -> Floats:
        if prob.shape[1] == 1:
            return -prob
        second, first = np.hsplit(np.partition(prob, -2, axis=1)[:, -2:], 2)
        return np.where(prob == first, second, first) - prob

    def to_onnx(self, prob: Tensor) -> Tensor:
        return onnx.margin(prob)
