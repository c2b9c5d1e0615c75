"""Calibrating a trained model on a table that it has never seen."""

from typing import Any

import attrs

from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.running import calibrate_rows
from hedgerow.discovery.registry import Registry
from hedgerow.spec import PrivacySpec
from hedgerow.spec.conformal import ROLES, ConformalSpec
from hedgerow.tables import open_table, read_rows
from hedgerow_core import HedgerowError, Predictor, Privacy, Schema, compose


def calibrate_afresh(
    table: Any,
    schema: Schema,
    predictor: Predictor,
    trained: Privacy,
    spec: ConformalSpec,
    budget: PrivacySpec,
    new_users: bool,
    seed: int,
    registry: Registry,
) -> tuple[Schema, Calibration, Privacy]:
    """The cost adds to that of training, unless these are `new_users`."""
    table = open_table(table)
    kept = {role: columns for role, columns in schema.context.items() if role not in (*ROLES, *spec.named)}
    schema = spec.extend(attrs.evolve(schema, context=kept), budget.on)
    if (group := schema.context.get("group")) and not group[0].declared:
        if budget.on:
            raise HedgerowError("under privacy, groups cannot be read off the rows; give the calibrator its `groups`")
        found = attrs.evolve(group[0], categories=tuple(read_rows(table, schema).labels[group[0].name]))
        schema = attrs.evolve(schema, context=schema.context | {"group": (found,)})
    calibration, spent = calibrate_rows(spec, table, schema, predictor, budget, seed, registry)
    return schema, calibration, compose([trained, spent], registry, new_users)
