"""Passes over the rows' derivatives that numpy would need several for."""

import numpy as np

from hedgerow_core import Array, Floats, Singles
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import kernel

_BLOCK = 1024


@kernel
def below_peak(margins: Floats, shifted: Array) -> None:
    """Each of the (K, N) margins, less the largest of its row."""
    peaks = empty(_BLOCK)
    for begin in range(0, margins.shape[1], _BLOCK):
        count = min(_BLOCK, margins.shape[1] - begin)
        for i in range(count):
            peaks[i] = -np.inf
        for k in range(len(margins)):
            own = margins[k, begin:]
            for i in range(count):
                peaks[i] = max(peaks[i], own[i])
        for k in range(len(margins)):
            own, out = margins[k, begin:], shifted[k, begin:]
            for i in range(count):
                out[i] = own[i] - peaks[i]


@kernel
def normalize(odds: Array) -> None:
    """Make each row's (K, N) odds sum to 1, adding in the same order in any batch."""
    totals = empty(_BLOCK, odds.dtype)
    for begin in range(0, odds.shape[1], _BLOCK):
        count = min(_BLOCK, odds.shape[1] - begin)
        for i in range(count):
            totals[i] = 0
        for k in range(len(odds)):
            own = odds[k, begin:]
            for i in range(count):
                totals[i] += own[i]
        for k in range(len(odds)):
            own = odds[k, begin:]
            for i in range(count):
                own[i] /= totals[i]


@kernel
def cross_entropy(prob: Singles, target: Floats, first_class: int) -> Singles:
    """Turns the (K, N) probabilities into gradients, and returns the Hessians."""
    hessians = empty(prob.shape, np.float32)
    for k in range(len(prob)):
        own, curvatures = prob[k], hessians[k]
        for i in range(min(len(target), len(own))):
            curvatures[i] = own[i] * (np.float32(1) - own[i])
            own[i] -= np.float32(1) if target[i] == k + first_class else np.float32(0)
    return hessians
