"""The sections of a spec."""

import functools
import math
from collections.abc import Container, Mapping, Sequence
from typing import Any, ClassVar, Literal

import attrs
from attrs.validators import ge, gt, lt, optional

from hedgerow.discovery.codec import options
from hedgerow.discovery.registry import Registry
from hedgerow.discovery.spelling import suggestion
from hedgerow.files.documents import as_path
from hedgerow.spec import dated
from hedgerow.spec.calibration import CalibrationPlan
from hedgerow.spec.conformal import ConformalSpec
from hedgerow.spec.decision import DecisionSpec
from hedgerow.spec.evaluation import EvaluationSpec, chosen_subgroups, with_subgroups
from hedgerow.spec.sizing import MOST_DELTA, Size
from hedgerow.tables.names import listed
from hedgerow_core import (
    EXPOSURE,
    SAMPLE_WEIGHT,
    Backend,
    Column,
    Finder,
    HedgerowError,
    Hyperparameters,
    Label,
    Learner,
    Mechanism,
    Schema,
    Target,
    limits,
    traits,
)
from hedgerow_core.privacy.budget import Account
from hedgerow_core.privacy.history import Holdouts, Job
from hedgerow_core.privacy.sites import SITE_COLUMN
from hedgerow_core.privacy.store import Resolver
from hedgerow_plugins.calibrators.subgroups import By

_LARGEST_SINGLE = 3.4e38
_OPPOSITE: dict[str | None, Any] = {"increasing": "decreasing", "decreasing": "increasing", None: None}
_NO_AND_YES = (("no", "yes"), ("n", "y"), ("false", "true"), ("0", "1"), ("negative", "positive"), ("neg", "pos"))
# The most that evaluation takes by default. The noise in an AUC falls with the number of users in the rarer class.
_EVALUATED, _PRIVATELY_EVALUATED = 0.1, 0.25
_METRIC_ALPHA, _METRIC_PARTS = 0.1, 60  # Metrics in bands and rare classes need as many users as such thresholds.


@attrs.frozen
class FeatureSpec:
    """A feature: its range, its categories, or only its type."""

    SHORTHAND: ClassVar[dict[str, dict[str, Any]]] = {
        "number": {},
        "integer": {"integer": True},
        "boolean": {"min": 0, "max": 1, "integer": True},
        "category": {"type": "category"},
        "date": {"type": "date"},
    }

    type: Literal["number", "category", "date"] | None = None
    min: float | str | None = None  # text is a date
    max: float | str | None = None
    integer: bool = False
    categories: tuple[Label, ...] | None = None
    monotone: Literal["increasing", "decreasing"] | None = None
    day_first: bool | None = attrs.field(default=None, metadata={"sparse": True})

    @classmethod
    def expand(cls, data: Any) -> Any:
        if isinstance(data, str) and data not in cls.SHORTHAND:
            raise HedgerowError(f"unknown type {data!r}; {suggestion(data, cls.SHORTHAND)}")
        return cls.SHORTHAND[data] if isinstance(data, str) else dated.expand(data)

    def __attrs_post_init__(self) -> None:
        numeric = self.type in ("number", "date") or self.integer or (self.min, self.max) != (None, None)
        if numeric and (self.type == "category" or self.categories is not None):
            raise HedgerowError("a feature has a range or categories, not both")
        if self.monotone and (self.type == "category" or self.categories is not None):
            raise HedgerowError("categories have no order, so only a number can be monotone")
        _check_range(dated.as_number(self.min), dated.as_number(self.max))
        _check_labels(self.categories, limits.CATEGORIES, "categories")

    def column(self, name: str) -> Column:
        if self.type == "category" or self.categories is not None:
            return Column(name, "category", categories=self.categories)
        low, high, date = dated.as_number(self.min), dated.as_number(self.max), self.type == "date"
        return Column(
            name, "number", low, high, self.integer, monotone=self.monotone, date=date, day_first=self.day_first
        )


