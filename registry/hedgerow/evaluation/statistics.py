"""What a private evaluation asks about a model's promises. A user adds at most 1 to each table."""

from typing import Literal

import attrs
import numpy as np

from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow.evaluation.subgroups import Subgroups
from hedgerow_core import Array, Contribution, Floats, Layout, Plugins, Rows, Statistic, hookimpl


@attrs.frozen(eq=False)
class PromiseCounts:
    """Each user's weight, divided between the two `knots` around a row's `quantity`, so that the mean is kept.

    If a class is set `apart`, its rows have the second of two nodes.
    """

    model: ModelParts
    quantity: Literal["users", "coverage", "size", "risk", "flagged"]
    knots: Floats
    apart: int | None = None

    def layout(self) -> Layout:
        return Layout(1.0, width=len(self.knots), nodes=1 if self.apart is None else 2)

    def contribute(self, rows: Rows) -> Contribution:
        place = np.interp(np.nan_to_num(self._values(rows)), self.knots, np.arange(len(self.knots)))
        shares = np.maximum(1 - np.abs(place[:, None] - np.arange(len(self.knots))), 0)
        node = None if self.apart is None else (rows.target == self.apart).astype(np.int32)
        weights = 1 / rows.user_sizes()
        if (
            self.quantity == "coverage"
            and self.model.calibration
            and (weigh := self.model.calibration.scorer.traits.weights)
        ):
            weights = weights * weigh(rows.target)
        return Contribution(shares * weights[:, None], node)

    def _values(self, rows: Rows) -> Array:
        if self.quantity == "users":
            return np.zeros(len(rows))
        if rows.cache.get(__name__, (None,))[0] is not self.model:  # The model predicts once for all the tables.
            rows.cache[__name__] = self.model, Outcomes.of(self.model, attrs.evolve(rows))
        outcomes, calibration = rows.cache[__name__][1], self.model.calibration
        if self.quantity == "flagged" or calibration is None:
            return np.asarray(outcomes.flagged, np.float64)
        seen, covered = outcomes.coverage, outcomes.coverage.covered
        if calibration.promise.cover == "user" and rows.starts is not None:
            covered = np.repeat(np.logical_and.reduceat(covered, rows.starts[:-1]), np.diff(rows.starts))
        return np.asarray({"coverage": covered, "size": seen.sizes, "risk": seen.losses}[self.quantity], np.float64)


@attrs.frozen(eq=False)
class SubgroupSums:
    """A `statistic` with its nodes repeated for each subgroup. A user adds no more to all of them than to one."""

    statistic: Statistic
    subgroups: Subgroups

    def layout(self) -> Layout:
        layout = self.statistic.layout()
        return attrs.evolve(layout, nodes=layout.nodes * self.subgroups.partition.count)

    def contribute(self, rows: Rows) -> Contribution:
        added, nodes = self.statistic.contribute(rows), self.statistic.layout().nodes
        node = np.zeros(len(rows), np.int32) if added.node is None else added.node
        node = np.where((node < 0) | (node >= nodes), -1, self.subgroups.groups(rows) * nodes + node)
        return attrs.evolve(added, node=node.astype(np.int32))


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"promise_counts": PromiseCounts, "subgroup_sums": SubgroupSums}
