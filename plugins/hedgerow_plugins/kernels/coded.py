"""The length of what a user with several rows adds to a sum with codes. Part of the clipping that privacy rests on."""

import numpy as np

from hedgerow_core import Array, Floats, Ints
from hedgerow_plugins.kernels.arrays import empty, zeros
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.vectors import DOUBLES, add, load, multiply_add, splat, store, total

_Index = np.uint64


@kernel
def summed_squares(values: Floats, cells: Array, columns: Floats, starts: Ints) -> Floats:
    """For each user, the squared length of their rows' (width, N) values times their cells' padded columns, added."""
    squares, width = empty(len(starts) - 1), _Index(columns.shape[1])
    for user in range(len(squares)):
        square = splat(0.0)
        for lane in range(len(values)):
            for k in range(_Index(0), width, _Index(DOUBLES)):
                part = splat(0.0)
                for i in range(_Index(starts[user]), _Index(starts[user + 1])):
                    part = multiply_add(splat(values[lane, i]), load(columns, _Index(cells[i]) * width + k), part)
                square = multiply_add(part, part, square)
        squares[user] = total(square)
    return squares


@kernel
def pair_products(cells: Array, starts: Ints, most: int, sizes: Ints, own: Floats, joint: Floats) -> Floats:
    """The inner products of the columns of any two rows of one user, for the users of up to `most` rows.

    `own` has those of the histograms' own codes, as square tables end to end. `joint` is the joint code, padded.
    """
    count, width = 0, joint.shape[1]
    for user in range(len(starts) - 1):
        rows = starts[user + 1] - starts[user]
        count += rows * (rows - 1) // 2 if rows <= most else 0
    products, columns, at = empty(count), empty((most, width)), 0
    for user in range(len(starts) - 1):
        held = cells[starts[user] : starts[user + 1]]
        for i in range(len(held) if 1 < len(held) <= most else 0):
            for k in range(0, width, DOUBLES):
                column, first = splat(0.0), 0
                for j in range(len(sizes)):
                    column, first = add(column, load(joint, (first + held[i, j]) * width + k)), first + sizes[j]
                store(columns, i * width + k, column)
            for other in range(i):
                terms = splat(0.0)
                for k in range(0, width, DOUBLES):
                    terms = multiply_add(load(columns, i * width + k), load(columns, other * width + k), terms)
                product, first = total(terms), 0
                for j in range(len(sizes)):
                    product += own[_Index(first + held[i, j] * sizes[j] + held[other, j])]
                    first += sizes[j] * sizes[j]
                products[at], at = product, at + 1
    return products


@kernel
def paired_squares(values: Floats, gains: Floats, starts: Ints, most: int, products: Floats) -> Floats:
    """As `summed_squares`, from the lengths of the rows' columns and their `pair_products`.

    Users of more than `most` rows get inf.
    """
    squares = zeros(len(starts) - 1)
    for lane in range(len(values)):
        source, at = values[lane], _Index(0)
        for user in range(len(squares)):
            first, end = _Index(starts[user]), _Index(starts[user + 1])
            if end - first > most:
                squares[user] = np.inf
                continue
            for i in range(first, end):
                along = source[i] * gains[i] * gains[i]
                for other in range(first, i):
                    along += 2 * source[other] * products[at]
                    at += _Index(1)
                squares[user] += source[i] * along
    return squares
