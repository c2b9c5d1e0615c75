"""From values to bins."""

import numpy as np

from hedgerow_core import Array, Ints, Singles
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.prefetch import prefetch

_BLOCK = 128
_PICKED = 64
_LINE = 16  # values in a cache line
_Index = np.uint64


@kernel
def find_bins(features: Singles, edges: Singles, starts: Ints, bins: Array, every: bool) -> None:
    """bins[j, i] counts feature j's edges below the value. Missing values get the bin after the last.

    Up to 64 evenly picked edges are compared with a whole block at once; a search without branches finds the rest.
    Unless `every` is true, a feature without edges is skipped.
    """
    values, below, picked = zeros(_BLOCK, np.float32), empty(_BLOCK, np.int32), empty(_PICKED + 8, np.float32)
    for begin in range(_Index(0), _Index(len(features)), _Index(_BLOCK)):
        rows = min(_Index(_BLOCK), _Index(len(features)) - begin)
        for j in range(features.shape[1]):
            first, count, shift = _Index(starts[j]), np.int32(starts[j + 1] - starts[j]), 0
            # A column's values lie too far apart for the processor to foresee, so the next block is asked for in order.
            for line in range(_BLOCK // _LINE):
                prefetch(
                    features, (begin + _Index(_BLOCK)) * _Index(features.shape[1]) + _Index(j * _BLOCK + line * _LINE)
                )
            if not (count or every):
                continue
            while count >> shift > _PICKED:
                shift += 1
            for at in range((count >> shift) + 8):
                picked[at] = edges[first + _Index(((at + 1) << shift) - 1)] if at < count >> shift else np.inf
            for i in range(rows):
                values[i], below[i] = features[begin + i, _Index(j)], 0
            for at in range(0, count >> shift, 8):
                a, b, c, d = picked[at], picked[at + 1], picked[at + 2], picked[at + 3]
                e, f, g, h = picked[at + 4], picked[at + 5], picked[at + 6], picked[at + 7]
                for i in range(_BLOCK):
                    x = values[i]
                    upper = d < x
                    further = (f if upper else b) < x
                    last = ((g if further else e) if upper else (c if further else a)) < x
                    below[i] += (4 if upper else 0) + (2 if further else 0) + (1 if last else 0) + (1 if h < x else 0)
            for step in range(shift - 1, -1, -1):
                for i in range(_BLOCK):
                    probe = min(np.uint32(((2 * below[i] + 1) << step) - 1), np.uint32(count - 1))
                    below[i] = 2 * below[i] + (1 if edges[first + _Index(probe)] < values[i] else 0)
            for i in range(rows):
                bins[_Index(j), begin + i] = np.int32(count + 1) if np.isnan(values[i]) else min(below[i], count)


@kernel
def transpose(table: Array) -> Array:
    flipped = empty((table.shape[1], table.shape[0]), table.dtype)
    for top in range(0, table.shape[0], _BLOCK):
        for side in range(0, table.shape[1], _BLOCK):
            for j in range(_Index(side), _Index(min(side + _BLOCK, table.shape[1]))):
                for i in range(_Index(top), _Index(min(top + _BLOCK, table.shape[0]))):
                    flipped[j, i] = table[i, j]
    return flipped
