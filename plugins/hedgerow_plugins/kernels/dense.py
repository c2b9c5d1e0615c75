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
def activate(lanes: Singles, scale: np.float32, shift: np.float32) -> None:
    """In place, scale * max(x, 0) - shift."""
    for j in range(len(lanes)):
        lane = lanes[j]
        for i in range(len(lane)):
            lane[i] = scale * max(lane[i], np.float32(0)) - shift


@kernel
def mask_inactive(gradients: Singles, activations: Singles, floor: np.float32) -> None:
    """Zero the gradient of each unit whose activation is at its floor."""
    for j in range(len(gradients)):
        lane, active = gradients[j], activations[j]
        for i in range(len(lane)):
            lane[i] = lane[i] if active[i] > floor else np.float32(0)
