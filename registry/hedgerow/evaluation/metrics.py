"""Each metric's one formula, for exact sums and noisy ones. Leading axes are kept: they hold draws of the noise."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hedgerow_core import Floats

_LEAST_CHANCE = 1e-15  # keeps the log loss finite


def class_losses(prob: Floats, target: Floats) -> dict[str, Floats]:
    """Each row's part in the metrics that are plain means.

    A class that the model does not know has chance 0, but adds nothing to the log loss, which it would swamp. Brier's
    score is the squared error of the chances, summed over the classes, and halved if there are two.
    """
    chance = np.where(np.isnan(target), 0, prob[np.arange(len(prob)), np.nan_to_num(target).astype(np.intp)])
    return {
        "accuracy": (prob.argmax(axis=1) == target).astype(np.float64),
        "log_loss": np.where(np.isnan(target), 0, -np.log(np.maximum(chance, _LEAST_CHANCE))),
        "brier": _brier_scale(prob) * (np.square(prob).sum(axis=1) - 2 * chance + 1),
    }


def constant_class_metrics(shares: Floats, positive: int | None) -> dict[str, Floats]:
    """The metrics of a model that gives every row the classes' overall `shares`."""
    metrics = {
        "accuracy": shares.max(axis=-1),
        "log_loss": -(shares * np.log(np.maximum(shares, _LEAST_CHANCE))).sum(axis=-1) + 0.0,
        "brier": _brier_scale(shares) * (1 - np.square(shares).sum(axis=-1)),
    }
    if positive is None:
        return metrics
    return {"auc": np.full(shares.shape[:-1], 0.5), "average_precision": shares[..., positive], **metrics}


def auc(negatives: Floats, positives: Floats, tied: Floats | float = 0.5) -> Floats:
    """The chance that a positive ranks above a negative, from their weights by rising score. Ties count as `tied`."""
    below = np.cumsum(negatives, axis=-1) - (1 - tied) * negatives
    area: Floats = (positives * below).sum(axis=-1) / (positives.sum(axis=-1) * negatives.sum(axis=-1))
    return area


def average_precision(negatives: Floats, positives: Floats, tied: tuple[Any, Any] = (1, 1)) -> Floats:
    """The mean precision of the cut-offs at each positive, from the same weights as for `auc`.

    `tied` is the share of the negatives, and of the positives, with an equal score that such a cut-off flags.
    """
    wrong, right = (
        np.maximum(np.cumsum(weights[..., ::-1], axis=-1)[..., ::-1] - (1 - share) * weights, 0)
        for weights, share in zip((negatives, positives), tied, strict=True)
    )
    precision = np.divide(right, right + wrong, out=np.zeros_like(right), where=right > 0)
    mean: Floats = (positives * precision).sum(axis=-1) / positives.sum(axis=-1)
    return mean


def decision_counts(weights: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Each metric's numerator and denominator, from (..., 2, 2) weights by being a case, and by being flagged."""
    (passed, false_alarms), (missed, caught) = np.moveaxis(weights, (-2, -1), (0, 1))
    return {
        "recall": (caught, caught + missed),
        "precision": (caught, caught + false_alarms),
        "specificity": (passed, passed + false_alarms),
        "flagged": (caught + false_alarms, weights.sum(axis=(-2, -1))),
    }


def calibration_metrics(predicted: Any, observed: Any, signed: bool = False) -> dict[str, Any]:
    """The mean prediction beside the mean outcome. Their ratio is left out if outcomes are `signed`."""
    means = {"predicted": predicted, "observed": observed}
    return means if signed else means | {"predicted_over_observed": predicted / observed}


def defined(metrics: Mapping[str, Any]) -> dict[str, float]:
    """Exact metrics as plain numbers, without those that these rows leave undefined."""
    return {name: float(value) for name, value in metrics.items() if not np.isnan(value)}


def _brier_scale(by_class: Floats) -> float:
    return 0.5 if by_class.shape[-1] == 2 else 1.0
