"""Boosting on the residuals of other trees, with any grower."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    Answer,
    Array,
    Contribution,
    Forest,
    Layout,
    Loss,
    Population,
    Rows,
    Statistic,
    Ticket,
)
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.trees.predictor import BoostedTrees

_FARTHEST = 5  # in the target's mean absolute deviations; looser bounds on residuals only add noise


@attrs.frozen(eq=False)
class OnResiduals:
    """Any statistic, of rows whose target is their residual under a forest, or its size, up to `reach`."""

    statistic: Statistic
    forest: Forest
    loss: Loss
    reach: float
    absolute: bool

    def layout(self) -> Layout:
        return self.statistic.layout()

    def contribute(self, rows: Rows) -> Contribution:
        key = self.forest.base.tobytes(), self.forest.trees, self.reach, self.absolute
        kept, changed = rows.cache.get(OnResiduals, (None, rows))
        if kept != key:
            residuals = rows.target - self.loss.link(progress.margins(rows, self.forest))[:, 0]
            residuals = np.clip(np.abs(residuals) if self.absolute else residuals, -self.reach, self.reach)
            rows.cache[OnResiduals] = key, (changed := attrs.evolve(rows, target=residuals))
        return self.statistic.contribute(changed)


class Residuals:
    """A population as a head sees it. Each question passes through the same gate, so any grower can fit a head."""

    def __init__(self, population: Population, point: BoostedTrees, spread: float, absolute: bool) -> None:
        low, high = population.schema.target.bounds
        reach = min(high - low, _FARTHEST * spread) if population.private else high - low
        self._population, self._point, self._reach, self._absolute = population, point, reach, absolute
        target = attrs.evolve(population.schema.target, min=0.0 if absolute else -reach, max=reach)
        self.schema = attrs.evolve(population.schema, target=attrs.evolve(target, integer=False))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._population, name)

    def ask(self, statistic: Statistic, share: float | Ticket, name: str | None = None) -> Answer:
        return self.ask_all([(statistic, share)], name)[0]

    def ask_all(self, questions: Sequence[tuple[Statistic, float | Ticket]], name: str | None = None) -> list[Answer]:
        name = f"{'spread' if self._absolute else 'quantile'}: {name or 'sums'}"
        return self._population.ask_all([(self._wrap(statistic), share) for statistic, share in questions], name)

    def reveal(self, statistic: Statistic) -> Array:
        return self._population.reveal(self._wrap(statistic))

    def _wrap(self, statistic: Statistic) -> Statistic:
        return OnResiduals(statistic, self._point.forest, self._point.loss, self._reach, self._absolute)
