"""Losses for classes."""

import attrs
import numpy as np

from hedgerow_core import Array, Floats, HedgerowError, Schema, TargetSummary, Tensor, onnx_op
from hedgerow_plugins.kernels.derivatives import below_peak, cross_entropy, normalize


@attrs.frozen
class Logistic:
    """Log loss of two classes, on one margin: the log odds of the second."""

    def check(self, schema: Schema, private: bool) -> None:
        if schema.target.kind != "category" or len(schema.classes or ()) > 2:
            raise HedgerowError("the loss 'logistic' needs two classes")

    def start(self, summary: TargetSummary) -> Floats:
        return np.diff(np.log(summary.mean))

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        return 1.0, 0.25

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        prob = _sigmoid(margins, np.float32)
        return prob, cross_entropy(prob.T, target, 1).T

    def gradient_bounds(self, gradients: Array, target: Floats) -> Array:
        return 0.5 + np.abs(np.abs(gradients) - 0.5)

    def link(self, margins: Floats) -> Floats:
        # Each side on its own, since one less the other would round a small chance to zero.
        return _sigmoid(np.concatenate([-margins.T, margins.T]).T, np.float64)

    def to_onnx(self, margins: Tensor) -> Tensor:
        return 1 / (1 + onnx_op("Exp", margins * np.array([1.0, -1.0])))


@attrs.frozen
class Softmax:
    """Cross-entropy, on one margin per class."""

    def check(self, schema: Schema, private: bool) -> None:
        if schema.target.kind != "category":
            raise HedgerowError("the loss 'softmax' needs classes")

    def start(self, summary: TargetSummary) -> Floats:
        return np.log(summary.mean)

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        return 2**0.5, 2**0.5 / 4

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        prob = _softmax(margins, np.float32)
        return prob, cross_entropy(prob.T, target, 0).T

    def gradient_bounds(self, gradients: Array, target: Floats) -> Array:
        prob = gradients.T + (target == np.arange(gradients.shape[1])[:, None])
        return np.asarray(np.sqrt(np.einsum("ki,ki->i", prob, prob) + 1 - 2 * prob.min(axis=0))[:, None])

    def link(self, margins: Floats) -> Floats:
        return _softmax(margins, np.float64)

    def to_onnx(self, margins: Tensor) -> Tensor:
        return onnx_op("Softmax", margins, axis=1)


def _sigmoid(margins: Floats, dtype: type) -> Array:
    prob: Array = np.negative(margins, dtype=dtype, order="F")
    with np.errstate(over="ignore"):
        np.exp(prob, out=prob)
    prob += 1
    return np.reciprocal(prob, out=prob)


def _softmax(margins: Floats, dtype: type) -> Array:
    odds: Array = np.empty(margins.shape[::-1], dtype)
    below_peak(np.ascontiguousarray(margins.T, np.float64), odds)
    normalize(np.exp(odds, out=odds))
    return odds.T
