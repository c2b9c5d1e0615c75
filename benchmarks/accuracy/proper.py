"""Scores that judge the values of probabilities and means, and not only their order.

Outcomes are class positions with (N, K) probabilities, or numbers with (N,) predictions.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax


def loss(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Log loss, or squared error."""
    if predicted.ndim == 1:
        return float(np.square(truth - predicted).mean())
    return float(-np.log(np.take_along_axis(predicted, truth[:, None], axis=1) + 1e-9).mean())


def constant(truth: np.ndarray, classes: int, rows: int) -> np.ndarray:
    """The best prediction for so many rows that ignores the features. A number has 0 classes."""
    if not classes:
        return np.full(rows, truth.mean())
    return np.tile((np.bincount(truth, minlength=classes) + 0.5) / (len(truth) + classes / 2), (rows, 1))


def slope(truth: np.ndarray, predicted: np.ndarray) -> float:
    """The multiple of the predictions, or of their log odds, that fits best. Below 1 they are overconfident."""
    if np.ptp(predicted, axis=0).max() < 1e-9:
        return np.nan
    if predicted.ndim == 1:
        return float(np.polyfit(predicted, truth, 1)[0])
    logits, observed = np.log(predicted + 1e-9), np.eye(predicted.shape[1])[truth]

    def objective(line: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = softmax(line[0] * logits + line[1:], axis=1)
        errors = (fitted - observed) / len(truth)
        return loss(truth, fitted), np.append((errors * logits).sum(), errors.sum(axis=0))

    return float(minimize(objective, np.append(1.0, np.zeros(logits.shape[1])), jac=True).x[0])
