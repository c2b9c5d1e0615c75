"""The contracts of boosting: schedules, questions and growers, and what a grower works with."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, runtime_checkable

import attrs
import numpy as np
from attrs.validators import ge, le, lt, optional

from hedgerow_core import limits
from hedgerow_core.distribution import FeatureDistribution
from hedgerow_core.losses import Loss, TargetSummary
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import Schema
from hedgerow_core.statistic import Answer, Statistic
from hedgerow_core.tree import Forest, Tree

_FINITE: list[Any] = [ge(0), lt(np.inf)]


class TrainingPosition(Protocol):
    """Where training stands. Trees and layers count from 0; the leaf layer is `max_depth`."""

    @property
    def current_tree(self) -> int: ...

    @property
    def current_depth(self) -> int: ...

    @property
    def max_depth(self) -> int: ...


class Schedule(Protocol):
    """A hyperparameter's value at this tree and layer. It may also be an `ObservingSchedule`."""

    def current_value(self, model: TrainingPosition) -> Any: ...


@runtime_checkable
class ObservingSchedule(Schedule, Protocol):
    """A schedule that follows training. Its question goes through the gate with each of the grower's round trips."""

    @property
    def share(self) -> float:
        """The part of the grower's budget that all its questions take together."""

    def question(self, gradients: Statistic) -> Statistic:
        """What to ask next. Register its class with `hedgerow_statistics`.

        The values of `gradients.contribute(rows)` are each row's (N, K) gradients under the model so far. They are not
        clipped, and a clip of 1 would cut them to a length of 1.
        """

    def observe(self, answer: Answer) -> "ObservingSchedule":
        """The schedule to go on with, given the noisy answer to its question."""


class Questions(Protocol):
    """Candidate split points within a range."""

    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]:
        """Up to `num_questions` increasing thresholds."""


@attrs.frozen
class Hyperparameters:
    """What the spec says of the trees. None leaves the choice to the grower.

    Attributes:
        trees: The number of boosting steps.
        depth: The most splits from a tree's root to a leaf.
        questions: Where a number may be split.
        learning_rate: What each tree's leaf values are multiplied by.
        clip: The bound on a row's gradients under privacy, as a multiple of the loss's own scale.
        cohort: How many users each layer asks, on average.
        second_order: Whether a layer sums Hessians, or counts rows in their place.
        l2: The penalty on squared leaf values.
        min_gain: The least gain for which a node is split.
    """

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
    """What a grower works with.

    Attributes:
        population: The training users.
        share: The share of the population's budget that the grower may spend.
        rounds: The round trips that it may make, if the backend sets a limit.
        options: What the spec says of the trees.
        loss: What the trees minimise.
        summary: Noisy facts about the users and their target.
        start: The forest that the new trees add to.
        rng: For the grower's own random choices.
        distributions: Each feature's noisy histogram, which the model keeps. It is empty if the grower counts them.
        show: Takes the gradients that an `ObservingSchedule` sees from now on. The learner shows those of the trees
            that were yielded, so only a grower that holds its trees back needs to call it.
    """

    population: Population
    share: float
    rounds: int | None
    options: Hyperparameters
    loss: Loss
    summary: TargetSummary
    start: Forest
    rng: np.random.Generator
    distributions: list[FeatureDistribution] = attrs.Factory(list)
    show: Callable[[Statistic], None] = lambda gradients: None

    @property
    def schema(self) -> Schema:
        return self.population.schema


class Grower(Protocol):
    """Finds the next tree from noisy sums."""

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        """The trees to add to `boosting.start`, in order."""
