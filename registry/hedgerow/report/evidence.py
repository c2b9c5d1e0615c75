"""A model and a table, read and scored once."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from hedgerow.evaluation.exact import exact_figures
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.model import Model
from hedgerow.tables import read_rows
from hedgerow_core import Array, Column, HedgerowError, Label

_FEATURES_AS_GROUPS = 2


@attrs.frozen(eq=False)
class Breakdown:
    """Each row's group, as a position in `labels`, or NaN."""

    column: str
    codes: Array
    labels: Sequence[Label]


@attrs.frozen(eq=False)
class Evidence:
    """`figures` are those of `Model.evaluate`. Coverage is shown for the groups of each of the `breakdowns`."""

    model: Model
    outcomes: Outcomes
    figures: dict[str, Any]
    breakdowns: list[Breakdown]

    @classmethod
    def of(cls, model: Model, table: Any, by: Sequence[str]) -> Self:
        schema = model.schema
        if by and model.calibration is None:
            raise HedgerowError("this model has no sets or intervals, so there is no coverage to show by group")
        asked = {f"by {name}": (Column(name, "category"),) for name in by}
        rows = read_rows(table, attrs.evolve(schema, context=schema.context | asked))
        groups = [Breakdown(c.name, rows.context["group"], c.categories or ()) for c in schema.context.get("group", ())]
        codes = {name: np.where(each < 0, np.nan, each) for name, each in rows.codes.items()}
        groups += [Breakdown(name, codes[name], rows.labels[name]) for name in dict.fromkeys(by)]
        features = [
            Breakdown(column.name, rows.features[:, j], column.categories)
            for j, column in enumerate(schema.features)
            if len(column.categories or ()) > 1 and column.categories
        ]
        features.sort(key=lambda breakdown: len(breakdown.labels))
        outcomes = Outcomes.of(model.predictive_parts, rows)
        figures = exact_figures(schema, model.predictive_parts, outcomes)
        return cls(model, outcomes, figures, groups or features[:_FEATURES_AS_GROUPS])
