"""The [evaluation] section of a spec, and the columns that its subgroups need."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs
from attrs.validators import gt, lt, optional

from hedgerow.discovery.registry import Registry
from hedgerow_core import HedgerowError, Schema
from hedgerow_plugins.calibrators.subgroups import SHORTHAND, By

_ROLE = "by:"


@attrs.frozen
class EvaluationSpec:
    """Private metrics, from users who neither train nor calibrate. `holdout` is each user's chance of being one.

    They are also given for each category or band of the columns in `by`, which defaults to `conformal.within`.
    """

    holdout: float | None = attrs.field(default=None, validator=optional([gt(0), lt(1)]))
    by: tuple[By, ...] | None = attrs.field(default=None, metadata={"sparse": True, "shorthand": SHORTHAND})


def chosen_subgroups(by: Sequence[By] | None, within: Sequence[By]) -> tuple[By, ...]:
    """The columns of `by`, or else those of `within`. One that is only named gets the groups that it has there."""
    if by and len({each.name for each in by}) < len(by):
        raise HedgerowError("by: name each column once")
    declared = {each.name: each for each in within}
    return tuple(within if by is None else (each if each.values else declared.get(each.name, each) for each in by))


def load_subgroups(by: Any, spec: Mapping[str, Any], registry: Registry) -> tuple[By, ...]:
    """The same from a method's argument, which may be a single entry, and from the `spec` that a model keeps."""
    by = [by] if isinstance(by, str | Mapping) else by
    within = registry.load((spec.get("conformal") or {}).get("within", []), tuple[By, ...], "conformal.within")
    return chosen_subgroups(None if by is None else registry.load(list(by), tuple[By, ...], "by"), within)


def subgroup_role(by: By, schema: Schema) -> str | None:
    """The role under which a column is read, or None for a feature. One that calibration reads is not read again."""
    if (wanted := by.column(schema)) in schema.features:
        return None
    for role in (f"within:{by.name}", "group"):
        for column in schema.context.get(role, ()):
            if column == wanted or (column.name == by.name and by.values is None):
                return role
    return _ROLE + by.name


def with_subgroups(schema: Schema, by: Sequence[By]) -> Schema:
    """The schema with a role for each of these columns that it does not read yet."""
    roles = {role: (each.column(schema),) for each in by if (role := subgroup_role(each, schema))}
    return attrs.evolve(
        schema, context=schema.context | {role: roles[role] for role in roles if role not in schema.context}
    )


def without_subgroups(schema: Schema) -> Schema:
    """The schema that a model keeps, so that later tables need no column that was only evaluated by."""
    return attrs.evolve(
        schema, context={role: each for role, each in schema.context.items() if not role.startswith(_ROLE)}
    )
