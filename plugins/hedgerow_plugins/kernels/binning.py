"""From values to bins."""

import numpy as np

from hedgerow_core import Array, Ints, Singles
from hedgerow_plugins.kernels.jit import kernel


@kernel
def find_bins(features: Singles, edges: Singles, starts: Ints, bins: Array) -> None:
    """bins[j, i] counts feature j's edges below the value. Missing values get the bin after the last."""
    for begin in range(0, len(features), 256):
        for j in range(features.shape[1]):
            count = starts[j + 1] - starts[j]
            for i in range(begin, min(begin + 256, len(features))):
                value, at, span = features[i, j], starts[j], count
                while span > 1:
                    half = span >> 1
                    at += half * (edges[at + half - 1] < value)
                    span -= half
                if span:
                    at += edges[at] < value
                bins[j, i] = count + 1 if np.isnan(value) else at - starts[j]
