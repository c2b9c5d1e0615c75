"""Sums that say how far a trained model's margins should be shifted or stretched."""

import math
from typing import Protocol, cast

import attrs
import numpy as np

from hedgerow_core import Column, Contribution, Floats, Forest, Layout, Loss, Predictor, Rows, Singles, traits
from hedgerow_core.losses import has_log_link
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import weigh
from hedgerow_plugins.trees.predictor import AdditiveModel

CURVATURE_WEIGHT = 0.42  # A user's curvatures get this length beside their slopes, since they need less precision.
_MOST_CURVATURE = 2.0  # With more units than this, the gate would shorten the slopes too.
_NUDGE = 0.2  # The stretch is changed by this part to measure its curvature.


class MarginPredictor(Predictor, Protocol):
    """A predictor whose outputs are a loss's link of its margins."""

    def margins(self, features: Singles) -> Floats: ...


def fits_mean(loss: Loss) -> bool:
    """Whether the loss is for the mean of a number."""
    return bool(traits.Loss.of(loss).deviance) or (has_log_link(loss) and traits.Loss.of(loss).least_clip < 1)


@attrs.frozen(eq=False)
class Adjusted:
    """Margins: those of `start`, plus `shift`, plus `stretch` times what a `MarginPredictor` adds to `start`."""

    predictor: Predictor
    start: Forest
    loss: Loss
    target: Column
    shift: Floats
    stretch: float = 1.0

    def margins(self, rows: Rows) -> tuple[Floats, Floats]:
        """Those of `start`, and what is added to them."""
        before = progress.margins(rows, self.start)
        predictor, effects = rows.cache.get(Adjusted, (None, None))
        if predictor is not self.predictor:
            # The grower is done, and its derivatives would stay in memory for nothing.
            for key in rows.cache.keys() - {progress.bins, progress.columns, progress.margins}:
                del rows.cache[key]
            effects = rows.map_features(cast(MarginPredictor, self.predictor).margins) + progress.offsets(rows) - before
            rows.cache[Adjusted] = self.predictor, effects
        return before, self.stretch * effects + self.shift

    def predict(self, features: Singles) -> Floats:
        """The predictions for an exposure of 1."""
        before = AdditiveModel(self.start, self.loss).margins(features)
        effects = cast(MarginPredictor, self.predictor).margins(features) - before
        return np.clip(self.loss.link(before + self.stretch * effects + self.shift), *self._limits)

    @property
    def _limits(self) -> tuple[float, float]:
        return self.target.limits if self.target.kind == "number" else (0.0, 1.0)

    def slopes(self, margins: Floats, target: Floats) -> Floats:
        """What should add up to zero: for a mean the errors of the predictions that users get, or else gradients."""
        if fits_mean(self.loss):
            return np.clip(self.loss.link(margins), *self.target.limits) - target[:, None]
        return self.loss.gradients(margins, target)[0]


@attrs.frozen(eq=False)
class ShiftSums:
    """Each output's slopes, then its Hessians or, with a `delta`, how the slopes change over that distance.

    A user's slopes are clipped once they are added up, to about `unit`. Each row's curvature is in `curvature_unit`s.
    """

    model: Adjusted
    unit: float
    row_cap: float
    curvature_unit: float
    delta: float = 0.0

    def layout(self) -> Layout:
        return _layout(len(self.model.shift))

    def contribute(self, rows: Rows) -> Contribution:
        model, margins = self.model, np.add(*self.model.margins(rows))
        if self.delta:
            below, slopes, above = (model.slopes(margins + side * self.delta, rows.target) for side in (-0.5, 0, 0.5))
            curvatures = (above - below) / self.delta
        else:
            slopes, curvatures = model.loss.gradients(margins, rows.target)
        curvatures = np.minimum(curvatures / self.curvature_unit, _MOST_CURVATURE)
        lanes = [slopes / self.unit, curvatures * (CURVATURE_WEIGHT / self.row_cap)]
        return Contribution(weigh(np.hstack(lanes), rows, self.row_cap))


@attrs.frozen(eq=False)
class StretchSums:
    """The slope along a row's effects, which are cut off at `length`, then its change per unit of stretch."""

    model: Adjusted
    unit: float
    row_cap: float
    length: float

    def layout(self) -> Layout:
        return _layout(1)

    def contribute(self, rows: Rows) -> Contribution:
        before, effects = self.model.margins(rows)
        direction = effects / np.maximum(np.linalg.norm(effects, axis=1, keepdims=True), self.length)
        slope, moved = (
            np.einsum("ik,ik->i", direction, self.model.slopes(before + stretch * effects, rows.target))
            for stretch in (1, 1 - _NUDGE)
        )
        lanes = np.stack([slope, (slope - moved) / _NUDGE], axis=1) / self.unit
        return Contribution(weigh(lanes, rows, self.row_cap))


def _layout(outputs: int) -> Layout:
    # Steps are rounded towards zero, so those of the many rows with small slopes must be fine.
    return Layout(math.hypot(1, CURVATURE_WEIGHT), 2 * outputs, resolution=2**24)
