"""The context that comes with a model's outputs, one value per row."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow.calibration import inputs
from hedgerow.discovery.spelling import suggestion
from hedgerow.spec import ConformalSpec
from hedgerow.tables import encoding
from hedgerow.tables.frame import Frame
from hedgerow_core import Array, Column, Floats, HedgerowError, Label, Rows, Schema
from hedgerow_plugins.calibrators.subgroups import WITHIN

_KEYS = ("user", "row_id", "group", "weight", "embedding", "within")


def named_columns(within: Any) -> dict[str, Any]:
    """The columns of a dict or a data frame, by name."""
    if within is None:
        return {}
    names = list(within) if isinstance(within, Mapping) else inputs.column_names(within)
    if names is None:
        raise HedgerowError('within must name its columns, as in within={"sex": sex}, or be a data frame')
    return {str(name): within[name] for name in names}


@attrs.frozen
class Context:
    """What was passed for `rows` rows."""

    given: dict[str, Any]
    rows: int

    @classmethod
    def of(cls, passed: Mapping[str, Any], rows: int, needs: Collection[str]) -> "Context":
        known = {*_KEYS, *needs}
        for key in passed:
            if key not in known:
                raise HedgerowError(f"unknown context {key!r}; {suggestion(key, known)}")
        given = {key: values for key, values in passed.items() if values is not None}
        if (columns := named_columns(given.pop("within", None))) and not any(WITHIN in role for role in needs):
            raise HedgerowError("within: this calibration does not cover groups; give `within` to calibrate too")
        given |= {WITHIN + name: values for name, values in columns.items()}
        for role in needs:
            if role not in given and role.startswith(WITHIN):
                name = role.removeprefix(WITHIN)
                raise HedgerowError(f"the column {name!r} is missing: give within={{{name!r}: ...}} for each row")
            if role not in given:
                raise HedgerowError(f"the context {role!r} is missing: this calibrator needs {role}=... for each row")
        return cls(given, rows)

    @property
    def user_column(self) -> str | None:
        return "user" if "user" in self.given else None

    def users(self) -> Array:
        return self._identities("user") if "user" in self.given else np.arange(self.rows, dtype=np.uint64)

    def identity(self, outputs: Floats) -> Floats:
        """What each row's draws are a hash of."""
        if "row_id" not in self.given:
            return outputs
        return np.column_stack(np.divmod(self._identities("row_id"), np.uint64(2**32))).astype(np.float64)

    def columns(self, role: str, groups: tuple[Label, ...] | None = None, category: bool = False) -> tuple[Column, ...]:
        """How a schema describes the role. Groups that are not declared are read off the rows."""
        if role != "group" and not category:
            return (Column(role),) * (1 if role == "weight" else inputs.matrix(self.given[role], role).shape[1])
        if groups is None:
            groups = tuple(encoding.open_categories(self._column(role), role)[1])
        return (Column(role, "category", categories=groups),)

    def roles(self, spec: ConformalSpec, private: bool) -> dict[str, tuple[Column, ...]]:
        """How a schema describes all that the spec's calibrator needs. Its `groups` are the labels of any category."""
        if private and spec.groups is None and any(map(spec.is_category, spec.needs)):
            raise HedgerowError("under privacy, groups cannot be read off the rows; declare them with groups=[...]")
        if "weight" in self.given and "weight" not in spec.needs:
            raise HedgerowError("this calibrator would ignore weight; 'weighted', without a reference, reads it")
        roles = {role: self.columns(role, spec.groups, spec.is_category(role)) for role in spec.needs}
        return roles | {by.role: (by.column(Schema((), Column(""))),) for by in spec.within}

    def rows_under(self, schema: Schema, rows: Rows) -> Rows:
        """The rows with the context that this schema describes, and with the labels of its undeclared categories."""
        context, codes = {}, {}
        labels: dict[str, Sequence[Label]] = {}
        for role, (column, *_) in schema.context.items():
            if column.kind == "category" and not column.declared:
                codes[column.name], labels[column.name] = encoding.open_categories(self._column(role), column.name)
                context[role] = encoding.label_numbers(codes[column.name], labels[column.name])
            else:
                context[role] = self._encoded(role, schema.context[role])
        return attrs.evolve(rows, context=rows.context | context, labels=labels, codes=codes)

    def encoded(self, schema: Schema) -> dict[str, Array]:
        return {role: self._encoded(role, columns) for role, columns in schema.context.items() if role in self.given}

    def _encoded(self, role: str, columns: tuple[Column, ...]) -> Array:
        if columns[0].kind == "category":
            return encoding.categories(self._column(role), columns[0], keep_unknown=role.startswith(WITHIN))
        if role.startswith(WITHIN):
            return np.asarray(encoding.numbers(self._column(role), columns[0].name), np.float64)
        if role != "embedding" and len(columns) == 1:
            return inputs.finite(inputs.numbers(self._column(role).columns[role], role), role)
        points = inputs.finite(inputs.matrix(self.given[role], role), role)
        if points.shape != (self.rows, len(columns)):
            raise HedgerowError(f"{role} must have shape {(self.rows, len(columns))}, not {points.shape}")
        return points

    def _column(self, key: str) -> Frame:
        return inputs.column(self.given[key], key.removeprefix(WITHIN), self.rows)

    def _identities(self, key: str) -> Array:
        return encoding.users(self._column(key), key)
