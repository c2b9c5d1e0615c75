"""Sums of outer products, such as a layer's gradients, clipped by user without forming any row's product.

A product's length is that of its factors times that of its values (Goodfellow 2015). Both are cut to whole steps, so
that their float64 matrix product is exact, in whatever order it is added up.

In the kernels, factors and values are (lanes, N), and product p takes the lanes from `ends[p]` up to `ends[p + 1]`.
"""

import functools
from itertools import pairwise

import numpy as np

from hedgerow_core import Array, Bools, Contribution, Floats, Ints, Layout, Singles
from hedgerow_plugins.clipping.bounds import cancelled_lengths
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import inner, kernel
from hedgerow_plugins.kernels.vectors import DOUBLES, aligned, four, load, multiply_add, outer_add, splat, store, total

TILE = 256  # rows whose steps stay in the cache
_LONGEST_EXACT = 256  # without privacy a row is clipped only at this many bounds, which keeps the sum exact


def sum_products(contribution: Contribution, kept: Array, layout: Layout, starts: Ints | None, private: bool) -> Ints:
    """The products of the `kept` rows, added up and laid end to end."""
    assert contribution.factors is not None
    factors, values = (np.ascontiguousarray(each.T, np.float32) for each in (contribution.factors, contribution.values))
    factor_ends, value_ends = _ends(layout.products)
    parts = [(factors[a:b], values[c:d]) for (a, c), (b, d) in pairwise(zip(factor_ends, value_ends, strict=True))]
    # Factors become unit vectors, and the values take over their lengths.
    squares = squared_lengths(factors, factor_ends), squared_lengths(values, value_ends)
    lengths, sizes, scales = row_sizes(*squares, kept, layout.CODE_STEPS)
    if not private:
        lengths /= _LONGEST_EXACT
    elif starts is not None:
        summed = sum(user_squares(a, scales[p], b, sizes[p], starts) for p, (a, b) in enumerate(parts))
        rounding = np.full(len(lengths), layout.width**0.5 / layout.resolution)
        cancelled_lengths(lengths, np.divide(summed, layout.CODE_STEPS**2), rounding, starts)
    sizes *= layout.resolution / np.maximum(lengths, layout.bound)
    room, totals = aligned(2, max(map(max, layout.products)) + 3, TILE), [np.zeros(each) for each in layout.products]
    for p, (a, b) in enumerate(parts):
        add_products(a, scales[p], b, sizes[p], room, totals[p])
    return np.concatenate(totals, axis=None).astype(np.int64).reshape(layout.shape)


@functools.lru_cache
def _ends(products: tuple[tuple[int, int], ...]) -> Ints:
    """Where each product's factors end, and where its values do, after a first 0."""
    return np.ascontiguousarray(np.cumsum([(0, 0), *products], axis=0).T)


@kernel
def squared_lengths(lanes: Singles, ends: Ints) -> Floats:
    """(products, N): the squared length of each row's part in each product."""
    squares = zeros((len(ends) - 1, lanes.shape[1]))
    for product in range(len(squares)):
        total, last = squares[product], ends[product + 1] - 1
        for lane in range(ends[product], last + 1, 2):  # two at a time spare half the loads and stores
            first, second, paired = lanes[lane], lanes[lane + (lane < last)], lane < last
            for i in range(len(total)):
                a, b = np.float64(first[i]), np.float64(second[i]) if paired else 0.0
                total[i] = total[i] + a * a + b * b
    return squares


@kernel
def row_sizes(factor_squares: Floats, value_squares: Floats, kept: Bools, steps: int) -> tuple[Floats, Floats, Floats]:
    """The rows' lengths, their factors' lengths, and `steps` over those. All are 0 unless `kept` and finite."""
    lengths, sizes, scales = zeros(len(kept)), empty(factor_squares.shape), empty(factor_squares.shape)
    for product in range(len(sizes)):
        for i in range(len(kept)):
            lengths[i] += factor_squares[product, i] * value_squares[product, i]
    for i in range(len(kept)):
        lengths[i] = np.sqrt(lengths[i]) if kept[i] & (lengths[i] < np.inf) else 0.0
    for product in range(len(sizes)):
        for i in range(len(kept)):
            size = np.sqrt(factor_squares[product, i]) if lengths[i] > 0 else 0.0
            sizes[product, i], scales[product, i] = size, steps / size if size > 0 else 0.0
    return lengths, sizes, scales


@kernel
def add_products(
    factors: Singles, factor_scales: Floats, values: Singles, value_scales: Floats, room: Floats, sums: Floats
) -> None:
    """Add one product of all rows to its (factors, values) `sums`, with both sides scaled and cut to whole steps.

    `room` is (2, three more than the lanes of either side, TILE).
    """
    left, right = room[0], room[1]
    for begin in range(0, factors.shape[1], TILE):
        _truncate(factors, factor_scales, begin, left)
        _truncate(values, value_scales, begin, right)
        for a in range(0, len(factors), 4):
            for b in range(0, len(values), 4):
                row = splat(0.0), splat(0.0), splat(0.0), splat(0.0)
                block = row, row, row, row
                for i in range(0, TILE, DOUBLES):
                    block = outer_add(four(left, a * TILE + i, TILE), four(right, b * TILE + i, TILE), block)
                for j in range(min(4, len(factors) - a)):
                    for k in range(min(4, len(values) - b)):
                        sums[a + j, b + k] += total(block[j][k])


@inner
def _truncate(lanes: Singles, scales: Floats, begin: int, steps: Floats) -> None:
    """A tile's lanes times their rows' scales, as whole steps. A row whose scale is 0 gives 0, even from NaN."""
    scale = scales[begin : begin + TILE]
    for lane in range(len(lanes)):
        source, target = lanes[lane, begin:], steps[lane]
        for i in range(len(scale)):
            target[i] = np.trunc(source[i] * scale[i]) if scale[i] > 0 else 0.0
        for i in range(len(scale), TILE):
            target[i] = 0.0


@kernel
def user_squares(factors: Singles, scales: Floats, values: Singles, sizes: Floats, starts: Ints) -> Floats:
    """For each user, the squared length of their sum in one product, with the factors in whole steps."""
    swapped = len(factors) > len(values)  # vectors run along the longer side
    narrow, width = min(len(factors), len(values)), -(-max(len(factors), len(values)) // DOUBLES) * DOUBLES
    squares, sums, rows = zeros(len(starts) - 1), zeros(narrow * width), zeros((2, width))
    short, long = rows[int(swapped)], rows[1 - int(swapped)]
    for user in range(len(squares)):
        for i in range(starts[user], starts[user + 1]):
            if scales[i] > 0:
                for lane in range(len(factors)):
                    rows[0, lane] = np.trunc(factors[lane, i] * scales[i])
                for lane in range(len(values)):
                    rows[1, lane] = values[lane, i] * sizes[i]
                for k in range(0, width, DOUBLES):
                    part = load(long, k)
                    for lane in range(narrow):
                        at = lane * width + k
                        store(sums, at, multiply_add(splat(short[lane]), part, load(sums, at)))
        square = splat(0.0)
        for at in range(0, len(sums), DOUBLES):
            square = multiply_add(load(sums, at), load(sums, at), square)
            store(sums, at, splat(0.0))
        squares[user] = total(square)
    return squares
