"""The residuals of a point prediction, on which further heads are boosted: quantiles and spread."""

import functools

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    SAMPLE_WEIGHT,
    Contribution,
    Forest,
    Layout,
    Loss,
    Population,
    Purpose,
    Rows,
    Schedule,
    Statistic,
    TargetSummary,
)
from hedgerow_plugins.learners.validation import MeanError
from hedgerow_plugins.losses.values import Quantile, Squared
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import AdditiveModel

_NEAR = 0.15  # No further quantile is fitted under privacy. Both 0.1 and 0.2 gave wider intervals on abalone.
_FREEDOM = 4  # A leaf that was chosen from many has this many degrees of freedom, per unit of learning rate.
_FARTHEST = 5  # Residuals are bounded at this many mean absolute deviations, since looser bounds only add noise.


@attrs.frozen(eq=False)
class OnResiduals:
    """Any statistic, of rows whose target is their residual under a forest, or its size, up to `reach`."""

    statistic: Statistic
    forest: Forest
    loss: Loss
    reach: float
    absolute: bool
    networks: tuple[Network, ...] = ()  # They add to the forest's margins.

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
            residuals /= np.exp(progress.offsets(rows)).ravel()  # Exposure multiplies a head as it does the point.
            residuals = np.clip(np.abs(residuals) if self.absolute else residuals, -self.reach, self.reach)
            context = {role: each for role, each in rows.context.items() if role != EXPOSURE}
            changed = attrs.evolve(rows, target=residuals, context=context)
            rows.cache[OnResiduals] = key, changed
        return self.statistic.contribute(changed)


def on_residuals(
    population: Population,
    share: float,
    point: AdditiveModel,
    spread: float,
    absolute: bool,
) -> Population:
    """A portion of the population whose target is the residual of `point`, or its `absolute` size."""
    low, high = population.schema.target.bounds
    reach = min(high - low, _FARTHEST * spread) if population.private else high - low
    target = attrs.evolve(population.schema.target, min=0.0 if absolute else -reach, max=reach, integer=False)
    through = functools.partial(
        OnResiduals, forest=point.trees, loss=point.loss, reach=reach, absolute=absolute, networks=point.networks
    )
    features = tuple(attrs.evolve(column, monotone=None) for column in population.schema.features)
    # The population has taken in the sample weights already.
    context = {role: each for role, each in population.schema.context.items() if role not in (EXPOSURE, SAMPLE_WEIGHT)}
    schema = attrs.evolve(population.schema, features=features, target=target, context=context)
    return population.portion(
        share, schema, through, prefix="spread: " if absolute else "quantile: ", purpose=Purpose.INTERVALS
    )


def head_loss(head: float | str, private: bool) -> Loss:
    """A far quantile's gradients need much noise, so under privacy a nearer one is fitted, and stretched."""
    if isinstance(head, str):
        return Squared()
    return Quantile(min(max(head, _NEAR), 1 - _NEAR) if private else head)


def anchor_of(
    point: AdditiveModel, population: Population, summary: TargetSummary, rate: Schedule | None
) -> AdditiveModel:
    """The first trees, whose residuals on the training rows are still like those of new rows.

    As in Akaike's criterion, each leaf must pay for itself in error. Private trees cannot follow single rows.
    """
    forest = point.forest
    if population.private or forest is None or not forest.trees:
        return point
    ends = np.unique(np.geomspace(1, len(forest.trees), 16).round().astype(np.int64))
    firsts = [Forest(forest.base, forest.trees[:end]) for end in ends]
    answers = population.ask_all([(MeanError(first, point.loss, 6 * summary.spread), 0.0) for first in firsts])
    errors = np.array([max(answer.total.flat[0], answer.unit) for answer in answers])
    leaves = np.cumsum([(tree.feature < 0).sum() for tree in forest.trees])[ends - 1]
    freedom = _FREEDOM * Layer(0, 1, 1).value(rate, 0.3) * leaves
    return AdditiveModel(firsts[int(np.argmin(np.log(errors) + freedom / summary.rows))], point.loss)
