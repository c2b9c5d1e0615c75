"""The contracts of what calibrators return."""

from typing import Protocol, runtime_checkable

import attrs

from hedgerow_core.arrays import Array, Floats, Ints
from hedgerow_core.calibration.guarantee import Guarantee, Promise
from hedgerow_core.calibration.risk import SetLoss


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

    It may also be `GuaranteedThresholds`, `BoundedThresholds`, `CountedThresholds`, `RiskThresholds` or
    `UpdatingThresholds`.
    """

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        """The highest score that is included, shaped (N or 1, K or 1)."""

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
        """False if a threshold is infinite, or so high that it says next to nothing. Calibration then warns."""


@runtime_checkable
class CountedThresholds(Protocol):
    """Thresholds that know how many users they rest on."""

    def counts(self) -> list[tuple[float, float]]:
        """For each threshold, its calibration users and the standard deviation of the noise in that count."""


@runtime_checkable
class RiskThresholds(Protocol):
    """Thresholds that bound another loss than a miss."""

    @property
    def loss(self) -> SetLoss: ...


def is_bounded(thresholds: Thresholds, promise: Promise) -> bool:
    """False if the thresholds say that they had too few users."""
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
