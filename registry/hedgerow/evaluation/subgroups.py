"""The categories and bands for which figures are also given, and where their columns are found."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import polars as pl

from hedgerow.evaluation.estimates import Evaluation
from hedgerow.spec.evaluation import subgroup_role, with_subgroups
from hedgerow.tables import read_rows
from hedgerow_core import Array, Column, HedgerowError, Ints, Label, Predictor, Rows, Schema, traits
from hedgerow_plugins.calibrators.subgroups import By, Partition, surveyed

_MOST_CODES = 12  # A column of numbers with at most so many values is taken for categories, unless it is a feature.


@attrs.frozen
class Subgroups:
    """A `partition` of the rows. Its column is at a position among the features, or has a role in the context."""

    partition: Partition
    place: int | str

    @classmethod
    def of(cls, by: By, schema: Schema, predictor: Predictor, rows: Rows | None = None) -> "Subgroups":
        """Bands follow the feature's distribution in training, if the model keeps it, and otherwise any `rows`."""
        place: int | str
        if role := subgroup_role(by, schema):
            place, column = role, schema.context[role][0]
        else:
            place = schema.features.index(column := by.column(schema))
        seen: Any = surveyed(by.name, schema, traits.Predictor.of(predictor).distributions)
        return cls(by.partition(column, _values(rows, place) if seen is None and rows else seen), place)

    def groups(self, rows: Rows) -> Ints:
        """Each row's position among the partition's labels."""
        return self.partition.groups(_values(rows, self.place))


def read_subgroups(table: Any, schema: Schema, predictor: Predictor, by: Sequence[By]) -> tuple[Rows, list[Subgroups]]:
    """A labelled table's rows and subgroups. Undeclared labels are read off the rows, which is not private."""
    rows = read_rows(table, schema := with_subgroups(schema, by))
    for role, (column, *_) in list(schema.context.items()):
        if column.kind == "category" and not column.declared:
            codes, (column, values) = rows.codes[column.name], _as_read(column.name, rows.labels[column.name])
            rows.context[role] = np.append(values, np.nan)[codes]
            schema = attrs.evolve(schema, context=schema.context | {role: (column,)})
    return rows, [Subgroups.of(each, schema, predictor, rows) for each in by]


def public_schema(schema: Schema, by: Sequence[By], earlier: Evaluation | None) -> Schema:
    """The schema for a private evaluation of a trained model, with the categories that an `earlier` one had."""
    schema, known = (
        with_subgroups(schema, by),
        {each.name: each.partition.column for each in (earlier.by if earlier else ())},
    )
    for role, (column, *_) in list(schema.context.items()):
        if column.kind == "category" and not column.declared:
            if column.name not in known or known[column.name].kind != "category":
                raise HedgerowError(
                    f"under privacy, the groups of {column.name!r} cannot be read off the rows; list its categories or "
                    f"where its bands start, as in by=[{{{column.name!r}: [...]}}] or --by {column.name}=A,B"
                )
            schema = attrs.evolve(schema, context=schema.context | {role: (known[column.name],)})
    return schema


def _as_read(name: str, labels: Sequence[Label]) -> tuple[Column, Array]:
    """The column that has these labels, and each one's encoded value. Many numbers or dates are cut into bands."""
    if len(labels) > _MOST_CODES:
        if not any(isinstance(label, str) for label in labels):
            values = np.array(labels, np.float64)
            return Column(name, integer=bool((values % 1 == 0).all())), values
        days = pl.Series([str(label)[:10] for label in labels]).str.to_date("%Y-%m-%d", strict=False)
        if not days.has_nulls():
            return Column(name, date=True), days.cast(pl.Int64).to_numpy()
    return Column(name, "category", categories=tuple(labels)), np.arange(len(labels))


def _values(rows: Rows, place: int | str) -> Array:
    return rows.context[place] if isinstance(place, str) else rows.features[:, place]
