"""The best question for each node, from its histograms.

A histogram is (cells, 2 x width) steps: gradients, then Hessians. Each feature's last cell holds missing values.
"""

from typing import NamedTuple

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints
from hedgerow_plugins.kernels.jit import inner, kernel

_Index = np.uint64
FREE_CATEGORIES = 6  # sorting this many gains by chance what picking among a number's cuts does


class SplitRules(NamedTuple):
    """What makes a split worth taking. All amounts are in the histograms' steps."""

    l2: float
    least: float  # the Hessians that each side keeps
    min_gain: float
    noise: float  # per cell; it comes off each side's squared gradients
    per_category: float  # what each further category costs a split, since sorting them gains this much by chance


@kernel
def best_splits(
    histograms: Ints,
    slots: Ints,
    lighter: Ints,
    cells: Ints,
    categorical: Bools,
    rare: Bools,
    directions: Ints,
    rules: tuple[float, float, float, float, float],
) -> tuple[Ints, Bools, Floats]:
    """For the node in each slot: (feature or -1, last left bin), which cells go left, and each side's sums.

    If there are `lighter` histograms, the slots are pairs of siblings, and the lower of each pair still holds their
    parent. A `rare` cell of a category goes with the missing one. Both take the heavier side if they hold no rows.
    Where a feature's direction is not 0, the last output's step may only move that way from left to right.
    """
    l2, least, min_gain, cell_noise, per_category = rules  # SplitRules, which numba takes longer to recognise
    lanes, widest = histograms.shape[2], 0
    width = lanes // 2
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
        splits[node, 0], flat = -1, histogram.reshape(-1)
        for feature in range(len(cells)):
            start, end, cuts, noise, cost = end, end + cells[feature], cells[feature] - 1, cell_noise, 0.0
            ordered = categorical[feature]
            if ordered:
                for at in range(cuts + 1):
                    order[at] = start + at
                cuts = _sort_categories(histogram, rare, start, cuts, l2, gains, order)
                noise *= max(1.0, cuts / 8)  # sorting lines the noise up, so that it adds instead of cancelling
                cost = per_category * max(cuts - FREE_CATEGORIES, 0)
            for k in range(width):
                slope, curvature, slopes, curvatures = 0, 0, below[k], below[k + width]
                place, step, other = _Index(start * lanes + k), _Index(lanes), _Index(width)
                for rank in range(_Index(end - start)):
                    cell = _Index(order[rank]) * step + _Index(k) if ordered else place + rank * step
                    slope, curvature = slope + flat[cell], curvature + flat[cell + other]
                    slopes[rank], curvatures[rank] = slope, curvature
                slopes[cuts], curvatures[cuts] = slope, curvature
            if feature == 0:
                weight = 0
                for lane in range(width, lanes):
                    weight += below[lane, cuts]
                if cell_noise == 0 and weight < 2 * least:  # most nodes of a deep tree on few rows
                    break
            if cuts == 0:
                continue
            missing = below[width, cuts] - below[width, cuts - 1]
            held = missing > 0 and np.float64(missing) ** 2 > noise
            for missing_left in range(2 if held else 1):
                if lanes == 2 and not _may_beat(below, cuts, missing_left, l2, noise, best + cost):
                    continue
                _gains(below, cuts, missing_left, l2, noise, gains, weights)
                found = -1
                for at in range(cuts if held else cuts - 1):
                    if (
                        gains[at] - cost > best
                        and least <= weights[at] <= weights[cuts] - least
                        and (directions[feature] == 0 or directions[feature] * _rise(below, at, cuts, l2) >= 0)
                    ):
                        best, found = gains[at] - cost, at
                if found < 0:
                    continue
                splits[node, 0], splits[node, 1] = feature, found
                for lane in range(lanes):
                    sides[node, 0, lane] = below[lane, found] + missing_left * (
                        below[lane, cuts] - below[lane, cuts - 1]
                    )
                    sides[node, 1, lane] = below[lane, cuts] - sides[node, 0, lane]
                rest_left = missing_left == 1 if held else 2 * weights[found] > weights[cuts]
                for at in range(end - start):
                    goes_left[node, np.int64(order[at]) - start if ordered else at] = (
                        at <= found if at < cuts else rest_left
                    )
    return splits, goes_left, sides


@inner
def _rise(below: Ints, at: int, cuts: int, l2: float) -> float:
    """The last output's Newton step to the right of a cut, less that to its left. Missing values are left out."""
    slopes, curvatures = below[len(below) // 2 - 1], below[len(below) - 1]
    right = (slopes[cuts - 1] - slopes[at]) / (max(curvatures[cuts - 1] - curvatures[at], 0) + l2)
    return np.float64(slopes[at] / (max(curvatures[at], 0) + l2) - right)


@inner
def _may_beat(below: Ints, cuts: int, missing_left: int, l2: float, noise: float, best: float) -> bool:
    """Few features improve on the best so far, and with one output it takes no division to tell."""
    slope, curvature, extra_slope, extra, unsplit = _whole(below, 0, cuts, missing_left, l2, noise)
    better = 0
    for at in range(cuts):
        over, under = _split(below[0, at] + extra_slope, below[1, at] + extra, slope, curvature, at, cuts, l2, noise)
        better += over > (best + unsplit) * under
    return better > 0


@inner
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


@inner
def _whole(below: Ints, k: int, cuts: int, missing_left: int, l2: float, noise: float) -> tuple[float, ...]:
    """From running sums that end with the missing cell: an output's totals, what that cell adds, and G^2 / (H + l2)."""
    other = len(below) // 2 + k
    slope, curvature = np.float64(below[k, cuts]), np.float64(below[other, cuts])
    extra_slope, extra = (
        missing_left * (slope - below[k, cuts - 1]),
        missing_left * (curvature - below[other, cuts - 1]),
    )
    return slope, curvature, extra_slope, extra, (slope * slope - noise * (cuts + 1)) / (max(curvature, 0.0) + l2)


@inner
def _split(
    g: float, h: float, slope: float, curvature: float, at: int, cuts: int, l2: float, noise: float
) -> tuple[float, float]:
    """G^2 / (H + l2) of the left side, (g, h), plus that of the right, as a numerator and a denominator."""
    left, right = (h if h > 0 else 0.0) + l2, (curvature - h if curvature > h else 0.0) + l2
    left_square, right_square = g * g - noise * (at + 1), (slope - g) * (slope - g) - noise * (cuts - at)
    return left_square * right + right_square * left, left * right


@inner
def _sort_categories(histogram: Ints, rare: Bools, start: int, size: int, l2: float, keys: Floats, order: Array) -> int:
    """Put first the categories that hold rows and are not rare, and count them.

    They are sorted by the Newton step of the strongest output: the best subset is then a prefix (Fisher 1958).
    """
    width, count = histogram.shape[1] // 2, 0
    for at in range(size):
        if not rare[start + at] and (histogram[start + at, 0] != 0 or histogram[start + at, width] != 0):
            order[at], order[count] = order[count], order[at]
            count += 1
    strongest, strength = 0, -1.0
    for k in range(width):
        total = 0.0
        for cell in order[:count]:
            total += histogram[cell, k] * (histogram[cell, k] / (max(histogram[cell, width + k], 0) + l2))
        if total > strength:
            strongest, strength = k, total
    for cell in order[:count]:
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
    return count


@inner
def _subtract(parent: Ints, child: Ints, slot: Ints) -> None:
    """The parent turns into its other child, and this one goes into the slot."""
    for at in range(len(child)):
        parent[at] -= child[at]
        slot[at] = child[at]
