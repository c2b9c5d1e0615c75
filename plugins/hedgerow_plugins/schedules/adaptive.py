"""A clip that follows the gradients."""

import math
from typing import Self

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt

from hedgerow_core import Answer, Contribution, Layout, Rows, Statistic, TrainingPosition


@attrs.frozen
class Unclipped:
    """Each user's weight of 1 in two parts: the rows whose gradients are longer than `clip`, and the others."""

    gradients: Statistic
    clip: float

    def layout(self) -> Layout:
        return Layout(bound=1.0, nodes=2)

    def contribute(self, rows: Rows) -> Contribution:
        lengths = np.linalg.norm(self.gradients.contribute(rows).values, axis=1)
        return Contribution(1 / rows.user_sizes()[:, None], (lengths <= self.clip).astype(np.int32))


@attrs.frozen
class AdaptiveClip:
    """A clip that moves to a quantile of the gradients' lengths (Andrew, Thakkar, McMahan and Ramaswamy 2021).

    After each round trip it is multiplied by exp(-rate x (b - quantile)), where b is the noisy share of unclipped rows.

    Attributes:
        quantile: The share of rows to leave unclipped.
        base: The first clip.
        rate: How fast the clip moves. A count that is mostly noise moves it less.
        least: The lowest clip. Without one, the rows of a rare class would be clipped until the model ignored them.
        share: The part of the trees' budget that the counts take.
    """

    quantile: float = attrs.field(default=0.9, validator=[gt(0), lt(1)])
    base: float = attrs.field(default=0.5, validator=[gt(0), le(1e6)])
    rate: float = attrs.field(default=0.5, validator=[gt(0), le(10)])
    least: float = attrs.field(default=0.25, validator=[gt(0), le(1e6)])
    share: float = attrs.field(default=0.02, validator=[ge(1e-6), le(0.5)])

    def current_value(self, model: TrainingPosition) -> float:
        return max(self.base, self.least)

    def question(self, gradients: Statistic) -> Statistic:
        return Unclipped(gradients, max(self.base, self.least))

    def observe(self, answer: Answer) -> Self:
        clipped, unclipped = map(float, answer.total.ravel())
        users = max(clipped + unclipped, 0.0) + 3 * answer.sigma or 1.0
        excess = np.clip((unclipped - self.quantile * (clipped + unclipped)) / users, -1, 1)
        return attrs.evolve(self, base=min(max(self.base, self.least) * math.exp(-self.rate * excess), 1e6))
