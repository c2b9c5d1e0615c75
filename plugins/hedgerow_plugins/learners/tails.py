"""How far a numeric target reaches. The few users in a long tail hide in the noise, and still carry much of the mean.

Totals are (M, 2): sums of a user's deviations from the median, and how many users have about that sum.
"""

import numpy as np

from hedgerow_core import Floats, Population, Purpose
from hedgerow_plugins.statistics.magnitudes import Magnitudes

_OCTAVES = 32  # below the farthest total that the target's range allows
_SMALL_OCTAVE = -8  # under a very loose range the bins still reach down to here
_SURE = 5.0  # noise reaches this many times its deviation in some bin of one fit in 30,000
_HINT, _SURE_ALONE = 1.3, 3.0  # likewise, for a single count
_SECOND_LOOK = 4  # in shares of the first
_MODEL_ERROR = 0.15  # how far a count may lie from its curve, as a part of itself
_PEAKS = np.linspace(-6, 1.5, 31)[:, None, None]  # of the curves, in octaves from the last sure bin
_WIDTHS = np.geomspace(0.3, 3.2, 14)[:, None]  # in octaves
_INDICES = np.linspace(1.1, 3.5, 13)[:, None]  # of power laws, which fall by so many octaves in each
_POWER_LAW_ODDS = 2.0  # of each, beside one log-normal curve
_BIAS_WEIGHT = 1.5  # what is cut off always errs the same way, so it counts for more than noise


def measure_totals(population: Population, share: float, median: float, bulk: float, row_cap: float) -> Floats:
    """Count the users in each octave, and extend the tail past what the noise lets us see.

    Args:
        population: The users.
        share: What the count takes of the budget.
        median: What the deviations are measured from.
        bulk: Users are known to lie up to this far out, so these counts are believed however noisy they are.
        row_cap: How many of a user's rows count.
    """
    reach = _reach(population, median, row_cap)
    top = np.ceil(np.log2(reach.max() or 1))
    edges = 2.0 ** np.arange(min(top - _OCTAVES, _SMALL_OCTAVE), top + 1)
    question = Magnitudes(edges, centre=median, row_cap=row_cap)
    answer = population.ask(question, share, "target counts", Purpose.TARGET)
    sizes, counts = question.read(answer)
    known = int(np.searchsorted(edges[1:], bulk, "right"))
    counts = np.array([denoise(side, answer.sigma, known) for side in counts]) * (edges[:-1] < reach)
    return np.column_stack([(np.minimum(sizes, reach) * [[1], [-1]])[counts > 0], counts[counts > 0]])


def look_beyond(population: Population, share: float, median: float, row_cap: float, totals: Floats) -> Floats:
    """Add users who lie far past the rest, if there are any. One count of them all shows fewer than many bins can."""
    above = np.cumsum(totals[np.argsort(-np.abs(totals[:, 0])), 1])
    faint = int(np.searchsorted(above, population.noise_multiplier(share)))
    nearest = 2 * np.sort(np.abs(totals[:, 0]))[::-1][min(faint, len(totals) - 1)]
    if (reach := _reach(population, median, row_cap)).max() < 4 * nearest:
        return totals
    question = Magnitudes(np.array([nearest, reach.max()]), centre=median, row_cap=row_cap)
    expected = np.array([[totals[side * totals[:, 0] > nearest, 1].sum()] for side in (1, -1)])
    # A hint from the first count is put to a more precise one, which must confirm it on its own.
    for times, needed in ((1, _HINT), (_SECOND_LOOK, _SURE_ALONE)):
        answer = population.ask(question, share * times, "target counts", Purpose.TARGET)
        sizes, counts = question.read(answer)
        found = (counts - expected > needed * answer.sigma) & (reach > nearest)
        if not found.any():
            return totals
    return np.vstack([totals, np.column_stack([(sizes * [[1], [-1]])[found], (counts - expected)[found]])])


def denoise(counts: Floats, sigma: float, known: int = 0) -> Floats:
    """Counts by octave, of which the first `known` are believed, and so are all up to the last that is sure.

    Beyond that they are the posterior mean of log-normal curves and power laws through the last four, from the
    highest on.
    """
    sure = counts > _SURE * sigma
    threes = np.convolve(counts * ~sure, np.ones(3), "same")
    sure |= (threes > _SURE * sigma * 3**0.5) & (counts > sigma)
    sure[:known] = True
    if not sure.any():
        return np.zeros_like(counts)
    octaves = np.arange(len(counts)) - np.flatnonzero(sure)[-1]
    curves = np.exp(-0.5 * ((octaves - _PEAKS) / _WIDTHS) ** 2).reshape(-1, len(counts))
    odds = np.repeat([1, _POWER_LAW_ODDS], [len(curves), len(_INDICES)])
    curves = np.vstack([curves, 2 ** (-_INDICES * octaves.clip(-_OCTAVES))])
    # Counts start at 1 with no rise before it, which says nothing of how they fall.
    first = max(min(int(octaves[np.argmax(counts * sure)]), 0), -3)
    precisions = (octaves >= first) / (sigma**2 + (_MODEL_ERROR * counts) ** 2 + 1e-6)
    curves *= (np.maximum(curves @ (precisions * counts), 0) / (curves**2 @ precisions + 1e-300))[:, None]
    errors = (curves - counts) ** 2 @ precisions
    beyond = np.average(curves, axis=0, weights=odds * np.exp((errors.min() - errors) / 2))
    return np.where(octaves > 0, beyond, counts * (counts > sigma))


def cut_off(totals: Floats, clip: float) -> float:
    """How much the sum of the totals falls if each is clipped to this size."""
    return float(totals[:, 1] @ (totals[:, 0] - np.clip(totals[:, 0], -clip, clip)))


def best_clip(totals: Floats, noise: float, least: float) -> float:
    """The clip, from `least` up, at which the sum errs least: by what is cut off, and by `noise` per unit of clip."""
    clips = np.geomspace(least, np.abs(totals[:, 0]).max(initial=least), 64)
    return float(min(clips, key=lambda clip: np.hypot(_BIAS_WEIGHT * cut_off(totals, clip), noise * clip)))


def tail_length(totals: Floats) -> float:
    """The size of the totals below which half of their summed size lies."""
    sizes, counts = np.abs(totals[np.argsort(np.abs(totals[:, 0]))]).T
    masses = sizes * counts
    return float(np.interp(masses.sum() / 2, np.cumsum(masses) - masses / 2, sizes)) if len(totals) else 0.0


def _reach(population: Population, median: float, row_cap: float) -> Floats:
    """(2, 1): the largest totals above and below the median that the target's range allows."""
    low, high = population.schema.target.bounds
    return np.array([[row_cap * (high - median)], [row_cap * (median - low)]])
