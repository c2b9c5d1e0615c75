"""The points in a ball."""

import numpy as np

from hedgerow_core import Floats, Ints
from hedgerow_plugins.kernels.jit import kernel

_RUN = 64


@kernel
def within(points: Floats, centre: Floats, radius: float) -> Ints:
    """The positions, in order, of those (D, N) points that lie within the radius of the centre."""
    found, count = np.empty(points.shape[1], np.int64), 0
    squares = np.zeros(points.shape[1])
    for axis in range(len(points)):
        for i in range(len(squares)):
            squares[i] += (points[axis, i] - centre[axis]) ** 2
    for start in range(0, len(squares), _RUN):
        run, near = squares[start : start + _RUN], 0
        for i in range(len(run)):
            near += run[i] <= radius * radius
        for i in range(len(run) if near else 0):
            found[count] = start + i
            count += run[i] <= radius * radius
    return found[:count]
