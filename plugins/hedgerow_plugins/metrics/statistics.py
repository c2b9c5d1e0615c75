"""What a private evaluation asks of the rows. A user adds at most 1 to each table, spread over their rows."""

import attrs
import numpy as np

from hedgerow_core import SAMPLE_WEIGHT, Array, Column, Contribution, Floats, Layout, Predictor, Rows
from hedgerow_core.learning import predict_rows
from hedgerow_plugins.metrics.classes import ClassMetrics
from hedgerow_plugins.metrics.numbers import NumberMetrics


@attrs.frozen(eq=False)
class Measured:
    """A model, and how the rows that it is measured on are read.

    A user's weight is the mean of their sample weights, over `weight_cap` and up to 1; without a cap it is 1.
    """

    target: Column
    predictor: Predictor
    weight_cap: float | None = None
    positive: int | None = None

    @property
    def metrics(self) -> ClassMetrics | NumberMetrics:
        """Both have `values` for each row, a `survey` and then `bands` to ask for, and an `estimate` from those."""
        if self.target.categories is None:
            return NumberMetrics(self.target, self.predictor)
        return ClassMetrics(self.target.categories, self.positive)

    def values(self, rows: Rows) -> dict[str, Array]:
        """All that the statistics read of each row, by name. The model predicts only once for all of them."""
        if rows.cache.get(__name__, (None,))[0] is not self.predictor:
            rows.cache[__name__] = (
                self.predictor,
                predict_rows(self.predictor, rows.features, rows.context, self.target),
            )
        return self.metrics.values(rows.cache[__name__][1], rows.target, self.positive)

    def spread(self, rows: Rows, values: Array, node: Array | None = None) -> Contribution:
        """The contribution of rows whose `values` each sum to 1."""
        weights = 1 / rows.user_sizes()
        if self.weight_cap is not None:
            given = rows.context[SAMPLE_WEIGHT]
            weights = weights * given / np.maximum(_user_means(rows, given), self.weight_cap)
        return Contribution(values * weights[:, None], None if node is None else node.astype(np.int32))


@attrs.frozen(eq=False)
class UserWeights:
    """The users in each cell that the `edges` cut, by their mean sample weight.

    With several `strata`, each class of the target has cells of its own.
    """

    edges: Floats
    strata: int = 1

    def layout(self) -> Layout:
        return Layout(1.0, nodes=self.strata * (len(self.edges) + 1))

    def contribute(self, rows: Rows) -> Contribution:
        node = np.searchsorted(self.edges, _user_means(rows, rows.context[SAMPLE_WEIGHT]))
        if self.strata > 1:
            node = np.nan_to_num(node + rows.target * (len(self.edges) + 1), nan=-1)
        return Contribution(1 / rows.user_sizes()[:, None], node.astype(np.int32))


@attrs.frozen(eq=False)
class KnotWeights:
    """Each row's weight, divided between the two `knots` around its `quantity`, so that the mean is kept."""

    source: Measured
    quantity: str
    knots: Floats

    def layout(self) -> Layout:
        return Layout(1.0, width=len(self.knots))

    def contribute(self, rows: Rows) -> Contribution:
        return self.source.spread(rows, _divided(self.source.values(rows)[self.quantity], self.knots))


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
