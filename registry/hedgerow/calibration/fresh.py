"""Calibrating a trained model on a table that it has never seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from hedgerow.calibration.fitted import Calibration
from hedgerow.discovery.registry import Registry
from hedgerow.runner import Remote
from hedgerow.spec import PrivacySpec
from hedgerow.spec.calibration import CalibrationPlan
from hedgerow.spec.conformal import ROLES, ConformalSpec
from hedgerow.spec.decision import DecisionSpec
from hedgerow.tables import Labelled, TableFile, read_rows
from hedgerow.tables.rows import has_columns
from hedgerow_core import SAMPLE_WEIGHT, Column, HedgerowError, Schema, Score
from hedgerow_plugins.calibrators.subgroups import WITHIN


def inherited_plan(
    spec: Mapping[str, Any], calibration: Calibration | None, changes: Mapping[str, Any], registry: Registry
) -> CalibrationPlan:
    """What a model's `spec` asked for, with `changes` to the keys of [conformal], or a new "decision".

    A model that has only a decision gets sets only if a change asks for them.
    """
    changes = dict(changes)
    decision = registry.load(changes.pop("decision", spec.get("decision")), DecisionSpec | None, "decision")
    if "holdout" in changes:
        raise HedgerowError("conformal.holdout: here the whole table calibrates")
    if decision and calibration is None and not changes:
        return CalibrationPlan(None, decision)
    kept = dict(spec.get("conformal") or {})
    if "alpha" in changes:
        kept.pop("alphas", None)
    if calibration and "score" not in changes:
        kept["score"] = kept.get("score") or registry.dump(calibration.scorer.score, Score)
        kept["non_empty"] = calibration.non_empty
    conformal: ConformalSpec = registry.load(kept | changes, ConformalSpec, "conformal")
    # Another calibrator may have no use for the columns that the earlier one read.
    unread: dict[str, Any] = {key: None for key in ("weight", "embedding") if key not in (*changes, *conformal.needs)}
    context = {
        role: names for role, names in conformal.context.items() if "context" in changes or role in conformal.needs
    }
    return CalibrationPlan(attrs.evolve(conformal, context=context, **unread), decision)


def fresh_schema(table: Any, schema: Schema, plan: CalibrationPlan, budget: PrivacySpec) -> Schema:
    """A trained model's schema, with the columns that this plan reads in place of those of its earlier calibration."""
    earlier = {column.name: column for column in schema.context_columns if column.kind == "category"}
    replaced = (*ROLES, *(plan.conformal.named if plan.conformal else ()))
    kept = {role: columns for role, columns in schema.context.items() if role not in replaced and WITHIN not in role}
    schema = plan.extend(attrs.evolve(schema, context=kept), budget.on, budget.mechanism)

    def labelled(column: Column) -> Column:
        if column.kind != "category" or column.declared:
            return column
        if not budget.on and not isinstance(table, Remote):
            return attrs.evolve(column, categories=tuple(read_rows(table, unweighted(schema, ())).labels[column.name]))
        if column.name not in earlier:
            raise HedgerowError("under privacy, groups cannot be read off the rows; give the calibrator its `groups`")
        return earlier[column.name]

    context = {role: each if WITHIN in role else tuple(map(labelled, each)) for role, each in schema.context.items()}
    return attrs.evolve(schema, context=context)


def unweighted(schema: Schema, needs: Sequence[str]) -> Schema:
    """Without training's sample weights, which a later table may lack, unless the calibrator `needs` them."""
    context = {role: each for role, each in schema.context.items() if role != SAMPLE_WEIGHT or role in needs}
    return attrs.evolve(schema, context=context)


def with_any_weights(table: Any, schema: Schema) -> tuple[Any, bool]:
    """The table, read if it is a file, and whether it has training's sample weights. The sites' tables always do."""
    if SAMPLE_WEIGHT not in schema.context or isinstance(table, Remote):
        return table, SAMPLE_WEIGHT in schema.context
    source = table.table if isinstance(table, Labelled) else table
    if isinstance(source, TableFile):  # A pipe can be read only once.
        source = source.read([*schema.features, *([] if isinstance(table, Labelled) else schema.targets)], others=True)
    table = attrs.evolve(table, table=source) if isinstance(table, Labelled) else source
    return table, has_columns(table, schema, schema.context[SAMPLE_WEIGHT])
