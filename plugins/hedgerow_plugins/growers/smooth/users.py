"""What it changes that users have several rows."""

import attrs
import numpy as np

from hedgerow_core import Boosting, Contribution, Forest, Layout, Loss, Purpose, Rows
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import row_weights

_PART = 0.015  # of the budget


@attrs.frozen(eq=False)
class Users:
    size: float = 1.0  # a typical user's gradients add up to those of this many rows that agree


def measure_users(boosting: Boosting) -> Users:
    if boosting.schema.user is None:
        return Users()
    summary, share = boosting.summary, boosting.share * _PART
    agreement = Agreement(
        boosting.start, boosting.loss, boosting.loss.scales(summary)[0] * summary.tail, summary.row_cap
    )
    lengths = boosting.population.ask(agreement, share, "rows per user", Purpose.USERS)
    together, single = np.maximum(lengths.total.ravel(), max(lengths.sigma, 1e-9))
    size = np.clip(summary.row_cap * together / single, np.sqrt(summary.row_cap) * 0.7, summary.row_cap)
    return Users(float(max(size, 1)))


@attrs.frozen
class Agreement:
    """The length of a user's gradients added up, over `row_cap`, and the mean of their lengths. Both are in `unit`s."""

    forest: Forest
    loss: Loss
    unit: float
    row_cap: float

    def layout(self) -> Layout:
        return Layout(1.0, width=2)

    def contribute(self, rows: Rows) -> Contribution:
        gradients = self.loss.gradients(progress.margins(rows, self.forest), rows.target)[0] / self.unit
        starts = np.arange(len(rows) + 1) if rows.starts is None else rows.starts
        totals = np.add.reduceat(gradients * row_weights(rows, self.row_cap)[:, None], starts[:-1])
        together = np.repeat(np.linalg.norm(totals, axis=1) / self.row_cap, np.diff(starts))
        lengths = np.stack([together, np.linalg.norm(gradients, axis=1)], axis=1)
        return Contribution(lengths * row_weights(rows, 1)[:, None])
