"""A network's layers. Arrays are (lanes, N).

BLAS may round one row's result differently beside other rows, or on another machine. These loops never do.
"""

import numpy as np

from hedgerow_core import Singles
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.vectors import SINGLES, four, outer_add, splat, store

TILE = 4 * SINGLES  # rows


@kernel
def multiply(weights: Singles, inputs: Singles, outputs: Singles) -> None:
    """outputs = weights.T @ inputs, added up in a fixed order, for at least a `TILE` of rows."""
    rows, last = inputs.shape[1], len(outputs) - 1
    for start in range(0, rows, TILE):
        begin = min(start, rows - TILE)  # the last tile goes over some rows again
        for j in range(0, len(outputs), 4):
            zero, b, c, d = splat(np.float32(0)), min(j + 1, last), min(j + 2, last), min(j + 3, last)
            zeros = zero, zero, zero, zero
            block = zeros, zeros, zeros, zeros
            for k in range(len(inputs)):
                factors = splat(weights[k, j]), splat(weights[k, b]), splat(weights[k, c]), splat(weights[k, d])
                block = outer_add(factors, four(inputs, k * rows + begin, SINGLES), block)
            for output, sums in ((j, block[0]), (b, block[1]), (c, block[2]), (d, block[3])):
                for part in range(4):
                    store(outputs, output * rows + begin + part * SINGLES, sums[part])


@kernel
def activate(inputs: Singles, above: np.float32, below: np.float32, means: Singles, units: Singles) -> None:
    """units = inputs times their slope, which is `above` or `below` by their sign, less each lane's mean."""
    for j in range(len(inputs)):
        lane, unit, mean = inputs[j], units[j], means[j]
        for i in range(len(lane)):
            unit[i] = lane[i] * (above if lane[i] > 0 else below) - mean


@kernel
def backpropagate(inputs: Singles, above: np.float32, below: np.float32, gradients: Singles) -> None:
    """Multiply the units' gradients by the slopes that `activate` used."""
    for j in range(len(inputs)):
        lane, gradient = inputs[j], gradients[j]
        for i in range(len(lane)):
            gradient[i] *= above if lane[i] > 0 else below
