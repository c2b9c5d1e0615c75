"""The contracts of calibrators."""

from statistics import NormalDist
from typing import Protocol, runtime_checkable

import attrs

from hedgerow_core.arrays import Array, Floats
from hedgerow_core.calibration.guarantee import Promise
from hedgerow_core.calibration.risk import Decision, SetLoss
from hedgerow_core.calibration.scores import Score
from hedgerow_core.calibration.thresholds import Grouping, Thresholds
from hedgerow_core.errors import HedgerowError
from hedgerow_core.privacy.mechanism import Mechanism
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import Label, Schema

FIT_ROUNDS = 2  # the round trips that a backend with a limit keeps for fitting a score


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
class UpdatingThresholds(Protocol):
    """Thresholds that go on learning from new labels."""

    def update(self, sample: CalibrationSample) -> Thresholds:
        """The thresholds after one more batch. Its rows' context may hold the thresholds that they were "issued"."""


@runtime_checkable
class FittedScore(Protocol):
    """A score that learns from calibration users who are set aside, and so set no threshold."""

    def fit(self, sample: CalibrationSample) -> Score:
        """The score to calibrate and to save. It has a whole budget, and `FIT_ROUNDS` round trips, to itself."""


@runtime_checkable
class SizedFittedScore(FittedScore, Protocol):
    """A fitted score that says how many users it needs."""

    @property
    def aside(self) -> float:
        """The share of the calibration users, by default a quarter. With 0, `fit` is not called."""


def share_aside(score: Score | None) -> float:
    """The share of the calibration users who are set aside to fit the score."""
    return score.aside if isinstance(score, SizedFittedScore) else 0.25 if isinstance(score, FittedScore) else 0.0


@runtime_checkable
class Calibrator(Protocol):
    """Which scores set a row's threshold.

    It may also be `NeedsContext`, or a `SupportingCalibrator`, `CheckedCalibrator` or `GroupedCalibrator`.
    """

    def calibrate(self, sample: CalibrationSample) -> Thresholds: ...


@runtime_checkable
class DecisionCalibrator(Protocol):
    """What sets the cut-off of a decision. Register it with `hedgerow_calibrators`."""

    def decide(self, sample: CalibrationSample) -> Decision:
        """The sample has two classes, the second positive, and its scores are one minus a class's probability."""


@runtime_checkable
class NeedsContext(Protocol):
    """A calibrator that reads more of a row than the model's outputs."""

    @property
    def needs(self) -> tuple[str, ...]:
        """The roles that it finds in `context`: "group", "weight", "embedding", or any of its own naming.

        One of its own is numbers, shaped (N,) for one column and (N, D) for several.
        """


@runtime_checkable
class SupportingCalibrator(Protocol):
    """A calibrator that can keep more than one alpha on average. What it does not list is refused."""

    @property
    def supports(self) -> tuple[str, ...]:
        """What it keeps or reads, of these.

        "confidence" and "cover", as does any that returns `sample.by(...)`; "alphas", one for each class; "labels",
        several to a row; and "heavy_tails", noise from a mechanism that is not Gaussian.
        """


@runtime_checkable
class CheckedCalibrator(Protocol):
    """A calibrator that works with only some specs."""

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        """Raise a `HedgerowError` if it cannot work. It is called before any budget is spent."""


@runtime_checkable
class GroupedCalibrator(Protocol):
    """A calibrator with an option that declares the labels of the role "group"."""

    @property
    def groups(self) -> tuple[Label, ...] | None: ...


def require_gaussian(mechanism: Mechanism) -> None:
    """Refuse a mechanism with heavier tails than the Gaussian, for which the margins of private thresholds are set."""
    if any(mechanism.tail(chance) > -1.001 * NormalDist().inv_cdf(chance) for chance in (0.1, 1e-2, 1e-4, 1e-8)):
        raise HedgerowError("private thresholds need Gaussian noise, and this mechanism's has heavier tails")
