"""How well a forest fits."""

import attrs
import numpy as np

from hedgerow_core import Contribution, Forest, Layout, Loss, Rows
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import row_weights


@attrs.frozen
class Fit:
    """Each user's weight in two parts: their mean error, and the rest.

    The error is a wrong class or, with a `reach`, the absolute residual as a part of it.
    """

    forest: Forest
    loss: Loss
    reach: float | None = None

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=2)

    def contribute(self, rows: Rows) -> Contribution:
        predictions = self.loss.link(progress.margins(rows, self.forest))
        if self.reach is None:
            error = predictions.argmax(axis=1) != rows.target
        else:
            error = np.minimum(np.abs(predictions[:, 0] - rows.target) / self.reach, 1)
        return Contribution(np.stack([error, 1.0 - error], axis=1) * row_weights(rows, 1)[:, None])
