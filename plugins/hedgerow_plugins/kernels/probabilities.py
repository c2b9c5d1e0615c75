"""Single passes over a matrix of probabilities."""

import numpy as np

from hedgerow_core import Bools, Floats
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import kernel

_ONE = 2.0**40  # whole numbers may be added in any order, which lets the loop use vector instructions


@kernel
def first_fault(prob: Floats, highest: float, least_sum: float, most_sum: float) -> int:
    """The first row that has a value outside [0, highest], or a sum outside its bounds; or -1."""
    for i in range(len(prob)):
        total, sound = np.int64(0), 0
        for k in range(prob.shape[1]):
            sound += (prob[i, k] >= 0) & (prob[i, k] <= highest)
            total += np.int64(prob[i, k] * _ONE)
        if sound < prob.shape[1] or not least_sum <= total / _ONE <= most_sum:
            return i
    return -1


@kernel
def likely(prob: Floats, thresholds: Floats) -> Bools:
    inside = empty(prob.shape, np.bool_)
    for i in range(len(prob)):
        threshold = thresholds[i]
        for k in range(prob.shape[1]):
            inside[i, k] = 1 - prob[i, k] <= threshold
    return inside
