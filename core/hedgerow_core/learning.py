"""The contracts of training."""

from collections.abc import Iterator
from typing import Any, Literal, Protocol

import attrs
import numpy as np
from attrs.validators import ge, le, lt, optional

from hedgerow_core import limits
from hedgerow_core.arrays import Array, Floats, Singles
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import Schema
from hedgerow_core.tree import Forest, Tree

_FINITE: list[Any] = [ge(0), lt(np.inf)]


class Predictor(Protocol):
    """A trained model. Register its class with `hedgerow_fitted`. An optional `heads` repeats those of its task."""

    def predict(self, features: Singles) -> Floats:
        """(N, K) probabilities, or (N, W) values with the point prediction first."""


@attrs.frozen
class Task:
    """What a learner is asked for, besides the population's schema."""

    seed: int = 0
    start: Predictor | None = None  # a model to go on from
    heads: tuple[float | Literal["spread"], ...] = ()  # to predict after the point: quantiles, or the error's size


class Finder(Protocol):
    """How what the spec leaves undeclared is bought. It is asked again until nothing is left undeclared."""

    def find(self, population: Population, typed: bool) -> Schema:
        """A fuller schema. Unless it is `typed`, the target only passes for a category, and may be a number."""


class Learner(Protocol):
    """How a model is trained. An optional `check(schema, private)` refuses a spec before any data is read."""

    def fit(self, population: Population, task: Task) -> Predictor: ...


@attrs.frozen(eq=False)
class TargetSummary:
    """Noisy facts about the training users."""

    users: float
    rows: float  # with each user's rows counted up to `row_cap`
    row_cap: float  # a user with more rows than this has the weight of this many
    mean: Floats  # each class's share, or the target's mean
    spread: float  # the target's mean absolute deviation; 1 for classes


class Loss(Protocol):
    """Gradients and link. Each row's result may depend on that row alone.

    An optional `least_clip` is the lowest clip that a grower may choose by itself, and an optional
    `scaled(summary)` gives the loss to use once the summary is known.
    """

    def start(self, summary: TargetSummary) -> Floats:
        """The margins of a model without trees."""

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        """The L2 norms of a row's gradients and Hessians that a clip of 1 lets through."""

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        """First and second derivatives of the loss, each shaped like the (N, K) margins."""

    def link(self, margins: Floats) -> Floats: ...


class TrainingPosition(Protocol):
    """Where training stands. Trees and layers count from 0; the leaf layer is `max_depth`."""

    @property
    def current_tree(self) -> int: ...

    @property
    def current_depth(self) -> int: ...

    @property
    def max_depth(self) -> int: ...


class Schedule(Protocol):
    """A hyperparameter's value at this tree and layer."""

    def current_value(self, model: TrainingPosition) -> Any: ...


class Questions(Protocol):
    """Candidate split points within a range.

    An optional `count` says how many. An optional `propose(features, num_questions, population, share, rng)` is
    called in place of `generate`, with positions in the schema, and returns one list for each.
    """

    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]: ...


@attrs.frozen
class Hyperparameters:
    """What the spec says of the trees. None leaves the choice to the grower."""

    trees: int | None = attrs.field(default=None, validator=optional([ge(1), le(limits.ROUNDS)]))
    depth: int | None = attrs.field(default=None, validator=optional([ge(1), le(limits.DEPTH)]))
    questions: Questions | None = None
    learning_rate: Schedule | None = None
    clip: Schedule | None = None
    cohort: Schedule | None = None
    second_order: Schedule | None = None
    l2: float | None = attrs.field(default=None, validator=optional(_FINITE))
    min_gain: float | None = attrs.field(default=None, validator=optional(_FINITE))


@attrs.frozen(eq=False)
class Boosting:
    """What a grower works with. It may spend `share` of the budget and, if that is set, `rounds` round trips."""

    population: Population
    share: float
    rounds: int | None
    options: Hyperparameters
    loss: Loss
    summary: TargetSummary
    start: Forest
    rng: np.random.Generator

    @property
    def schema(self) -> Schema:
        return self.population.schema


class Grower(Protocol):
    """The next tree, from noisy sums. One that `sizes_itself` to the signal is not kept small on residuals."""

    def grow(self, boosting: Boosting) -> Iterator[Tree]: ...
