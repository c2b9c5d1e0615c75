"""A forest laid out for large batches."""

from collections.abc import Sequence
from typing import Self

import attrs
import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints, Singles, Tree
from hedgerow_plugins.kernels.sweeping import plan_moves, sweep_forest
from hedgerow_plugins.trees.grid import Grid

_MOVES_PER_TREE = 1000  # past this, walking each row down is faster
_BLOCK = 2048
_VECTOR = 128  # whole vectors of rows are swept faster than fewer rows one by one


def moves_of(tree: Tree, grid: Grid) -> tuple[Indices, Indices]:
    """The tree's moves over a grid that keeps categories apart, and each number's node; no nodes if it cannot be."""
    return plan_moves(
        tree.feature, tree.threshold, tree.left, tree.missing_left, tree.subset, tree.subsets, grid.edges, grid.starts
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
        grid = _grid(trees, features)
        plans = [moves_of(tree, grid) for tree in trees]
        moves, leaves = np.array([(len(moves), len(nodes)) for moves, nodes in plans]).T
        if not leaves.all() or moves.mean() > _MOVES_PER_TREE or max(grid.cells) > 2**16:
            return None
        output, width = np.array([(tree.output, tree.value.shape[1]) for tree in trees]).T
        ends, sizes = np.cumsum(moves), leaves * width
        table = np.stack([ends - moves, ends, np.cumsum(sizes) - sizes, leaves, output, width], axis=1)
        values = [tree.value[nodes].T.ravel() for tree, (_, nodes) in zip(trees, plans, strict=True)]
        return cls(grid, table, np.concatenate([moves for moves, _ in plans]), np.concatenate(values, dtype=np.float64))

    def add(self, features: Singles, margins: Floats) -> None:
        grid = self.grid
        bins: Array = np.zeros((len(grid.cells), min(_BLOCK, -(-len(features) // _VECTOR) * _VECTOR)), grid.dtype)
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
