"""Where scores are counted: first on a public grid that spans every scale, then closely around the threshold."""

import numpy as np

from hedgerow_core import Array, Floats

_COARSE = 511
_SCALES = 1e-9, 1e13
_CLOSE, _SPREAD, _BEYOND = 56, 31, 8


def coarse_edges(low: float, high: float, for_numbers: bool) -> Floats:
    """Even steps after a fixed squash of the score's range: a logarithm or, between two ends, a logit too."""
    if np.isfinite(low) and np.isfinite(high):
        return low + (high - low) * _unit(_COARSE)
    # Most scores of classes lie between 0 and 1 without saying so, and crowd towards 1 when classes are many.
    likely = np.zeros(1) if for_numbers else _unit(_COARSE // 3)
    if np.isfinite(low):
        return np.union1d(low + likely, low + np.geomspace(*_SCALES, _COARSE - len(likely)))
    side = np.geomspace(*_SCALES, (_COARSE - len(likely)) // 2)
    return np.union1d(likely, np.append(-side, side))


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


def _unit(count: int) -> Floats:
    """From 0 to 1: half in even steps, and the rest ever closer to the ends."""
    near = np.append(0, np.geomspace(1e-12, 1 / 32, count // 4, endpoint=False))
    return np.concatenate([near, np.linspace(1 / 32, 31 / 32, count - 2 * len(near)), 1 - near[::-1]])
