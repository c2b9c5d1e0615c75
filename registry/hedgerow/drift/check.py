"""The drift check of a model on a table."""

from typing import Any

import attrs
import numpy as np

from hedgerow.calibration.fresh import unweighted
from hedgerow.drift.coverage import coverage_shift
from hedgerow.drift.features import moved_features
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.storage.contents import ModelContents
from hedgerow.tables import Labelled, TableFile, open_table, read_rows
from hedgerow.tables.rows import read_frame
from hedgerow_core import Column, HedgerowError, Rows, distributions_of

_FALSE_ALARMS = 0.025  # for the features, and as much again for coverage


def drift(model: ModelContents, table: Any, y: Any = None) -> dict[str, Any]:
    """What `Model.drift` gives."""
    distributions, calibration = distributions_of(model.predictor), model.calibration
    guarantee = calibration.guarantee if calibration else None
    rows, labelled = _read(model, open_table(table), y, bool(guarantee))
    if not (distributions or labelled):
        raise HedgerowError(
            "this model does not hold its features' distributions, so only its coverage can be tested; "
            "that needs a calibrated model, and a table with the target"
        )
    if not len(rows):
        raise HedgerowError("there are no rows to check")
    moved = moved_features(model.schema.features, distributions, rows, _FALSE_ALARMS) if distributions else {}
    coverage = None
    if labelled and calibration and guarantee and (seen := Outcomes.of(model.predictive_parts, rows).coverage):
        coverage = coverage_shift(model.schema, calibration, guarantee, seen, rows, _FALSE_ALARMS)
    return {
        "drifted": bool(moved or (coverage and coverage["drifted"])),
        "rows": len(rows),
        "users": rows.user_count(),
        "features_tested": len(distributions),
        "features": moved,
        "coverage": coverage,
    }


def _read(model: ModelContents, table: Any, y: Any, want_labels: bool) -> tuple[Rows, bool]:
    """The rows, and whether they have the labels that are wanted."""
    schema = unweighted(model.schema, model.calibration.needs if model.calibration else ())
    user = [] if schema.user is None else [Column(schema.user, "category")]
    if isinstance(table, TableFile):  # a pipe can be read only once
        table = table.read([*schema.features, *user], others=want_labels)
    if want_labels and (y is not None or _has_target(model, table)):
        return read_rows(table if y is None else Labelled(table, y), schema), True
    frame = read_frame(table, schema, [*schema.features, *user])
    unlabelled = attrs.evolve(schema, target=Column(schema.target.name), context={})
    return read_rows(Labelled(frame, np.zeros(len(frame))), unlabelled), False


def _has_target(model: ModelContents, table: Any) -> bool:
    try:
        read_frame(table, model.schema, [model.schema.target])
    except HedgerowError:
        return False
    return True
