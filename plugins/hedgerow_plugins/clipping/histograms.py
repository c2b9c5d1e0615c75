"""Exact sums of fixed-point rows.

`words` is (pairs, N): two lanes share a word, so a cell takes one addition. Unsigned indices spare numba's test for
negative ones. Nodes and cells must be in range.
"""

import numpy as np

from hedgerow_core import Array, Indices, Ints
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import inner, kernel
from hedgerow_plugins.kernels.prefetch import prefetch

_Index = np.uint64
_AHEAD, _LINE = _Index(16), _Index(64)
NEAR_CELLS = 3000  # so many words stay in the nearest cache
_BLOCK, _ROWS_PER_CELL = 1024, 24


@kernel
def sum_by_node(words: Ints, node: Indices, total: Ints) -> None:
    """`total` is (nodes + 1, 2 x pairs). Its first row takes the rows that are left out."""
    for pair in range(len(words)):
        if len(total) == 2:  # one node's sums stay in registers
            lows = highs = np.int64(0)
            for i in range(len(node)):
                low, high = _halves(words[pair, i] & ~np.int64(node[i]))
                lows, highs = lows + low, highs + high
            total[1, 2 * pair], total[1, 2 * pair + 1] = lows, highs
            continue
        for i in range(len(node)):
            (low, high), at = _halves(words[pair, i]), _Index(node[i] + 1)
            total[at, _Index(2 * pair)] += low
            total[at, _Index(2 * pair + 1)] += high


@inner
def _sort_by_node(node: Indices, rows: Array, order: Array, starts: Ints) -> None:
    """Puts the rows that count in the `order` of their nodes. `starts` are zeros, two more than there are nodes."""
    count = _Index(0)
    for i in range(len(node)):
        rows[count] = i
        count += _Index(node[i] >= 0)
    if len(starts) == 3:
        starts[1] = count
        return
    for at in range(count):
        starts[_Index(node[rows[at]] + 2)] += 1
    for k in range(len(starts) - 1):
        starts[k + 1] += starts[k]
    for at in range(count):
        place = _Index(node[rows[at]] + 1)
        order[_Index(starts[place])] = rows[at]
        starts[place] += 1


@kernel
def sum_by_cell(words: Ints, nodes: Indices, cells: Array, offsets: Array, run: int, total: Ints) -> None:
    """Fills `total`. The packed sums are unpacked every `run` rows, before either half can overflow."""
    rows, starts = empty(len(nodes) + 1, np.uint32), zeros(len(total) + 2, np.int64)
    order = empty(len(nodes), np.uint32) if len(total) > 1 else rows  # one node's rows are in order already
    _sort_by_node(nodes, rows, order, starts)
    packed, features, one = zeros(total.shape[1], np.int64), _Index(len(offsets)), _Index(1)
    for node in range(len(total)):
        for pair in range(len(words)):
            for start in range(starts[node], max(starts[node + 1], starts[node] + 1), run):
                stop, last = _Index(min(start + run, starts[node + 1])), _Index(starts[len(total)] - 1)
                # Two rows share the work of the loop. An odd row's partner adds nothing.
                for at in range(_Index(start), stop, one + one):
                    for ahead in range(_AHEAD, _AHEAD + one + one):
                        soon = _Index(order[at + ahead if at + ahead < last else last])
                        prefetch(words, _Index(pair * len(nodes)) + soon)
                        for j in range(_Index(0), features, _LINE):
                            prefetch(cells, soon * features + j)
                        prefetch(cells, soon * features + features)
                    a, b = order[at], order[at + _Index(at + one < stop)]
                    first, second = words[pair, a], words[pair, b] if at + one < stop else 0
                    for j in range(features):
                        here, there = _Index(offsets[j]) + cells[a, j], _Index(offsets[j]) + cells[b, j]
                        packed[here] += first
                        packed[there] += second
                _unpack(packed, total[node].reshape(-1), total.shape[2], 2 * pair, start > starts[node])


@kernel
def sum_by_column(words: Ints, nodes: Indices, columns: Array, sizes: Ints, run: int, total: Ints) -> None:
    """As `sum_by_cell`, for small histograms whose cells come as (histograms, N).

    Several are filled by one addition, as a joint histogram, and are then read off as its margins.
    """
    lanes, block, most = total.shape[2], min(_BLOCK, run), min(NEAR_CELLS, len(nodes) // _ROWS_PER_CELL)
    slots, flat, last, offset = empty(block, np.uint32), total.reshape(-1), 0, 0
    for at in range(len(flat)):
        flat[at] = 0
    while last < len(sizes):
        first, last, size = last, last + 1, sizes[last]
        while last < len(sizes) and len(total) * size * sizes[last] <= most:
            last, size = last + 1, size * sizes[last]
        # The first node takes the rows that are left out.
        packed = zeros((len(words), (len(total) + 1) * size), np.int64)
        joint = zeros(packed.shape[1] * lanes, np.int64)
        for start in range(0, len(nodes), run):
            for begin in range(start, min(start + run, len(nodes)), block):
                own = nodes[begin : min(begin + block, start + run)]
                for i in range(len(own)):
                    slots[i] = own[i] + 1
                for j in range(first, last):
                    column, base = columns[j, begin:], np.uint32(sizes[j])
                    for i in range(len(own)):
                        slots[i] = slots[i] * base + column[i]
                for pair in range(len(words)):
                    source, cells = words[pair, begin:], packed[pair]
                    for i in range(len(own)):
                        cells[slots[i]] += source[i]
            for pair in range(len(words)):
                _unpack(packed[pair], joint, lanes, 2 * pair, start > 0)
        stride = size
        for j in range(first, last):
            stride, at = stride // sizes[j], size * lanes
            for node in range(len(total)):
                for _ in range(size // stride // sizes[j]):
                    for cell in range(offset, offset + sizes[j]):
                        for _ in range(stride):
                            for lane in range(lanes):
                                total[node, cell, lane] += joint[at + lane]
                            at += lanes
            offset += sizes[j]


@inner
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


@inner
def _halves(word: np.int64) -> tuple[np.int64, np.int64]:
    low = np.int64(np.int32(word))
    return low, (word - low) >> 32
