"""Sending many rows down a tree at once, with no branch per row.

A left child keeps its parent's number, and each right child takes the next one, so 256 leaves fit a byte. A tree is
then a list of moves, (feature, from, to, lowest bin, further bins), each applied to a whole column of bins.

A move goes by the numbers as they were before the last one, so that the processor can work on both at once. Where
that would matter, an idle move lies between them.
"""

from typing import Any

import numpy as np

from hedgerow_core import Array, Bools, Floats, Indices, Ints, Singles
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.binning import find_bins
from hedgerow_plugins.kernels.jit import checked_kernel, inner, kernel
from hedgerow_plugins.kernels.vectors import BINS, load, replace_where, splat, store

MOST_LEAVES = 256
_IDLE = (0, MOST_LEAVES - 1, MOST_LEAVES - 1, 0, 0)
_Index = np.uint64


@checked_kernel
def plan_moves(
    feature: Indices,
    threshold: Singles,
    left: Indices,
    missing_left: Bools,
    subset: Indices,
    subsets: Bools,
    edges: Singles,
    starts: Ints,
    moves: Indices,
    nodes: Indices,
) -> tuple[int, int, int]:
    """Writes a tree's moves, and the node that each number ends as. Gives how many there are of each, and how many of
    the first moves were there already. There are no numbers if the grid lacks a threshold, or the room is too little.
    """
    numbers, count, leaves, kept = zeros(len(feature), np.int32), 0, 1, 0
    nodes[0], last = 0, _IDLE
    for node in range(len(feature)):
        if feature[node] < 0:
            continue
        first, end, row = starts[feature[node]], starts[feature[node] + 1], subset[node]
        missing, cut, above = end - first + 1, first, end
        while row < 0 and cut < above:
            middle = (cut + above) >> 1
            cut, above = (middle + 1, above) if edges[middle] < threshold[node] else (cut, middle)
        if leaves == MOST_LEAVES or (row < 0 and threshold[node] != (edges[cut] if cut < end else np.inf)):
            return 0, 0, 0
        # A number's bins go right from the cut on. A category's are looked up one by one.
        low = cut - first + 1 if row < 0 else 0
        for cell in range(missing if row < 0 else 0, missing + 2):
            right = cell == missing and not missing_left[node]
            if cell < missing:
                value = edges[first + cell] if first + cell < end else edges[end - 1] + 0.5 if cell else 0.0
                right = not (0 <= value < subsets.shape[1] and subsets[row, np.int64(value)])
            if right:
                continue
            if low < cell:
                move: tuple[Any, ...] = np.int64(feature[node]), np.int64(numbers[node]), leaves, low, cell - 1 - low
                waits = (move[1] == last[1] or move[1] == last[2]) and move[2] != last[2]
                if count + 2 > len(moves):
                    return 0, 0, 0
                for idle in range(1 if waits else 0, -1, -1):
                    last, same = _IDLE if idle else move, True
                    for part in range(5):
                        same &= moves[count, part] == last[part]
                        moves[count, part] = last[part]
                    kept += same and kept == count
                    count += 1
            low = cell + 1
        numbers[left[node]], numbers[left[node] + 1] = numbers[node], leaves
        nodes[numbers[node]], nodes[leaves] = left[node], left[node] + 1
        leaves += 1
    return count, leaves, kept


@inner
def _sweep_tile(bins: Array, begin: int | np.int64, moves: Indices, first: int, last: int, numbers: Array) -> None:
    """Apply some moves to the numbers of one vector of rows, which stay in registers meanwhile."""
    before, held, kind = load(numbers, begin), load(numbers, begin), bins.dtype.type
    for move in range(_Index(first), _Index(last)):
        source, target = splat(np.uint8(moves[move, 1])), splat(np.uint8(moves[move, 2]))
        column = load(bins, moves[move, 0] * bins.shape[1] + begin)
        low, span = splat(kind(moves[move, 3])), splat(kind(moves[move, 4]))
        before, held = held, replace_where(held, target, before, source, column, low, span)
    store(numbers, begin, held)


@kernel
def sweep(bins: Array, moves: Indices, first: int, last: int, numbers: Array) -> None:
    """Apply some moves to the numbers of at least a vector of rows. `bins` is (F, N)."""
    for begin in range(0, len(numbers), BINS):
        # The last vector goes over some rows again, which moves none of them further.
        _sweep_tile(bins, min(begin, len(numbers) - BINS), moves, first, last, numbers)


@kernel
def sweep_to_places(
    bins: Array, moves: Indices, first: int, last: int, numbers: Array, nodes: Indices, asked: Indices, found: Indices
) -> None:
    """Sweep, and find the place of each row's node among those that are `asked` for, or -1."""
    sweep(bins, moves, first, last, numbers)
    by_node, by_number = zeros(2 * MOST_LEAVES, np.int32), empty(MOST_LEAVES, np.int32)
    for place in range(len(asked)):
        if 0 <= asked[place] < len(by_node):
            by_node[asked[place]] = place + 1
    for number in range(len(nodes)):
        by_number[number] = by_node[nodes[number] & (len(by_node) - 1)] - 1
    for i in range(len(found)):
        found[i] = by_number[numbers[i]]


@kernel
def add_by_number(numbers: Array, values: Floats, margins: Floats) -> None:
    for i in range(len(margins)):
        margins[i] += values[numbers[i]]


@kernel
def sweep_forest(
    features: Singles,
    edges: Singles,
    starts: Ints,
    bins: Array,
    trees: Ints,
    moves: Indices,
    values: Floats,
    margins: Floats,
) -> None:
    """Adds to (K, N) margins. A row of `trees` is: first move, end of moves, first value, leaves, output, width.

    `bins` is room for a vector of rows.
    """
    numbers = empty(BINS, np.uint8)
    for begin in range(0, len(features), BINS):
        find_bins(features[begin : begin + BINS], edges, starts, bins)
        rows = _Index(min(BINS, len(features) - begin))
        for tree in range(len(trees)):
            store(numbers, 0, splat(np.uint8(0)))
            _sweep_tile(bins, np.int64(0), moves, trees[tree, 0], trees[tree, 1], numbers)
            for k in range(trees[tree, 5]):
                leaves, output = _Index(trees[tree, 2] + k * trees[tree, 3]), _Index(trees[tree, 4] + k)
                for i in range(rows):
                    margins[output, _Index(begin) + i] += values[leaves + numbers[i]]
