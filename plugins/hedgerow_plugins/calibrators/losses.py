"""A set loss as weights on a row's scores: each label's is what the loss falls by when it is included."""

import attrs
import numpy as np

from hedgerow_core import Bools, Contribution, Floats, Label, Layout, Rows, SetLoss, traits
from hedgerow_plugins.calibrators.running import code
from hedgerow_plugins.calibrators.source import Source

_RESOLUTION = 2**26  # so fine that rounding the coded counts is far within the margin's slack


@attrs.frozen(eq=False)
class LossSteps:
    """Each row's scores, then their weights. The loss at a threshold is the weight above it.

    Two more scores make a user's weights sum to 1: -inf has what is never lost, and +inf what always is.
    """

    source: Source
    loss: SetLoss
    classes: tuple[Label, ...]

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=2 * (max(len(self.classes), 2) + 2), exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(np.hstack(self.steps(rows)))

    def steps(self, rows: Rows) -> tuple[Floats, Floats]:
        cases, target = self.source.labelled(rows)
        scores = self.source.scorer.all_scores(cases)
        truth = rows.context["labels"] > 0 if "labels" in rows.context else target[:, None] == range(scores.shape[1])
        always: Floats
        if costs := traits.Loss.of(self.loss).costs:
            weights, always = np.maximum(costs(truth, self.classes), 0.0), np.zeros(len(rows))
        else:
            weights, always = self._falls(scores, truth)
        unlisted = np.isnan(target)
        weights[unlisted], always[unlisted] = 0.0, 1.0
        never = np.maximum(1 - always - weights.sum(axis=1), 0.0)
        ends = np.full(len(rows), np.inf)
        weights = np.column_stack([never, weights, always])
        weights /= (weights.sum(axis=1) * rows.user_sizes())[:, None]
        return np.column_stack([-ends, scores, ends]), weights

    def _falls(self, scores: Floats, truth: Bools) -> tuple[Floats, Floats]:
        """Try each of a row's nested sets. A loss that rises somewhere counts as its highest in any larger set."""
        ranks = scores.argsort(axis=1).argsort(axis=1)
        losses = [self.loss.loss(ranks < size, truth, self.classes) for size in range(scores.shape[1], -1, -1)]
        falling = np.maximum.accumulate(np.clip(np.nan_to_num(losses, nan=1.0), 0.0, 1.0))[::-1].T
        return np.take_along_axis(-np.diff(falling), ranks, axis=1), falling[:, -1].copy()


@attrs.frozen(eq=False)
class LossCounts:
    """The weight in the cells that increasing `edges` cut, from the highest down, coded for running sums.

    A row reaches several cells, so it is coded here. A mean of the code's columns is no longer than 1.
    """

    steps: LossSteps
    edges: Floats

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=len(self.edges) + 1, resolution=_RESOLUTION)

    def contribute(self, rows: Rows) -> Contribution:
        from scipy.sparse import csr_array

        scores, weights = self.steps.steps(rows)
        row, label = weights.nonzero()
        cell, cells = len(self.edges) - np.searchsorted(self.edges, scores[row, label]), len(self.edges) + 1
        counts = csr_array((weights[row, label], (row, cell)), shape=(len(rows), cells))
        return Contribution(counts @ (code(cells).T / Layout.CODE_STEPS))
