"""Boosting on the residuals of other trees, with any grower."""

from functools import partial
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    Contribution,
    Forest,
    Layout,
    Loss,
    Population,
    Purpose,
    Rows,
    Statistic,
)
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.trees.network import Network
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
    networks: tuple[Network, ...] = ()  # which add to the forest's margins

    def layout(self) -> Layout:
        return self.statistic.layout()

    def contribute(self, rows: Rows) -> Contribution:
        key = self.forest.base.tobytes(), self.forest.trees, self.reach, self.absolute, self.networks
        kept, changed = rows.cache.get(OnResiduals, (None, rows))
        if kept != key:
            margins = sum(
                (rows.map_features(each.margins) for each in self.networks), progress.margins(rows, self.forest)
            )
            residuals = rows.target - self.loss.link(margins)[:, 0]
            residuals /= np.exp(progress.offsets(rows)).ravel()  # heads are multiplied by exposure, as the point is
            residuals = np.clip(np.abs(residuals) if self.absolute else residuals, -self.reach, self.reach)
            changed = attrs.evolve(rows, target=residuals, context=_without_exposure(rows.context))
            rows.cache[OnResiduals] = key, changed
        return self.statistic.contribute(changed)


def _without_exposure(context: dict[str, Any]) -> dict[str, Any]:
    return {role: each for role, each in context.items() if role != EXPOSURE}


def on_residuals(
    population: Population,
    share: float,
    point: BoostedTrees,
    spread: float,
    absolute: bool,
    networks: tuple[Network, ...] = (),
) -> Population:
    """A portion of the population whose target is the residual of `point`, or its `absolute` size."""
    low, high = population.schema.target.bounds
    reach = min(high - low, _FARTHEST * spread) if population.private else high - low
    target = attrs.evolve(population.schema.target, min=0.0 if absolute else -reach, max=reach, integer=False)
    through = partial(
        OnResiduals, forest=point.forest, loss=point.loss, reach=reach, absolute=absolute, networks=networks
    )
    features = tuple(attrs.evolve(column, monotone=None) for column in population.schema.features)
    context = _without_exposure(population.schema.context)
    schema = attrs.evolve(population.schema, features=features, target=target, context=context)
    return population.portion(
        share, schema, through, prefix="spread: " if absolute else "quantile: ", purpose=Purpose.INTERVALS
    )
