"""A tree that grows a layer at a time."""

import numpy as np

from hedgerow_core import Array, Bools, Indices, Ints, Tree
from hedgerow_plugins.trees.grid import Grid


def seedling(width: int, output: int = 0) -> Tree:
    """A lone leaf."""
    none = np.full(1, -1, np.int32)
    return Tree(none, np.zeros(1, np.float32), none, np.zeros(1, np.bool_), np.zeros((1, width)), none, output=output)


def branch(tree: Tree, leaves: Indices, splits: Ints, goes_left: Bools, grid: Grid, categorical: Bools) -> Tree:
    """Give each of these leaves two children, which come last in the new tree."""
    size, added = len(tree.feature), 2 * len(leaves)
    features, last_left = splits.T
    missing = np.diff(grid.starts)[features] + 1

    def longer(column: Array, fill: float, entries: Array) -> Array:
        column = np.concatenate([column, np.full(added, fill, column.dtype)])
        column[leaves] = entries
        return column

    # Past the last edge only missing values are split off.
    edges = np.append(grid.edges, np.float32(0))[grid.starts[features] + last_left]
    by_subset = categorical[features]
    subsets = tree.subsets
    if by_subset.any():
        categories = int(np.diff(grid.starts)[categorical].max()) + 1
        members = (goes_left[:, :categories] & (np.arange(categories) < missing[:, None]))[by_subset]
        subsets = np.concatenate([subsets.reshape(-1, categories), members])
    return Tree(
        longer(tree.feature, -1, features),
        longer(tree.threshold, 0, np.where(last_left == missing - 1, np.inf, edges)),
        longer(tree.left, -1, np.arange(size, size + added, 2)),
        longer(tree.missing_left, 0, goes_left[np.arange(len(leaves)), missing]),
        np.zeros((size + added, tree.value.shape[1])),
        longer(tree.subset, -1, np.where(by_subset, len(tree.subsets) + np.cumsum(by_subset) - 1, -1)),
        subsets,
        tree.output,
    )
