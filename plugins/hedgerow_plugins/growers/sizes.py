"""Counting rows when users have several."""

import attrs
import numpy as np

from hedgerow_core import Answer, Contribution, Floats, Layout, Rows
from hedgerow_plugins.statistics.counts import SIZES, row_weights


@attrs.frozen
class RowCount:
    """How many rows there are, counting up to `row_cap` of each user."""

    row_cap: float

    def layout(self) -> Layout:
        return Layout(self.row_cap, resolution=2**24)

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(row_weights(rows, self.row_cap)[:, None])


def sure_sizes(answer: Answer) -> Floats:
    """The counts of `UserSizes` that stand out from the noise. A false one costs more the larger its size is."""
    counts = answer.total.ravel()
    return np.where(counts > answer.sigma * np.sqrt(2 * np.log(20 * SIZES)), counts, 0.0)
