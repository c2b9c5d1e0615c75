"""What a private evaluation asks of the rows. A user adds at most 1 to each table, spread over their rows."""

from typing import Literal, TypeAlias

import attrs
import numpy as np

from hedgerow.evaluation.metrics import class_losses
from hedgerow.evaluation.outcomes import Coverage, ModelParts, Outcomes
from hedgerow_core import SAMPLE_WEIGHT, Array, Contribution, Floats, Layout, Plugins, Rows, hookimpl

Quantity: TypeAlias = Literal["error", "accuracy", "log_loss", "brier", "coverage", "size", "risk", "flagged"]


@attrs.frozen(eq=False)
class Source:
    """A model, and how the rows that it is measured on are read.

    A user's weight is the mean of their sample weights, over `weight_cap` and up to 1; without a cap it is 1.
    """

    model: ModelParts
    weight_cap: float | None = None
    positive: int | None = None

    def outcomes(self, rows: Rows) -> Outcomes:
        """Worked out once for all of an evaluation's statistics."""
        if rows.cache.get(__name__, (None,))[0] is not self.model:
            rows.cache[__name__] = self.model, Outcomes.of(self.model, attrs.evolve(rows))
        outcomes: Outcomes = rows.cache[__name__][1]
        return outcomes

    def spread(self, rows: Rows, values: Array, node: Array | None = None) -> Contribution:
        """The contribution of rows whose `values` each sum to 1."""
        weights = 1 / rows.user_sizes()
        if self.weight_cap is not None:
            given = rows.context[SAMPLE_WEIGHT]
            weights = weights * given / np.maximum(_user_means(rows, given), self.weight_cap)
        return Contribution(values * weights[:, None], None if node is None else node.astype(np.int32))


@attrs.frozen(eq=False)
class UserWeights:
    """The users in each cell that the `edges` cut, by their mean sample weight. Without edges, all the users."""

    edges: Floats

    def layout(self) -> Layout:
        return Layout(1.0, nodes=len(self.edges) + 1)

    def contribute(self, rows: Rows) -> Contribution:
        weights = _user_means(rows, rows.context.get(SAMPLE_WEIGHT, np.ones(len(rows))))
        return Contribution(1 / rows.user_sizes()[:, None], np.searchsorted(self.edges, weights).astype(np.int32))


@attrs.frozen(eq=False)
class KnotWeights:
    """Each row's weight, divided between the two `knots` around its `quantity`, so that the mean is kept.

    If a class is set `apart`, its rows have the second of two nodes.
    """

    source: Source
    quantity: Quantity
    knots: Floats
    apart: int | None = None

    def layout(self) -> Layout:
        return Layout(1.0, width=len(self.knots), nodes=1 if self.apart is None else 2)

    def contribute(self, rows: Rows) -> Contribution:
        node = None if self.apart is None else rows.target == self.apart
        return self.source.spread(rows, _divided(self._values(rows), self.knots), node)

    def _values(self, rows: Rows) -> Array:
        outcomes, calibration = self.source.outcomes(rows), self.source.model.calibration
        match self.quantity, outcomes.coverage:
            case "error", _:
                return rows.target - outcomes.predictions[:, 0]
            case "flagged", _:
                return np.asarray(outcomes.flagged)
            case "size", Coverage(sizes=sizes):
                return sizes
            case "risk", Coverage(losses=losses):
                return np.asarray(losses)
            case "coverage", Coverage(covered=covered):
                return (
                    _user_means(rows, covered) == 1 if calibration and calibration.promise.cover == "user" else covered
                )
        return class_losses(outcomes.predictions, rows.target)[self.quantity]


@attrs.frozen(eq=False)
class BandWeights:
    """The weight in each band of predictions, between two `edges`. The outer bands also take what lies beyond them.

    It is divided between `knots` by the `outcome` (for a number, less its prediction), or else by the prediction's
    position in its band, from 0 to 1. One knot leaves it whole.
    """

    source: Source
    edges: Floats
    knots: Floats
    outcome: bool = False

    def layout(self) -> Layout:
        return Layout(1.0, width=len(self.knots), nodes=len(self.edges) - 1)

    def contribute(self, rows: Rows) -> Contribution:
        outcomes = self.source.outcomes(rows)
        predicted, happened = outcomes.forecasts(self.source.positive)
        band = np.searchsorted(self.edges[1:-1], predicted)
        if self.outcome:
            values = happened - predicted if outcomes.for_numbers else happened
        else:
            values = (predicted - self.edges[band]) / np.diff(self.edges)[band]
        return self.source.spread(rows, _divided(values, self.knots), band)


@attrs.frozen(eq=False)
class ClassWeights:
    """The weight of each class that the model knows."""

    source: Source

    def layout(self) -> Layout:
        return Layout(1.0, nodes=len(self.source.model.target.categories or ()))

    def contribute(self, rows: Rows) -> Contribution:
        return self.source.spread(rows, np.ones((len(rows), 1)), np.nan_to_num(rows.target, nan=-1))


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "user_weights": UserWeights,
        "knot_weights": KnotWeights,
        "band_weights": BandWeights,
        "class_weights": ClassWeights,
    }


def _divided(values: Array, knots: Floats) -> Floats:
    """(N, knots) shares that sum to 1: linear binning, with values past the ends moved to them."""
    place = np.interp(np.nan_to_num(values.astype(np.float64)), knots, np.arange(len(knots)))
    below, shares = place.astype(np.intp), np.zeros((len(values), len(knots) + 1))
    shares[np.arange(len(values)), below] = 1 - (place - below)
    shares[np.arange(len(values)), below + 1] = place - below
    return shares[:, :-1]


def _user_means(rows: Rows, values: Array) -> Floats:
    """For each row, the mean of its user's values."""
    if rows.starts is None:
        return values.astype(np.float64)
    sizes = np.diff(rows.starts)
    return np.repeat(np.add.reduceat(values.astype(np.float64), rows.starts[:-1]) / sizes, sizes)
