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
    lighter: Ints,
    cells: Ints,
    categorical: Bools,
    l2: float,
    least: float,
    min_gain: float,
    noise: float,
) -> tuple[Ints, Bools, Floats]:
    """For the node in each slot: (feature or -1, last left bin), which cells go left, and each side's sums.

    Each side keeps Hessians of at least `least`, and `noise` per cell comes off its squared gradients. If there are
    `lighter` histograms, the slots are pairs of siblings, and the lower of each pair still holds their parent.
    """
    lanes, widest = histograms.shape[2], 0
    for size in cells:
        widest = max(widest, size)
    splits = np.empty((len(slots), 2), np.int64)
    goes_left, sides = np.zeros((len(slots), widest), np.bool_), np.zeros((len(slots), 2, lanes))
    order, below = np.empty(widest, np.uint32), np.empty((lanes, widest), np.int64)
    gains, weights = np.empty(widest), np.empty(widest)
    for node in range(len(slots)):
        if len(lighter) and node % 2 == 0:
            pair = slots[node], slots[node + 1]
            _subtract(
                histograms[min(pair)].reshape(-1), lighter[node // 2].reshape(-1), histograms[max(pair)].reshape(-1)
            )
        histogram, best, end = histograms[slots[node]], min_gain, 0
        splits[node, 0] = -1
        for feature in range(len(cells)):
            start, end, missing, own_noise = end, end + cells[feature], cells[feature] - 1, noise
            for at in range(missing + 1):
                order[at] = start + at
            if categorical[feature]:
                _sort_categories(histogram, start, missing, l2, gains, order)
                own_noise *= max(1.0, missing / 8)  # sorting lines the noise up, so that it adds instead of cancelling
            for k in range(_Index(lanes // 2)):
                slope, curvature, other = 0, 0, k + _Index(lanes // 2)
                for at in range(missing + 1):
                    slope += histogram[order[at], k]
                    curvature += histogram[order[at], other]
                    below[k, at], below[other, at] = slope, curvature
            if feature == 0:
                for lane in range(lanes):
                    sides[node, 0, lane] = below[lane, missing]
            for missing_left in range(2 if histogram[end - 1, lanes // 2] > 0 else 1):
                if lanes == 2 and not _may_beat(below, missing, missing_left, l2, own_noise, best):
                    continue
                _gains(below, missing, missing_left, l2, own_noise, gains, weights)
                found = -1
                for at in range(missing):
                    if gains[at] > best and least <= weights[at] <= weights[missing] - least:
                        best, found = gains[at], at
                if found < 0:
                    continue
                splits[node, 0], splits[node, 1], goes_left[node, missing] = feature, found, missing_left == 1
                for lane in range(lanes):
                    sides[node, 0, lane] = below[lane, found] + missing_left * histogram[end - 1, lane]
                    sides[node, 1, lane] = below[lane, missing] - sides[node, 0, lane]
                for at in range(missing):
                    goes_left[node, order[at] - start] = at <= found
    return splits, goes_left, sides


@kernel
def _may_beat(below: Ints, cuts: int, missing_left: int, l2: float, noise: float, best: float) -> bool:
    """Few features improve on the best so far, and with one output it takes no division to tell."""
    slope, curvature, extra_slope, extra, unsplit = _whole(below, 0, cuts, missing_left, l2, noise)
    better = 0
    for at in range(cuts):
        over, under = _split(below[0, at] + extra_slope, below[1, at] + extra, slope, curvature, at, cuts, l2, noise)
        better += over > (best + unsplit) * under
    return better > 0


@kernel
def _gains(below: Ints, cuts: int, missing_left: int, l2: float, noise: float, gains: Floats, weights: Floats) -> None:
    """Fills in each cut's gain and left Hessians, and after those the node's."""
    width = len(below) // 2
    for at in range(cuts + 1):
        gains[at], weights[at] = 0.0, 0.0
    for k in range(width):
        slope, curvature, extra_slope, extra, unsplit = _whole(below, k, cuts, missing_left, l2, noise)
        weights[cuts] += curvature
        for at in range(cuts):
            left = below[_Index(width + k), at] + extra
            over, under = _split(below[k, at] + extra_slope, left, slope, curvature, at, cuts, l2, noise)
            gains[at] += over / under - unsplit
            weights[at] += left


@kernel
def _whole(below: Ints, k: int, cuts: int, missing_left: int, l2: float, noise: float) -> tuple[float, ...]:
    """From running sums that end with the missing cell: an output's totals, what that cell adds, and G^2 / (H + l2)."""
    other = len(below) // 2 + k
    slope, curvature = np.float64(below[k, cuts]), np.float64(below[other, cuts])
    extra_slope, extra = (
        missing_left * (slope - below[k, cuts - 1]),
        missing_left * (curvature - below[other, cuts - 1]),
    )
    return slope, curvature, extra_slope, extra, (slope * slope - noise * (cuts + 1)) / (max(curvature, 0.0) + l2)


@kernel
def _split(
    g: float, h: float, slope: float, curvature: float, at: int, cuts: int, l2: float, noise: float
) -> tuple[float, float]:
    """G^2 / (H + l2) of the left side, (g, h), plus that of the right, as a numerator and a denominator."""
    left, right = (h if h > 0 else 0.0) + l2, (curvature - h if curvature > h else 0.0) + l2
    left_square, right_square = g * g - noise * (at + 1), (slope - g) * (slope - g) - noise * (cuts - at)
    return left_square * right + right_square * left, left * right


@kernel
def _sort_categories(histogram: Ints, start: int, count: int, l2: float, keys: Floats, order: Array) -> None:
    """By the Newton step of the strongest output: the best subset is then a prefix (Fisher 1958)."""
    width = histogram.shape[1] // 2
    strongest, strength = 0, -1.0
    for k in range(width):
        total = 0.0
        for cell in range(start, start + count):
            total += histogram[cell, k] * (histogram[cell, k] / (max(histogram[cell, width + k], 0) + l2))
        if total > strength:
            strongest, strength = k, total
    for cell in range(start, start + count):
        keys[cell - start] = histogram[cell, strongest] / (max(histogram[cell, width + strongest], 0) + l2)
    # Shell's sort: numba takes seconds to compile its own.
    gap = count
    while gap > 1:
        gap = gap // 3 + 1 if gap > 2 else 1
        for at in range(gap, count):
            cell, place = order[at], at
            while place >= gap and keys[order[place - gap] - start] > keys[cell - start]:
                order[place] = order[place - gap]
                place -= gap
            order[place] = cell


@kernel
def _subtract(parent: Ints, child: Ints, slot: Ints) -> None:
    """The parent turns into its other child, and this one goes into the slot."""
    for at in range(len(child)):
        parent[at] -= child[at]
        slot[at] = child[at]