@attrs.frozen
class DataSpec:
    """What is public about the table. A key that is named after a kind of target, such as `event`, selects it."""

    target: str
    features: dict[str, FeatureSpec]
    classes: tuple[Label, ...] | None = None
    target_range: tuple[float, ...] | None = None
    target_type: Target | None = attrs.field(default=None, metadata={"keyed": "target"})
    user: str | None = None
    exposure: str | None = None
    sample_weight: str | None = None
    positive: Label | None = attrs.field(default=None, kw_only=True, metadata={"sparse": True})
    finder: Finder = attrs.field(kw_only=True, metadata={"default": {}})

    @staticmethod
    def expand(data: Any) -> Any:
        if isinstance(data, Mapping) and isinstance(data.get("features"), Mapping):
            limits.check(len(data["features"]), limits.FEATURES, "features")
        return data

    def __attrs_post_init__(self) -> None:
        if not self.features:
            raise HedgerowError("there are no features")
        if self.target_range is not None:
            if len(self.target_range) != 2:
                raise HedgerowError("target_range must be [lowest, highest]")
            _check_range(self.target_range[0], self.target_range[1])
        _check_labels(self.classes, limits.CLASSES, "classes")
        targets = self._targets
        names = [column.name for column in targets]
        for name in names:
            if name in self.features or name == self.user or names.count(name) > 1:
                raise HedgerowError(f"the target {name!r} cannot also be a feature, the user or another target column")
        if self._numeric if targets[0].kind == "category" else self.classes is not None:
            raise HedgerowError(f"the target has classes or {'an exposure' if self.exposure else 'a range'}, not both")
        if self.exposure is not None and len(targets) > 1:
            raise HedgerowError("exposure: this is for a target of one column")
        for role, (column,) in self._context.items():
            feature = self.features.get(column.name, FeatureSpec())
            if column.name in (*names, self.user) or feature.column(column.name).kind == "category":
                raise HedgerowError(f"{role} must name a column of numbers other than the target and the user")

    @property
    def typed(self) -> bool:
        """Whether the spec gives the kind of target. If not, the finder chooses between classes and a number."""
        return (self.classes, self.target_range, self.target_type, self.exposure) != (None,) * 4

    @property
    def _numeric(self) -> bool:
        return self.target_range is not None or self.exposure is not None

    @property
    def _targets(self) -> tuple[Column, ...]:
        low, high = self.target_range or (None, None)
        target = Column(self.target, "number" if self._numeric else "category", low, high, categories=self.classes)
        return tuple(self.target_type.columns(target)) if self.target_type else (target,)

    @property
    def _context(self) -> dict[str, tuple[Column, ...]]:
        named = {EXPOSURE: self.exposure, SAMPLE_WEIGHT: self.sample_weight}
        return {role: (Column(name),) for role, name in named.items() if name is not None}

    def schema(self) -> Schema:
        features, (target, *further) = (each.column(name) for name, each in self.features.items()), self._targets
        return Schema(tuple(features), target, self.user, self._context, further=tuple(further))


def _absolute(file: str) -> str:
    return str(as_path(file).absolute())


@attrs.frozen
class LedgerSpec:
    """The `file` that adds up all jobs on these people, and their limit. A ledger that exists knows its limit.

    A model notes the ledger's `id`, so that later jobs charge that ledger and no other of the same name.
    """

    file: str = attrs.field(converter=_absolute)
    epsilon: float | None = None
    delta: float | None = None
    id: str | None = attrs.field(default=None, metadata={"sparse": True})


