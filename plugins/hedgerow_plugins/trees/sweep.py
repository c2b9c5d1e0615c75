"""A forest laid out for large batches."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints, Singles, Tree
from hedgerow_plugins.kernels.sweeping import MOST_LEAVES, plan_moves, sweep_forest
from hedgerow_plugins.kernels.vectors import BINS
from hedgerow_plugins.trees.grid import Grid

_MOST_MOVES = 2000  # For a tree that needs more, walking each row down is faster.


class Planner:
    """Room for one tree's moves over a grid that keeps categories apart, and for the node of each number."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.moves, self.nodes = grid, np.zeros((_MOST_MOVES, 5), np.int32), np.zeros(MOST_LEAVES, np.int32)

    def plan(self, tree: Tree) -> tuple[int, int, int]:
        """How many moves and numbers there are, and how many first moves stayed. All 0 if it cannot be swept."""
        return plan_moves(
            tree.feature,
            tree.threshold,
            tree.left,
            tree.missing_left,
            tree.subset,
            tree.subsets,
            self.grid.edges,
            self.grid.starts,
            self.moves,
            self.nodes,
        )


@attrs.frozen(eq=False)
class Sweep:
    """Rows are binned by the forest's own thresholds, and each tree moves whole columns of bins at a time."""

    grid: Grid
    trees: Ints
    moves: Indices
    values: Floats

    @classmethod
    def of(cls, trees: Sequence[Tree], features: int) -> Self | None:
        """None if walking would be faster."""
        planner, table, moves, values = Planner(_grid(trees, features)), [], [], []
        if max(planner.grid.cells) > 2**16:
            return None
        first_move = first_value = 0
        for tree in trees:
            count, leaves, _ = planner.plan(tree)
            if not leaves:
                return None
            table.append((first_move, first_move + count, first_value, leaves, tree.output, tree.value.shape[1]))
            moves.append(planner.moves[:count].copy())
            values.append(tree.value[planner.nodes[:leaves]].T.ravel())
            first_move, first_value = first_move + count, first_value + len(values[-1])
        return cls(planner.grid, np.array(table), np.concatenate(moves), np.concatenate(values, dtype=np.float64))

    def add(self, features: Singles, margins: Floats) -> None:
        grid = self.grid
        bins: Array = np.zeros((len(grid.cells), BINS), grid.dtype)
        sweep_forest(features, grid.edges, grid.starts, bins, self.trees, self.moves, self.values, margins)


def _grid(trees: Sequence[Tree], features: int) -> Grid:
    feature = np.concatenate([tree.feature for tree in trees])
    threshold = np.concatenate([tree.threshold for tree in trees])
    categories = np.concatenate([(tree.subset >= 0) * (tree.subsets.shape[1] + 1) for tree in trees])
    order = np.argsort(feature, kind="stable")
    edges = []
    for nodes in np.split(order, np.searchsorted(feature[order], np.arange(features)))[1:]:
        below_codes = np.nextafter(np.arange(categories[nodes].max(initial=0), dtype=np.float32), -np.inf)
        edges.append(np.union1d(threshold[nodes][categories[nodes] == 0], below_codes))
    return Grid.of(edges)
