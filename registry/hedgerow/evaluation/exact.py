"""Exact figures of a labelled table. Nothing here is private."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hedgerow.evaluation.coverage import UserCoverage, user_weights, weighed_figures, with_interval
from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow.evaluation.slices import worst_slice
from hedgerow.evaluation.subgroups import Subgroups, read_subgroups
from hedgerow_core import SAMPLE_WEIGHT, Floats, HedgerowError, Label, Schema
from hedgerow_plugins.calibrators.subgroups import By

MOST_GROUPS = 1000
_FOLDS, _STUDENT, _JACKKNIFED_USERS = 20, 2.093, 5000  # That is Student's 97.5% point for so many folds.


def evaluate(table: Any, schema: Schema, model: ModelParts, by: Sequence[By] = (), **options: Any) -> dict[str, Any]:
    """All that `Model.evaluate` gives."""
    rows, columns = read_subgroups(table, schema, model.predictor, by)
    for partition in (each.partition for each in columns if each.partition.count > MOST_GROUPS + 1):
        count, name = partition.count - 1, partition.column.name
        raise HedgerowError(f"by: {name!r} has {count:,} groups, over the limit of {MOST_GROUPS:,}; list those wanted")
    figures = exact_figures(schema, model, outcomes := Outcomes.of(model, rows), **options)
    found = {
        each.partition.column.name: subgroup_figures(schema, model, outcomes, figures, each, **options)
        for each in columns
    }
    return figures | {"by": found} if found else figures


def exact_figures(schema: Schema, model: ModelParts, outcomes: Outcomes, **options: Any) -> dict[str, Any]:
    """The figures of these rows as a whole. They count by their sample weight, except in what is promised."""
    if not _weights(outcomes).sum() > 0:
        raise HedgerowError("there are no rows to evaluate" + " that have any weight" * bool(len(outcomes.rows)))
    return _figures(schema, model, outcomes, options)


def subgroup_figures(
    schema: Schema,
    model: ModelParts,
    outcomes: Outcomes,
    overall: dict[str, Any],
    subgroups: Subgroups,
    most: int | None = None,
    /,
    **options: Any,
) -> dict[Label, dict[str, Any]]:
    """The figures of each group that has rows, or of the `most` largest. All have the `overall` positive class."""
    if "positive" in overall and schema.classes:
        options = {"positive": schema.classes.index(overall["positive"])} | options
    groups, labels = subgroups.groups(outcomes.rows), subgroups.partition.labels
    sizes = np.bincount(groups)
    largest = np.sort(np.argsort(-sizes, kind="stable")[:most])
    return {
        labels[k]: _figures(schema, model, outcomes.take(np.flatnonzero(groups == k)), options)
        for k in largest[sizes[largest] > 0].tolist()
    }


def _figures(schema: Schema, model: ModelParts, outcomes: Outcomes, options: dict[str, Any]) -> dict[str, Any]:
    def metrics(some: Outcomes) -> dict[str, Any]:
        if not (weights := _weights(some)).any():
            return {}
        return model.kind.metrics(
            schema, model.predictor, some.predictions, some.rows, weights, **model.options | options
        )

    rows = outcomes.rows
    with np.errstate(divide="ignore", invalid="ignore"):
        figures = {"rows": len(rows), **metrics(outcomes)}
        if not any(name.endswith("_interval") for name in figures):
            figures |= _jackknife(metrics, outcomes, figures)
        if model.decision and outcomes.flagged is not None:
            cells = 2 * (rows.target == model.decision.positive) + outcomes.flagged
            table = np.bincount(cells, user_weights(rows.user), 4).astype(np.float64).reshape(2, 2)
            for name, (part, whole) in decision_counts(table).items():
                figures |= with_interval(name, float(part / whole), float(whole)) if whole else {}
        if (calibration := model.calibration) and outcomes.coverage:
            coverage = outcomes.coverage.of_table(calibration, rows.target)
            users = UserCoverage(coverage, schema, rows.user, calibration.promise.cover == "user")
            figures |= weighed_figures(schema, calibration, users, rows.target, rows.context.get("group"))
            if worst := worst_slice(schema, rows.features, users):
                figures["worst_slice"] = worst
    return figures


def _weights(outcomes: Outcomes) -> Floats:
    return outcomes.rows.context.get(SAMPLE_WEIGHT, np.ones(len(outcomes.rows)))


def _jackknife(
    metrics: Callable[[Outcomes], dict[str, Any]], outcomes: Outcomes, figures: dict[str, Any]
) -> dict[str, list[float]]:
    """Intervals for a kind of target that gives none, from leaving out each of some random folds of users (Kott 2001).

    On a large table the folds hold only a sample of the users, and the error is scaled down to that of all.
    """
    ids, owners = np.unique(outcomes.rows.user, return_inverse=True)
    if len(ids) < _FOLDS:
        return {}
    drawn, count = np.random.default_rng(0).permutation(len(ids))[owners], min(len(ids), _JACKKNIFED_USERS)
    sample = np.flatnonzero(drawn < count)
    without = [metrics(outcomes.take(sample[drawn[sample] % _FOLDS != fold])) for fold in range(_FOLDS)]
    intervals = {}
    for name in (name for name, value in figures.items() if isinstance(value, float)):
        variance = (_FOLDS - 1) * np.var([each.get(name, np.nan) for each in without]) * count / len(ids)
        if 1e-12 * abs(figures[name]) < (reach := _STUDENT * float(np.sqrt(variance))) < np.inf:
            intervals[f"{name}_interval"] = [figures[name] - reach, figures[name] + reach]
    return intervals


def decision_counts(weights: Floats) -> dict[str, tuple[Floats, Floats]]:
    """Each metric's numerator and denominator, from (..., 2, 2) weights by being a case, and by being flagged."""
    (passed, false_alarms), (missed, caught) = np.moveaxis(weights, (-2, -1), (0, 1))
    return {
        "recall": (caught, caught + missed),
        "precision": (caught, caught + false_alarms),
        "specificity": (passed, passed + false_alarms),
        "flagged": (caught + false_alarms, weights.sum(axis=(-2, -1))),
    }
