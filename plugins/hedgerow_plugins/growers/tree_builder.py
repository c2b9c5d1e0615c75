"""A tree that grows a layer at a time."""

import numpy as np

from hedgerow_core import Answer, Array, Bools, Floats, Indices, Ints, Tree
from hedgerow_plugins.kernels.branching import add_branches
from hedgerow_plugins.trees.grid import Grid


def single_leaf(width: int, output: int = 0) -> Tree:
    """A lone leaf."""
    none = np.full(1, -1, np.int32)
    return Tree(none, np.zeros(1, np.float32), none, np.zeros(1, np.bool_), np.zeros((1, width)), none, output=output)


def branch(tree: Tree, leaves: Indices, splits: Ints, goes_left: Bools, grid: Grid, categorical: Bools) -> Tree:
    """Give two children, which come last in the new tree, to each of these leaves that has a feature in `splits`."""
    feature, threshold, left, missing_left, subset, subsets = add_branches(
        tree.feature,
        tree.threshold,
        tree.left,
        tree.missing_left,
        tree.subset,
        tree.subsets,
        leaves,
        splits,
        goes_left,
        grid.edges,
        grid.starts,
        categorical,
    )
    value = np.zeros((len(feature), tree.value.shape[1]))
    return Tree(feature, threshold, left, missing_left, value, subset, subsets, tree.output)


def leaf_weights(sums: Array, answer: Answer) -> Floats:
    """How much each leaf's value matters, from its gradients and Hessians in the steps of an answer."""
    return np.asarray(np.maximum(sums[:, sums.shape[1] // 2 :].sum(axis=1), 0) + answer.sigma / answer.unit + 1)
