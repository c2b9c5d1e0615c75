"""Walking rows down trees.

Values and thresholds are compared as unsigned keys in the same order, which takes fewer steps than floats do. Column
2j is feature j, whose missing values have the highest key. In column 2j + 1 they have the lowest, and so go left.
A leaf is its own left child, and has the highest key.
"""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints, Singles
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import kernel

HIGHEST_KEY = 2**32 - 1
_CELLS, _FEWEST_ROWS, _MOST_ROWS = 2**16, 16, 256  # in a block, which should stay in the cache
_Index, _Key = np.uint64, np.uint32


@kernel
def fill_keys(values: Singles, keys: Array) -> None:
    """Fills (2 x features, at least as many rows) `keys` from (rows, features) `values`."""
    bits = values.view(np.uint32)
    for j in range(len(keys) // 2):
        for i in range(len(values)):
            size, missing = _Key(bits[i, j] & _Key(2**31 - 1)), values[i, j] != values[i, j]
            key = _Key(_Key(2**31) - size) if values[i, j] < 0 else _Key(_Key(2**31) + size)
            keys[2 * j, i], keys[2 * j + 1, i] = _Key(HIGHEST_KEY) if missing else key, _Key(0) if missing else key


@kernel
def add_leaves(
    features: Singles, roots: Ints, nodes: Array, subset: Array, members: Bools, values: Floats, margins: Floats
) -> None:
    """Adds to (K, N) margins. `nodes` is each one's column, key and left child. A row of `roots` is: first node and
    value, width, output, first member, categories, and how many layers all rows go down before any is set aside.

    A block of rows goes down a layer at a time, with no branch on the side taken, so that their loads overlap.
    """
    size = min(max(_CELLS // (features.shape[1] + 1), _FEWEST_ROWS), _MOST_ROWS, len(features) + 1)
    places, moving = empty(size, np.uint32), empty(size, np.uint32)
    keys = empty((2 * features.shape[1] + 2, size | 16), np.uint32)
    columns, cuts, lefts = nodes[0], nodes[1], nodes[2]
    for begin in range(0, len(features), size):
        block = features[begin : begin + size]
        fill_keys(block, keys[:-2])
        rows = _Index(len(block))
        for tree in range(len(roots)):
            root, first_value, width, output, first_member, categories, layers = roots[tree]
            for i in range(rows):
                places[i] = root
            for _ in range(layers):
                for i in range(rows):
                    node = places[i]
                    places[i] = lefts[node] + _Key(cuts[node] < keys[columns[node], i])
            left = _Index(0)
            for i in range(rows):
                moving[left] = i
                left += _Index(lefts[places[i]] != places[i])
            while left:
                kept = _Index(0)
                for at in range(left):
                    row, node = moving[at], places[moving[at]]
                    right = cuts[node] < keys[columns[node], row]
                    if categories and subset[node] >= 0:
                        value, first = block[row, columns[node] // 2], first_member + subset[node] * categories
                        right = not (0 <= value < categories and members[first + np.int64(value)]) and (
                            right or value == value
                        )
                    node = _Key(lefts[node] + _Key(right))
                    places[row], moving[kept] = node, row
                    kept += _Index(lefts[node] != node)
                left = kept
            for k in range(width):
                start = first_value + k - root * width
                for i in range(rows):
                    margins[_Index(output + k), _Index(begin) + i] += values[_Index(start + places[i] * width)]
