"""What a block of rows keeps between releases, so that each release pays only for what is new."""

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, Array, Floats, Forest, HedgerowError, Indices, Rows, Tree
from hedgerow_plugins.kernels.binning import transpose
from hedgerow_plugins.kernels.sweeping import MOST_LEAVES, add_by_number, sweep, sweep_to_places
from hedgerow_plugins.kernels.vectors import BINS
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.packed import Packed
from hedgerow_plugins.trees.sweep import Planner


class _Descent:
    """How far the rows have come down the tree that is growing."""

    def __init__(self, rows: Rows, grid: Grid) -> None:
        bins = columns(rows, grid)
        self._bins = bins if len(rows) >= BINS else np.pad(bins, ((0, 0), (0, BINS - len(rows))))
        self.planner, self.numbers, self._done = Planner(grid), np.zeros(self._bins.shape[1], np.uint8), 0

    def onward(self, tree: Tree) -> tuple[tuple[Array, Indices, int, int, Array], Indices]:
        """What the caller must now `sweep`, and the node of each number. No nodes if the tree cannot be swept."""
        try:
            count, leaves, kept = self.planner.plan(tree)
        except IndexError:
            self._done = len(self.planner.moves) + 1
            raise HedgerowError("a tree is damaged: it points to a node, subset or feature that there is not") from None
        first, self._done = self._done, count
        if kept < first:
            first = 0
            self.numbers.fill(0)
        return (self._bins, self.planner.moves, first, count, self.numbers), self.planner.nodes[:leaves]


def margins(rows: Rows, forest: Forest) -> Floats:
    """The rows' (N, K) margins, with their `offsets`. Valid until the next call, and not to be changed."""
    current: Floats
    done, current = rows.cache.get(margins, (None, None))
    if done is None or done.base.tobytes() != forest.base.tobytes() or forest.trees[: len(done.trees)] != done.trees:
        done, current = Forest(forest.base), np.empty((len(rows), len(forest.base)), order="F")
        current[:] = forest.base + offsets(rows)
    rows.cache.pop(margins, None)
    fresh = list(forest.trees[len(done.trees) :])
    # The trees that grew here last are all but walked already.
    while fresh and len(fresh) <= len(forest.base) and (descent := rows.cache.get((_Descent, fresh[0].output))):
        moves, nodes = descent.onward(fresh[0])
        if not len(nodes):
            break
        sweep(*moves)
        tree = fresh.pop(0)
        for k in range(tree.value.shape[1]):
            add_by_number(descent.numbers, tree.value[:, k].take(nodes), current[:, tree.output + k])
    if fresh:
        packed = Packed(fresh, len(forest.base))
        for part, features in rows.feature_parts():
            packed.add(features, current[part])
    rows.cache[margins] = forest, current
    return current


def offsets(rows: Rows) -> Floats:
    """What exposure adds to the rows' margins: (N, 1), or a lone zero."""
    return np.log(np.maximum(rows.context[EXPOSURE], 1e-30))[:, None] if EXPOSURE in rows.context else np.zeros(1)


def bins(rows: Rows, grid: Grid) -> Array:
    """The rows' (N, F) bins."""
    kept: Array
    key, kept = rows.cache.get(bins, (None, None))
    if key != grid.key:
        del kept
        rows.cache.pop(bins, None)
        kept = rows.map_features(grid.bins_by_row)
        kept.flags.writeable = False
        rows.cache[bins] = grid.key, kept
    return kept


def places(rows: Rows, tree: Tree, grid: Grid | None, leaves: Indices) -> Indices:
    """The place of each row's leaf among these, or -1. It is faster given the grid of the tree's questions."""
    if len(tree.feature) == 1 == len(leaves):
        return np.zeros(len(rows), np.int32)
    if grid is not None and len(tree.feature) <= 2 * MOST_LEAVES:
        descent = rows.cache.get((_Descent, tree.output))
        if descent is None or descent.planner.grid.key != grid.key:
            descent = rows.cache[_Descent, tree.output] = _Descent(rows, grid)
        (held, moves, first, last, numbers), nodes = descent.onward(tree)
        if len(nodes):
            found = np.empty(len(rows), np.int32)
            sweep_to_places(held, moves, first, last, numbers, nodes, leaves, found)
            return found
    labels = np.full(len(tree.feature), -1)
    labels[leaves] = np.arange(len(leaves))
    labelled = Packed([attrs.evolve(tree, value=labels[:, None].astype(np.float64), output=0)], 1)
    return rows.map_features(
        lambda features: labelled.add(features, np.zeros((len(features), 1)))[:, 0].astype(np.int32)
    )


def columns(rows: Rows, grid: Grid) -> Array:
    """The rows' (F, N) bins."""
    kept: Array
    key, kept = rows.cache.get(columns, (None, None))
    if key != grid.key:
        rows.cache[columns] = grid.key, (kept := transpose(bins(rows, grid)))
    return kept
