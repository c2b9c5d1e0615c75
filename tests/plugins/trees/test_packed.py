"""Walking and sweeping, beside a plain reading of the trees."""

import attrs
import numpy as np
import pytest

from hedgerow_core import Rows, Tree
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.packed import Packed

VALUES = np.array([-np.inf, -1, -1e-45, -0.0, 0, 1e-45, 0.5, 1, 2, 3, 7, np.inf, np.nan], np.float32)


def random_tree(rng, splits, subsets, features=3):
    """It grows at any leaf, so some rows end much deeper than others."""
    size = 2 * splits + 1
    feature, left, subset = np.full((3, size), -1, np.int32)
    for child in range(1, size, 2):
        node = rng.choice(np.flatnonzero(feature[:child] < 0))
        feature[node], left[node], subset[node] = rng.integers(features), child, rng.integers(-1, subsets)
    threshold, members = rng.choice(VALUES[:-1], size), rng.random((subsets, 4 * bool(subsets))) < 0.5
    return Tree(feature, threshold, left, rng.random(size) < 0.5, rng.normal(size=(size, 2)), subset, members)


def leaf(tree, row):
    node = 0
    while tree.feature[node] >= 0:
        value = row[tree.feature[node]]
        if np.isnan(value):
            goes_left = tree.missing_left[node]
        elif tree.subset[node] >= 0:
            goes_left = 0 <= value < 4 and tree.subsets[tree.subset[node], int(value)]
        else:
            goes_left = value <= tree.threshold[node]
        node = tree.left[node] + (not goes_left)
    return tree.value[node]


@pytest.mark.parametrize(("rows", "columns"), [(1, 3), (17, 40), (600, 3), (385, 17)])
@pytest.mark.parametrize("subsets", [0, 2])
@pytest.mark.parametrize("splits", [0, 9, 255, 400])
def test_each_row_gets_its_leaves(rows, columns, subsets, splits):
    rng = np.random.default_rng(splits)
    trees = [random_tree(rng, splits, subsets, columns) for _ in range(4)]
    features = rng.choice(VALUES, (rows, columns))
    expected = [sum(leaf(tree, row) for tree in trees) for row in features]
    assert np.array_equal(Packed(trees, 2).add(features, np.zeros((rows, 2))), expected)


@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (16, 16), (17, 15), (129, 33), (300, 2)])
@pytest.mark.parametrize("edges", [0, 7, 64, 254, 700])
def test_bins_count_the_edges_below_each_value(shape, edges):
    rng = np.random.default_rng(edges)
    grid = Grid.of([np.sort(rng.choice(1000, edges, replace=False)) for _ in range(shape[1])])
    values = rng.choice(np.append(VALUES, range(1000)), shape).astype(np.float32)
    expected = [np.where(np.isnan(x), edges + 1, grid[j].searchsorted(x)) for j, x in enumerate(values.T)]
    assert np.array_equal(grid.bins(values), expected)


@pytest.mark.parametrize("rows", [5, 256, 700])
def test_rows_follow_a_tree_as_it_grows_and_start_again_for_another(rows):
    rng = np.random.default_rng(rows)
    block = Rows(rng.choice(VALUES, (rows, 3)), np.zeros(rows), np.arange(rows, dtype=np.uint64))
    grid = Grid.of([np.unique(VALUES[:-2])] * 3)
    for whole in (random_tree(rng, 300, 0), random_tree(rng, 40, 0)):
        for size in (1, 3, 5, 21, 11, 81, len(whole.feature)):
            feature = np.where(whole.left < size, whole.feature, -1)
            tree = attrs.evolve(whole, feature=feature, value=np.arange(len(feature))[:, None] * 1.0)
            tree = Tree(*(column[:size] for column in attrs.astuple(tree, recurse=False)[:6]))
            asked = rng.permutation(np.flatnonzero(tree.feature < 0))[::2].tolist()
            ends = [leaf(tree, row)[0] for row in block.features]
            expected = [asked.index(end) if end in asked else -1 for end in ends]
            assert progress.places(block, tree, grid, np.array(asked, np.int32)).tolist() == expected
