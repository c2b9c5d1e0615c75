"""Histograms on a logarithmic scale, for values whose size is not known even roughly."""

import attrs
import numpy as np

from hedgerow_core import Answer, Contribution, Floats, Layout, Rows
from hedgerow_plugins.statistics.counts import row_weights

_BOUND = float(np.hypot(1, 0.5))


@attrs.frozen(eq=False)
class Magnitudes:
    """Users in each bin of a value's size, negative values after positive ones, and where in the bin they lie.

    The value is the sum of a user's deviations from `centre`, over up to `row_cap` rows. Given a context `role`, it is
    that column instead, and each user is spread over their rows. Sizes up to the first of the `edges` are left out.
    """

    edges: Floats
    role: str | None = None
    centre: float = 0.0
    row_cap: float = 1.0

    def layout(self) -> Layout:
        return Layout(_BOUND, width=2, nodes=2 * (len(self.edges) - 1))

    def contribute(self, rows: Rows) -> Contribution:
        weights = row_weights(rows, self.row_cap)
        if self.role is not None:
            values = rows.context[self.role]
        else:
            values, weights = weights * (rows.target - self.centre), np.ones(len(rows))
            if rows.starts is not None:
                totals, values = np.add.reduceat(values, rows.starts[:-1]), np.zeros(len(rows))
                values[rows.starts[:-1]] = totals
        count, seen = len(self.edges) - 1, np.abs(values) > self.edges[0]
        places = np.interp(np.log2(np.where(seen, np.abs(values), 1)), np.log2(self.edges), np.arange(count + 1))
        bins = np.ceil(places) - 1
        lanes = np.stack([weights, weights * (places - bins - 0.5)], axis=1)
        return Contribution(lanes, np.where(seen, np.maximum(bins, 0) + count * (values < 0), -1))

    def read(self, answer: Answer) -> tuple[Floats, Floats]:
        """The typical size in each bin, and its count: (2, bins) each. A count near its noise gets the bin's middle."""
        counts, offsets = answer.total.reshape(2, -1, 2).transpose(2, 0, 1)
        offsets = np.clip(offsets * np.maximum(counts, 0) / (counts**2 + (3 * answer.sigma) ** 2 + 1e-12), -0.5, 0.5)
        return self.edges[:-1] * (self.edges[1:] / self.edges[:-1]) ** (0.5 + offsets), counts
