"""Exact sums of fixed-point rows.

`words` is (pairs, N): two lanes share a word, so a cell takes one addition. Unsigned indices spare numba's test for
negative ones.
"""

import numpy as np

from hedgerow_core import Array, Indices, Ints
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.prefetch import prefetch

_Index = np.uint64
_AHEAD, _LINE = _Index(16), _Index(64)


@kernel
def sum_by_node(words: Ints, node: Indices, total: Ints) -> None:
    """`total` is (nodes + 1, 2 x pairs). Its first row takes the rows that are left out."""
    for pair in range(len(words)):
        for i in range(len(node)):
            low, at = np.int32(words[pair, i]), _Index(node[i] + 1)
            total[at, _Index(2 * pair)] += low
            total[at, _Index(2 * pair + 1)] += (words[pair, i] - low) >> 32


@kernel
def sort_by_node(node: Indices, nodes: int) -> tuple[Array, Ints]:
    """The rows that count, in the order of their nodes, and where each node starts."""
    rows, count = np.empty(len(node) + 1, np.uint32), _Index(0)
    for i in range(len(node)):
        rows[count] = i
        count += _Index(node[i] >= 0)
    starts = np.zeros(nodes + 2, np.int64)
    if nodes == 1:
        starts[1] = count
        return rows, starts
    for at in range(count):
        starts[_Index(node[rows[at]] + 2)] += 1
    for k in range(nodes + 1):
        starts[k + 1] += starts[k]
    order = np.empty(len(rows), np.uint32)
    for at in range(count):
        place = _Index(node[rows[at]] + 1)
        order[_Index(starts[place])] = rows[at]
        starts[place] += 1
    return order, starts


@kernel
def sum_by_cell(words: Ints, order: Array, starts: Ints, cells: Array, offsets: Array, run: int, total: Ints) -> None:
    """Fills `total`. The packed sums are unpacked every `run` rows, before either half can overflow."""
    packed = np.zeros(total.shape[1], np.int64)
    features, lanes = _Index(len(offsets)), total.shape[2]
    for node in range(len(total)):
        for pair in range(len(words)):
            pair_words = words[pair]
            for start in range(starts[node], max(starts[node + 1], starts[node] + 1), run):
                stop = _Index(min(start + run, starts[node + 1]))
                for at in range(_Index(start), stop):
                    soon = _Index(order[min(at + _AHEAD, stop - _Index(1))])
                    prefetch(pair_words, soon)
                    for j in range(_Index(0), features, _LINE):
                        prefetch(cells, soon * features + j)
                    prefetch(cells, soon * features + features)
                    i = order[at]
                    word = pair_words[i]
                    for j in range(features):
                        packed[_Index(offsets[j]) + _Index(cells[i, j])] += word
                _unpack(packed, total[node], 2 * pair, min(2 * pair + 1, lanes - 1), start > starts[node])


@kernel
def _unpack(packed: Ints, total: Ints, low_lane: int, high_lane: int, adding: bool) -> None:
    for cell in range(len(packed)):
        low = np.int64(np.int32(packed[cell]))
        high = (packed[cell] - low) >> 32
        if adding:
            low, high = low + total[cell, _Index(low_lane)], high + total[cell, _Index(high_lane)]
        # A lane without a partner is both, and the low half is written last.
        total[cell, _Index(high_lane)] = high
        total[cell, _Index(low_lane)] = low
        packed[cell] = 0


@kernel
def count_strays(cells: Array, sizes: Ints) -> int:
    strays = 0
    for i in range(len(cells)):
        for j in range(len(sizes)):
            strays += cells[i, j] >= sizes[j]
    return strays
