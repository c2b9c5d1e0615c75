"""The best question for each node, from its histograms.

A histogram is (cells, 2 x width) steps: gradients, then Hessians. Each feature's last cell holds missing values.
"""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints
from hedgerow_plugins.kernels.jit import kernel

_Index = np.uint64


@kernel
def best_splits(
    histograms: Ints,
    slots: Ints,
    cells: Ints,
    categorical: Bools,
    l2: float,
    least: float,
    min_gain: float,
    noise: float,
) -> tuple[Ints, Bools, Floats]:
    """For the node in each slot: (feature or -1, last left bin), which cells go left, and each side's sums.

    Each side keeps Hessians of at least `least`, and `noise` per cell comes off its squared gradients.
    """
    lanes, widest = histograms.shape[2], 0
    for size in cells:
        widest = max(widest, size)
    splits = np.empty((len(slots), 2), np.int64)
    goes_left, sides = np.zeros((len(slots), widest), np.bool_), np.zeros((len(slots), 2, lanes))
    order, keys, below = np.empty(widest, np.uint32), np.empty(widest), np.empty((lanes, widest))
    gains, weights = np.empty(widest), np.empty(widest)
    for node in range(len(slots)):
        best, start = min_gain, 0
        splits[node, 0] = -1
        for feature in range(len(cells)):
            histogram = histograms[slots[node], start : start + cells[feature]]
            start, missing = start + cells[feature], cells[feature] - 1
            for at in range(missing + 1):
                order[at] = at
            if categorical[feature]:
                _sort_categories(histogram, l2, keys, order)
            # Sorting lines up the categories' noise, so that it adds up instead of cancelling.
            own_noise = noise * max(1.0, missing / 8) if categorical[feature] else noise
            for k in range(lanes // 2):
                slope, curvature = 0, 0
                for at in range(missing + 1):
                    slope += histogram[order[at], _Index(k)]
                    curvature += histogram[order[at], _Index(k + lanes // 2)]
                    below[k, at], below[k + lanes // 2, at] = slope, curvature
            if feature == 0:
                for lane in range(lanes):
                    sides[node, 0, lane] = below[lane, missing]
            for missing_left in range(2 if histogram[missing, lanes // 2] > 0 else 1):
                if not _gains(below, missing, missing_left, l2, least, own_noise, best, gains, weights):
                    continue
                for at in range(missing):
                    if gains[at] > best:
                        best, splits[node, 0], splits[node, 1] = gains[at], feature, at
                for lane in range(lanes):
                    sides[node, 0, lane] = below[lane, splits[node, 1]] + missing_left * histogram[missing, lane]
                    sides[node, 1, lane] = below[lane, missing] - sides[node, 0, lane]
                for at in range(missing):
                    goes_left[node, order[at]] = at <= splits[node, 1]
                goes_left[node, missing] = missing_left == 1
    return splits, goes_left, sides


@kernel
def _gains(
    below: Floats,
    cuts: int,
    missing_left: int,
    l2: float,
    least: float,
    noise: float,
    best: float,
    gains: Floats,
    weights: Floats,
) -> int:
    """Fills in the gain of each cut, from running sums that end with the missing cell. Counts those above `best`."""
    width, weight, better = len(below) // 2, 0.0, 0
    for at in range(cuts):
        gains[at], weights[at] = 0.0, 0.0
    for k in range(width):
        slopes, curvatures = below[k], below[width + k]
        slope, curvature = slopes[cuts], curvatures[cuts]
        extra_slope, extra = (
            missing_left * (slope - slopes[cuts - 1]),
            missing_left * (curvature - curvatures[cuts - 1]),
        )
        unsplit = (slope * slope - noise * (cuts + 1)) / (max(curvature, 0.0) + l2)
        weight += curvature
        for at in range(cuts):
            g, h = slopes[at] + extra_slope, curvatures[at] + extra
            left, right = max(h, 0.0) + l2, max(curvature - h, 0.0) + l2
            left_square, right_square = g * g - noise * (at + 1), (slope - g) * (slope - g) - noise * (cuts - at)
            gains[at] += (left_square * right + right_square * left) / (left * right) - unsplit
            weights[at] += h
    for at in range(cuts):
        gains[at] = gains[at] if (least <= weights[at]) & (weights[at] <= weight - least) else -np.inf
        better += gains[at] > best
    return better


@kernel
def _sort_categories(histogram: Ints, l2: float, keys: Floats, order: Array) -> None:
    """By the Newton step of the strongest output: the best subset is then a prefix (Fisher 1958)."""
    width, count = histogram.shape[1] // 2, len(histogram) - 1
    strongest, strength = 0, -1.0
    for k in range(width):
        total = 0.0
        for cell in range(count):
            total += histogram[cell, k] * (histogram[cell, k] / (max(histogram[cell, width + k], 0) + l2))
        if total > strength:
            strongest, strength = k, total
    for cell in range(count):
        keys[cell] = histogram[cell, strongest] / (max(histogram[cell, width + strongest], 0) + l2)
    # Shell's sort: numba takes seconds to compile its own.
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for at in range(gap, count):
            cell, place = order[at], at
            while place >= gap and keys[order[place - gap]] > keys[cell]:
                order[place] = order[place - gap]
                place -= gap
            order[place] = cell


@kernel
def subtract(pool: Ints, parents: Ints, children: Ints, first: int) -> None:
    """Each parent's slot turns into its other child's, and the children go into the slots from `first` on."""
    for k in range(len(parents)):
        parent, slot, child = pool[parents[k]], pool[first + k], children[k]
        for at in range(len(child)):
            parent[at] -= child[at]
            slot[at] = child[at]
