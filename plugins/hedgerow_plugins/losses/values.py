"""Losses for numbers."""

from statistics import NormalDist
from typing import Any, ClassVar, Self

import attrs
import numpy as np
from attrs.validators import gt, lt, optional

from hedgerow_core import Array, Floats, HedgerowError, Schema, TargetSummary, Tensor

_DEVIATION = 1.25  # A normal's standard deviation is this many mean absolute deviations.
_POSITIVE: list[Any] = [gt(0), lt(np.inf)]


@attrs.frozen
class Squared:
    """Half the squared error. A clip of 1 lets through residuals of up to three mean absolute deviations."""

    def check(self, schema: Schema, private: bool) -> None:
        if schema.target.kind != "number":
            raise HedgerowError("the loss 'squared' needs a numeric target")

    def start(self, summary: TargetSummary) -> Floats:
        return summary.mean

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        return 3 * summary.spread, 1.0

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        return margins - target[:, None], np.ones_like(margins)

    def link(self, margins: Floats) -> Floats:
        return margins

    def to_onnx(self, margins: Tensor) -> Tensor:
        return margins

    def deviance(self, predictions: Floats, target: Floats) -> Floats:
        return (predictions - target) ** 2


@attrs.frozen
class Quantile:
    """The pinball loss, which is least at the quantile `level` (Koenker and Bassett 1978).

    It has no curvature, so each gradient's size stands in for it. A step is then `scale` times the balance of the rows
    above and below: close to Newton's for normal errors, and never more than `scale`, which defaults to the target's.
    """

    level: float = attrs.field(default=0.5, validator=[gt(0), lt(1)])
    scale: float | None = attrs.field(default=None, eq=False, validator=optional(_POSITIVE))
    least_clip: ClassVar = 1.0  # A lower one would turn every quantile into a median.

    def check(self, schema: Schema, private: bool) -> None:
        if schema.target.kind != "number":
            raise HedgerowError("the loss 'quantile' needs a numeric target")

    def scaled(self, summary: TargetSummary) -> Self:
        return attrs.evolve(self, scale=self.scale or _DEVIATION * summary.spread)

    def start(self, summary: TargetSummary) -> Floats:
        centre = summary.mean if summary.median is None else np.array([summary.median])
        return centre + NormalDist().inv_cdf(self.level) * _DEVIATION * summary.spread

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        largest = 0.5 / min(self.level, 1 - self.level)
        return largest * (self.scale or 1.0), largest

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        pulls = np.where(target[:, None] <= margins, 0.5 / self.level, -0.5 / (1 - self.level))
        return pulls * (self.scale or 1.0), np.abs(pulls)

    def link(self, margins: Floats) -> Floats:
        return margins

    def to_onnx(self, margins: Tensor) -> Tensor:
        return margins
