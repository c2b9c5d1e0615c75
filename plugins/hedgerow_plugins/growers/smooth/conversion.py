"""From a model to ordinary trees."""

from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from hedgerow_core import Bools, Column, Floats, Ints, Tree
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree
from hedgerow_plugins.growers.tree_builder import branch, single_leaf
from hedgerow_plugins.trees.grid import Grid


def to_trees(model: BinnedModel, columns: Sequence[Column], depth: int | None = None) -> Iterator[Tree]:
    """A lone leaf for the shift, a tree for each curve that is not flat, and one for each oblivious tree."""
    grid, categorical = model.grid, np.array([column.kind == "category" for column in columns])
    yield attrs.evolve(single_leaf(len(model.shift)), value=model.shift[None])
    yield from curve_trees(model.curves, grid, columns, depth)
    for oblivious in model.trees:
        yield expand(oblivious, grid, categorical)


def curve_trees(curves: Floats, grid: Grid, columns: Sequence[Column], depth: int | None = None) -> Iterator[Tree]:
    """Trees that add up to a table over the bins of all features. Each reads one feature."""
    categorical = np.array([column.kind == "category" for column in columns])
    for feature, curve in enumerate(grid.by_feature(curves)):
        for steps in _within_depth(curve, depth, categorical[feature]):
            yield _curve_tree(feature, steps, grid, categorical)


def _order(curve: Floats, categorical: bool) -> tuple[Ints, Ints]:
    """The bins in an order that puts equal values side by side, and the positions in it where the value changes."""
    order = np.lexsort(curve.T) if categorical else np.arange(len(curve))
    return order, np.flatnonzero(np.diff(curve[order], axis=0).any(axis=1)) + 1


def _within_depth(curve: Floats, depth: int | None, categorical: bool) -> Iterator[Floats]:
    """Curves that add up to this one, each with no more values than a tree of this depth has leaves."""
    order, changes = _order(curve, categorical)
    places, most = np.argsort(order), 2 ** (depth or 16) - 1
    if not len(changes) and curve.any():
        yield curve
    for first in range(0, len(changes), most):
        low, high = changes[first] - 1, changes[first : first + most][-1]
        yield curve[order[np.clip(places, low, high)]] - (curve[order[low]] if first else 0)


def _curve_tree(feature: int, curve: Floats, grid: Grid, categorical: Bools) -> Tree:
    """A balanced search among the curve's values."""
    order, changes = _order(curve, categorical[feature])
    starts = np.append(0, changes)
    run = np.searchsorted(changes, np.argsort(order), side="right")
    tree, runs = single_leaf(curve.shape[1]), np.array([[0, len(starts)]])
    while len(leaves := np.flatnonzero((tree.feature < 0) & (runs[:, 1] - runs[:, 0] > 1))):
        low, high = runs[leaves].T
        middle = (low + high) // 2
        splits = np.stack([np.full(len(leaves), feature), starts[middle] - 1], axis=1)
        goes_left = np.zeros((len(leaves), max(grid.cells)), np.bool_)
        goes_left[:, : len(run)] = run < middle[:, None]
        tree = branch(
            tree, leaves.astype(np.int32), splits * [1, not categorical[feature]], goes_left, grid, categorical
        )
        runs = np.vstack([runs, np.stack([low, middle, middle, high], axis=1).reshape(-1, 2)])
    return attrs.evolve(tree, value=curve[order[starts[runs[:, 0]]]] * (tree.feature < 0)[:, None])


def expand(oblivious: ObliviousTree, grid: Grid, categorical: Bools) -> Tree:
    """The ordinary tree that predicts the same."""
    tree, leaves = single_leaf(oblivious.values.shape[1]), np.zeros(1, np.int32)
    paths = np.zeros(1, np.int64)
    for feature, goes_right in zip(oblivious.features, oblivious.goes_right, strict=True):
        present, missing = goes_right[: grid.cells[feature] - 1], goes_right[grid.cells[feature] - 1]
        # A threshold cannot send every number right, so such a question changes sides.
        flipped = bool(present.all())
        paths = 2 * paths + flipped
        if (present == missing).all():
            continue
        last_left = 0 if categorical[feature] else np.count_nonzero(present == flipped) - 1
        splits = np.tile(np.array([feature, last_left]), (len(leaves), 1))
        goes_left = np.tile(goes_right == flipped, (len(leaves), 1))
        size, tree = len(tree.feature), branch(tree, leaves, splits, goes_left, grid, categorical)
        if categorical[feature]:  # the nodes of a layer share one subset
            tree.subset[leaves] = row = tree.subset[leaves[0]]
            tree = attrs.evolve(tree, subsets=tree.subsets[: row + 1].copy())
        leaves, paths = np.arange(size, len(tree.feature), dtype=np.int32), np.stack([paths, paths ^ 1], axis=1).ravel()
    value = np.zeros_like(tree.value)
    value[leaves] = oblivious.values[paths]
    return attrs.evolve(tree, value=value)
