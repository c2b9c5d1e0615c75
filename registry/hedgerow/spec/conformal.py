"""The [conformal] section of a spec."""

from collections.abc import Mapping
from typing import Any, Literal

import attrs
from attrs.validators import gt, lt, optional

from hedgerow.discovery import defaults
from hedgerow_core import (
    Calibrator,
    CheckedCalibrator,
    Column,
    GroupedCalibrator,
    HedgerowError,
    IntervalScore,
    Label,
    NeedsContext,
    Promise,
    Schema,
    Score,
    SupportingCalibrator,
    Task,
    score_heads,
)

ROLES = ("group", "weight", "embedding")  # these have keys of their own
_MOST_GROUPS = 1000  # a longer range of whole numbers is not taken for a list of groups


@attrs.frozen
class ConformalSpec:
    """What is promised, and how. The default score is `aps` for classes and `absolute` for numbers."""

    alpha: float = attrs.field(default=0.1, validator=[gt(0), lt(1)])
    score: Score | None = None
    calibrator: Calibrator = attrs.field(kw_only=True, metadata={"default": defaults.CALIBRATOR})
    holdout: float = attrs.field(default=0.2, validator=[gt(0), lt(1)])
    confidence: float | None = attrs.field(default=None, validator=optional([gt(0), lt(1)]))
    cover: Literal["row", "user"] = "row"
    non_empty: bool = False
    group: str | None = None
    weight: str | None = None
    embedding: tuple[str, ...] | None = attrs.field(default=None, metadata={"shorthand": str})
    context: dict[str, tuple[str, ...]] = attrs.field(factory=dict, metadata={"shorthand": dict[str, str]})

    @staticmethod
    def expand(data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        data = dict(data)
        if "embedding" in data:
            data["embedding"] = _listed(data["embedding"])
        if isinstance(data.get("context"), Mapping):
            data["context"] = {role: _listed(names) for role, names in data["context"].items()}
        return data

    @property
    def promise(self) -> Promise:
        return Promise(self.alpha, self.confidence, self.cover)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.calibrator.needs) if isinstance(self.calibrator, NeedsContext) else ()

    @property
    def groups(self) -> tuple[Label, ...] | None:
        return self.calibrator.groups if isinstance(self.calibrator, GroupedCalibrator) else None

    @property
    def named(self) -> dict[str, tuple[str, ...]]:
        """The columns that the spec names for each role."""
        single = {"group": self.group, "weight": self.weight}
        roles = {role: (name,) for role, name in single.items() if name} | {"embedding": self.embedding or ()}
        roles |= self.context
        return {role: names for role, names in roles.items() if names}

    def extend(self, schema: Schema, private: bool) -> Schema:
        """The schema with the columns that the calibrator reads. What cannot work is refused.

        A role that the calibrator names itself is read from the column of that name, unless `context` gives another.
        """
        named, needs = self.named, self.needs
        for role in named:
            if role != "group" and role not in needs:
                raise HedgerowError(f"{_key(role)}: this calibrator does not read it")
        for role in needs:
            if role in ROLES and role not in named:
                raise HedgerowError(f"{_key(role)}: this calibrator needs it, to name the column that it reads")
        named = {role: (role,) for role in needs if role not in named} | named
        added = {role: self._columns(role, named[role], schema) for role in named if role not in schema.context}
        schema = attrs.evolve(schema, context=schema.context | added)
        self.check(schema, private)
        return schema

    def check(self, schema: Schema, private: bool) -> None:
        classes = schema.target.kind == "category"
        if self.score is not None and isinstance(self.score, IntervalScore) == classes:
            fault = "numbers, but the target has classes" if classes else "classes, but the target is a number"
            raise HedgerowError(f"conformal.score: this score is for {fault}")
        if self.non_empty and not classes:
            raise HedgerowError("conformal.non_empty: this is for sets of classes; an interval is never empty")
        supported = self.calibrator.supports if isinstance(self.calibrator, SupportingCalibrator) else ()
        for option in self.promise.options:
            if option not in supported:
                raise HedgerowError(f"conformal.{option}: this calibrator does not declare that it `supports` this")
        if isinstance(self.calibrator, CheckedCalibrator):
            self.calibrator.check(schema, private, self.promise)

    def task(self, task: Task) -> Task:
        """The task, with what else the score needs predicted."""
        heads = score_heads(self.score, self.alpha) or ()
        return attrs.evolve(task, heads=tuple(head for head in heads if head != "point"))

    def _columns(self, role: str, names: tuple[str, ...], schema: Schema) -> tuple[Column, ...]:
        if schema.target.name in names:
            raise HedgerowError(f"{_key(role)}: the target is not known at prediction; see 'per_class'")
        features = {column.name: column for column in schema.features}
        if role == "group":
            return (self._group_column(features.get(names[0], Column(names[0], "category"))),)
        for name in names:
            if name in features and features[name].kind == "category":
                raise HedgerowError(f"{_key(role)}: {name!r} is a category, and this needs numbers")
        return tuple(Column(name) for name in names)

    def _group_column(self, feature: Column) -> Column:
        groups = self.groups or feature.categories
        if groups is None and feature.integer and feature.declared:
            low, high = map(int, feature.bounds)
            groups = tuple(range(low, high + 1)) if high - low < _MOST_GROUPS else None
        return Column(feature.name, "category", categories=groups)


def _key(role: str) -> str:
    return f"conformal.{role}" if role in ROLES else f"conformal.context.{role}"


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names
