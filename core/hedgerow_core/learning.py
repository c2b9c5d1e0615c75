"""The contracts of learners. Each optional ability is a small protocol: a plugin has it by having its members."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Protocol, runtime_checkable

import attrs

from hedgerow_core.arrays import Array, Floats, Singles
from hedgerow_core.calibration.scores import Score
from hedgerow_core.errors import HedgerowError
from hedgerow_core.losses import Loss, TargetSummary
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import Column, Rows, Schema
from hedgerow_core.tree import Forest


@runtime_checkable
class Checked(Protocol):
    """A learner, grower or loss that works with only some specs."""

    def check(self, schema: Schema, private: bool) -> None:
        """Raise a `HedgerowError` if it cannot work with these columns. It is called before any budget is spent."""


def check_part(part: object, schema: Schema, private: bool) -> None:
    """Let a learner, grower or loss refuse a spec, if it is `Checked`."""
    if isinstance(part, Checked):
        part.check(schema, private)


class Predictor(Protocol):
    """A trained model. Register its class with `hedgerow_fitted`."""

    def predict(self, features: Singles) -> Floats:
        """(N, K) probabilities, or (N, W) values with the point prediction first."""


@runtime_checkable
class HeadedPredictor(Predictor, Protocol):
    """A predictor with further columns after the point prediction."""

    @property
    def heads(self) -> tuple[float | str, ...]:
        """What each further column holds, as in `Task.heads`."""


def heads_of(predictor: Predictor) -> tuple[float | str, ...]:
    """What a predictor's columns hold after the point prediction."""
    return predictor.heads if isinstance(predictor, HeadedPredictor) else ()


@runtime_checkable
class TreePredictor(Predictor, Protocol):
    """A predictor whose point prediction is a forest under a loss's link. It can be exported and shown as trees."""

    @property
    def forest(self) -> Forest: ...

    @property
    def loss(self) -> Loss: ...


def as_trees(predictor: object) -> TreePredictor | None:
    """The predictor itself, if it is a `TreePredictor`."""
    return predictor if isinstance(predictor, TreePredictor) and isinstance(predictor.forest, Forest) else None


class Target(Protocol):
    """A kind of target, such as classes or a number. It is all that the rest of hedgerow knows of what is predicted."""

    def columns(self, target: Column) -> tuple[Column, ...]:
        """The target's columns, given the one that `data.target` declares, which comes first."""

    def summarize(self, population: Population, share: float) -> TargetSummary:
        """Estimate the facts that training starts from, for about this share of the budget."""

    def default_loss(self, schema: Schema, summary: TargetSummary) -> Loss:
        """The loss to train with if the spec names none."""

    def default_score(self) -> Score:
        """The score to calibrate if the spec names none."""

    def outputs(self, schema: Schema, predictor: Predictor) -> Mapping[str, Callable[..., Array]]:
        """What a model offers, by name. Each is a function of the predictor's (N, W) values, and of any arguments.

        "point" is what `predict` gives, (N,) or (N, T), and "probabilities" what `predict_proba` does.
        """

    def metrics(
        self, schema: Schema, predictor: Predictor, predictions: Floats, rows: Rows, weights: Floats, **options: Any
    ) -> dict[str, Any]:
        """The exact figures of the predictor's (N, W) values for these rows. `options` are those of `evaluate`."""


@attrs.frozen
class Task:
    """What a learner is asked for, besides the population's schema.

    Attributes:
        seed: For the learner's own random choices. The noise does not follow it.
        start: A trained model to go on from.
        heads: Columns to predict after the point prediction: a quantile's level, or "spread" for the error's size.
        kind: The kind of target. Without one, it is classes or a number, as the schema's target is.
    """

    seed: int = 0
    start: Predictor | None = None
    heads: tuple[float | Literal["spread"], ...] = ()
    kind: Target | None = None


class Finder(Protocol):
    """How what the spec leaves undeclared is bought. It is asked again until nothing is left undeclared."""

    def find(self, population: Population, typed: bool) -> Schema:
        """A fuller schema.

        If `typed` is false, the spec did not say whether the target is a class or a number, and the finder decides.
        """


class Learner(Protocol):
    """How a model is trained. It may also be `Checked`, or a `MonotoneLearner`."""

    def fit(self, population: Population, task: Task) -> Predictor:
        """Train on noisy sums, for up to all that is left of the population's budget."""


@runtime_checkable
class MonotoneLearner(Protocol):
    """A learner that obeys `Column.monotone`. Any other is refused a spec that has a monotone feature."""

    @property
    def keeps_monotone(self) -> bool:
        """If true, its point prediction, or the chance of the second class, never goes the wrong way."""


def check_learner(learner: Learner, schema: Schema, private: bool) -> None:
    """Refuse a spec that the learner cannot work with."""
    if monotone := [column.name for column in schema.features if column.monotone]:
        if len(schema.classes or ()) > 2:
            raise HedgerowError(f"the feature {monotone[0]!r} is monotone, which needs a numeric target or two classes")
        if not (isinstance(learner, MonotoneLearner) and learner.keeps_monotone):
            raise HedgerowError(f"the feature {monotone[0]!r} is monotone, which this learner cannot keep; 'gbdt' can")
    check_part(learner, schema, private)
