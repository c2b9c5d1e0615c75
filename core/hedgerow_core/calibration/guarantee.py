"""What calibration is asked for, and what it then guarantees."""

import math
from fractions import Fraction
from typing import Any, Literal, Self

import attrs
from attrs.validators import gt, lt, optional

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
    """

    loss: str = MISCOVERAGE
    within: str | None = None
    over: Literal["exchangeable", "weighted", "estimated", "sequence"] = "exchangeable"

    @classmethod
    def of(cls, promise: Promise, **details: Any) -> Self:
        """The guarantee that keeps all of a promise. `details` are any of the further fields."""
        return cls(**attrs.asdict(promise, recurse=False) | details)
