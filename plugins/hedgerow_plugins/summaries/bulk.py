"""Where most values of a numeric target lie, however loose its range is.

A noisy histogram is compared with many single-peaked distributions, which finds a peak that no bin shows by itself.
While the users fill only a bin or two, the next histogram zooms in on those.
"""

import attrs
import numpy as np

from hedgerow_core import Floats, Population, Purpose, TargetSummary
from hedgerow_plugins.statistics.counts import LARGEST_COUNT, TargetCounts

_SIGNAL = 22  # A histogram aims for this many users per standard deviation of its noise.
_SHARES = 0.003, 0.05  # It takes at least and at most this part of the budget.
_MOST_PASSES, _ROUNDS_PER_PASS = 12, 10
_FINEST = 1e-9  # Values that agree to this part of their size count as one.
_BINS = 12, 64  # A window has from this many even bins to this many, as the noise allows.
_OCTAVES = 24  # Skewed values gather near zero, so bins also halve this many times towards it.
_WIDTHS = np.geomspace(0.15, 10, 12)[:, None, None]  # A peak's standard deviation is this many widths of its bin.
_USERS_ERROR = 0.2  # The number of users is known to about this part of itself.
_SHAPE_ERROR = 0.5  # A true count lies about this part of itself away from the likeliest shape.
_SURE = 5.0  # Noise reaches this many standard deviations in some bin of one histogram in 30,000.
_AGREEMENT = 0.65  # The bulk is known if the other plausible shapes overlap the likeliest by this much.
_DEVIATION = 0.475  # A normal's mean absolute deviation is this part of the distance from quantile 0.2 to 0.8.


@attrs.frozen(eq=False)
class Bulk:
    """The estimated number of users between each pair of neighbouring `ends`. Unless `known`, it is a guess."""

    ends: Floats
    counts: Floats
    known: bool = True

    def below(self, values: Floats) -> Floats:
        """How many users lie below each value."""
        return np.asarray(np.interp(values, self.ends, np.cumsum([0, *self.counts])))

    def quantiles(self, *levels: float) -> Floats:
        below = np.cumsum([0, *self.counts])
        return np.asarray(np.interp(levels, below / below[-1], self.ends))

    @property
    def median(self) -> float:
        return float(self.quantiles(0.5)[0])

    @property
    def spread(self) -> float:
        """The mean absolute deviation, if the tails are a normal's."""
        return _DEVIATION * float(np.ptp(self.quantiles(0.2, 0.8)))


