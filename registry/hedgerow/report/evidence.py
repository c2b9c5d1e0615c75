"""A model and a table, read and scored once."""

from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from hedgerow.calibration import diagnostics
from hedgerow.model import Model
from hedgerow.tables import read_rows
from hedgerow_core import Array, Cases, Column, Floats, HedgerowError, Label, Rows

_FEATURES_AS_GROUPS = 2


@attrs.frozen(eq=False)
class Breakdown:
    """Each row's group, as a position in `labels`, or NaN."""

    column: str
    codes: Array
    labels: Sequence[Label]


@attrs.frozen(eq=False)
class Evidence:
    """`figures` are those of `Model.evaluate`. There are `cases` if the model is calibrated."""

    model: Model
    rows: Rows
    outputs: Floats
    cases: Cases | None
    figures: dict[str, Any]
    breakdowns: list[Breakdown]

    @classmethod
    def of(cls, model: Model, table: Any, by: Sequence[str]) -> Self:
        schema, calibration = model.schema, model.calibration
        if by and calibration is None:
            raise HedgerowError("this model has no sets or intervals, so there is no coverage to show by group")
        asked = {f"by {name}": (Column(name, "category"),) for name in by}
        rows = read_rows(table, attrs.evolve(schema, context=schema.context | asked))
        raw = model.predictor.predict(rows.features)
        outputs = predictions(model, raw)
        figures = diagnostics.quality(schema, outputs, rows.target)
        if calibration is None:
            return cls(model, rows, outputs, None, figures, [])
        context = {role: rows.context[role] for role in calibration.needs}
        cases = calibration.scorer.cases_of(model.predictor, raw, rows.features, context)
        figures |= diagnostics.coverage(schema, calibration, cases, rows.target, rows.user)
        groups = [Breakdown(c.name, rows.context["group"], c.categories or ()) for c in schema.context.get("group", ())]
        codes = {name: np.where(each < 0, np.nan, each) for name, each in rows.codes.items()}
        groups += [Breakdown(name, codes[name], rows.labels[name]) for name in dict.fromkeys(by)]
        features = [
            Breakdown(column.name, rows.features[:, j], column.categories)
            for j, column in enumerate(schema.features)
            if len(column.categories or ()) > 1 and column.categories
        ]
        features.sort(key=lambda breakdown: len(breakdown.labels))
        return cls(model, rows, outputs, cases, figures, groups or features[:_FEATURES_AS_GROUPS])

    def coverage_of(self, members: Array) -> dict[str, Any]:
        """The coverage figures of some of the rows."""
        assert self.model.calibration is not None and self.cases is not None
        cases, target, users = self.cases.take(members), self.rows.target[members], self.rows.user[members]
        return diagnostics.coverage(self.model.schema, self.model.calibration, cases, target, users)


def predictions(model: Model, outputs: Floats) -> Floats:
    """Of a predictor's outputs, a probability for each class, or the predicted value in a column."""
    if model.schema.classes is None:
        return outputs[:, :1]
    return outputs if len(model.schema.classes) > 1 else np.ones((len(outputs), 1))
