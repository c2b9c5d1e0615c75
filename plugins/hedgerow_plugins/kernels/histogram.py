"""Exact sums of fixed-point rows."""

import numpy as np

from hedgerow_core import Array, Indices, Ints
from hedgerow_plugins.kernels.jit import kernel


@kernel
def sum_by_node(steps: Indices, node: Indices, total: Ints) -> None:
    for i in range(len(node)):
        if node[i] >= 0:
            for lane in range(total.shape[2]):
                total[node[i], 0, lane] += steps[i, lane]


@kernel
def sort_by_node(node: Indices, nodes: int) -> tuple[Array, Ints]:
    """Rows in the order of their nodes, and where each node starts."""
    starts = np.zeros(nodes + 2, np.int64)
    for i in range(len(node)):
        starts[node[i] + 2] += 1
    for k in range(nodes + 1):
        starts[k + 1] += starts[k]
    order = np.empty(len(node), np.uint32)
    for i in range(len(node)):
        order[starts[node[i] + 1]] = i
        starts[node[i] + 1] += 1
    return order, starts


@kernel
def sum_by_cell(
    steps: Indices, order: Array, starts: Ints, cells: Array, offsets: Array, run: int, total: Ints
) -> None:
    """Two lanes share one word, so a cell takes one addition. `run` rows cannot overflow either half."""
    packed = np.zeros(total.shape[1], np.int64)
    for node in range(total.shape[0]):
        for lane in range(0, total.shape[2], 2):
            for start in range(starts[node], starts[node + 1], run):
                for at in range(start, min(start + run, starts[node + 1])):
                    i = order[at]
                    word = (np.int64(steps[i, lane + 1]) << 32) + steps[i, lane]
                    for j in range(len(offsets)):
                        packed[offsets[j] + cells[i, j]] += word
                for cell in range(len(packed)):
                    low = np.int32(packed[cell])
                    total[node, cell, lane] += low
                    if lane + 1 < total.shape[2]:
                        total[node, cell, lane + 1] += (packed[cell] - low) >> 32
                    packed[cell] = 0
