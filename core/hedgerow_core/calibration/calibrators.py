"""The contracts of calibrators, and of what they return."""

from typing import Protocol, runtime_checkable

import attrs

from hedgerow_core.arrays import Array, Floats, Ints
from hedgerow_core.calibration.guarantee import Guarantee, Promise
from hedgerow_core.privacy.population import Population
from hedgerow_core.schema import Label, Schema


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
    """A fitted calibrator. Register its class with `hedgerow_fitted`.

    It may also be `GuaranteedThresholds` or `BoundedThresholds`.
    """

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        """The highest score that is let in, shaped (N or 1, K or 1)."""

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        """For (N, K) scores, the share of calibration that fits worse. An equal score counts as the (N, 1) `ties`."""


@runtime_checkable
class GuaranteedThresholds(Protocol):
    """Thresholds that state what they guarantee. For others, no guarantee is printed."""

    def guarantee(self, promise: Promise) -> Guarantee: ...


@runtime_checkable
class BoundedThresholds(Protocol):
    """Thresholds that know whether there were enough calibration users."""

    def bounded(self, promise: Promise) -> bool:
        """False if a threshold is infinite. Calibration then warns."""


def is_bounded(thresholds: Thresholds, promise: Promise) -> bool:
    """False if the thresholds say that one of them is infinite."""
    return not isinstance(thresholds, BoundedThresholds) or thresholds.bounded(promise)


class Grouping(Protocol):
    """Groups that each get a threshold. Register its class with `hedgerow_fitted`. It may be a `NamedGrouping`."""

    @property
    def count(self) -> int: ...

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        """The group, or -1, of each row with (N, 1) or (1, K) labels, shaped (N or 1, K or 1)."""


@runtime_checkable
class NamedGrouping(Protocol):
    """A grouping with its own word for a group."""

    @property
    def within(self) -> str | None:
        """As in `Guarantee.within`."""


@attrs.frozen(eq=False)
class Scored:
    """One random row of each calibration user, without noise.

    Attributes:
        scores: (N,) scores of the true labels.
        labels: (N,) class positions or values.
        coins: (N,) uniform draws that are independent of the rest, for setting users aside.
        context: By role, what the calibrator needs of each row.
    """

    scores: Floats
    labels: Floats
    coins: Floats
    context: dict[str, Array]

    def take(self, index: Array) -> "Scored":
        """Some of the rows."""
        context = {role: values[index] for role, values in self.context.items()}
        return Scored(self.scores[index], self.labels[index], self.coins[index], context)


class CalibrationSample(Protocol):
    """The calibration users' scores, behind the gate."""

    @property
    def population(self) -> Population: ...

    @property
    def promise(self) -> Promise: ...

    def by(self, grouping: Grouping, aside: float = 0.0) -> Thresholds:
        """Calibrate each group, for all the budget that is left. Users whose coin is below `aside` are left out.

        The result keeps all of the promise within each group, and states that as its guarantee.
        """

    def reveal(self) -> Scored:
        """The scores themselves. Refused under privacy."""


class Calibrator(Protocol):
    """Which scores set a row's threshold.

    It may also be `NeedsContext`, or a `SupportingCalibrator`, `CheckedCalibrator` or `GroupedCalibrator`.
    """

    def calibrate(self, sample: CalibrationSample) -> Thresholds: ...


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
        """Any of "confidence" and "cover". One that returns `sample.by(...)` keeps both."""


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
