"""Per-user clipping and fixed point. Every private sum, on every backend, rests on this file.

Values are (width, N), in steps once multiplied by `scale`. Rounding toward zero cannot lengthen a vector.
"""

import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints
from hedgerow_plugins.kernels.jit import kernel

LARGEST_STEP = 2.0**30  # what fits half of a packed word, with room to add


@kernel
def row_lengths(values: Array) -> Floats:
    squares = np.zeros(values.shape[1])
    for lane in range(values.shape[0]):
        for i in range(len(squares)):
            squares[i] += np.float64(values[lane, i]) * np.float64(values[lane, i])
    for i in range(len(squares)):
        squares[i] = np.sqrt(squares[i])
    return squares


@kernel
def merge_rows(values: Floats, node: Indices, nodes: int, starts: Ints) -> None:
    """Move all that a user adds to one node onto the first such row, so that opposite values cancel."""
    first = np.full(nodes, -1, np.int64)
    for user in range(len(starts) - 1):
        for i in range(starts[user], starts[user + 1]):
            if node[i] < 0:
                continue
            if first[node[i]] < starts[user]:
                first[node[i]] = i
                continue
            for lane in range(values.shape[0]):
                values[lane, first[node[i]]] += values[lane, i]
                values[lane, i] = 0.0


@kernel
def user_lengths(lengths: Floats, node: Indices, nodes: int, starts: Ints) -> None:
    """Replace each row's length by a bound on its user's: rows add up within a node, and nodes are orthogonal."""
    in_node = np.zeros(nodes)
    for user in range(len(starts) - 1):
        for i in range(starts[user], starts[user + 1]):
            if node[i] >= 0:
                in_node[node[i]] += lengths[i]
        square = 0.0
        for i in range(starts[user], starts[user + 1]):
            if node[i] >= 0:
                square += in_node[node[i]] * in_node[node[i]]
                in_node[node[i]] = 0.0
        for i in range(starts[user], starts[user + 1]):
            lengths[i] = np.sqrt(square)


@kernel
def clip(values: Array, lengths: Floats, bound: float, resolution: int) -> Indices:
    """(N, even width) steps, with no user longer than `resolution`. A user who is not finite adds nothing."""
    steps = np.zeros((values.shape[1], values.shape[0] + values.shape[0] % 2), np.int32)
    for i in range(len(steps)):
        if lengths[i] < np.inf:
            scale = resolution / max(lengths[i], bound)
            for lane in range(values.shape[0]):
                steps[i, lane] = np.int32(values[lane, i] * scale)
    return steps


@kernel
def round_off(values: Array, scale: float) -> Indices:
    """(N, even width) steps, unclipped."""
    steps = np.zeros((values.shape[1], values.shape[0] + values.shape[0] % 2), np.int32)
    for lane in range(values.shape[0]):
        for i in range(len(steps)):
            step = np.rint(values[lane, i] * scale)
            steps[i, lane] = np.int32(min(max(step, -LARGEST_STEP), LARGEST_STEP)) if abs(step) < np.inf else 0
    return steps
