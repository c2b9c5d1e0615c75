"""Where scores are counted: first on a public grid that spans every scale, then at a few edges that suit them.

Nothing here bears on coverage. Poor edges only make a threshold higher than it need be.
"""

import functools
from collections.abc import Sequence

import numpy as np

from hedgerow_core import Answer, Column, Floats, Layout
from hedgerow_plugins.calibrators.running import code, deviation, running_sums

_SIZES = 1e-9, 1e13
_SPREADS = 2.0 ** np.arange(-5, 2)  # of the candidate distributions
# These were chosen by simulating 120 to 5,000 users with light, heavy, narrow and signed scores. The optimum is flat.
_HIGHEST = 0.2  # the users expected above the highest edge
_STEP = 1.3  # the fewest users between edges, in deviations of the noise. Each edge is a chance to stop too early.
_GROWTH = 0.25  # a step, as a part of the distance from the threshold or from the highest score
_BULK = 30  # the steps that span all users, if they are many
_BAND, _FEW = 1.5, 15  # see `estimate_tails`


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


def fine_edges(coarse: Floats, tails: Floats, sigma: float, alphas: Sequence[float]) -> Floats:
    """Each group's edges, from its `tails` on the coarse ones. They will be counted with noise `sigma`."""
    levels = [_levels(tail[0], alpha, sigma) for tail, alpha in zip(tails, alphas, strict=True)]
    edges = np.empty((len(tails), max(map(len, levels))))
    for row, tail, wanted in zip(edges, tails, levels, strict=True):
        row[::-1] = np.interp(-np.pad(wanted, (0, len(row) - len(wanted)), "edge"), -tail[1:], coarse)
    return edges


def _levels(users: float, alpha: float, sigma: float) -> list[float]:
    """How many users should lie above each edge. Edges are closest at the threshold and among the highest scores."""
    least, most = max(_STEP * sigma, 1.0), max(users / _BULK, 4 * _STEP * sigma)
    levels, level = [_HIGHEST], 0.6 * least
    while level < users:
        levels.append(level)
        level += max(least, min(most, _GROWTH * level, _GROWTH * abs(level - alpha * users)))
    return levels


def estimate_tails(coarse: Floats, bounded: bool, answer: Answer) -> Floats:
    """For each group, its users, and then those above each coarse edge.

    With a hundred users, the noise of a count hides the highest tenth. But the bulk shows a location and a spread, so
    the estimate is the posterior mean over smooth candidate distributions. It is kept within `_BAND` deviations of the
    counts themselves, and ever closer once there are more than `_FEW` deviations of users.
    """
    from scipy.special import softmax

    coded = answer.total.reshape(len(answer.total), len(coarse) + 1, -1)[..., 0]
    counted, noise = falling_sums(coded), answer.sigma * deviation(len(coarse) + 1)
    if not noise:
        return counted
    tails, signatures = _candidates(coarse.tobytes(), bounded)
    sizes = np.maximum(coded @ signatures.T, 1e-3 * answer.sigma)
    smooth = softmax((sizes / answer.sigma) ** 2 / 2, axis=1) * sizes @ tails
    band = noise * np.minimum(_BAND, _FEW * noise / smooth[:, :1])
    return np.asarray(np.clip(smooth, counted - band, counted + band))


def falling_sums(coded: Floats) -> Floats:
    """From each group's coded counts, the nearest falling sequence of its users and of those above each edge."""
    from scipy.optimize import isotonic_regression

    above, users, _ = running_sums(coded, 0.0)
    return np.array([isotonic_regression(each, increasing=False).x for each in np.column_stack([users, above])])


@functools.lru_cache(4)
def _candidates(grid: bytes, bounded: bool) -> tuple[Floats, Floats]:
    """Distributions of many locations and spreads: their tails, and their coded counts, both scaled by the latter.

    Bounded scores are logistic on the logit scale. Others follow Student's t with two degrees of freedom, since an
    edge that is too high costs less than one that is too low.
    """
    from scipy.special import expit, logit

    edges = np.frombuffer(grid)
    values = logit((edges - edges[0]) / np.ptp(edges)).clip(-40, 40) if bounded else edges
    centres = values[1::2][values[1::2] != 0, None, None]
    scales = _SPREADS[:, None] * (1 if bounded else np.abs(centres))
    z = ((centres - values) / scales).clip(-1e9, 1e9).astype(np.float32).reshape(-1, len(edges))
    tails = np.ones((len(z), len(edges) + 1), np.float32)
    tails[:, 1:] = expit(z) if bounded else 0.5 + 0.5 * z / np.sqrt(4 + z * z)
    tails[:, 1:] /= tails[:, 1:2].clip(0.5)  # no score is below the grid
    masses = -np.diff(tails, append=np.float32(0)).round(9)[:, ::-1]
    signatures = masses @ (code(len(edges) + 1).T / Layout.CODE_STEPS).astype(np.float32)
    lengths = np.linalg.norm(signatures, axis=1, keepdims=True).astype(np.float64)
    return tails / lengths, signatures / lengths


def _sizes(count: int, target: Column | None) -> Floats:
    """A score of a number is in the target's unit, or has none. If the unit is not known, any size can occur."""
    if target is None or target.kind != "number":
        return np.geomspace(*_SIZES, count)
    if target.declared and (width := target.bounds[1] - target.bounds[0]):
        width = 10.0 ** np.floor(np.log10(width))  # so that ranges of one size share their candidates
        return np.append(width * np.geomspace(1e-8, 1e5, count - count // 3), np.geomspace(1e-4, 1e4, count // 3))
    return np.append(np.geomspace(*_SIZES, count), np.geomspace(1e-40, 1e40, count // 3))


def _unit(count: int) -> Floats:
    """From 0 to 1: half in even steps, and the rest ever closer to the ends."""
    near = np.append(0, np.geomspace(1e-12, 1 / 32, count // 4, endpoint=False))
    return np.concatenate([near, np.linspace(1 / 32, 31 / 32, count - 2 * len(near)), 1 - near[::-1]])
