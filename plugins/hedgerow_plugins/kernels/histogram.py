"""Exact sums of fixed-point rows.

`words` is (pairs, N): two lanes share a word, so a cell takes one addition. Unsigned indices spare numba's test for
negative ones. A sum gives False if a row names a node that there is not.
"""

import numpy as np

from hedgerow_core import Array, Indices, Ints
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.prefetch import prefetch

_Index = np.uint64
_AHEAD, _LINE = _Index(16), _Index(64)


@kernel
def sum_by_node(words: Ints, node: Indices, total: Ints) -> bool:
    """`total` is (nodes + 1, 2 x pairs). Its first row takes the rows that are left out."""
    if not _within(node, len(total) - 1):
        return False
    for pair in range(len(words)):
        for i in range(len(node)):
            (low, high), at = _halves(words[pair, i]), _Index(node[i] + 1)
            total[at, _Index(2 * pair)] += low
            total[at, _Index(2 * pair + 1)] += high
    return True


@kernel
def _sort_by_node(node: Indices, nodes: int) -> tuple[Array, Ints]:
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
def sum_by_cell(words: Ints, nodes: Indices, cells: Array, offsets: Array, run: int, total: Ints) -> bool:
    """Fills `total`. The packed sums are unpacked every `run` rows, before either half can overflow."""
    if not _within(nodes, len(total)):
        return False
    order, starts = _sort_by_node(nodes, len(total))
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
                _unpack(packed, total[node].reshape(-1), lanes, 2 * pair, start > starts[node])
    return True


@kernel
def _within(node: Indices, nodes: int) -> bool:
    strays = 0
    for i in range(len(node)):
        strays += 1 if np.uint32(node[i] + np.int32(1)) > np.uint32(nodes) else 0
    return strays == 0


@kernel
def _unpack(packed: Ints, total: Ints, lanes: int, lane: int, adding: bool) -> None:
    if lanes == 2 and not adding:  # by far the commonest case, in a form that the compiler vectorises
        for cell in range(_Index(len(packed))):
            total[cell + cell], total[cell + cell + _Index(1)] = _halves(packed[cell])
    else:
        for cell in range(len(packed)):
            (low, high), at = _halves(packed[cell]), cell * lanes + lane
            total[at] = total[at] * adding + low
            if lane + 1 < lanes:
                total[at + 1] = total[at + 1] * adding + high
    for cell in range(len(packed)):
        packed[cell] = 0


@kernel
def _halves(word: np.int64) -> tuple[np.int64, np.int64]:
    low = np.int64(np.int32(word))
    return low, (word - low) >> 32


@kernel
def count_strays(cells: Array, sizes: Ints) -> int:
    strays = 0
    for i in range(len(cells)):
        for j in range(len(sizes)):
            strays += cells[i, j] >= sizes[j]
    return strays
