"""Walking and sweeping, beside a plain reading of the trees."""

import numpy as np
import pytest

from hedgerow_core import Tree
from hedgerow_plugins.trees.packed import Packed

VALUES = np.array([-np.inf, -1, 0, 0.5, 1, 2, 3, 7, np.inf, np.nan], np.float32)


def random_tree(rng, splits, subsets):
    """It grows at any leaf, so some rows end much deeper than others."""
    size = 2 * splits + 1
    feature, left, subset = np.full((3, size), -1, np.int32)
    for child in range(1, size, 2):
        node = rng.choice(np.flatnonzero(feature[:child] < 0))
        feature[node], left[node], subset[node] = rng.integers(3), child, rng.integers(-1, subsets)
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


@pytest.mark.parametrize("rows", [1, 600])
@pytest.mark.parametrize("subsets", [0, 2])
@pytest.mark.parametrize("splits", [0, 9, 400])
def test_each_row_gets_its_leaves(rows, subsets, splits):
    rng = np.random.default_rng(splits)
    trees, features = [random_tree(rng, splits, subsets) for _ in range(4)], rng.choice(VALUES, (rows, 3))
    expected = [sum(leaf(tree, row) for tree in trees) for row in features]
    assert np.array_equal(Packed(trees, 2).add(features, np.zeros((rows, 2))), expected)
