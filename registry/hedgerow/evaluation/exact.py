"""Exact figures of a labelled table. Nothing here is private."""

from typing import Any

import numpy as np

from hedgerow.evaluation.coverage import coverage_figures, user_weights, with_interval
from hedgerow.evaluation.means import decision_counts
from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow_core import EXPOSURE, SAMPLE_WEIGHT, HedgerowError, Schema


def exact_figures(schema: Schema, model: ModelParts, outcomes: Outcomes) -> dict[str, Any]:
    """All that `Model.evaluate` gives. Rows count by their sample weight, except in what is promised."""
    rows, weights = outcomes.rows, outcomes.context(SAMPLE_WEIGHT)
    if not weights.sum() > 0:
        raise HedgerowError("there are no rows to evaluate" + " that have any weight" * bool(len(rows)))
    figures: dict[str, Any] = {"rows": len(rows)}
    with np.errstate(divide="ignore", invalid="ignore"):
        figures |= model.metrics.exact(outcomes.predictions, rows.target, weights, outcomes.context(EXPOSURE))
    if model.decision and outcomes.flagged is not None:
        cells = 2 * (rows.target == model.decision.positive) + outcomes.flagged
        table = np.bincount(cells, user_weights(rows.user), 4).astype(np.float64).reshape(2, 2)
        for name, (part, whole) in decision_counts(table).items():
            figures |= with_interval(name, float(part / whole), float(whole)) if whole else {}
    if model.calibration and outcomes.coverage:
        groups = rows.context.get("group")
        figures |= coverage_figures(schema, model.calibration, outcomes.coverage, rows.target, rows.user, groups)
    return figures
