"""Walking rows down trees.

A node is four 32-bit words: its column, its threshold, where its left child starts, and its subset. Column 2j is
feature j, and column 2j + 1 has -inf for its missing values, which so go left. A leaf is its own left child.
"""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints, Singles
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import kernel

WORDS, NO_SUBSET = 4, 2**32 - 1
_COLUMN, _THRESHOLD, _LEFT, _SUBSET = map(np.uint64, range(WORDS))
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 4096, 32, 256  # in a block, which should stay in the nearest cache
_Index = np.uint64


@kernel
def add_leaves(
    features: Singles, roots: Ints, nodes: Array, thresholds: Singles, members: Bools, values: Floats, margins: Floats
) -> None:
    """Adds to (K, N) margins. `thresholds` are the nodes' words as floats. A row of `roots` is: first node and value,
    width, output, first member, categories, and how many layers all rows go down before any is set aside.

    A block of rows goes down a layer at a time, with no branch on the side taken, so that their loads overlap.
    """
    count = max(features.shape[1], 1)
    size, stride = min(max(_CELLS // count, _FEWEST_ROWS), _MOST_ROWS, len(features) + 1), _Index(2 * count)
    places, moving, block = empty(size, np.uint32), empty(size, np.uint32), zeros(2 * size * count, np.float32)
    for begin in range(0, len(features), size):
        rows = min(size, len(features) - begin)
        for i in range(rows):
            for j in range(features.shape[1]):
                value, cell = features[begin + i, j], _Index(2 * (i * count + j))
                block[cell], block[cell + _Index(1)] = value, value if value == value else -np.inf
        for tree in range(len(roots)):
            root, first_value, width, output, first_member, categories, layers = roots[tree]
            own, cuts = nodes[WORDS * root :], thresholds[WORDS * root :]
            for i in range(rows):
                places[i] = 0
            for _ in range(layers):
                for i in range(rows):
                    node = _Index(places[i])
                    right = not block[_Index(i) * stride + own[node + _COLUMN]] <= cuts[node + _THRESHOLD]
                    places[i] = own[node + _LEFT] + _Index(WORDS) * _Index(right)
            left = _Index(0)
            for i in range(rows):
                moving[left] = i
                left += _Index(own[places[i] + _LEFT] != places[i])
            while left:
                kept = _Index(0)
                for at in range(left):
                    row, node = moving[at], _Index(places[moving[at]])
                    right = not block[row * stride + own[node + _COLUMN]] <= cuts[node + _THRESHOLD]
                    if categories and own[node + _SUBSET] != NO_SUBSET:
                        value = block[row * stride + (own[node + _COLUMN] & ~_Index(1))]
                        subset = first_member + own[node + _SUBSET] * categories
                        right = not (0 <= value < categories and members[subset + int(value)]) and (
                            right or value == value
                        )
                    node = own[node + _LEFT] + _Index(WORDS) * _Index(right)
                    places[row], moving[kept] = node, row
                    kept += _Index(own[node + _LEFT] != node)
                left = kept
            for k in range(width):
                leaves, sums = values[first_value + k :], margins[output + k, begin:]
                for i in range(rows):
                    sums[i] += leaves[_Index(places[i] // WORDS * width)]
