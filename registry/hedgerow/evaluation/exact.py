"""Exact figures of a labelled table. Nothing here is private."""

from typing import Any

import numpy as np

from hedgerow.evaluation.coverage import coverage_figures, user_weights, with_interval
from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow_core import SAMPLE_WEIGHT, Floats, HedgerowError, Schema


def exact_figures(schema: Schema, model: ModelParts, outcomes: Outcomes, **options: Any) -> dict[str, Any]:
    """All that `Model.evaluate` gives. Rows count by their sample weight, except in what is promised."""
    rows, weights = outcomes.rows, outcomes.rows.context.get(SAMPLE_WEIGHT, np.ones(len(outcomes.rows)))
    if not weights.sum() > 0:
        raise HedgerowError("there are no rows to evaluate" + " that have any weight" * bool(len(rows)))
    figures: dict[str, Any] = {"rows": len(rows)}
    with np.errstate(divide="ignore", invalid="ignore"):
        figures |= model.kind.metrics(
            schema, model.predictor, outcomes.predictions, rows, weights, **model.options | options
        )
    if model.decision and outcomes.flagged is not None:
        cells = 2 * (rows.target == model.decision.positive) + outcomes.flagged
        table = np.bincount(cells, user_weights(rows.user), 4).astype(np.float64).reshape(2, 2)
        for name, (part, whole) in decision_counts(table).items():
            figures |= with_interval(name, float(part / whole), float(whole)) if whole else {}
    if model.calibration and outcomes.coverage:
        groups = rows.context.get("group")
        figures |= coverage_figures(schema, model.calibration, outcomes.coverage, rows.target, rows.user, groups)
    return figures


def decision_counts(weights: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Each metric's numerator and denominator, from (..., 2, 2) weights by being a case, and by being flagged."""
    (passed, false_alarms), (missed, caught) = np.moveaxis(weights, (-2, -1), (0, 1))
    return {
        "recall": (caught, caught + missed),
        "precision": (caught, caught + false_alarms),
        "specificity": (passed, passed + false_alarms),
        "flagged": (caught + false_alarms, weights.sum(axis=(-2, -1))),
    }
