"""Clipping and fixed point for sums of outer products. Part of the clipping that privacy rests on.

Factors and values are (lanes, N). Product p takes the lanes from `ends[p]` up to `ends[p + 1]`.
"""

import numpy as np

from hedgerow_core import Floats, Ints, Singles
from hedgerow_plugins.kernels.jit import kernel


@kernel
def squared_lengths(lanes: Singles, ends: Ints) -> Floats:
    """(products, N): the squared length of each row's part in each product."""
    squares = np.zeros((len(ends) - 1, lanes.shape[1]))
    for product in range(len(squares)):
        total = squares[product]
        for lane in range(ends[product], ends[product + 1]):
            source = lanes[lane]
            for i in range(len(total)):
                total[i] += np.float64(source[i]) * np.float64(source[i])
    return squares


@kernel
def truncate(lanes: Singles, ends: Ints, scales: Floats, steps: Floats) -> None:
    """Write the lanes, times each product's scales, as whole steps. A row whose scale is 0 gives 0, even from NaN."""
    for product in range(len(scales)):
        scale = scales[product]
        for lane in range(ends[product], ends[product + 1]):
            source, target = lanes[lane], steps[lane]
            for i in range(len(scale)):
                target[i] = np.trunc(source[i] * scale[i]) if scale[i] > 0 else 0.0


@kernel
def user_squares(factors: Floats, values: Floats, starts: Ints) -> Floats:
    """For each user, the squared length of the sum of their rows' outer products. These two arrays are (N, lanes)."""
    squares = np.zeros(len(starts) - 1)
    total = np.zeros(values.shape[1])
    for user in range(len(squares)):
        for lane in range(factors.shape[1]):
            for i in range(starts[user], starts[user + 1]):
                factor, row = factors[i, lane], values[i]
                for k in range(len(total)):
                    total[k] += factor * row[k]
            for k in range(len(total)):
                squares[user] += total[k] * total[k]
                total[k] = 0.0
    return squares
