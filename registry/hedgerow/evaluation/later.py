"""A private evaluation on a later table."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from hedgerow.discovery.registry import Registry
from hedgerow.evaluation.estimates import Evaluation
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.evaluation.private import check_measurable, measure
from hedgerow.ledger import ask_table, model_budget
from hedgerow_core import HedgerowError, Privacy, Schema


def measure_table(
    table: Any,
    schema: Schema,
    model: ModelParts,
    spec: Mapping[str, Any],
    privacy: Mapping[str, Any] | None,
    registry: Registry,
) -> tuple[Evaluation, Privacy]:
    """The metrics, and what they cost. The budget and its ledger are the `spec`'s, but for the keys in `privacy`."""
    budget = model_budget(spec, privacy, registry)
    if not budget.on:
        raise HedgerowError("a private evaluation needs a finite epsilon; for exact figures, use evaluate without one")
    check_measurable(schema.target)
    return ask_table(table, schema, "evaluate", budget, registry, partial(measure, model=model))
