"""A network's layers. Arrays are (lanes, N).

BLAS may round one row's result differently beside other rows, or on another machine. These loops never do.
"""

import numpy as np

from hedgerow_core import Singles
from hedgerow_plugins.kernels.jit import kernel

_TILE = 512  # rows whose lanes stay in the nearest cache


@kernel
def multiply(weights: Singles, inputs: Singles, outputs: Singles) -> None:
    """outputs = weights.T @ inputs, added up in a fixed order."""
    lanes = len(inputs)
    for start in range(0, inputs.shape[1], _TILE):
        end = min(start + _TILE, inputs.shape[1])
        for j in range(len(outputs)):
            total = outputs[j, start:end]
            total[:] = 0
            for k in range(0, lanes - 3, 4):
                a, b, c, d = (
                    inputs[k, start:end],
                    inputs[k + 1, start:end],
                    inputs[k + 2, start:end],
                    inputs[k + 3, start:end],
                )
                p, q, r, s = weights[k, j], weights[k + 1, j], weights[k + 2, j], weights[k + 3, j]
                for i in range(len(total)):
                    total[i] += (p * a[i] + q * b[i]) + (r * c[i] + s * d[i])
            for k in range(lanes - lanes % 4, lanes):
                a, p = inputs[k, start:end], weights[k, j]
                for i in range(len(total)):
                    total[i] += p * a[i]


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
