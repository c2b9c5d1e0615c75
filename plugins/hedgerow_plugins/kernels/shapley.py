"""Exact Shapley values of trees, in time that is linear in their nodes.

For one row, let s be 1 if a feature meets all of a path's conditions on it, and let p be the chance that a random
value does. A leaf of value v then gives feature j the integral over t in (0, 1) of

    v (s_j - p_j) * product over the path's other features of (p + t (s - p))     (Owen 1972).

That is a polynomial, so Gauss-Legendre quadrature is exact (Wettenstein, Mitchell and Yu 2026). As in Linear TreeShap
(Yu et al. 2022), the products are built on the way down a tree, and summed on the way up.
A row of `roots` is as in `traversal.add_leaves`, and each tree's nodes stop at its entry of `ends`.
"""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Indices, Ints, Singles
from hedgerow_plugins.kernels.arrays import zeros
from hedgerow_plugins.kernels.jit import inner, kernel


@kernel
def trace_paths(
    roots: Ints, ends: Ints, feature: Indices, left: Indices, share: Floats
) -> tuple[Ints, Floats, Floats, Ints]:
    """Follow the paths of each tree, given the `share` of random rows that each branch sends left.

    Returns:
        For each branch, the node below the last branch before it on the same feature, or else the root. For each
        node, p of the feature that led to it, and the chance of reaching it. For each tree, its widest path's features.
    """
    nodes = len(feature)
    earlier, parent, distinct = zeros(nodes, np.int64), np.full(nodes, -1), zeros(nodes, np.int64)
    chance, reach, widest = np.ones(nodes), zeros(nodes), zeros(len(roots), np.int64)
    for tree in range(len(roots)):
        root = roots[tree, 0]
        reach[root] = 1.0
        for node in range(root, ends[tree]):
            if feature[node] < 0:
                continue
            above = node
            while parent[above] >= 0 and feature[parent[above]] != feature[node]:
                above = parent[above]
            earlier[node] = above - root
            for side in range(2):
                child, part = root + left[node] + side, 1 - share[node] if side else share[node]
                parent[child], distinct[child] = node, distinct[node] + (parent[above] < 0)
                chance[child], reach[child] = chance[above] * part, reach[node] * part
                widest[tree] = max(widest[tree], distinct[child])
    return earlier, chance, reach, widest


@kernel
def add_shapley_values(
    columns: Singles,
    roots: Ints,
    ends: Ints,
    feature: Indices,
    threshold: Singles,
    left: Indices,
    missing_left: Bools,
    subset: Indices,
    members: Bools,
    values: Floats,
    earlier: Ints,
    chance: Floats,
    orders: Ints,
    rules: Floats,
    met: Bools,
    products: Floats,
    sums: Floats,
    block: Floats,
) -> None:
    """Adds to the (K, F, N) `block` for (F, N) `columns`. `rules[q, :q]` are the points and weights of order q.

    `met`, `products` and `sums` are room to work in, (nodes of the largest tree, N). Their first rows hold ones.
    """
    for tree in range(len(roots)):
        root, first_value, width, output, first_member, categories = roots[tree]
        own = slice(root, ends[tree])
        for node in range(root, ends[tree]):
            if feature[node] >= 0:
                listed = members[first_member + max(subset[node], 0) * categories :][:categories]
                question = threshold[node], missing_left[node], subset[node] >= 0
                _ask(columns[feature[node]], *question, listed, met[earlier[node]], met[left[node] :])
        paths = feature[own], left[own], earlier[own], chance[own], met
        for t, weight in rules[orders[tree], : orders[tree]]:
            _descend(*paths, t, products)
            for k in range(width):
                _ascend(*paths, t, weight, products, values[first_value + k :: width], sums, block[output + k])


@inner
def _ask(
    column: Singles, threshold: float, missing_left: bool, by_set: bool, listed: Bools, before: Bools, children: Array
) -> None:
    """Which rows meet all conditions on this feature down to either child."""
    goes_left, goes_right = children[0], children[1]
    if by_set:
        for i, value in enumerate(column):
            goes_left[i] = 0 <= value < len(listed) and listed[int(value)]
    else:
        for i in range(len(column)):
            goes_left[i] = column[i] <= threshold
    for i in range(len(column)):
        side = goes_left[i] | (missing_left & (column[i] != column[i]))
        goes_left[i], goes_right[i] = before[i] & side, before[i] & (not side)


@inner
def _descend(
    feature: Indices, left: Indices, earlier: Ints, chance: Floats, met: Bools, t: float, products: Floats
) -> None:
    """Each node's product over its path's features. A feature that comes again replaces its earlier factor."""
    for node in range(len(feature)):
        if feature[node] >= 0:
            above = earlier[node]
            factor = chance[above] + t * (1 - chance[above])
            for child in range(left[node], left[node] + 2):
                p = chance[child]
                still, no_longer, neither = (p + t * (1 - p)) / factor, p * (1 - t) / factor, p and p / chance[above]
                for i in range(products.shape[1]):
                    ratio = no_longer if met[above, i] else neither
                    products[child, i] = products[node, i] * (still if met[child, i] else ratio)


@inner
def _ascend(
    feature: Indices,
    left: Indices,
    earlier: Ints,
    chance: Floats,
    met: Bools,
    t: float,
    weight: float,
    products: Floats,
    values: Floats,
    sums: Floats,
    block: Floats,
) -> None:
    """Sum the leaves below each branch, and give its feature their integrand, less what an earlier branch will give."""
    for node in range(len(feature) - 1, -1, -1):
        if feature[node] < 0:
            value = values[node]
            for i in range(block.shape[1]):
                sums[node, i] = value * products[node, i]
            continue
        above, low, high, asked = earlier[node], left[node], left[node] + 1, feature[node]
        given = _slope(chance[above], t)
        to_low, to_high = weight * (_slope(chance[low], t) - given), weight * (_slope(chance[high], t) - given)
        missed = weight * (-1 / (1 - t) - given)
        for i in range(block.shape[1]):
            otherwise = missed if met[above, i] else 0.0
            gain = sums[low, i] * (to_low if met[low, i] else otherwise)
            block[asked, i] += gain + sums[high, i] * (to_high if met[high, i] else otherwise)
        for i in range(block.shape[1]):
            sums[node, i] = sums[low, i] + sums[high, i]


@inner
def _slope(p: float, t: float) -> float:
    """(s - p) / (p + t (s - p)) where s is 1. Where s is 0, it is -1 / (1 - t)."""
    return (1 - p) / (p + t * (1 - p))
