"""Where scores are counted: first on a public grid that spans every scale, then closely around the threshold."""

from collections.abc import Sequence

import numpy as np

from hedgerow_core import Array, Column, Floats

_SIZES = 1e-9, 1e13
# Each edge around the threshold is one more chance for noise to stop above it, so there are few.
_CLOSE, _BEYOND = 16, np.array([2, 8, 32])
_NEAR_ZERO = 0.1  # of the scores' interquartile range
_FEWEST_SPREAD, _MOST_SPREAD = 12, 48


def coarse_edges(low: float, high: float, count: int, target: Column | None = None) -> Floats:
    """About `count` even steps after a squash of the score's range: a logarithm or, between two ends, a logit too."""
    if np.isfinite(low) and np.isfinite(high):
        return low + (high - low) * _unit(count)
    # Most scores of classes lie between 0 and 1 without saying so, and crowd towards 1 when classes are many.
    likely = np.zeros(1) if target and target.kind == "number" else _unit(count // 3)
    if np.isfinite(low):
        return np.union1d(low + likely, low + _sizes(count - len(likely), target))
    side = _sizes((count - len(likely)) // 2, target)
    return np.union1d(likely, np.append(-side, side))


def fine_edges(coarse: Floats, above: Floats, users: Floats, sigma: float, alphas: Sequence[float]) -> Floats:
    """Each group's edges, from its noisy counts above the coarse ones. A poor choice costs tightness, not coverage."""
    levels = int(np.clip(users.min() / (4 * sigma), _FEWEST_SPREAD, _MOST_SPREAD))
    return np.array([_edges(coarse, *group, sigma, levels) for group in zip(above, users, alphas, strict=True)])


def _edges(coarse: Floats, above: Floats, users: float, alpha: float, sigma: float, levels: int) -> Floats:
    falling = (np.minimum.accumulate(above) + np.maximum.accumulate(above[::-1])[::-1]) / 2
    if coarse[0] < 0:
        # Many edges of a signed score lie next to 0. Unless the scores do too, they only hide how the counts fall.
        quartiles = np.interp([-0.75 * users, -0.25 * users], -falling, coarse)
        kept = (coarse == 0) | (np.abs(coarse) >= min(_NEAR_ZERO * np.ptp(quartiles), coarse[-1]))
        coarse, above, falling = coarse[kept], above[kept], falling[kept]
    target, last = alpha * users, len(coarse) - 1
    low = max(int((falling > target + 2 * sigma).sum()) - 1, 0)
    high = max(int(np.argmax(np.append(above, -np.inf) <= max(target - 3 * sigma, sigma / 2))), low + 1)
    high += (high - low) // 4
    close, index = np.linspace(low, high, _CLOSE), np.arange(len(coarse))
    # These serve other levels of alpha, and more finely the small ones.
    spread = np.interp(-users * np.linspace(0.08, 0.98, levels) ** 2, -falling, index)
    places: Array = np.sort(np.concatenate([close, high + _BEYOND, spread, [last]]))
    edges: Floats = np.interp(places, index, coarse)
    return edges


def _sizes(count: int, target: Column | None) -> Floats:
    """A score of a number is in the target's unit, or has none. If the unit is not known, any size can occur."""
    if target is None or target.kind != "number":
        return np.geomspace(*_SIZES, count)
    if target.declared and (width := target.bounds[1] - target.bounds[0]):
        return np.append(width * np.geomspace(1e-9, 1e4, count - count // 3), np.geomspace(1e-4, 1e4, count // 3))
    return np.append(np.geomspace(*_SIZES, count), np.geomspace(1e-40, 1e40, count // 3))


def _unit(count: int) -> Floats:
    """From 0 to 1: half in even steps, and the rest ever closer to the ends."""
    near = np.append(0, np.geomspace(1e-12, 1 / 32, count // 4, endpoint=False))
    return np.concatenate([near, np.linspace(1 / 32, 31 / 32, count - 2 * len(near)), 1 - near[::-1]])
