"""Reading tables by bin."""

import functools

import numpy as np

from hedgerow_core import Array, Bools, Floats, Indices, Ints
from hedgerow_plugins.kernels.jit import kernel


@functools.lru_cache
def offsets(cells: tuple[int, ...]) -> Array:
    """Where each histogram starts."""
    return np.cumsum((0, *cells[:-1]), dtype=np.uint32)


@kernel
def sum_entries(bins: Array, offsets: Array, table: Floats) -> Floats:
    """(N, width): each row's entries of the table, one for each feature, added up."""
    sums = np.zeros((len(bins), table.shape[1]))
    if table.shape[1] == 1:
        for i in range(len(bins)):
            total = 0.0
            for j in range(len(offsets)):
                total += table[offsets[j] + bins[i, j], 0]
            sums[i, 0] = total
        return sums
    for i in range(len(bins)):
        for j in range(len(offsets)):
            entry = offsets[j] + bins[i, j]
            for k in range(table.shape[1]):
                sums[i, k] += table[entry, k]
    return sums


@kernel
def find_leaves(bins: Array, features: Array, goes_right: Bools) -> Indices:
    """Each row's answers to the questions, read as a binary number."""
    leaves = np.empty(len(bins), np.int32)
    for i in range(len(bins)):
        leaf = 0
        for layer in range(len(features)):
            leaf = 2 * leaf + goes_right[layer, bins[i, np.uint64(features[layer])]]
        leaves[i] = leaf
    return leaves


@kernel
def regroup(bins: Array, features: Array, groups: Ints) -> Array:
    """(N, features): the group that holds each row's bin."""
    cells = np.empty((len(bins), len(features)), np.uint8)
    for i in range(len(bins)):
        for j in range(len(features)):
            cells[i, j] = groups[j, bins[i, np.uint64(features[j])]]
    return cells
