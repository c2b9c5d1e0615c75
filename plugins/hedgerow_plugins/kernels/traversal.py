"""Walking rows down trees."""

import numpy as np

from hedgerow_core import Bools, Floats, Indices, Ints, Singles
from hedgerow_plugins.kernels.jit import kernel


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
    """Adds to (K, N) margins. A row of `roots` is: first node and value, width, output, first member, categories."""
    for begin in range(0, len(features), 256):
        for tree in range(len(roots)):
            root, first_value, width, output, first_member, categories = roots[tree]
            for i in range(begin, min(begin + 256, len(features))):
                node = root
                while feature[node] >= 0:
                    value = features[i, feature[node]]
                    if np.isnan(value):
                        goes_left = missing_left[node]
                    elif subset[node] < 0:
                        goes_left = value <= threshold[node]
                    else:
                        known = 0 <= value < categories
                        goes_left = known and members[first_member + subset[node] * categories + int(value)]
                    node = root + left[node] + (not goes_left)
                for k in range(width):
                    margins[output + k, i] += values[first_value + (node - root) * width + k]
