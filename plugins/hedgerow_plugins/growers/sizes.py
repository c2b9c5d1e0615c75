"""Reading noisy counts of users by their number of rows."""

import numpy as np

from hedgerow_core import Answer, Floats
from hedgerow_plugins.statistics.counts import SIZES


def sure_sizes(answer: Answer) -> Floats:
    """The counts of `UserSizes` that stand out from the noise. A false one costs more the larger its size is."""
    counts = answer.total.ravel()
    return np.where(counts > answer.sigma * np.sqrt(2 * np.log(20 * SIZES)), counts, 0.0)
