"""Walking rows down trees.

Values and thresholds are compared as unsigned keys in the same order, which takes fewer steps than floats do. Column
2j is feature j, whose missing values have the highest key. In column 2j + 1 they have the lowest, and so go left.
A leaf is its own left child, and has the highest key.
"""

import numpy as np

from hedgerow_core import Array, Bools, Floats, Ints, Singles
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.binning import read_columns
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.vectors import SINGLES

HIGHEST_KEY = 2**32 - 1
_CELLS, _MOST_ROWS = 2**16, 256  # in a block, which should stay in the cache
_TOP_LAYERS = 4
_Index, _Key = np.uint64, np.uint32


@kernel
def fill_keys(columns: Singles, rows: int, keys: Array) -> None:
    """Two rows of `keys` from the first values of each column."""
    for j in range(len(keys) // 2):
        for i in range(rows):
            value = np.float32(columns[j, i])
            size = _Key(value.view(np.uint32) & _Key(2**31 - 1))
            key = _Key(_Key(2**31) - size) if value < 0 else _Key(_Key(2**31) + size)
            keys[2 * j, i] = key if value == value else _Key(HIGHEST_KEY)
            keys[2 * j + 1, i] = key if value == value else _Key(0)


@kernel
def add_leaves(
    features: Singles, roots: Ints, nodes: Array, subset: Array, members: Bools, values: Floats, margins: Floats
) -> None:
    """Adds to (K, N) margins. `nodes` is each one's column, key and left child. A row of `roots` is: first node and
    value, width, output, first member, categories, and how many layers all rows go down before any is set aside.

    A block of rows goes down a layer at a time, with no branch on the side taken, so that their loads overlap.
    """
    count = features.shape[1]
    size = SINGLES * min(_CELLS // SINGLES // (count + 1) + 1, _MOST_ROWS // SINGLES, len(features) // SINGLES + 1)
    places, moving, read = empty(size, np.uint32), empty(size, np.uint32), empty((SINGLES, size), np.float32)
    keys = empty((2 * count + 1, size | SINGLES), np.uint32)  # an odd number of cache lines apart
    columns, cuts, lefts = nodes[0], nodes[1], nodes[2]
    for begin in range(0, len(features), size):
        block = features[begin : begin + size]
        for first in range(0, count, SINGLES):
            read_columns(features, begin, first, read)
            fill_keys(read, len(block), keys[2 * first : 2 * (first + SINGLES)])
        rows = _Index(len(block))
        for tree in range(len(roots)):
            root, first_value, width, output, first_member, categories, layers = roots[tree]
            for i in range(rows):
                places[i] = root
            # The top layers have so few nodes that it is faster to put each one's question to all rows.
            top = _TOP_LAYERS if layers > _TOP_LAYERS and rows >= 1 << _TOP_LAYERS else 0
            for place in range(_Index(root), _Index(root + (1 << top) - 1)):
                own, column, cut, child = _Key(place), columns[place], cuts[place], lefts[place]
                for i in range(rows):
                    following = _Key(child + _Key(1)) if cut < keys[column, i] else child
                    places[i] = following if places[i] == own else places[i]
            for _ in range(layers - top):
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
