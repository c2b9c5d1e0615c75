"""Exact figures of a labelled table. Nothing here is private."""

from typing import Any

import numpy as np

from hedgerow.evaluation import metrics
from hedgerow.evaluation.coverage import coverage_figures, user_weights, with_interval
from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow_core import EXPOSURE, SAMPLE_WEIGHT, Floats, HedgerowError, Schema, deviance

_DECILES = 10


def exact_figures(schema: Schema, model: ModelParts, outcomes: Outcomes) -> dict[str, Any]:
    """All that `Model.evaluate` gives. Rows count by their sample weight, except in what is promised."""
    rows, weights = outcomes.rows, outcomes.context(SAMPLE_WEIGHT)
    if not weights.sum() > 0:
        raise HedgerowError("there are no rows to evaluate" + " that have any weight" * bool(len(rows)))
    figures: dict[str, Any] = {"rows": len(rows)}
    with np.errstate(divide="ignore", invalid="ignore"):
        if schema.classes is None:
            figures |= _of_numbers(model, outcomes, weights / weights.sum())
        else:
            figures |= _of_classes(model, outcomes, weights)
    if model.decision and outcomes.flagged is not None:
        cells = 2 * (rows.target == model.decision.positive) + outcomes.flagged
        table = np.bincount(cells, user_weights(rows.user), 4).astype(np.float64).reshape(2, 2)
        for name, (part, whole) in metrics.decision_counts(table).items():
            figures |= with_interval(name, float(part / whole), float(whole)) if whole else {}
    if model.calibration and outcomes.coverage:
        groups = rows.context.get("group")
        figures |= coverage_figures(schema, model.calibration, outcomes.coverage, rows.target, rows.user, groups)
    return figures


def _of_numbers(model: ModelParts, outcomes: Outcomes, weights: Floats) -> dict[str, Any]:
    (predicted, target), exposure = outcomes.forecasts(None), outcomes.context(EXPOSURE)

    def errors(prediction: Floats) -> dict[str, float]:
        error, misfit = prediction - target, deviance(model.predictor, prediction, target)
        means = {"rmse": np.sqrt(weights @ error**2), "mae": weights @ np.abs(error), "deviance": weights @ misfit}
        return metrics.defined(means)

    constant = exposure * (weights @ target) / (weights @ exposure)
    return errors(predicted) | _calibration(predicted, target, weights, exposure) | {"constant": errors(constant)}


def _of_classes(model: ModelParts, outcomes: Outcomes, weights: Floats) -> dict[str, Any]:
    classes, prob, target = model.target.categories or (), outcomes.predictions, outcomes.rows.target
    chances, known = weights @ prob / weights.sum(), ~np.isnan(target)
    shares = np.bincount(target[known].astype(np.intp), weights[known], len(classes)) / weights.sum()
    positive, figures = model.positive(chances), dict[str, Any]()
    predicted, happened = outcomes.forecasts(positive)
    if positive is not None:
        rank = np.unique(predicted, return_inverse=True)[1]
        others, cases = (np.bincount(rank, weights * (target == k)).astype(float) for k in (1 - positive, positive))
        ranking = {"auc": metrics.auc(others, cases), "average_precision": metrics.average_precision(others, cases)}
        figures = {"positive": classes[positive], **metrics.defined(ranking)}
    losses = metrics.class_losses(prob, target)
    figures |= {name: float(np.average(each, weights=weights)) for name, each in losses.items()}
    figures |= _calibration(predicted, happened, weights, np.ones(len(target)))
    figures["constant"] = metrics.defined(metrics.constant_class_metrics(shares, positive))
    if len(classes) > 2:
        pairs = zip(classes, chances, shares, strict=True)
        figures["class_shares"] = {label: _beside(chance, share) for label, chance, share in pairs}
    return figures


def _calibration(predicted: Floats, happened: Floats, weights: Floats, exposure: Floats) -> dict[str, Any]:
    """Means per unit of exposure: overall, and in tenths of the exposure by predicted rate. Ties stay together."""
    rates, mass, signed = np.nan_to_num(predicted / exposure), weights * exposure, bool(happened.min() < 0)
    edges = np.quantile(rates, np.arange(1, _DECILES) / _DECILES, weights=mass, method="inverted_cdf")
    decile = np.searchsorted(edges, rates)
    total, said, seen = (np.bincount(decile, each) for each in (mass, weights * predicted, weights * happened))
    by_decile = {
        k + 1: {"rows": int((decile == k).sum()), **_beside(said[k] / total[k], seen[k] / total[k], signed)}
        for k in np.flatnonzero(total).tolist()
    }
    return _beside(said.sum() / total.sum(), seen.sum() / total.sum(), signed) | {"by_decile": by_decile}


def _beside(predicted: Any, observed: Any, signed: bool = False) -> dict[str, float]:
    return metrics.defined(metrics.calibration_metrics(predicted, observed, signed))
