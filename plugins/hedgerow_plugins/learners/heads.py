"""Further predictions for a number: quantiles and spread, each boosted on the residuals of the point prediction."""

import functools
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    Contribution,
    FeatureDistribution,
    Floats,
    Forest,
    Layout,
    Loss,
    Population,
    Purpose,
    Rows,
    Schedule,
    Singles,
    Statistic,
    TargetSummary,
    Tensor,
    onnx_op,
)
from hedgerow_plugins.learners.validation import MeanError
from hedgerow_plugins.losses.values import Quantile, Squared
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import BoostedTrees, ExtendedTrees
from hedgerow_plugins.trees.shapley import TreeExplainer

_CUSHION = 0.25  # Every row gets this part of the typical spread, so that none is near zero.
_NEAR = 0.15  # No further quantile is fitted under privacy. Both 0.1 and 0.2 gave wider intervals on abalone.
_FREEDOM = 4  # A leaf that was chosen from many has this many degrees of freedom, per unit of learning rate.
_FARTHEST = 5  # Residuals are bounded at this many mean absolute deviations, since looser bounds only add noise.


@attrs.frozen(eq=False)
class Head:
    """Trees for a quantile of the residual or, without a `level`, for its size."""

    trees: BoostedTrees
    level: float | None = None

    @property
    def kind(self) -> float | str:
        """As a task names it: the level, or "spread"."""
        return "spread" if self.level is None else self.level

    def predict(self, features: Singles, anchor: Floats) -> Floats:
        values = self.trees.predict(features)
        return (
            np.maximum(values, 0) + self._least if self.level is None else anchor + values * self._stretch(self.level)
        )

    def to_onnx(self, features: Tensor, anchor: Tensor) -> Tensor:
        values = self.trees.to_onnx(features)
        if self.level is None:
            return onnx_op("Max", values, 0.0) + self._least
        return anchor + values * self._stretch(self.level)

    @property
    def _least(self) -> float:
        return max(_CUSHION * float(self.trees.forest.base[0]), np.finfo(np.float64).tiny ** 0.5)

    def _stretch(self, level: float) -> float:
        loss, normal = self.trees.loss, NormalDist().inv_cdf
        fitted = loss.level if isinstance(loss, Quantile) else level
        return 1.0 if fitted == level else normal(level) / normal(fitted)


@attrs.frozen(eq=False)
class HeadedTrees(ExtendedTrees):
    """The point prediction, then one column for each head. Heads were fitted after the first `anchor` trees."""

    point: BoostedTrees
    anchor: int
    further: tuple[Head, ...]

    @property
    def heads(self) -> tuple[float | str, ...]:
        return tuple(head.kind for head in self.further)

    @property
    def forest(self) -> Forest:
        return self.point.forest

    @property
    def _trees(self) -> BoostedTrees:
        return self.point

    @property
    def validation(self) -> tuple[float, ...]:
        return self.point.validation

    def predict(self, features: Singles) -> Floats:
        point = self.point.predict(features)
        anchor = point if self.anchor == len(self.forest.trees) else self._anchor.predict(features)
        return np.hstack([point, *(head.predict(features, anchor) for head in self.further)])

    def to_onnx(self, features: Tensor) -> Tensor:
        point = self.point.to_onnx(features)
        anchor = point if self.anchor == len(self.forest.trees) else self._anchor.to_onnx(features)
        return onnx_op("Concat", point, *(head.to_onnx(features, anchor) for head in self.further), axis=1)

    def explainer(self, distributions: Sequence[FeatureDistribution]) -> TreeExplainer:
        return self.point.explainer(distributions)

    @functools.cached_property
    def _anchor(self) -> BoostedTrees:
        return BoostedTrees(Forest(self.forest.base, self.forest.trees[: self.anchor]), self.loss)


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
    through = functools.partial(
        OnResiduals, forest=point.forest, loss=point.loss, reach=reach, absolute=absolute, networks=networks
    )
    features = tuple(attrs.evolve(column, monotone=None) for column in population.schema.features)
    context = _without_exposure(population.schema.context)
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
    point: BoostedTrees, population: Population, summary: TargetSummary, rate: Schedule | None
) -> BoostedTrees:
    """The first trees, whose residuals on the training rows are still like those of new rows.

    As in Akaike's criterion, each leaf must pay for itself in error. Private trees cannot follow single rows.
    """
    forest = point.forest
    if population.private or not forest.trees:
        return point
    ends = np.unique(np.geomspace(1, len(forest.trees), 16).round().astype(np.int64))
    firsts = [Forest(forest.base, forest.trees[:end]) for end in ends]
    answers = population.ask_all([(MeanError(first, point.loss, 6 * summary.spread), 0.0) for first in firsts])
    errors = np.array([max(answer.total.flat[0], answer.unit) for answer in answers])
    leaves = np.cumsum([(tree.feature < 0).sum() for tree in forest.trees])[ends - 1]
    freedom = _FREEDOM * Layer(0, 1, 1).value(rate, 0.3) * leaves
    return BoostedTrees(firsts[int(np.argmin(np.log(errors) + freedom / summary.rows))], point.loss)
