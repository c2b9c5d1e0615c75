"""What a private evaluation asks of the rows. A user adds at most 1 to each table, spread over their rows."""

import attrs
import numpy as np

from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow_core import SAMPLE_WEIGHT, Array, Contribution, Floats, Layout, Plugins, Rows, hookimpl


@attrs.frozen(eq=False)
class Measured:
    """A model, and how the rows that it is measured on are read.

    A user's weight is the mean of their sample weights, over `weight_cap` and up to 1; without a cap it is 1.
    """

    model: ModelParts
    weight_cap: float | None = None
    positive: int | None = None

    def values(self, rows: Rows) -> dict[str, Array]:
        """All that the statistics read of each row, by name. The model predicts only once for all of them."""
        model, positive, outcomes, values = rows.cache.get(__name__, (None,) * 4)
        if model is not self.model:
            outcomes = Outcomes.of(self.model, attrs.evolve(rows))
        elif positive == self.positive:
            return dict(values)
        values = {**self.model.metrics.values(outcomes.predictions, rows.target, self.positive)}
        if (calibration := self.model.calibration) and (seen := outcomes.coverage):
            covered = _user_means(rows, seen.covered) == 1 if calibration.promise.cover == "user" else seen.covered
            values |= {"coverage": covered, "size": seen.sizes, "risk": seen.losses}
        values["flagged"] = outcomes.flagged
        rows.cache[__name__] = self.model, self.positive, outcomes, values
        return values

    def spread(self, rows: Rows, values: Array, node: Array | None = None) -> Contribution:
        """The contribution of rows whose `values` each sum to 1."""
        weights = 1 / rows.user_sizes()
        if self.weight_cap is not None:
            given = rows.context[SAMPLE_WEIGHT]
            weights = weights * given / np.maximum(_user_means(rows, given), self.weight_cap)
        return Contribution(values * weights[:, None], None if node is None else node.astype(np.int32))


@attrs.frozen(eq=False)
class UserWeights:
    """The users in each cell that the `edges` cut, by their mean sample weight. Without edges, all the users.

    With several `strata`, each class of the target has cells of its own.
    """

    edges: Floats
    strata: int = 1

    def layout(self) -> Layout:
        return Layout(1.0, nodes=self.strata * (len(self.edges) + 1))

    def contribute(self, rows: Rows) -> Contribution:
        node = np.searchsorted(self.edges, _user_means(rows, rows.context.get(SAMPLE_WEIGHT, np.ones(len(rows)))))
        if self.strata > 1:
            node = np.nan_to_num(node + rows.target * (len(self.edges) + 1), nan=-1)
        return Contribution(1 / rows.user_sizes()[:, None], node.astype(np.int32))


@attrs.frozen(eq=False)
class KnotWeights:
    """Each row's weight, divided between the two `knots` around its `quantity`, so that the mean is kept.

    If a class is set `apart`, its rows have the second of two nodes.
    """

    source: Measured
    quantity: str
    knots: Floats
    apart: int | None = None

    def layout(self) -> Layout:
        return Layout(1.0, width=len(self.knots), nodes=1 if self.apart is None else 2)

    def contribute(self, rows: Rows) -> Contribution:
        node = None if self.apart is None else rows.target == self.apart
        return self.source.spread(rows, _divided(self.source.values(rows)[self.quantity], self.knots), node)


@attrs.frozen(eq=False)
class BandWeights:
    """The weight in each band of predictions, between two `edges`. The outer bands also take what lies beyond them.

    It is divided between `knots` by the `outcome`, or else by the prediction's position in its band, from 0 to 1.
    One knot leaves it whole.
    """

    source: Measured
    edges: Floats
    knots: Floats
    outcome: bool = False

    def layout(self) -> Layout:
        return Layout(1.0, width=len(self.knots), nodes=len(self.edges) - 1)

    def contribute(self, rows: Rows) -> Contribution:
        values = self.source.values(rows)
        band = np.searchsorted(self.edges[1:-1], values["predicted"])
        counted = (
            values["outcome"] if self.outcome else (values["predicted"] - self.edges[band]) / np.diff(self.edges)[band]
        )
        return self.source.spread(rows, _divided(counted, self.knots), band)


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"user_weights": UserWeights, "knot_weights": KnotWeights, "band_weights": BandWeights}


def _divided(values: Array, knots: Floats) -> Floats:
    """(N, knots) shares from linear binning, with values past the ends moved to them. NaN adds nothing."""
    place = np.interp(np.nan_to_num(values.astype(np.float64)), knots, np.arange(len(knots)))
    below, shares = place.astype(np.intp), np.zeros((len(values), len(knots) + 1))
    shares[np.arange(len(values)), below] = 1 - (place - below)
    shares[np.arange(len(values)), below + 1] = place - below
    shares[np.isnan(values)] = 0
    return shares[:, :-1]


def _user_means(rows: Rows, values: Array) -> Floats:
    """For each row, the mean of its user's values."""
    if rows.starts is None:
        return values.astype(np.float64)
    sizes = np.diff(rows.starts)
    return np.repeat(np.add.reduceat(values.astype(np.float64), rows.starts[:-1]) / sizes, sizes)
