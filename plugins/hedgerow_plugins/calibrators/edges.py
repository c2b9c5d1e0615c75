"""Where scores are counted: first on a public grid that spans every scale, then closely around the threshold."""

import numpy as np

from hedgerow_core import Array, Floats

_COARSE = 511
_SCALES = 1e-9, 1e13
_CLOSE, _SPREAD, _BEYOND = 56, 31, 8


def coarse_edges(low: float, high: float) -> Floats:
    """Even steps after a fixed squash of the score's range: a logarithm or, between two ends, a logit too."""
    if np.isfinite(low) and np.isfinite(high):
        near = np.geomspace(1e-12, 1 / 32, 128, endpoint=False)
        parts = np.concatenate([[0], near, np.linspace(1 / 32, 31 / 32, _COARSE - 258), 1 - near[::-1], [1]])
        return low + (high - low) * parts
    if np.isfinite(low):
        return low + np.append(0, np.geomspace(*_SCALES, _COARSE - 1))
    side = np.geomspace(*_SCALES, _COARSE // 2)
    return np.concatenate([-side[::-1], [0], side])


def fine_edges(coarse: Floats, above: Floats, users: float, sigma: float, alpha: float) -> Floats:
    """Edges from noisy counts above the coarse ones. A poor choice costs only tightness, never coverage."""
    falling = (np.minimum.accumulate(above) + np.maximum.accumulate(above[::-1])[::-1]) / 2
    target, last = alpha * users, len(coarse) - 1
    low = max(int((falling > target + 2 * sigma).sum()) - 1, 0)
    high = max(int(np.argmax(np.append(above, -np.inf) <= max(target - 3 * sigma, sigma / 2))), low + 1)
    high += (high - low) // 4
    close = np.linspace(low, high, _CLOSE)
    beyond = high + 2.0 ** np.arange(_BEYOND - 1)
    # These serve other levels of alpha, and more finely the small ones.
    spread = np.interp(-users * np.linspace(0.08, 0.98, _SPREAD) ** 2, -falling, np.arange(len(coarse)))
    places: Array = np.sort(np.concatenate([close, beyond, spread, [last]]))
    edges: Floats = np.interp(places, np.arange(len(coarse)), coarse)
    return edges
