"""The contracts of predicting a mean: exposure, sample weights, the log link and deviance."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from hedgerow_core.arrays import Array, Floats, Singles
from hedgerow_core.learning import Predictor
from hedgerow_core.losses import Loss
from hedgerow_core.schema import Column

EXPOSURE = "exposure"  # the context role of what multiplies a row's mean, such as the years that a policy ran
SAMPLE_WEIGHT = "sample_weight"  # the context role of how much a row counts in training
TRAINING_ROLES = (EXPOSURE, SAMPLE_WEIGHT)
CLIPPED = "clipped"  # the context role that marks the training rows whose target lay beyond its range


@runtime_checkable
class WeightedLearner(Protocol):
    """A learner that trains with exposure or sample weights. For any other, a spec that names them is refused."""

    @property
    def roles(self) -> tuple[str, ...]:
        """Which of the `TRAINING_ROLES` it reads from `Rows.context`."""


@runtime_checkable
class DevianceLoss(Protocol):
    """A loss for numbers that is least at the mean. Its predictions are made to add up to the targets."""

    def deviance(self, predictions: Floats, target: Floats) -> Floats:
        """(N,): twice what each row's loss exceeds that of a perfect prediction by."""


@runtime_checkable
class LossPredictor(Protocol):
    """A predictor that says which loss it was trained under."""

    @property
    def loss(self) -> Loss: ...


def deviance(predictor: Predictor, predictions: Floats, target: Floats) -> Floats:
    """(N,): each row's deviance under the predictor's loss or, if that has none, its squared error."""
    loss = predictor.loss if isinstance(predictor, LossPredictor) else None
    return loss.deviance(predictions, target) if isinstance(loss, DevianceLoss) else np.square(predictions - target)


@runtime_checkable
class TruncatedPredictor(Protocol):
    """A predictor of a mean that knows how much of the target's tail it could not see. The fit then says so."""

    @property
    def cut_off(self) -> float:
        """About the part of the mean that its predictions lack; 1 if they may lack nearly all of it."""


def has_log_link(loss: Loss) -> bool:
    """Whether the loss's `link` is exp, so that effects multiply, and exposure can too."""
    margins = np.array([[-1.0], [0.0], [1.0]])
    predictions = loss.link(margins.copy())
    return predictions.shape == margins.shape and bool(np.allclose(predictions, np.exp(margins)))


def predict_rows(predictor: Predictor, features: Singles, context: Mapping[str, Array], target: Column) -> Floats:
    """A model's outputs as users and calibration see them.

    Args:
        predictor: It gives the outputs for an exposure of 1.
        features: The rows' (N, F) features.
        context: If it holds the rows' exposure, that multiplies every output.
        target: The point prediction is kept within its `limits`.
    """
    outputs = predictor.predict(features)
    if target.kind == "category":
        return outputs
    outputs = outputs * context[EXPOSURE][:, None] if EXPOSURE in context else outputs.copy()
    low, high = target.limits
    outputs[:, 0] = np.minimum(np.maximum(outputs[:, 0], low), high)
    return outputs
