"""The contracts of risk control: losses of a set, and cut-offs for a decision."""

from typing import Protocol, runtime_checkable

import attrs

from hedgerow_core.arrays import Bools, Floats
from hedgerow_core.calibration.guarantee import Guarantee
from hedgerow_core.errors import HedgerowError
from hedgerow_core.schema import Label


@runtime_checkable
class SetLoss(Protocol):
    """What a set costs, for the calibrator `risk`. Register it with `hedgerow_losses`. It may also be `Checked`."""

    @property
    def description(self) -> str:
        """The loss of one row in words, such as "the share of its true labels that a row's set misses"."""

    def loss(self, sets: Bools, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        """(N,) losses from 0 to 1, for (N, K) sets and true labels. A larger set costs no more, and the full set 0."""


@runtime_checkable
class AdditiveSetLoss(Protocol):
    """A set loss that is a sum over the labels left out. That is K times faster to calibrate."""

    def costs(self, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        """(N, K): what leaving out each label adds to the loss."""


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
