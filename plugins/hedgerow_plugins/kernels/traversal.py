"""Walking rows down trees."""

import numpy as np

from hedgerow_core import Bools, Floats, Indices, Ints, Singles
from hedgerow_plugins.kernels.jit import kernel

_BLOCK = 128
_Index = np.uint32


@kernel
def add_leaves(
    features: Singles,
    roots: Ints,
    feature: Indices,
    threshold: Singles,
    left: Indices,
    missing_left: Bools,
    subset: Indices,
    members: Bools,
    values: Floats,
    margins: Floats,
) -> None:
    """Adds to (K, N) margins. A row of `roots` is: first node and value, width, output, first member, categories.

    A block of rows goes down a layer at a time, with no branch on the side taken, so that their loads overlap.
    """
    nodes, moving = np.empty(_BLOCK, _Index), np.empty(_BLOCK, _Index)
    for begin in range(0, len(features), _BLOCK):
        block = features[begin : begin + _BLOCK]
        for tree in range(len(roots)):
            root, first_value, width, output, first_member, categories = roots[tree]
            asks, cuts, lefts = feature[root:], threshold[root:], left[root:]
            sides, subsets = missing_left[root:], subset[root:]
            for i in range(len(block)):
                nodes[i], moving[i] = 0, i
            count = len(block) if asks[0] >= 0 else 0
            while count:
                kept = np.uint64(0)
                for at in range(count):
                    i = moving[at]
                    node = nodes[i]
                    value = block[i, _Index(asks[node])]
                    goes_left = value <= cuts[node]
                    if categories and subsets[node] >= 0:
                        known = 0 <= value < categories
                        goes_left = known and members[first_member + subsets[node] * categories + int(value)]
                    node = _Index(lefts[node] + 1 - (goes_left | (np.isnan(value) & sides[node])))
                    nodes[i], moving[kept] = node, i
                    kept += np.uint64(asks[node] >= 0)
                count = int(np.int64(kept))
            for k in range(width):
                leaves, sums = values[first_value + k :], margins[output + k, begin:]
                for i in range(len(block)):
                    sums[i] += leaves[np.uint64(nodes[i] * width)]
