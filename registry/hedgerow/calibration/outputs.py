"""From any model's outputs and their labels to rows that can be calibrated."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow.calibration import inputs
from hedgerow.calibration.context import Context
from hedgerow.calibration.fitted import Calibration
from hedgerow.discovery.registry import Registry
from hedgerow_core import Array, Cases, Column, Floats, HedgerowError, Label, Rows, Schema


def read_target(classes: Sequence[Label] | None, registry: Registry, numeric: bool = False) -> Column:
    """What the user says of the target."""
    if classes is None:
        return Column("y", "number" if numeric else "category")
    labels = registry.load(classes, tuple[Label, ...], "classes")
    if not labels or len({*labels}) < len(labels):
        raise HedgerowError("classes must be listed once each, and at least one of them")
    return Column("y", "category", categories=labels)


def read_outputs(values: Any, target: Column) -> Floats:
    if target.kind == "number":
        return inputs.matrix(values, "predictions")
    return inputs.probabilities(values, target.categories)


def counted(target: Column, outputs: Floats) -> Column:
    """The target, with the classes 0..K-1 if it has classes that were not listed."""
    if target.kind == "number" or target.categories is not None:
        return target
    return attrs.evolve(target, categories=tuple(range(outputs.shape[1])))


def named_by_columns(target: Column, values: Any) -> Column:
    """The target, with a data frame's columns as its classes if it has none, so that labels are matched by name."""
    names = inputs.column_names(values)
    if target.categories is not None or not names or not all(isinstance(name, str) for name in names):
        return target
    return attrs.evolve(target, categories=tuple(names))


def output_rows(outputs: Floats, y: Any, given: Context, schema: Schema, several_labels: bool = False) -> Rows:
    """Rows without features, whose context holds their outputs."""
    context = {"outputs": outputs, "identity": given.identity(outputs)}
    target: Floats
    if several_labels:
        context["labels"], target = inputs.labels(y, schema.classes or (), given.rows), np.zeros(given.rows)
    else:
        try:
            target = inputs.target(y, schema.target, given.rows)
        except HedgerowError as error:
            numbered = schema.classes == tuple(range(outputs.shape[1]))
            raise HedgerowError(f"{error}{'; labels are 0..K-1 unless `classes` names them' * numbered}") from None
    return given.rows_under(schema, Rows(np.empty((given.rows, 0), np.float32), target, given.users(), context))


def label_figures(calibration: Calibration, cases: Cases, y: Any, users: Array, schema: Schema) -> dict[str, Any]:
    """The mean loss, with each user weighing 1, and the mean size of sets for several labels a row."""
    labels, sets = inputs.labels(y, schema.classes or (), len(cases)), calibration.sets(cases)
    if not len(cases):
        raise HedgerowError("there are no rows to evaluate")
    _, user, rows = np.unique(users, return_inverse=True, return_counts=True)
    risk = np.average(calibration.losses(sets, labels > 0, schema.classes or ()), weights=1 / rows[user])
    return {
        "rows": len(cases),
        "alpha": calibration.promise.alpha,
        "risk": float(risk),
        "set_size": float(sets.sum(axis=1).mean()),
    }
