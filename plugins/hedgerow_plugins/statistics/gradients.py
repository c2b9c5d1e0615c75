"""Sums of gradients."""

from typing import Any

import attrs
import numpy as np

from hedgerow_core import Array, Contribution, Forest, Indices, Layout, Loss, Rows, Tree
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import row_weights
from hedgerow_plugins.trees.grid import Grid


@attrs.frozen
class Gradients:
    """Each row's gradients under a forest, then its Hessians (ones if first-order), each in its own unit.

    With a `row_cap` the row's gradients are clipped to one unit, and its user weighs as much as that many rows.
    """

    forest: Forest
    loss: Loss
    gradient_unit: float
    hessian_unit: float
    second_order: bool = True
    row_cap: float | None = None

    def values(self, rows: Rows, outputs: range) -> Array:
        kept: Any = rows.cache.get(Gradients)
        if kept is None or kept[0] != self:
            kept = rows.cache[Gradients] = self, self._derivatives(rows), {}
        _, (gradients, hessians), by_outputs = kept
        if outputs not in by_outputs:
            part = slice(outputs.start, outputs.stop)
            by_outputs.clear()
            by_outputs[outputs] = np.concatenate([gradients.T[part], hessians.T[part]]).T
            by_outputs[outputs].flags.writeable = False
        values: Array = by_outputs[outputs]
        return values

    def _derivatives(self, rows: Rows) -> tuple[Array, Array]:
        gradients, hessians = self.loss.gradients(progress.margins(rows, self.forest), rows.target)
        gradients = gradients / self.gradient_unit
        hessians = (hessians if self.second_order else np.ones_like(hessians)) / self.hessian_unit
        if self.row_cap is not None:
            weights = row_weights(rows, self.row_cap)[:, None]
            gradients *= weights / np.maximum(np.linalg.norm(gradients, axis=1, keepdims=True), 1)
            hessians *= weights
        return gradients, hessians


@attrs.frozen(eq=False)
class GradientHistograms:
    """The gradients of a tree's outputs, summed in some of its leaves: by bin if there is a grid."""

    gradients: Gradients
    tree: Tree
    leaves: Indices
    bound: float
    grid: Grid | None = None

    def layout(self) -> Layout:
        cells = self.grid.cells if self.grid else ()
        return Layout(self.bound, 2 * self.tree.value.shape[1], max(len(self.leaves), 1), cells)

    def contribute(self, rows: Rows) -> Contribution:
        slots = np.full(len(self.tree.feature), -1, np.int32)
        slots[self.leaves] = np.arange(len(self.leaves))
        values = self.gradients.values(rows, range(self.tree.output, self.tree.output + self.tree.value.shape[1]))
        return Contribution(
            values, slots[progress.leaves(rows, self.tree)], progress.bins(rows, self.grid) if self.grid else None
        )