@attrs.frozen
class PrivacySpec:
    """The budget. `epsilon = inf` switches privacy off; a `noise_seed` makes runs repeatable, and so not private.

    Without a `delta`, it follows the number of users. A model then keeps the result, with `delta_follows_users`, so
    that a later job on a larger table lowers it further.
    """

    epsilon: float = attrs.field(validator=gt(0))
    mechanism: Mechanism = attrs.field(metadata={"default": {}})
    delta: float | None = attrs.field(default=None, validator=optional([ge(0), lt(1)]))
    noise_seed: int | None = None
    ledger: LedgerSpec | None = None
    delta_follows_users: bool = attrs.field(default=False, metadata={"sparse": True})

    def __attrs_post_init__(self) -> None:
        if self.ledger and not self.on:
            raise HedgerowError("a ledger cannot be charged for epsilon = inf")
        if self.on and self.most_delta < limits.LEAST_DELTA:
            raise HedgerowError(f"delta must be above 0, and the noise cannot deliver under {limits.LEAST_DELTA:g}")
        if self.on and not limits.LEAST_EPSILON <= self.epsilon <= limits.MOST_EPSILON:
            raise HedgerowError(f"epsilon must be from {limits.LEAST_EPSILON:g} to {limits.MOST_EPSILON:g}, or inf")

    @staticmethod
    def of(privacy: Mapping[str, Any] | None, registry: Registry) -> "PrivacySpec":
        """The budget that a [privacy] table describes. None stands for no privacy."""
        budget: PrivacySpec = (
            _no_privacy(registry) if privacy is None else registry.load(privacy, PrivacySpec, "privacy")
        )
        return budget

    @property
    def on(self) -> bool:
        return math.isfinite(self.epsilon)

    @property
    def open_delta(self) -> bool:
        """Whether a count of the users may lower delta."""
        return self.on and (self.delta is None or self.delta_follows_users)

    @property
    def most_delta(self) -> float:
        """Delta as declared, or the most that its default can be."""
        return MOST_DELTA if self.delta is None else self.delta

    @property
    def noise(self) -> float:
        """The standard deviation of a count of users that takes the whole budget."""
        capacity = self.mechanism.capacity
        return self.mechanism.noise_multiplier(capacity(self.epsilon, self.most_delta)) if self.on else 0.0

    def as_kept(self, resolver: Resolver) -> dict[str, Any]:
        """As a saved file keeps it: without the noise seed, and able to charge its ledger but not to start one."""
        kept: dict[str, Any] = resolver.dump(self, PrivacySpec)
        del kept["noise_seed"], kept["ledger"]
        if ledger := self.ledger:
            kept["ledger"] = {"file": ledger.file} | ({"id": ledger.id} if ledger.id else {})
        return kept

    def after(self, earlier: Mapping[str, Any] | None, new_users: bool = False) -> "PrivacySpec":
        """The budget of a job that goes on from a model, whose [privacy] was `earlier`. It inherits the ledger.

        It may say where that ledger is now. Only for `new_users` may it name another.
        """
        inherited = (earlier or {}).get("ledger")
        if not inherited or (self.ledger and new_users):
            return self
        ledger = self.ledger or LedgerSpec(inherited["file"])
        return attrs.evolve(self, ledger=attrs.evolve(ledger, id=inherited.get("id")))

    def account(self, kind: str, unit: str | None, resolver: Resolver) -> Account:
        """The budgets of one job of this `kind`, whose users are named by the column `unit`."""
        job = Job(kind, unit, resolver.dump(self.mechanism, Mechanism), self.epsilon, self.most_delta)
        return Account(job, self.mechanism, self.noise_seed is not None)


@functools.lru_cache(1)
def _no_privacy(registry: Registry) -> PrivacySpec:
    return PrivacySpec.of({"epsilon": "inf"}, registry)


