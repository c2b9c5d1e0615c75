"""The contracts of training. Each optional ability is a small protocol: a plugin has it by having its members."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

import attrs
import numpy as np
from attrs.validators import ge, le, lt, optional

from hedgerow_core import limits
from hedgerow_core.arrays import Array, Floats, Singles
from hedgerow_core.distribution import FeatureDistribution
from hedgerow_core.errors import HedgerowError
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import Schema
from hedgerow_core.statistic import Answer, Statistic
from hedgerow_core.tree import Forest, Tree

_FINITE: list[Any] = [ge(0), lt(np.inf)]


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
    def loss(self) -> "Loss": ...


def as_trees(predictor: object) -> TreePredictor | None:
    """The predictor itself, if it is a `TreePredictor`."""
    return predictor if isinstance(predictor, TreePredictor) and isinstance(predictor.forest, Forest) else None


@attrs.frozen
class Task:
    """What a learner is asked for, besides the population's schema.

    Attributes:
        seed: For the learner's own random choices. The noise does not follow it.
        start: A trained model to go on from.
        heads: Columns to predict after the point prediction: a quantile's level, or "spread" for the error's size.
    """

    seed: int = 0
    start: Predictor | None = None
    heads: tuple[float | Literal["spread"], ...] = ()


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


@attrs.frozen(eq=False)
class TargetSummary:
    """Noisy facts about the training users and their target.

    Attributes:
        users: How many there are. With sample weights, each counts as the mean of their rows' weights.
        rows: How many rows they have, counting up to `row_cap` of each user.
        row_cap: A user with more rows than this has the weight of this many.
        mean: Each class's share, or the target's mean.
        spread: The target's mean absolute deviation; 1 for classes.
        median: The target's median, if it was measured.
        tail: 1 for a bell-shaped target. A clip must be this many times looser to take in half of all deviations.
        zeros: The share of rows whose target is 0, or 0 if noise could explain them.
        is_count: Whether the target is nearly always a small whole number.
        exposure: The rows' mean exposure.
        sizes: (M, 2): numbers of rows, and how many users have about that many.
        totals: (M, 2): sums of a user's deviations from the median, and how many users have about that sum.
        holders: How many holders of rows, such as sites, add their full noise to an answer.
    """

    users: float
    rows: float
    row_cap: float
    mean: Floats
    spread: float
    median: float | None = None
    tail: float = 1.0
    zeros: float = 0.0
    is_count: bool = False
    exposure: float = 1.0
    sizes: Floats = attrs.Factory(lambda: np.ones((1, 2)))
    totals: Floats = attrs.Factory(lambda: np.zeros((0, 2)))
    holders: float = 1.0


class Loss(Protocol):
    """Gradients and link. Each row's result may depend on that row alone.

    It may also be `Checked`, a `ScaledLoss` or a `ClipLimitedLoss`.
    """

    def start(self, summary: TargetSummary) -> Floats:
        """The margins of a model without trees."""

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        """The L2 norms of a row's gradients and Hessians that a clip of 1 lets through."""

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        """First and second derivatives of the loss, each shaped like the (N, K) margins."""

    def link(self, margins: Floats) -> Floats:
        """Predictions from (N, K) margins: a probability for each class, or values."""


@runtime_checkable
class ScaledLoss(Protocol):
    """A loss with options that follow from the target."""

    def scaled(self, summary: TargetSummary) -> Loss:
        """The loss to train with, and to save."""


@runtime_checkable
class ClipLimitedLoss(Protocol):
    """A loss whose minimum would move if its gradients were clipped hard."""

    @property
    def least_clip(self) -> float:
        """The lowest clip that a grower may choose by itself."""


def scaled_loss(loss: Loss, summary: TargetSummary) -> Loss:
    """The loss to train with, once the target's summary is known."""
    return loss.scaled(summary) if isinstance(loss, ScaledLoss) else loss


def least_clip(loss: Loss) -> float:
    """The lowest clip that a grower may choose by itself for this loss."""
    return loss.least_clip if isinstance(loss, ClipLimitedLoss) else 0.0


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
    """Candidate split points within a range. They may also be `CountedQuestions` or `ProposedQuestions`."""

    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]:
        """Up to `num_questions` increasing thresholds."""


@runtime_checkable
class CountedQuestions(Protocol):
    """Questions that say how many there are for each feature."""

    @property
    def count(self) -> int | None:
        """None leaves the number to the grower."""


@runtime_checkable
class ProposedQuestions(Protocol):
    """Questions that follow the data or the seed. `propose` is called in place of `generate`."""

    def propose(
        self,
        features: Sequence[int],
        num_questions: int,
        population: Population,
        share: float,
        rng: np.random.Generator,
    ) -> list[list[float]]:
        """Thresholds for each of these positions in the schema, for up to `share` of the population's budget."""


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
        distributions: Each feature's noisy histogram, which the model keeps. It is empty only for a `CountingGrower`.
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
    """The next tree, from noisy sums.

    It may also be `Checked`, `OptionChecked`, a `SelfSizingGrower` or a `CountingGrower`.
    """

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        """The trees to add to `boosting.start`, in order."""


@runtime_checkable
class OptionChecked(Protocol):
    """A grower that has a use for only some of the hyperparameters."""

    def unused(self, options: Hyperparameters) -> list[str]:
        """The names of those that are set, but would have no effect. A spec that sets one is refused."""


@runtime_checkable
class SelfSizingGrower(Protocol):
    """A grower that fits only as much detail as the noise lets it measure."""

    @property
    def sizes_itself(self) -> bool:
        """If true, it is not held to few, small trees when it fits residuals."""


@runtime_checkable
class CountingGrower(Protocol):
    """A grower that buys a histogram of every feature in its own way, so that the learner need not."""

    @property
    def counts_features(self) -> bool:
        """If true, it puts the histograms into the list `boosting.distributions`."""
