"""From values to bins."""

import numpy as np

from hedgerow_core import Array, Ints, Singles
from hedgerow_plugins.kernels.jit import kernel

_BLOCK = 128
_STRIDE = 16


@kernel
def find_bins(features: Singles, edges: Singles, starts: Ints, bins: Array) -> None:
    """bins[j, i] counts feature j's edges below the value. Missing values get the bin after the last.

    Every 16th edge is compared with a whole block at once; a search without branches finds the rest.
    """
    values, below = np.zeros(_BLOCK, np.float32), np.empty(_BLOCK, np.uint32)
    for begin in range(0, len(features), _BLOCK):
        block = features[begin : begin + _BLOCK]
        for j in range(features.shape[1]):
            own, found = edges[starts[j] : starts[j + 1]], bins[j, begin:]
            stride = 1 if len(own) <= 4 * _STRIDE else _STRIDE
            for i in range(len(block)):
                values[i], below[i] = block[i, j], 0
            for at in range(stride - 1, len(own), stride):
                edge = own[at]
                for i in range(_BLOCK):
                    below[i] += np.uint32(stride) if edge < values[i] else np.uint32(0)
            last = np.uint32(len(own) - 1)
            while stride > 1:
                stride >>= 1
                for i in range(_BLOCK):
                    edge = own[np.uint32(min(np.uint32(below[i] + stride - 1), last))]
                    below[i] += np.uint32(stride) if edge < values[i] else np.uint32(0)
            for i in range(len(block)):
                found[i] = len(own) + 1 if np.isnan(values[i]) else min(below[i], len(own))


@kernel
def transpose(table: Array) -> Array:
    flipped = np.empty((table.shape[1], table.shape[0]), table.dtype)
    for top in range(0, table.shape[0], _BLOCK):
        for side in range(0, table.shape[1], _BLOCK):
            for j in range(np.uint64(side), np.uint64(min(side + _BLOCK, table.shape[1]))):
                for i in range(np.uint64(top), np.uint64(min(top + _BLOCK, table.shape[0]))):
                    flipped[j, i] = table[i, j]
    return flipped
