"""Sending many rows down a tree at once, with no branch per row.

A left child keeps its parent's number, and each right child takes the next one, so 256 leaves fit a byte. A tree is
then a list of moves, (feature, from, to, lowest bin, highest bin), each applied to a whole column of bins.
"""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Indices, Ints, Singles
from hedgerow_plugins.kernels.binning import find_bins
from hedgerow_plugins.kernels.jit import checked_kernel, kernel

MOST_LEAVES = 256
_BLOCK = 2048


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
) -> tuple[Indices, Indices]:
    """A tree's moves, and the node that each number ends as. No nodes come back if the grid lacks a threshold."""
    room = 0
    for node in range(len(feature)):
        room += 1 if subset[node] < 0 else subsets.shape[1] + 2
    moves = np.empty((room, 5), np.int32)
    numbers, nodes = np.zeros(len(feature), np.int32), np.zeros(MOST_LEAVES, np.int32)
    count, leaves = 0, 1
    for node in range(len(feature)):
        if feature[node] < 0:
            continue
        own = edges[starts[feature[node]] : starts[feature[node] + 1]]
        missing, cut, above = len(own) + 1, 0, len(own)
        while subset[node] < 0 and cut < above:
            middle = (cut + above) // 2
            cut, above = (middle + 1, above) if own[middle] < threshold[node] else (cut, middle)
        if leaves == MOST_LEAVES or (subset[node] < 0 and threshold[node] != (own[cut] if cut < len(own) else np.inf)):
            return moves[:0], nodes[:0]
        low = -1
        for cell in range(0 if subset[node] >= 0 else cut + 1, missing + 2):
            if cell >= missing:
                right = cell == missing and not missing_left[node]
            elif subset[node] < 0:
                right = True
            else:
                value = own[cell] if cell < len(own) else own[-1] + 0.5 if len(own) else 0.0
                right = not (0 <= value < subsets.shape[1] and subsets[subset[node], int(value)])
            if right and low < 0:
                low = cell
            elif not right and low >= 0:
                moves[count, 0], moves[count, 1], moves[count, 2] = feature[node], numbers[node], leaves
                moves[count, 3], moves[count, 4] = low, cell - 1
                count, low = count + 1, -1
        numbers[left[node]], numbers[left[node] + 1] = numbers[node], leaves
        nodes[numbers[node]], nodes[leaves] = left[node], left[node] + 1
        leaves += 1
    return moves[:count], nodes[:leaves]


@kernel
def sweep(bins: Array, moves: Indices, numbers: Array) -> None:
    """Apply the moves to the rows' numbers. `bins` is (F, N)."""
    for begin in range(0, len(numbers), _BLOCK):
        block = numbers[begin : begin + _BLOCK]
        for move in range(len(moves)):
            column, source, target = bins[moves[move, 0], begin:], np.uint8(moves[move, 1]), np.uint8(moves[move, 2])
            low, high = bins.dtype.type(moves[move, 3]), bins.dtype.type(moves[move, 4])
            for i in range(len(block)):
                block[i] = target if (block[i] == source) & (low <= column[i]) & (column[i] <= high) else block[i]


@kernel
def add_by_number(numbers: Array, values: Floats, margins: Floats) -> None:
    for i in range(len(numbers)):
        margins[i] += values[numbers[i]]


@kernel
def sweep_to_labels(bins: Array, moves: Indices, numbers: Array, labels: Indices) -> Indices:
    """Sweep, and give the label of each row's number."""
    sweep(bins, moves, numbers)
    found = np.empty(len(numbers), np.int32)
    for i in range(len(numbers)):
        found[i] = labels[numbers[i]]
    return found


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
    """Adds to (K, N) margins. A row of `trees` is: first move, end of moves, first value, leaves, output, width."""
    numbers = np.empty(bins.shape[1], np.uint8)
    for begin in range(0, len(features), len(numbers)):
        block = features[begin : begin + len(numbers)]
        find_bins(block, edges, starts, bins, bool(np.bool_(False)))
        for tree in range(len(trees)):
            for i in range(len(numbers)):
                numbers[i] = 0
            sweep(bins, moves[trees[tree, 0] : trees[tree, 1]], numbers)
            for k in range(trees[tree, 5]):
                leaves = values[trees[tree, 2] + k * trees[tree, 3] :]
                add_by_number(numbers[: len(block)], leaves, margins[trees[tree, 4] + k, begin:])
