"""Walking rows down trees."""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints, Singles
from hedgerow_plugins.kernels.jit import inlined, kernel

# One node fills a quarter of a cache line. A leaf is its own left child, and sends every value left.
NODE = np.dtype([("feature", "u4"), ("threshold", "f4"), ("left", "u4"), ("subset", "i4")])
MISSING_RIGHT = 2**31  # added to a node's feature
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 8192, 64, 512  # in a block, which should stay in the nearest cache
_Index = np.uint64


@kernel
def add_leaves(features: Singles, roots: Ints, nodes: Array, members: Bools, values: Floats, margins: Floats) -> None:
    """Adds to (K, N) margins. A row of `roots` is: first node and value, width, output, first member, categories, and
    a depth that most rows reach.

    A block of rows goes down a layer at a time, with no branch on the side taken, so that their loads overlap.
    """
    size = min(max(_CELLS // max(features.shape[1], 1), _FEWEST_ROWS), _MOST_ROWS)
    places, moving = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for begin in range(0, len(features), size):
        block = features[begin : begin + size]
        for tree in range(len(roots)):
            root, first_value, width, output, first_member, categories, depth = roots[tree]
            own, subsets = nodes[root:], members[first_member:]
            for i in range(len(block)):
                places[i] = 0
            for _ in range(depth):
                for i in range(len(block)):
                    places[i] = _child(own[places[i]], block, _Index(i), subsets, categories)
            count = _Index(0)
            for i in range(len(block)):
                moving[count] = i
                count += _Index(own[places[i]]["left"] != places[i])
            while count:
                kept = _Index(0)
                for at in range(count):
                    row = moving[at]
                    place = _child(own[places[row]], block, _Index(row), subsets, categories)
                    places[row], moving[kept] = place, row
                    kept += _Index(own[place]["left"] != place)
                count = kept
            for k in range(width):
                leaves, sums = values[first_value + k :], margins[output + k, begin:]
                for i in range(len(block)):
                    sums[i] += leaves[_Index(places[i] * width)]


@inlined
def _child(node: Array, block: Singles, row: np.uint64, members: Bools, categories: int) -> np.uint32:
    value = block[row, _Index(node["feature"] & (MISSING_RIGHT - 1))]
    right = value > node["threshold"]
    if categories and node["subset"] >= 0:
        right = not (np.isnan(value) or (0 <= value < categories and members[node["subset"] * categories + int(value)]))
    return np.uint32(node["left"] + (right | (np.isnan(value) & (node["feature"] >= MISSING_RIGHT))))
