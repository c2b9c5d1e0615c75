"""The best question for each node, from its histograms.

A histogram is (cells, 2 x width) steps: gradients, then Hessians. Each feature's last cell holds missing values.
Its running sums are (2 x width, cells), and start again with each feature.
"""

from typing import NamedTuple

import numpy as np

from hedgerow_core import Array, Bools, Floats, Indices, Ints
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import checked_kernel, inner, kernel
from hedgerow_plugins.kernels.vectors import DOUBLES, highest, load, maximum, splat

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
    running: Ints,
    slots: Ints,
    cells: Ints,
    categorical: Bools,
    rare: Bools,
    directions: Ints,
    rules: Floats,
) -> tuple[Ints, Bools, Floats]:
    """For the node in each slot: (feature or -1, last left bin), whether its missing cell and each of its
    categories go left, and each side's sums.

    The slots of `running` get each node's running sums. If there are twice as many as `histograms`, they are pairs of
    siblings: the higher of each has the histogram, and the lower still holds their parent.
    A `rare` cell of a category goes with the missing one. Both take the heavier side if they hold no rows.
    Where a feature's direction is not 0, the last output's step may only move that way from left to right.
    """
    lanes, widest = running.shape[1], 0
    for size in cells:
        widest = max(widest, size)
    splits = empty((len(slots), 2), np.int64)
    goes_left, sides = zeros((len(slots), widest), np.bool_), zeros((len(slots), 2, lanes))
    room = empty(widest, np.uint32), empty((lanes, widest), np.int64), empty(widest + DOUBLES), empty(widest)
    for node in range(len(slots)):
        if len(histograms) == len(slots):
            _accumulate(histograms[node], cells, running[slots[node]])
        elif node % 2 == 0:
            child, parent = running[max(slots[node], slots[node + 1])], running[min(slots[node], slots[node + 1])]
            _accumulate(histograms[node // 2], cells, child)
            _subtract(child, parent)
        features = cells, categorical, rare, directions
        _best_split(running[slots[node]], features, rules, room, splits[node], goes_left[node], sides[node])
    return splits, goes_left, sides


@inner
def _accumulate(histogram: Ints, cells: Ints, running: Ints) -> None:
    width = len(running) // 2
    for k in range(_Index(width)):
        end = _Index(0)
        for feature in range(len(cells)):
            start, end, slope, curvature = end, end + _Index(cells[feature]), 0, 0
            for cell in range(start, end):
                slope, curvature = slope + histogram[cell, k], curvature + histogram[cell, k + _Index(width)]
                running[k, cell], running[k + _Index(width), cell] = slope, curvature


@inner
def _subtract(child: Ints, parent: Ints) -> None:
    """The parent turns into its other child."""
    for lane in range(len(child)):
        for cell in range(child.shape[1]):
            parent[lane, cell] -= child[lane, cell]


@inner
def _best_split(
    running: Ints,
    features: tuple[Ints, Bools, Bools, Ints],
    rules: Floats,
    room: tuple[Array, Ints, Floats, Floats],
    split: Ints,
    goes_left: Bools,
    sides: Floats,
) -> None:
    (cells, categorical, rare, directions), (order, resorted, gains, weights) = features, room
    l2, least, best, cell_noise, per_category = rules[0], rules[1], rules[2], rules[3], rules[4]
    lanes, width, end, weight = len(running), len(running) // 2, 0, 0
    split[0] = -1
    for lane in range(width, lanes):
        weight += running[lane, cells[0] - 1]
    if cell_noise == 0 and weight < 2 * least:  # most nodes of a deep tree on few rows
        return
    for feature in range(len(cells)):
        start, end, cuts, noise, cost = end, end + cells[feature], cells[feature] - 1, cell_noise, 0.0
        below, first, ordered = running, start, categorical[feature]
        if ordered:
            below, first, cuts = resorted, 0, _sort_categories(running, rare, start, cuts, l2, gains, order, resorted)
            noise *= max(1.0, cuts / 8)  # sorting lines the noise up, so that it adds instead of cancelling
            cost = per_category * max(cuts - FREE_CATEGORIES, 0)
        if cuts == 0:
            continue
        last = first + cuts
        missing = below[width, last] - below[width, last - 1]
        held = missing > 0 and np.float64(missing) ** 2 > noise
        for missing_left in range(2 if held else 1):
            if lanes == 2 and not _may_beat(below, first, cuts, missing_left, l2, noise, least, best + cost):
                continue
            _gains(below, first, cuts, missing_left, l2, noise, gains, weights)
            for at in range(cuts if directions[feature] else 0):
                gains[at] = gains[at] if directions[feature] * _rise(below, first + at, last, l2) >= 0 else -np.inf
            gain, found = _largest(gains, weights, cuts if held else cuts - 1, least, weights[cuts] - least)
            if not gain - cost > best:
                continue
            best = gain - cost
            split[0], split[1] = feature, found
            for lane in range(lanes):
                sides[0, lane] = below[lane, first + found] + missing_left * (below[lane, last] - below[lane, last - 1])
                sides[1, lane] = below[lane, last] - sides[0, lane]
            rest_left = missing_left == 1 if held else 2 * weights[found] > weights[cuts]
            for at in range(0 if ordered else cuts, end - start):
                goes_left[order[at] if ordered else _Index(at)] = at <= found if at < cuts else rest_left


@inner
def _largest(gains: Floats, weights: Floats, count: int, lightest: float, heaviest: float) -> tuple[float, int]:
    """The first of the largest gains among those whose weight is allowed, and its place."""
    for at in range(count):
        gains[at] = gains[at] if (lightest <= weights[at]) & (weights[at] <= heaviest) else -np.inf
    for at in range(count, count + DOUBLES):
        gains[_Index(at)] = -np.inf
    peaks = splat(-np.inf)
    for at in range(0, count, DOUBLES):
        peaks = maximum(peaks, load(gains, at))
    gain, place = highest(peaks), _Index(0)
    while gains[place] != gain:
        place += _Index(1)
    return gain, np.int64(place)  # type: ignore[return-value]


@inner
def _rise(below: Ints, at: int, last: int, l2: float) -> float:
    """The last output's Newton step to the right of a cut, less that to its left. Missing values are left out."""
    slopes, curvatures = below[len(below) // 2 - 1], below[len(below) - 1]
    right = (slopes[last - 1] - slopes[at]) / (max(curvatures[last - 1] - curvatures[at], 0) + l2)
    return np.float64(slopes[at] / (max(curvatures[at], 0) + l2) - right)


@inner
def _may_beat(
    below: Ints, first: int, cuts: int, missing_left: int, l2: float, noise: float, least: float, best: float
) -> bool:
    """Few features improve on the best so far, and with one output it takes no division to tell."""
    slope, curvature, extra_slope, extra, unsplit = _whole(below, 0, first, cuts, missing_left, l2, noise)
    better = 0
    for at in range(cuts):
        g, h = below[0, _Index(first + at)] + extra_slope, below[1, _Index(first + at)] + extra
        over, under = _split(g, h, slope, curvature, at, cuts, l2, noise)
        better += (over > (best + unsplit) * under) & (least <= h) & (h <= curvature - least)
    return better > 0


@inner
def _gains(
    below: Ints, first: int, cuts: int, missing_left: int, l2: float, noise: float, gains: Floats, weights: Floats
) -> None:
    """Fills in each cut's gain and left Hessians, and after those the node's."""
    width = len(below) // 2
    for at in range(cuts + 1):
        gains[at], weights[at] = 0.0, 0.0
    for k in range(width):
        slope, curvature, extra_slope, extra, unsplit = _whole(below, k, first, cuts, missing_left, l2, noise)
        weights[cuts] += curvature
        for at in range(cuts):
            g, h = below[k, _Index(first + at)] + extra_slope, below[_Index(width + k), _Index(first + at)] + extra
            over, under = _split(g, h, slope, curvature, at, cuts, l2, noise)
            gains[at] += over / under - unsplit
            weights[at] += h


@inner
def _whole(below: Ints, k: int, first: int, cuts: int, missing_left: int, l2: float, noise: float) -> tuple[float, ...]:
    """From running sums that end with the missing cell: an output's totals, what that cell adds, and G^2 / (H + l2)."""
    other, last = len(below) // 2 + k, first + cuts
    slope, curvature = np.float64(below[k, last]), np.float64(below[other, last])
    extra_slope, extra = (
        missing_left * (slope - below[k, last - 1]),
        missing_left * (curvature - below[other, last - 1]),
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
def _sort_categories(
    running: Ints, rare: Bools, start: int, size: int, l2: float, keys: Floats, order: Array, below: Ints
) -> int:
    """Put first in `order` the categories that hold rows and are not rare, and count them. `below` gets their running
    sums, and then those of all cells.

    They are sorted by the Newton step of the strongest output: the best subset is then a prefix (Fisher 1958).
    """
    width, count = len(running) // 2, 0
    for at in range(size + 1):
        order[at] = at
    for at in range(size):
        if not rare[start + at] and (_cell(running, 0, start, at) != 0 or _cell(running, width, start, at) != 0):
            order[at], order[count] = order[count], order[at]
            count += 1
    strongest, strength = 0, -1.0
    for k in range(width):
        total = 0.0
        for at in order[:count]:
            slope = _cell(running, k, start, at)
            total += slope * (slope / (max(_cell(running, width + k, start, at), 0) + l2))
        if total > strength:
            strongest, strength = k, total
    for at in order[:count]:
        keys[at] = _cell(running, strongest, start, at) / (max(_cell(running, width + strongest, start, at), 0) + l2)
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
    for lane in range(len(running)):
        summed = 0
        for rank in range(count):
            summed += _cell(running, lane, start, order[rank])
            below[lane, rank] = summed
        below[lane, count] = running[lane, start + size]
    return count


@inner
def _cell(running: Ints, lane: int, start: int, at: int) -> int:
    return np.int64(running[lane, start + at] - (running[lane, start + at - 1] if at else 0))  # type: ignore[return-value]


@checked_kernel
def next_tips(splits: Ints, sides: Floats, slots: Ints, used: int, first: int) -> tuple[Indices, Indices, Ints, Floats]:
    """The children of the tips that split, numbered from `first`; the lighter of each pair; their slots, of which a
    lighter one's is the next after those `used`; and their sums.
    """
    pairs = 0
    for tip in range(len(slots)):
        pairs += splits[tip, 0] >= 0
    tips, lighter = empty(2 * pairs, np.int32), empty(pairs, np.int32)
    places, sums, child = empty(2 * pairs, np.int64), empty((2 * pairs, sides.shape[2])), 0
    for tip in range(len(slots)):
        light = 1 if sides[tip, 1, -1] < sides[tip, 0, -1] else 0
        for side in range(2 if splits[tip, 0] >= 0 else 0):
            tips[child], places[child] = first + child, used + child // 2 if side == light else slots[tip]
            if side == light:
                lighter[child // 2] = first + child
            for lane in range(sides.shape[2]):
                sums[child, lane] = sides[tip, side, lane]
            child += 1
    return tips, lighter, places, sums
