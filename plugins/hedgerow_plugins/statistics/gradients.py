"""Sums of gradients."""

import functools

import attrs
import numpy as np

from hedgerow_core import Array, Contribution, Forest, Indices, Layout, Loss, Rows, Tree
from hedgerow_plugins.clipping.bounds import row_lengths
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import weigh
from hedgerow_plugins.trees.grid import Grid

_layout = functools.lru_cache(256)(Layout)  # layers ask for the same few, and each keeps what follows from it


@attrs.frozen
class Gradients:
    """Each row's gradients under a forest, then its Hessians (ones if first-order), each in its own unit.

    With a `row_cap` the row's gradients are clipped to one unit, and its user weighs as much as that many rows.
    No Newton step that is made from their sums is longer than `longest_step`.
    """

    forest: Forest
    loss: Loss
    gradient_unit: float
    hessian_unit: float
    second_order: bool = True
    row_cap: float | None = None
    longest_step: float = 32.0

    def values(self, rows: Rows, outputs: slice) -> Array:
        """(N, 2 x outputs), read-only, and the same array for as long as the same is asked."""
        values: Array
        asked, derivatives, held, values = rows.cache.pop(Gradients, (None,) * 4)
        if asked is not self and asked != self:
            del derivatives
            derivatives, held = self.loss.gradients(progress.margins(rows, self.forest), rows.target), None
        if held != outputs:
            values = self._scaled(rows, derivatives[0].T[outputs], derivatives[1].T[outputs]).T
            values.flags.writeable = False
        rows.cache[Gradients] = self, derivatives, outputs, values
        return values

    def _scaled(self, rows: Rows, gradients: Array, hessians: Array) -> Array:
        lanes = np.empty((2, *gradients.shape), np.float32)
        np.multiply(gradients, 1 / self.gradient_unit, out=lanes[0])
        np.multiply(hessians if self.second_order else 1.0, 1 / self.hessian_unit, out=lanes[1])
        if self.row_cap is not None:
            lanes[0] /= np.maximum(row_lengths(lanes[0].astype(np.float64)), 1)
            # The gate would shorten a row with a large Hessian as a whole, and so would weigh it less.
            lanes[1] /= np.maximum(row_lengths(lanes[1].astype(np.float64)), 1)
        weighed = weigh(lanes.reshape(-1, len(rows)).T, rows, self.row_cap or np.inf).T
        return weighed.astype(np.float32, copy=False)


@attrs.frozen(eq=False)
class GradientHistograms:
    """The gradients of a tree's outputs, summed in some of its leaves, and there `by_bin` of the grid, if any."""

    gradients: Gradients
    tree: Tree
    leaves: Indices
    bound: float
    grid: Grid | None = None
    by_bin: bool = True

    def layout(self) -> Layout:
        cells = self.grid.cells if self.grid and self.by_bin else ()
        return _layout(float(self.bound), 2 * self.tree.value.shape[1], max(len(self.leaves), 1), cells)

    def contribute(self, rows: Rows) -> Contribution:
        tree = self.tree
        values = self.gradients.values(rows, slice(tree.output, tree.output + tree.value.shape[1]))
        cells = progress.bins(rows, self.grid) if self.grid and self.by_bin else None
        return Contribution(values, progress.places(rows, tree, self.grid, np.asarray(self.leaves, np.int32)), cells)
