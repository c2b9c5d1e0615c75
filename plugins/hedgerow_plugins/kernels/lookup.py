"""Reading tables by bin."""

import functools

import numpy as np

from hedgerow_core import Array, Floats, Indices, Ints
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.vectors import DOUBLES, add, load, padded, splat, store

_Index = np.uint64
_BLOCK = 4096
_FEW_STEPS = 16  # with no more, comparing whole columns with each is faster than looking up every row


@functools.lru_cache
def offsets(cells: tuple[int, ...]) -> Array:
    """Where each histogram starts."""
    return np.cumsum((0, *cells[:-1]), dtype=np.uint32)


def sum_entries(bins: Array, offsets: Array, table: Floats) -> Floats:
    """(N, width): each row's entries of the table, one for each feature, added up."""
    if table.shape[1] == 1:
        return _sum_numbers(bins, offsets, table.ravel())[:, None]
    return sum_vectors(bins, offsets, padded(table))[:, : table.shape[1]]


@kernel
def _sum_numbers(bins: Array, offsets: Array, table: Floats) -> Floats:
    sums = empty(len(bins))
    for i in range(len(bins)):
        total = 0.0
        for j in range(len(offsets)):
            total += table[_Index(offsets[j]) + _Index(bins[i, j])]
        sums[i] = total
    return sums


@kernel
def sum_vectors(bins: Array, offsets: Array, table: Floats) -> Floats:
    """`sum_entries` of a table that is padded already."""
    sums, width = empty((len(bins), table.shape[1])), table.shape[1]
    for i in range(len(bins)):
        for k in range(0, width, DOUBLES):
            total = splat(0.0)
            for j in range(len(offsets)):
                total = add(total, load(table, (np.int64(offsets[j]) + bins[i, j]) * width + k))
            store(sums, i * width + k, total)
    return sums


@kernel
def regroup(columns: Array, features: Ints, groups: Ints) -> Array:
    """(features, N): the group that holds each row's bin, from the (F, N) bins of all features."""
    cells, steps = empty((len(features), columns.shape[1]), np.uint8), empty(groups.shape[1], np.int64)
    for j in range(len(features)):
        table, count = groups[j], 0
        for cell in range(1, len(table)):
            steps[count] = cell
            count += table[cell] != table[cell - 1]
        for begin in range(0, columns.shape[1], _BLOCK):
            column, block = columns[features[j], begin:], cells[j, begin : begin + _BLOCK]
            if count > _FEW_STEPS:
                for i in range(len(block)):
                    block[i] = table[column[i]]
                continue
            for i in range(len(block)):
                block[i] = table[0]
            for at in range(count):
                step, rise = columns.dtype.type(steps[at]), np.uint8(table[steps[at]] - table[steps[at] - 1])
                for i in range(len(block)):
                    block[i] += rise if column[i] >= step else np.uint8(0)
    return cells


@kernel
def read_binary(digits: Array) -> Indices:
    """Each row's (digits, N) zeros and ones, as a number."""
    numbers = zeros(digits.shape[1], np.int32)
    for begin in range(0, len(numbers), _BLOCK):
        block = numbers[begin : begin + _BLOCK]
        for place in range(len(digits)):
            digit = digits[place, begin:]
            for i in range(len(block)):
                block[i] = 2 * block[i] + digit[i]
    return numbers
