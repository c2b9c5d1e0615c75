"""The drift check of a model on a table."""

from typing import Any

import attrs
import numpy as np

from hedgerow.drift.baseline import Baseline
from hedgerow.drift.coverage import coverage_shift
from hedgerow.drift.features import moved_features, new_labels
from hedgerow.drift.level import exposure_shift, level_shift, means
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.storage.contents import ModelContents
from hedgerow.tables import Labelled, TableFile, open_table, read_rows
from hedgerow.tables.encoding import open_categories
from hedgerow.tables.frame import Frame
from hedgerow.tables.rows import has_columns, read_frame
from hedgerow_core import EXPOSURE, SAMPLE_WEIGHT, Column, HedgerowError, Rows, Schema
from hedgerow_core.schema import TRAINING_ROLES

# Each test's chance of a false alarm. They add up to 5%.
_FEATURES, _LABELS, _EXPOSURE, _LEVEL, _COVERAGE = 0.018, 0.001, 0.001, 0.005, 0.025


def drift(model: ModelContents, table: Any, y: Any = None) -> dict[str, Any]:
    """What `Model.drift` gives."""
    schema, calibration, training = model.schema, model.calibration, Baseline.of(model)
    frame, rows, labelled = _read(model, open_table(table), y)
    guarantee = calibration.guarantee if calibration and labelled else None
    if not (training or guarantee):
        raise HedgerowError(
            "this model does not hold its features' distributions, so only its coverage can be tested; "
            "that needs a calibrated model, and a table with the target"
        )
    if not np.any(rows.context.get(SAMPLE_WEIGHT, len(rows))):
        raise HedgerowError("there are no rows to check" + " that have any weight" * bool(len(rows)))
    moved, level, coverage = {}, None, None
    if training:
        moved = moved_features(schema.features, training, rows, _FEATURES, by_class=bool(schema.classes))
        moved |= new_labels(schema.features, training, frame, rows, _LABELS)
    if labelled:
        outcomes = Outcomes.of(
            attrs.evolve(model.predictive_parts, calibration=calibration if guarantee else None), rows
        )
        # Sample weights move a model's level on purpose, so it can be tested only with them.
        comparable = (SAMPLE_WEIGHT in schema.context) == (SAMPLE_WEIGHT in rows.context)
        if training and comparable and (compared := means(schema, model.predictor, outcomes)):
            level = level_shift(*compared, model.predictor, training, _LEVEL)
        if calibration and guarantee and outcomes.coverage:
            coverage = coverage_shift(schema, calibration, guarantee, outcomes.coverage, rows, _COVERAGE)
    tests = {"exposure": exposure_shift(model.predictor, rows, _EXPOSURE), "level": level, "coverage": coverage}
    return {
        "drifted": bool(moved) or any(each["drifted"] for each in tests.values() if each),
        "rows": len(rows),
        "users": rows.user_count(),
        "features_tested": len(training.distributions) if training else 0,
        "features": dict(sorted(moved.items(), key=lambda item: -abs(item[1]["now"] - item[1]["training"]))),
        **tests,
    }


def _read(model: ModelContents, table: Any, y: Any) -> tuple[Frame, Rows, bool]:
    """The features as they were written, the encoded rows, and whether those have labels."""
    schema, calibration = model.schema, model.calibration
    required = [*schema.features, *([] if schema.user is None else [Column(schema.user, "category")])]
    if isinstance(table, TableFile):  # A pipe can be read only once.
        table = table.read(required, others=True)
    frame = read_frame(table, schema, required)
    held = {
        role: each
        for role, each in schema.context.items()
        if role in TRAINING_ROLES and has_columns(table, schema, each)
    }
    needed = [EXPOSURE, *(calibration.needs if calibration and calibration.guarantee else ())]
    if y is not None or _has_labels(table, schema):
        context = held | {role: each for role, each in schema.context.items() if role in needed}
        return frame, read_rows(table if y is None else Labelled(table, y), attrs.evolve(schema, context=context)), True
    unlabelled = attrs.evolve(schema, target=Column(schema.target.name), further=(), context=held)
    return frame, read_rows(Labelled(table, np.zeros(len(frame))), unlabelled), False


def _has_labels(table: Any, schema: Schema) -> bool:
    """A table that awaits its outcomes may already have an empty column for them."""
    if not has_columns(table, schema, schema.targets):
        return False
    parts = read_frame(table, schema, [schema.target]).slices(1000)
    return any(open_categories(part, schema.target.name)[1] for part in parts)
