"""The length of what a user with several rows adds to a sum with codes. Part of the clipping that privacy rests on."""

import numpy as np

from hedgerow_core import Array, Floats, Ints
from hedgerow_plugins.kernels.jit import kernel


@kernel
def summed_squares(values: Floats, cells: Array, columns: Floats, starts: Ints) -> Floats:
    """For each user, the squared length of their rows' (width, N) values times their cells' columns, added up."""
    squares = np.zeros(len(starts) - 1)
    total = np.zeros(columns.shape[1])
    for user in range(len(squares)):
        for lane in range(len(values)):
            for i in range(starts[user], starts[user + 1]):
                value, cell = values[lane, i], cells[i]
                for k in range(len(total)):
                    total[k] += value * columns[cell, k]
            for k in range(len(total)):
                squares[user] += total[k] * total[k]
                total[k] = 0.0
    return squares