@attrs.frozen
class Spec:
    """Everything that one fit needs, but the rows."""

    data: DataSpec
    privacy: PrivacySpec
    model: Learner = attrs.field(metadata={"default": {}})
    backend: Backend = attrs.field(metadata={"default": {}})
    conformal: ConformalSpec | None = None
    decision: DecisionSpec | None = attrs.field(default=None, kw_only=True, metadata={"sparse": True})
    seed: int = attrs.field(default=0, validator=ge(0))
    evaluation: EvaluationSpec | None = None

    def __attrs_post_init__(self) -> None:
        if (held := sum(self.holdouts.values())) >= 1:
            raise HedgerowError(f"the holdouts add up to {held:g}, which leaves no users to train on")

    @staticmethod
    def expand(data: Any) -> Any:
        if isinstance(data, Mapping) and "privacy" not in data and set(data) <= set(attrs.fields_dict(Spec)):
            raise HedgerowError("privacy: this is required; give an epsilon, or write epsilon = inf to switch it off")
        match data:
            case {"backend": {"sites": [*sites]}, "data": {"features": Mapping() as features}}:
                named = {
                    key: with_sites(data[key], sites, features) for key in ("conformal", "evaluation") if key in data
                }
                return {**data, **named}
        return data

    @property
    def calibration(self) -> CalibrationPlan:
        return CalibrationPlan(self.conformal, self.decision, private_fit=self.privacy.on)

    @property
    def calibration_holdout(self) -> float:
        return self.calibration.holdout(self.privacy.on, self._evaluated)

    @property
    def holdouts(self) -> Holdouts:
        """Each user's chance of being in each stage but training. Those that are left open have fixed shares."""
        holdouts = self.calibration.stages(self.calibration_holdout)
        return holdouts | {"evaluate": self._evaluated} if self.evaluation else holdouts

    @property
    def open_holdouts(self) -> bool:
        """Whether any section leaves its holdout to follow the number of users."""
        return any(each and each.holdout is None for each in (self.conformal, self.decision, self.evaluation))

    @property
    def _evaluated(self) -> float:
        """The share of the users who are evaluated. The default leaves a half of those whom no section asks for."""
        if not self.evaluation:
            return 0.0
        asked = max(each.holdout or 0 if each else 0 for each in (self.conformal, self.decision))
        return self.evaluation.holdout or min(_PRIVATELY_EVALUATED if self.privacy.on else _EVALUATED, (1 - asked) / 2)

    @property
    def subgroups(self) -> tuple[By, ...]:
        """The columns by which the fit is evaluated."""
        within = self.conformal.within if self.conformal else ()
        return chosen_subgroups(self.evaluation.by, within) if self.evaluation else ()

    def sized(self, users: float) -> "Spec":
        """The spec with each open holdout set for so many `users`."""
        size, evaluation = Size(users, self.privacy.noise), self.evaluation
        if evaluation and evaluation.holdout is None:
            evaluation = attrs.evolve(evaluation, holdout=size.holdout(self._evaluated, _METRIC_ALPHA, _METRIC_PARTS))
        plan = self.calibration.sized(size, self.first_schema(), self._evaluated)
        return attrs.evolve(self, conformal=plan.conformal, decision=plan.decision, evaluation=evaluation)

    def first_schema(self) -> Schema:
        """The schema as declared, with the columns that calibration reads if the target's type is known."""
        return self.extend(self.data.schema()) if self.data.typed else self.data.schema()

    def extend(self, schema: Schema) -> Schema:
        """The schema with the columns that calibration reads. Parts that cannot work with it refuse."""
        if isinstance(self.model, Hyperparameters):
            _check_size(self.model, schema, self.privacy.on)
        learner, schema = traits.Learner.of(self.model), self._constrained(schema)
        for role in (EXPOSURE, SAMPLE_WEIGHT):
            if role in schema.context and role not in learner.roles:
                raise HedgerowError(f"data.{role}: this learner does not read it")
        for name in (column.name for column in schema.features if column.monotone):
            if len(schema.classes or ()) > 2:
                raise HedgerowError(f"the feature {name!r} is monotone, which needs a numeric target or two classes")
            if not learner.keeps_monotone:
                raise HedgerowError(f"the feature {name!r} is monotone, which this learner cannot keep; 'gbdt' can")
        traits.Target.of(self.data.target_type).check(schema, self.privacy.on)
        learner.check(schema, self.privacy.on)
        return with_subgroups(self.calibration.extend(schema, self.privacy.on, self.privacy.mechanism), self.subgroups)

    def _constrained(self, schema: Schema) -> Schema:
        """The schema with the spec's monotone features, which it states for the second class and not the positive."""
        directions, classes = [feature.monotone for feature in self.data.features.values()], schema.classes or ()
        positive = self.decision.positive if self.decision and self.data.positive is None else self.data.positive
        if self.data.positive is not None and (schema.target.kind == "number" or len(classes) > 2):
            raise HedgerowError("data.positive: this is for a target with two classes")
        named = any(directions) or self.data.positive is not None
        if named and len(classes) == 2 and _positive_position(classes, positive, self.data.classes is not None) == 0:
            directions = [_OPPOSITE[direction] for direction in directions]
        features = zip(schema.features, directions, strict=True)
        return attrs.evolve(schema, features=tuple(attrs.evolve(column, monotone=way) for column, way in features))


