"""The contracts of calibration: what is asked for, what a calibrator gets, and what it returns."""

import math
from fractions import Fraction
from typing import Any, Literal, Protocol, Self, runtime_checkable

import attrs
from attrs.validators import gt, lt, optional

from hedgerow_core.arrays import Array, Bools, Floats, Ints
from hedgerow_core.errors import HedgerowError
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import Label
from hedgerow_core.scores import Score

MISCOVERAGE = "miscoverage"


@attrs.frozen
class Promise:
    """What a calibrator is asked for.

    Attributes:
        alpha: The bound on the chance of a miss, or on the mean of another loss.
        confidence: The share of calibration sets for which the bound must hold. None asks for it on average.
        cover: Whether the bound is for a random "row" of a new user, or for all rows of the "user" at once.
        alphas: A bound for each class, in their order. `alpha` is then the largest.
    """

    alpha: float = attrs.field(default=0.1, validator=[gt(0), lt(1)])
    confidence: float | None = attrs.field(default=None, validator=optional([gt(0), lt(1)]))
    cover: Literal["row", "user"] = "row"
    alphas: tuple[float, ...] | None = None

    @property
    def options(self) -> tuple[str, ...]:
        """What it asks for beyond one alpha. A calibrator must list each of these in `supports`."""
        asked = {"confidence": self.confidence is not None, "cover": self.cover != "row", "alphas": bool(self.alphas)}
        return tuple(name for name in asked if asked[name])

    def for_class(self, position: int) -> "Promise":
        """What is asked for within one class."""
        return Promise(self.alphas[position], self.confidence, self.cover) if self.alphas else self

    def rank(self, users: int) -> int:
        """Which of so many increasing scores covers on average: ceil((n + 1)(1 - alpha)), in exact arithmetic."""
        return math.ceil((users + 1) * (1 - Fraction(str(self.alpha))))


@attrs.frozen
class Guarantee(Promise):
    """What a fitted calibrator vouches for. All that is printed about coverage or risk comes from this.

    Attributes:
        loss: What `alpha` bounds the mean of: "miscoverage", a `SetLoss` in its own words or, for a decision,
            one minus its "recall", "specificity" or "precision".
        within: What the parts are called in each of which the bound holds, such as "class". None is all rows together.
        over: The rows for which it holds: "exchangeable" with those that calibrated, or "weighted" as the given
            weights, or "estimated" ones, describe them. For a "sequence", it holds in the long run for any rows.
        columns: The bound also holds within each category or band of each of these columns.
    """

    loss: str = MISCOVERAGE
    within: str | None = None
    over: Literal["exchangeable", "weighted", "estimated", "sequence"] = "exchangeable"
    columns: tuple[str, ...] = attrs.field(default=(), metadata={"sparse": True})

    @classmethod
    def of(cls, promise: Promise, **details: Any) -> Self:
        """The guarantee that keeps all of a promise. `details` are any of the further fields."""
        return cls(**attrs.asdict(promise, recurse=False) | details)


@runtime_checkable
class SetLoss(Protocol):
    """What a set costs, for the calibrator `risk`. Register it with `hedgerow_losses`."""

    @property
    def description(self) -> str:
        """The loss of one row in words, such as "the share of its true labels that a row's set misses"."""

    def loss(self, sets: Bools, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        """(N,) losses from 0 to 1, for (N, K) sets and true labels. A larger set costs no more, and the full set 0."""


@attrs.frozen
class Decision:
    """A cut-off on the probability of one class.

    Attributes:
        cutoff: Rows at or above it are flagged. It is 0 or infinite if the goal could not be met.
        guarantee: What holds for new rows.
        attainable: If the goal could not be met, the highest level that could; 0 if there is none.
        positive: The position of the class.
    """

    cutoff: float = attrs.field(validator=attrs.validators.ge(0))
    guarantee: Guarantee
    attainable: float | None = None
    positive: int = attrs.field(default=1, validator=attrs.validators.ge(0))

    def decide(self, prob: Floats) -> Bools:
        """(N,): which rows of (N, K) probabilities are flagged."""
        if self.positive >= prob.shape[1]:
            raise HedgerowError("the decision is damaged: its positive class is not one of the classes")
        return prob[:, self.positive] >= self.cutoff


@attrs.frozen(eq=False)
class Cases:
    """What is known of rows without their labels.

    Attributes:
        outputs: (N, K) probabilities, or the columns of a prediction that the score reads.
        identity: (N, D) values. A row's random draws are a hash of its own.
        key: The public key of that hash.
        context: By role, what the calibrator needs of each row.
    """

    outputs: Floats
    identity: Array
    key: int
    context: dict[str, Array] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, index: Array | slice) -> "Cases":
        """Some of the rows."""
        context = {role: values[index] for role, values in self.context.items()}
        return Cases(self.outputs[index], self.identity[index], self.key, context)


class Thresholds(Protocol):
    """A fitted calibrator. Register its class with `hedgerow_fitted`."""

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        """The highest score that is included, shaped (N or 1, K or 1)."""

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        """For (N, K) scores, the share of calibration that fits worse. An equal score counts as the (N, 1) `ties`."""


class Grouping(Protocol):
    """Groups that each get a threshold. Register its class with `hedgerow_fitted`."""

    @property
    def count(self) -> int: ...

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        """The group, or -1, of each row with (N, 1) or (1, K) labels, shaped (N or 1, K or 1)."""


@attrs.frozen(eq=False)
class Scored:
    """One random row of each calibration user, without noise.

    Attributes:
        scores: (N,) scores of the true labels.
        labels: (N,) class positions or values.
        coins: (N,) uniform draws that are independent of the rest, for setting users aside.
        context: By role, what the calibrator needs of each row.
        outputs: (N, K) probabilities, or the columns of a prediction that the score reads.
    """

    scores: Floats
    labels: Floats
    coins: Floats
    context: dict[str, Array]
    outputs: Floats

    def take(self, index: Array) -> "Scored":
        """Some of the rows."""
        context = {role: values[index] for role, values in self.context.items()}
        return Scored(self.scores[index], self.labels[index], self.coins[index], context, self.outputs[index])


class CalibrationSample(Protocol):
    """The calibration users' scores, behind the gate."""

    @property
    def population(self) -> Population:
        """Its statistics find each row's "outputs", "draws" and true label's "scores" in the rows' context."""

    @property
    def score(self) -> Score: ...

    @property
    def promise(self) -> Promise: ...

    def by(self, grouping: Grouping, aside: float = 0.0) -> Thresholds:
        """Calibrate each group, for all the budget that is left. Users whose coin is below `aside` are left out.

        The result keeps all of the promise within each group, and states that as its guarantee.
        """

    def risk(self, loss: SetLoss) -> Thresholds:
        """The lowest threshold at which the mean loss is within alpha, for all the budget that is left."""

    def reveal(self, outputs: bool = True) -> Scored:
        """The scores themselves, and the model's `outputs` unless they are not wanted. Refused under privacy."""


@runtime_checkable
class Calibrator(Protocol):
    """Which scores set a row's threshold."""

    def calibrate(self, sample: CalibrationSample) -> Thresholds: ...


@runtime_checkable
class DecisionCalibrator(Protocol):
    """What sets the cut-off of a decision. Register it with `hedgerow_calibrators`."""

    def decide(self, sample: CalibrationSample) -> Decision:
        """The sample has two classes, the second positive, and its scores are one minus a class's probability."""
