"""What a private evaluation asks about a model's promises. A user adds at most 1 to each table."""

from typing import Literal

import attrs
import numpy as np

from hedgerow.evaluation.outcomes import ModelParts, Outcomes
from hedgerow_core import Array, Contribution, Floats, Layout, Plugins, Rows, hookimpl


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
        return Contribution(shares / rows.user_sizes()[:, None], node)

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


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"promise_counts": PromiseCounts}