def find_bulk(population: Population, summary: TargetSummary) -> Bulk:
    """Estimate the target's distribution. A looser range takes more passes, and so more of the budget."""
    (low, high), users = population.schema.target.bounds, summary.users * (1 - summary.zeros)
    if low == high:
        return Bulk(np.array([low, high]), np.array([summary.users]))
    noise = population.noise_multiplier(population.remaining) * summary.holders**0.5
    part = float(np.clip((_SIGNAL * noise / users) ** 2, *_SHARES))
    share, bins = part * population.remaining, int(np.clip(users * part**0.5 / noise / 2, *_BINS))
    origin, rounds = min(max(0.0, low), high), population.rounds_left
    start, stop = (origin, min(high, origin + LARGEST_COUNT)) if summary.is_count else (low, high)
    answers = []
    for _ in range(_MOST_PASSES if rounds is None else min(1 + rounds // _ROUNDS_PER_PASS, _MOST_PASSES)):
        ends = _ends(start, stop, bins, origin)
        ends = np.unique(np.floor(ends) + 0.5 if summary.is_count else ends)
        ends = np.array([low, *ends[(ends > low) & (ends < high)], high])
        answers.append(population.ask(TargetCounts(ends[1:-1]), share, "target counts", Purpose.TARGET))
        counts = np.mean([answer.total.ravel() for answer in answers], axis=0)
        bulk = _denoised(ends, counts, answers[0].sigma / len(answers) ** 0.5, users, origin)
        if bulk.known:  # Otherwise the same bins are counted again.
            first, last = np.searchsorted(ends[1:-1], bulk.quantiles(0.2, 0.8))
            width = ends[last + 1] - ends[first]
            if last - first > 2 or width <= max((last + 1 - first) * summary.is_count, _FINEST * abs(start)):
                break
            start, stop, answers = max(ends[first] - width / 4, low), min(ends[last + 1] + width / 4, high), []
    else:  # Under a cap on round trips there are users enough for training to find the level.
        bulk = attrs.evolve(bulk, known=bulk.known and rounds is not None)
    # Zeros were left out, since they may be a second peak.
    ends = np.sort([*ends, origin, origin])
    counts = np.diff(bulk.below(ends))
    counts[np.searchsorted(ends, origin)] += summary.users - users
    return Bulk(ends, counts, bulk.known)


def _denoised(ends: Floats, counts: Floats, sigma: float, users: float, origin: float) -> Bulk:
    shapes = _peaks(ends, origin)
    sizes, errors = fit_shapes(shapes, counts, sigma, users)
    best, odds = errors.argmin(), np.exp((errors.min() - errors) / 2)
    overlap = np.average(np.minimum(shapes, shapes[best]).sum(axis=1), weights=odds)
    return Bulk(ends, blend(counts, sigma, sizes[best] * shapes[best]), bool(overlap > _AGREEMENT))


def fit_shapes(shapes: Floats, counts: Floats, sigma: float, users: float) -> tuple[Floats, Floats]:
    """For each of the (shapes, bins) distributions: the number of users that fits best, and the chi-square of that fit.

    The prior of that number is normal, around `users`.
    """
    prior = sigma**2 / (sigma**2 + (_USERS_ERROR * users) ** 2)
    sizes = np.maximum((shapes @ counts + prior * users) / (np.square(shapes).sum(axis=1) + prior), users / 4)
    errors = np.square(sizes[:, None] * shapes - counts).sum(axis=1) + prior * (sizes - users) ** 2
    return sizes, errors / sigma**2


def blend(counts: Floats, sigma: float, expected: Floats) -> Floats:
    """Noisy counts, each shrunk towards the `expected` one unless it stands out from the noise."""
    variances = (_SHAPE_ERROR * expected) ** 2
    shrunk = expected + (counts - expected) * variances / (variances + sigma**2)
    return np.where(counts > _SURE * sigma, counts, np.maximum(shrunk, 0))


def normal_masses(deviates: Floats) -> Floats:
    """The standard normal's mass between neighbouring deviates, to within 0.001 (Page 1977)."""
    deviates = np.clip(deviates, -10, 10)
    return np.diff(np.tanh(deviates * (0.7979 + 0.0357 * deviates**2))) / 2


def _ends(start: float, stop: float, bins: int, origin: float) -> Floats:
    """Even bins across the window, ever wider ones beyond it and, if it holds the `origin`, ever finer towards that."""
    width, doubling = (stop - start) / bins, 2.0 ** np.arange(1, _OCTAVES)
    finer = width / doubling if start <= origin <= stop else np.zeros(0)
    even = np.linspace(start, stop, bins + 1)
    even = even[np.abs(even - origin) >= 1.5 * finer.max(initial=0)]
    return np.concatenate([even, origin + finer, origin - finer, start - width * doubling, stop + width * doubling])


def _peaks(ends: Floats, origin: float) -> Floats:
    """(shapes, bins): normal distributions of the value, and of the logarithm of its distance from the `origin`."""
    distances, shapes = ends - origin, []
    for axis in (distances, np.arcsinh(distances / np.diff(ends).min())):
        centres = np.concatenate([axis[1:], (axis[1:] + axis[:-1]) / 2])[:, None]
        widths = np.tile(np.diff(axis), 2)[:, None] + 1e-300
        masses = normal_masses((axis - centres) / (_WIDTHS * widths)).reshape(-1, len(ends) - 1) + 1e-300
        shapes.append(masses / masses.sum(axis=1, keepdims=True))
    return np.concatenate(shapes)
