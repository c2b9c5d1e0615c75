"""From values to bins."""

import numpy as np

from hedgerow_core import Array, Ints, Singles
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import inner, kernel
from hedgerow_plugins.kernels.prefetch import prefetch
from hedgerow_plugins.kernels.vectors import SINGLES, transpose_square

_BLOCK = 128
_PICKED = 64
_AHEAD = 3 * SINGLES
_Index = np.uint64


@inner
def read_columns(features: Singles, begin: int, first: int, columns: Singles) -> None:
    """Fills (SINGLES, a multiple of it) `columns` from this row and feature on, as far as there are any."""
    (count, width), rows = features.shape, columns.shape[1]
    for i in range(0, rows, SINGLES):
        start = (begin + i) * width + first
        for row in range(SINGLES):  # the processor cannot follow so many rows at once
            prefetch(features, start + row * width + _AHEAD)
        if start + (SINGLES - 1) * width + SINGLES <= count * width and begin + i + SINGLES <= count:
            transpose_square(features, start, width, columns, i, rows)
            continue
        for row in range(begin + i, count if count < begin + i + SINGLES else begin + i + SINGLES):
            for j in range(first, width if width < first + SINGLES else first + SINGLES):
                columns[_Index(j - first), _Index(row - begin)] = features[_Index(row), _Index(j)]


@kernel
def find_bins(features: Singles, edges: Singles, starts: Ints, bins: Array) -> None:
    """bins[j, i] counts feature j's edges below the value. Missing values get the bin after the last.

    Up to 64 evenly picked edges are compared with a whole block at once; a search without branches finds the rest.
    """
    values, below, picked = (
        zeros((SINGLES, _BLOCK), np.float32),
        empty(_BLOCK, np.int32),
        empty(_PICKED + 8, np.float32),
    )
    for begin in range(0, len(features), _BLOCK):
        rows = _Index(min(_BLOCK, len(features) - begin))
        for j in range(features.shape[1]):
            first, count, shift, own = _Index(starts[j]), np.int32(starts[j + 1] - starts[j]), 0, _Index(j % SINGLES)
            if not own:
                read_columns(features, begin, j, values)
            while count >> shift > _PICKED:
                shift += 1
            for at in range((count >> shift) + 8):
                picked[at] = edges[first + _Index(((at + 1) << shift) - 1)] if at < count >> shift else np.inf
            for i in range(_BLOCK):
                below[i] = 0
            for at in range(0, count >> shift, 8):
                a, b, c, d = picked[at], picked[at + 1], picked[at + 2], picked[at + 3]
                e, f, g, h = picked[at + 4], picked[at + 5], picked[at + 6], picked[at + 7]
                for i in range(_BLOCK):
                    x = values[own, i]
                    upper = d < x
                    further = (f if upper else b) < x
                    last = ((g if further else e) if upper else (c if further else a)) < x
                    below[i] += (4 if upper else 0) + (2 if further else 0) + (1 if last else 0) + (1 if h < x else 0)
            for step in range(shift - 1, -1, -1):
                for i in range(_BLOCK):
                    probe = np.uint32(((2 * below[i] + 1) << step) - 1)
                    edge = edges[first + _Index(probe if probe < np.uint32(count) else np.uint32(count - 1))]
                    below[i] = 2 * below[i] + (1 if edge < values[own, i] else 0)
            for i in range(rows):
                found, missing = below[i] if below[i] < count else count, values[own, i] != values[own, i]
                bins[_Index(j), _Index(begin) + i] = np.int32(count + 1) if missing else found


@kernel
def transpose(table: Array) -> Array:
    flipped = empty((table.shape[1], table.shape[0]), table.dtype)
    for top in range(0, table.shape[0], _BLOCK):
        for side in range(0, table.shape[1], _BLOCK):
            for j in range(_Index(side), _Index(min(side + _BLOCK, table.shape[1]))):
                for i in range(_Index(top), _Index(min(top + _BLOCK, table.shape[0]))):
                    flipped[j, i] = table[i, j]
    return flipped
