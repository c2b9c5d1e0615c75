"""The [conformal] section of a spec."""

import functools
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, Self, TypeAlias

import attrs
from attrs.validators import gt, lt, optional

from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry
from hedgerow_core import Calibrator, Column, HedgerowError, Label, Promise, Schema, Score, Target, Task, traits
from hedgerow_plugins.calibrators.subgroups import MOST_GROUPS, SHORTHAND, By
from hedgerow_plugins.scores.residuals import sided

# If true, an empty set gets the likeliest class. With "likeliest", every set does.
NonEmpty: TypeAlias = Literal[True, False, "likeliest"]

ROLES = ("group", "weight", "embedding")  # these have keys of their own


@attrs.frozen
class ConformalSpec:
    """What is promised of sets or intervals, and how. docs/reference/conformal.md describes each key."""

    alpha: float = attrs.field(default=0.1, validator=[gt(0), lt(1)], metadata={"shorthand": dict[str, float]})
    alphas: dict[str, float] | None = None  # what a table given as `alpha` becomes
    score: Score | None = None
    calibrator: Calibrator | None = None
    holdout: float | None = attrs.field(default=None, validator=optional([gt(0), lt(1)]))
    confidence: float | None = attrs.field(default=None, validator=optional([gt(0), lt(1)]))
    cover: Literal["row", "user"] = "row"
    non_empty: NonEmpty | None = None
    group: str | None = None
    weight: str | None = None
    embedding: tuple[str, ...] | None = attrs.field(default=None, metadata={"shorthand": str})
    context: dict[str, tuple[str, ...]] = attrs.field(factory=dict, metadata={"shorthand": dict[str, str]})
    within: tuple[By, ...] = attrs.field(default=(), metadata={"sparse": True, "shorthand": SHORTHAND})
    side: Literal["both", "upper", "lower"] | None = attrs.field(default=None, metadata={"sparse": True})

    @staticmethod
    def expand(data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        data = dict(data)
        if isinstance(alphas := data.get("alpha"), Mapping):
            if not alphas or not all(isinstance(alpha, Real) and 0 < float(alpha) < 1 for alpha in alphas.values()):
                raise HedgerowError("alpha: that of each class must be a number between 0 and 1")
            data |= {"alpha": max(alphas.values()), "alphas": {str(label): alphas[label] for label in alphas}}
        if "embedding" in data:
            data["embedding"] = _listed(data["embedding"])
        if "within" in data:
            data["within"] = _listed(data["within"] or ())
        if isinstance(data.get("context"), Mapping):
            data["context"] = {role: _listed(names) for role, names in data["context"].items()}
        return data

    def __attrs_post_init__(self) -> None:
        if self.calibrator is not None and not hasattr(self.calibrator, "calibrate"):
            raise HedgerowError("calibrator: this one gives no sets or intervals; for a cut-off, see [decision]")
        if len({by.name for by in self.within}) < len(self.within):
            raise HedgerowError("within: list each column once")
        if self.alphas == {}:
            raise HedgerowError("alpha: give a number, or one for each class")

    def promise(self, schema: Schema) -> Promise:
        if self.alphas is None:
            return Promise(self.alpha, self.confidence, self.cover)
        classes = [str(label) for label in schema.classes or self.alphas]
        if odd := self.alphas.keys() ^ {*classes}:
            raise HedgerowError(f"conformal.alpha: give one for each class and no other; check {min(odd)!r}")
        alphas = tuple(self.alphas[label] for label in classes)
        return Promise(max(alphas), self.confidence, self.cover, alphas)

    def with_defaults(self, schema: Schema, registry: Registry, kind: Target | None = None) -> Self:
        """The spec with a score and a calibrator. Where it names no score, sets hold the likeliest class."""
        if None not in (self.score, self.calibrator, self.non_empty):
            return self
        classes, score, calibrator = schema.target.kind == "category", self.score, self.calibrator
        if score is None:
            score = (kind or registry.load(schema.target.kind, Target)).default_score()
        if calibrator is None:
            # Per-class thresholds cannot cover a user's rows jointly.
            few = 1 < len(schema.classes or ()) <= defaults.FEW_CLASSES and self.cover == "row"
            calibrator = registry.load(
                defaults.CLASS_CALIBRATOR if few or self.alphas else defaults.CALIBRATOR, Calibrator
            )
        default: NonEmpty = "likeliest" if classes and self.score is None else False
        non_empty = default if self.non_empty is None else self.non_empty
        return attrs.evolve(self, score=score, calibrator=calibrator, non_empty=non_empty)

    @functools.cached_property
    def traits(self) -> traits.Calibrator:
        return traits.Calibrator.of(self.calibrator)

    @property
    def supports(self) -> tuple[str, ...]:
        if self.calibrator is None:
            return "confidence", "cover", "alphas"
        return tuple(self.traits.supports)

    @property
    def needs(self) -> tuple[str, ...]:
        return tuple(self.traits.needs)

    @property
    def groups(self) -> tuple[Label, ...] | None:
        return self.traits.groups

    def is_category(self, role: str) -> bool:
        return role == "group" or role in self.traits.category_needs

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
        if self.alphas and schema.target.kind == "category" and schema.classes is None:
            raise HedgerowError("conformal.alpha: an alpha for each class needs data.classes")
        for role in named:
            if role != "group" and role not in needs:
                raise HedgerowError(f"{_key(role)}: this calibrator does not read it")
        for role in needs:
            if role in ROLES and role not in named:
                raise HedgerowError(f"{_key(role)}: this calibrator needs it, to name the column that it reads")
        named = {role: (role,) for role in needs if role not in named} | named
        added = {role: self._columns(role, named[role], schema) for role in named if role not in schema.context}
        added |= {by.role: (self._partitioned(by, schema),) for by in self.within if by.role not in schema.context}
        schema = attrs.evolve(schema, context=schema.context | added)
        self.check(schema, private)
        return schema

    def check(self, schema: Schema, private: bool) -> None:
        classes, score = schema.target.kind == "category", traits.Score.of(sided(self.score, self.side))
        if schema.further and score.heads:
            raise HedgerowError("conformal.score: this score is for a target of one column, and this has several")
        if self.score is not None and bool(score.interval) == classes:
            fault = "numbers, but the target has classes" if classes else "classes, but the target is a number"
            raise HedgerowError(f"conformal.score: this score is for {fault}")
        if score.weights and self.cover == "user":
            raise HedgerowError("conformal.cover: this score weighs rows, so it cannot cover a user's rows at once")
        if self.side not in (None, "both") and classes:
            raise HedgerowError("conformal.side: this is for intervals, and the target has classes")
        if self.non_empty and not classes:
            raise HedgerowError("conformal.non_empty: this is for sets of classes; an interval is never empty")
        if self.alphas and not classes:
            raise HedgerowError("conformal.alpha: an alpha for each class needs classes")
        if self.within and "cover" not in self.supports:
            raise HedgerowError("conformal.within: this calibrator cannot cover groups; marginal and per_class can")
        for option in self.promise(schema).options:
            if option not in self.supports:
                raise HedgerowError(f"conformal.{option}: this calibrator does not declare that it `supports` this")
        self.traits.check(schema, private, self.promise(schema))

    def task(self, task: Task) -> Task:
        """The task, with what else the score needs predicted."""
        heads = traits.Score.of(
            sided(self.score or (task.kind.default_score() if task.kind else None), self.side)
        ).heads
        return attrs.evolve(task, heads=tuple(head for head in heads(self.alpha) if head != "point") if heads else ())

    def _partitioned(self, by: By, schema: Schema) -> Column:
        if any(column.name == by.name for column in schema.targets):
            raise HedgerowError("conformal.within: the target is not known at prediction; see 'per_class'")
        if by.name == schema.user:
            raise HedgerowError("conformal.within: each user would be a group of one; see conformal.cover")
        if len((column := by.column(schema)).categories or ()) > MOST_GROUPS:
            raise HedgerowError(f"conformal.within: {by.name!r} has more than {MOST_GROUPS:,} categories")
        return column

    def _columns(self, role: str, names: tuple[str, ...], schema: Schema) -> tuple[Column, ...]:
        if role not in self.traits.calibration_needs and any(column.name in names for column in schema.targets):
            raise HedgerowError(f"{_key(role)}: the target is not known at prediction; see 'per_class'")
        features = {column.name: column for column in schema.features}
        if self.is_category(role):
            declared = self.groups if role == "group" else None
            return tuple(_as_category(features.get(name, Column(name, "category")), declared) for name in names)
        for name in names:
            if name in features and features[name].kind == "category":
                raise HedgerowError(f"{_key(role)}: {name!r} is a category, and this needs numbers")
        return tuple(Column(name) for name in names)


def _as_category(feature: Column, declared: tuple[Label, ...] | None) -> Column:
    labels = declared or feature.categories
    if labels is None and feature.integer and feature.declared:
        low, high = map(int, feature.bounds)
        labels = tuple(range(low, high + 1)) if high - low < MOST_GROUPS else None
    return Column(feature.name, "category", categories=labels)


def _key(role: str) -> str:
    return f"conformal.{role}" if role in ROLES else f"conformal.context.{role}"


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names
