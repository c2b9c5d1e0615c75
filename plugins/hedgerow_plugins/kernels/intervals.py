"""Single passes over the ends of intervals."""

import numpy as np

from hedgerow_core import Floats
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import kernel


@kernel
def widen(low: Floats, high: Floats, by: Floats) -> Floats:
    """A negative amount can leave nothing. The midpoint then stands in, so that the ends are always in order."""
    ends = empty(2 * len(low))
    for i in range(len(low)):
        below, above, middle = low[i] - by[i], high[i] + by[i], (low[i] + high[i]) / 2
        ends[2 * i], ends[2 * i + 1] = middle if below > above else below, middle if below > above else above
    return ends.reshape(len(low), 2)


@kernel
def reaching(scores: Floats, ends: Floats, target: Floats) -> Floats:
    """Rounding can leave a value just outside the interval of its own score. Such a score is raised a little."""
    raised, flat = empty(len(scores)), ends.reshape(-1)
    for i in range(len(scores)):
        outside = (flat[2 * i] > target[i]) | (flat[2 * i + 1] < target[i])
        score = scores[i] + abs(scores[i]) * 2.0**-50 if outside else scores[i]
        raised[i] = score if score == score else np.inf
    return raised
