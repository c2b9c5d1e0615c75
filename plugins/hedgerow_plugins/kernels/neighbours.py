"""The points in a ball."""

import numpy as np

from hedgerow_core import Bools, Floats
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import kernel

_TILE = 512  # points that stay in the cache while every centre visits them


@kernel
def within(points: Floats, centres: Floats, radius: float) -> Bools:
    """For each of the (B, D) centres, which of the (D, N) points lie within the radius. A NaN is near nothing."""
    near, squares = empty((len(centres), points.shape[1]), np.bool_), empty(_TILE)
    for start in range(0, points.shape[1], _TILE):
        size = min(_TILE, points.shape[1] - start)
        for c in range(len(centres)):
            for i in range(size):
                squares[i] = 0.0
            for axis in range(len(points)):
                along, centre = points[axis, start:], centres[c, axis]
                for i in range(size):
                    squares[i] += (along[i] - centre) * (along[i] - centre)
            found = near[c, start:]
            for i in range(size):
                found[i] = squares[i] <= radius * radius
    return near
