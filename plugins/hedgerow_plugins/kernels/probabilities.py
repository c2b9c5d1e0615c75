"""Single passes over a matrix of probabilities."""

import numpy as np

from hedgerow_core import Bools, Floats
from hedgerow_plugins.kernels.jit import kernel

_ONE = 2.0**40  # whole numbers may be added in any order, which lets the loop use vector instructions


@kernel
def first_fault(prob: Floats, tolerance: float) -> int:
    """The first row that has a value outside [0, 1] or does not sum to 1; or -1."""
    for i in range(len(prob)):
        total, sound = np.int64(0), 0
        for k in range(prob.shape[1]):
            sound += (prob[i, k] >= 0) & (prob[i, k] <= 1 + tolerance)
            total += np.int64(prob[i, k] * _ONE)
        if sound < prob.shape[1] or abs(total / _ONE - 1) > tolerance:
            return i
    return -1


@kernel
def likely(prob: Floats, thresholds: Floats) -> Bools:
    inside = np.empty(prob.shape, np.bool_)
    for i in range(len(prob)):
        threshold = thresholds[i]
        for k in range(prob.shape[1]):
            inside[i, k] = 1 - prob[i, k] <= threshold
    return inside
