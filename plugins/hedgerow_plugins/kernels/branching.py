"""Adding a layer to a tree's arrays, and values to its leaves."""

import numpy as np

from hedgerow_core import Bools, Floats, Indices, Ints, Singles
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import checked_kernel


@checked_kernel
def add_branches(
    feature: Indices,
    threshold: Singles,
    left: Indices,
    missing_left: Bools,
    subset: Indices,
    subsets: Bools,
    leaves: Indices,
    splits: Ints,
    goes_left: Bools,
    edges: Singles,
    starts: Ints,
    categorical: Bools,
) -> tuple[Indices, Singles, Indices, Bools, Indices, Bools]:
    size, rows, categories = len(feature), len(subsets), subsets.shape[1]
    for k in range(len(leaves)):
        if splits[k, 0] >= 0:
            size += 2
            if categorical[splits[k, 0]]:
                rows, categories = rows + 1, max(categories, starts[splits[k, 0] + 1] - starts[splits[k, 0]] + 1)
    features, lefts, subset_rows = empty(size, np.int32), empty(size, np.int32), empty(size, np.int32)
    thresholds, sides = zeros(size, np.float32), zeros(size, np.bool_)
    members = zeros((rows, categories), np.bool_)
    for node in range(size):
        features[node] = lefts[node] = subset_rows[node] = -1
    for node in range(len(feature)):
        features[node], lefts[node], subset_rows[node] = feature[node], left[node], subset[node]
        thresholds[node], sides[node] = threshold[node], missing_left[node]
    for row in range(len(subsets)):
        for category in range(subsets.shape[1]):
            members[row, category] = subsets[row, category]

    child, row = len(feature), len(subsets)
    for k in range(len(leaves)):
        node, asked, last_left = leaves[k], splits[k, 0], splits[k, 1]
        if asked < 0:
            continue
        count = starts[asked + 1] - starts[asked]
        features[node], lefts[node], sides[node] = asked, child, goes_left[k, count + 1]
        child += 2
        if categorical[asked]:
            for category in range(count + 1):
                members[row, category] = goes_left[k, category]
            subset_rows[node], row = row, row + 1
        else:
            # Past the last edge, only missing values are split off.
            thresholds[node] = edges[starts[asked] + last_left] if last_left < count else np.inf
    return features, thresholds, lefts, sides, subset_rows, members


@checked_kernel
def newton_steps(
    sums: Floats, feature: Indices, unit: float, penalty: float, scale: float, longest: float, rate: float
) -> Floats:
    """(nodes, width) values, from gradients and then Hessians in steps of `unit`. Those of branches are 0."""
    width = sums.shape[1] // 2
    steps = zeros((len(sums), width))
    for node in range(len(sums)):
        for k in range(width if feature[node] < 0 else 0):
            step = -(sums[node, k] * unit) / (max(sums[node, width + k] * unit, 0.0) + penalty) * scale
            steps[node, k] = min(max(step, -longest), longest) * rate
    return steps
