"""A model and a table, read and scored once."""

from typing import Any, Self

import attrs

from hedgerow.evaluation.estimates import Breakdown, Evaluation
from hedgerow.evaluation.exact import exact_figures, subgroup_figures
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.subgroups import Subgroups, read_subgroups
from hedgerow.model import Model
from hedgerow.spec.evaluation import load_subgroups
from hedgerow_plugins.calibrators.subgroups import By

MOST_GROUPS = 30
_FEATURES_AS_GROUPS = 2


@attrs.frozen(eq=False)
class Evidence:
    """`figures` are those of `Model.evaluate`, and `results` are the same with those of the largest subgroups."""

    model: Model
    outcomes: Outcomes
    figures: dict[str, Any]
    results: Evaluation

    @classmethod
    def of(cls, model: Model, table: Any, by: Any) -> Self:
        schema, parts = model.schema, model.predictive_parts
        rows, columns = read_subgroups(table, schema, model.predictor, _columns(model, by))
        figures = exact_figures(schema, parts, outcomes := Outcomes.of(parts, rows))

        def breakdown(column: Subgroups) -> Breakdown:
            found = subgroup_figures(schema, parts, outcomes, figures, column, MOST_GROUPS)
            metrics = (
                Evaluation.of_figures(found[label]).metrics if label in found else {}
                for label in column.partition.labels
            )
            return Breakdown(column.partition, tuple(metrics))

        return cls(
            model, outcomes, figures, attrs.evolve(Evaluation.of_figures(figures), by=tuple(map(breakdown, columns)))
        )


def _columns(model: Model, by: Any) -> list[By]:
    """Calibration's groups, then those of `by`. Failing both, the features with the fewest categories."""
    schema, named = model.schema, [By(column.name) for column in model.schema.context.get("group", ())]
    named += [*load_subgroups(None, model.spec, model._registry), *load_subgroups(by, model.spec, model._registry)]
    features = sorted(
        (c for c in schema.features if len(c.categories or ()) > 1), key=lambda c: len(c.categories or ())
    )
    return [*{each.name: each for each in named}.values()] or [By(c.name) for c in features[:_FEATURES_AS_GROUPS]]
