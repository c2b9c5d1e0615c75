"""Losses for classes."""

import attrs
import numpy as np

from hedgerow_core import Array, Census, Floats, HedgerowError, Schema


@attrs.frozen
class Logistic:
    """Log loss of two classes, on one margin: the log odds of the second."""

    def check(self, schema: Schema, private: bool) -> None:
        if schema.target.kind != "category" or len(schema.classes or ()) > 2:
            raise HedgerowError("the loss 'logistic' needs two classes")

    def start(self, census: Census) -> Floats:
        return np.diff(np.log(census.mean))

    def scales(self, census: Census) -> tuple[float, float]:
        return 1.0, 0.25

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        prob = _sigmoid(margins)
        return prob - target[:, None], prob * (1 - prob)

    def link(self, margins: Floats) -> Floats:
        prob = _sigmoid(margins)
        return np.hstack([1 - prob, prob])


@attrs.frozen
class Softmax:
    """Cross-entropy, on one margin per class."""

    def check(self, schema: Schema, private: bool) -> None:
        if schema.target.kind != "category":
            raise HedgerowError("the loss 'softmax' needs classes")

    def start(self, census: Census) -> Floats:
        return np.log(census.mean)

    def scales(self, census: Census) -> tuple[float, float]:
        return 2**0.5, 2**0.5 / 4

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        prob = self.link(margins)
        hessians = prob * (1 - prob)
        prob[np.arange(len(prob)), target.astype(np.intp)] -= 1
        return prob, hessians

    def link(self, margins: Floats) -> Floats:
        odds: Floats = np.exp(margins - margins.max(axis=1, keepdims=True))
        # A running sum adds in one order whatever the batch's shape; `sum` does not.
        odds /= np.cumsum(odds, axis=1)[:, -1:]
        return odds


def _sigmoid(margins: Floats) -> Floats:
    prob: Floats = 1 / (1 + np.exp(np.minimum(-margins, 700)))
    return prob
