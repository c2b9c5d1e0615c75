"""The best question for each node, from its histograms.

A histogram is (cells, 2 x width) steps: gradients, then Hessians. Each feature's last cell holds missing values.
"""

import numpy as np

from hedgerow_core import Bools, Floats, Ints
from hedgerow_plugins.kernels.jit import kernel


@kernel
def best_splits(
    histograms: Ints, cells: Ints, categorical: Bools, l2: float, least: float, min_gain: float
) -> tuple[Ints, Bools, Floats]:
    """Per node: (feature or -1, last left bin), which of that feature's cells go left, and each side's sums."""
    nodes, _, lanes = histograms.shape
    width = lanes // 2
    splits = np.full((nodes, 2), -1, np.int64)
    goes_left = np.zeros((nodes, cells.max()), np.bool_)
    sides = np.zeros((nodes, 2, lanes))
    whole, left = np.zeros(lanes), np.zeros(lanes)
    for node in range(nodes):
        best, start = min_gain, 0
        for feature in range(len(cells)):
            histogram = histograms[node, start : start + cells[feature]]
            start += cells[feature]
            missing = len(histogram) - 1
            whole[:] = 0
            for cell in range(len(histogram)):
                for lane in range(lanes):
                    whole[lane] += histogram[cell, lane]
            unsplit, weight = 0.0, 0.0
            for k in range(width):
                unsplit += whole[k] ** 2 / (max(whole[width + k], 0.0) + l2)
                weight += whole[width + k]
            if feature == 0:
                for lane in range(lanes):
                    sides[node, 0, lane] = whole[lane]
            order = _by_gradient(histogram, l2) if categorical[feature] else np.arange(missing)
            for missing_left in range(2 if histogram[missing, width] > 0 else 1):
                for lane in range(lanes):
                    left[lane] = histogram[missing, lane] * missing_left
                for at in range(missing):
                    gain, left_weight = -unsplit, 0.0
                    for k in range(width):
                        left[k] += histogram[order[at], k]
                        left[width + k] += histogram[order[at], width + k]
                        left_weight += left[width + k]
                        gain += left[k] ** 2 / (max(left[width + k], 0.0) + l2)
                        gain += (whole[k] - left[k]) ** 2 / (max(whole[width + k] - left[width + k], 0.0) + l2)
                    if gain > best and least <= left_weight <= weight - least:
                        best = gain
                        splits[node, 0], splits[node, 1] = feature, at
                        for lane in range(lanes):
                            sides[node, 0, lane], sides[node, 1, lane] = left[lane], whole[lane] - left[lane]
                        goes_left[node, missing] = missing_left == 1
            if splits[node, 0] == feature:
                for at in range(missing):
                    goes_left[node, order[at]] = at <= splits[node, 1]
    return splits, goes_left, sides


@kernel
def _by_gradient(histogram: Ints, l2: float) -> Ints:
    """Categories in the order of their Newton steps, in which the best subset is a prefix (Fisher 1958)."""
    width = histogram.shape[1] // 2
    strongest, strength = 0, -1.0
    for k in range(width):
        total = 0.0
        for cell in range(len(histogram)):
            total += np.float64(histogram[cell, k]) ** 2 / (max(histogram[cell, width + k], 0) + l2)
        if total > strength:
            strongest, strength = k, total
    steps = np.empty(len(histogram) - 1)
    for cell in range(len(steps)):
        steps[cell] = histogram[cell, strongest] / (max(histogram[cell, width + strongest], 0) + l2)
    return np.argsort(steps)