def public_options(backend: Backend, resolver: Resolver) -> dict[str, Any]:
    """What a model file keeps of a backend: its name, and the options that have `metadata={"public": True}`."""
    public = [name for name, field in options(type(backend)).items() if field.metadata.get("public")]
    return {name: value for name, value in resolver.dump(backend, Backend).items() if name in ("use", *public)}


def with_sites(section: Any, sites: Sequence[str], features: Container[str]) -> Any:
    """A section in whose `within` and `by` the column "site" has the `sites` as its labels, unless it is a feature."""
    if not isinstance(section, Mapping) or SITE_COLUMN in features:
        return section
    named = dict(section)
    for key in named.keys() & {"within", "by"}:
        if isinstance(columns := [SITE_COLUMN] if named[key] == SITE_COLUMN else named[key], list | tuple):
            named[key] = [{SITE_COLUMN: sorted(sites)} if column == SITE_COLUMN else column for column in columns]
    return named


def _positive_position(classes: tuple[Label, ...], positive: Label | None, declared: bool) -> int:
    """Which of two classes is positive: the one that is named, or that is obvious from the labels."""
    texts = [str(label) for label in classes]
    if positive is not None:
        if positive not in classes and str(positive) not in texts:
            raise HedgerowError(f"the positive class, {positive!r}, is not one of the classes, {listed(classes)}")
        return classes.index(positive) if positive in classes else texts.index(str(positive))
    if not any(isinstance(label, str) for label in classes):
        return classes.index(max(classes))
    words = [text.strip().lower() for text in texts]
    for no, yes in _NO_AND_YES:
        if {*words} == {no, yes}:
            return words.index(yes)
    if declared and texts != sorted(texts):  # Someone chose this order, whereas a sorted one says nothing.
        return 1
    raise HedgerowError(f"data.positive: say whose probability is to be monotone, of {listed(classes)}")


def _check_size(options: Hyperparameters, schema: Schema, private: bool) -> None:
    """Exact trees stop growing where the rows run out, but noisy ones fill every layer."""
    classes = len(schema.classes or ())
    trees, leaves, outputs = options.trees or 1, 2 ** (options.depth or 1), classes if classes > 2 else 1
    limits.check(trees * outputs, limits.TREES, "trees (model.trees x classes)")
    if private:
        limits.check(trees * leaves * outputs, limits.LEAF_VALUES, "leaf values (model.trees x 2^depth x classes)")
        bins = sum(len(column.categories or ()) + 2 for column in schema.features)
        limits.check(leaves * bins * outputs, limits.SUM_VALUES, "values in a sum (2^model.depth x bins x classes)")


def _check_range(low: float | None, high: float | None) -> None:
    if any(bound is not None and not abs(bound) < _LARGEST_SINGLE for bound in (low, high)):
        raise HedgerowError(f"bounds must be finite, and within {_LARGEST_SINGLE:g} of zero")
    if low is not None and high is not None and low > high:
        raise HedgerowError(f"the range is empty: {low:g} is above {high:g}")


def _check_labels(labels: tuple[Label, ...] | None, limit: int, what: str) -> None:
    if labels is None:
        return
    limits.check(len(labels), limit, what)
    texts = {str(label).strip() for label in labels}
    if "" in texts or any(isinstance(label, float) and not math.isfinite(label) for label in labels):
        raise HedgerowError("an empty, NaN or infinite label cannot be declared")
    if not labels or min(len(texts), len({*labels})) < len(labels):
        raise HedgerowError("classes and categories must be listed once each, and at least one of them")
