"""Where a category goes that training never saw."""

import numpy as np

from hedgerow_core import Bools, Floats, Indices
from hedgerow_plugins.kernels.arrays import zeros
from hedgerow_plugins.kernels.jit import checked_kernel


@checked_kernel
def balance_unseen(
    feature: Indices, left: Indices, missing_left: Bools, value: Floats, weight: Floats, unseen: Bools, offsets: Floats
) -> Bools:
    """New sides for the missing values of the `unseen` features, which no training row lacks.

    No tree can correct such a value's prediction, so any fixed rule lets its error add up. `offsets` holds how far each
    feature's missing value is from the average row so far, and each node takes the side that brings it nearest to 0.
    """
    sides, mean, total, parent = missing_left.copy(), value.copy(), weight.copy(), zeros(len(feature), np.int32)
    for node in range(len(feature) - 1, -1, -1):
        if feature[node] >= 0:
            low, high = left[node], left[node] + 1
            parent[low], parent[high], total[node] = node, node, total[low] + total[high]
            mean[node] = (total[low] * mean[low] + total[high] * mean[high]) / total[node]
    for node in range(len(feature)):
        asked = feature[node]
        if asked < 0 or not unseen[asked]:
            continue
        reach, child = 1.0, node  # the share of rows that come here, if they all lack this feature
        while child > 0:
            above = parent[child]
            reach *= (child == left[above]) == sides[above] if feature[above] == asked else total[child] / total[above]
            child = above
        if_left = offsets[asked] + reach * (mean[left[node]] - mean[node])
        if_right = offsets[asked] + reach * (mean[left[node] + 1] - mean[node])
        sides[node] = abs(if_left) < abs(if_right)
        offsets[asked] = if_left if sides[node] else if_right
    return sides
