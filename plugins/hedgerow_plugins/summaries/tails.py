"""How far a numeric target reaches. The few users in a long tail hide in the noise, and still carry much of the mean.

Totals are (M, 2): sums of a user's deviations from the median, and how many users have about that sum.
"""

import attrs
import numpy as np

from hedgerow_core import Floats, Population, Purpose, TargetSummary
from hedgerow_plugins.statistics.magnitudes import Magnitudes
from hedgerow_plugins.summaries.bulk import Bulk, blend, fit_shapes, normal_masses

_OCTAVES = 32  # The bins reach this far below the largest total that the target's range allows.
_SMALL_OCTAVE = -8  # Under a very loose range they still reach down to here.
_SURE = 5.0  # Noise reaches this many standard deviations in some bin of one fit in 30,000.
_HINT, _SURE_ALONE = 1.3, 3.7  # These are the same for a single count: a reason to look again, and proof.
_SECOND_LOOK = 4  # A second look takes this many times the budget of the first.
_MODEL_ERROR = 0.15  # A count lies about this part of itself away from its curve.
_PEAKS = np.linspace(-6, 1.5, 31)[:, None, None]  # The curves peak this many octaves from the last sure bin.
_WIDTHS = np.geomspace(0.3, 3.2, 14)[:, None]  # These are their standard deviations, in octaves.
_INDICES = np.linspace(1.1, 3.5, 13)[:, None]  # A power law falls by this many octaves in each.
_POWER_LAW_ODDS = 2.0  # Each power law is this many times as likely as one log-normal curve.
_BIAS_WEIGHT = 1.5  # What is cut off always errs the same way, so it counts for more than noise.
_FAINT = 20  # With fewer users per standard deviation of noise, the bins are two octaves wide.
_CLEAR = 50  # With more, the counts show a tail's shape better than the bulk does.
_AMOUNT_WIDTHS = np.array([0.5, 1, 1.5])[:, None, None]  # Rare amounts vary by about this many octaves.
_AMOUNT_OCTAVE, _AMOUNT_DOUBT = -7, 5  # They lie about this many octaves from the top of their range, give or take.
_CAUTION = 0.3  # Too large an amount does more harm than too small a one, so this quantile of its posterior is taken.
_KNOWN = 3.0  # Its size counts as known if the posterior's quantiles 0.1 and 0.9 lie within this many octaves.


def measure_totals(
    population: Population, share: float, summary: TargetSummary, bulk: Bulk | None
) -> tuple[Floats, float]:
    """Count the users in each octave, and extend the tail past what the noise shows.

    Returns the totals, and the standard error of their sum. Without a `bulk`, the target is mostly zero.
    """
    median, each = summary.median or 0.0, summary.rows / summary.users
    # Rare rows cluster in users, but seldom fill all of a user's rows.
    users = summary.users if bulk else summary.rows * (1 - summary.zeros) / each**0.5
    signal = users / population.noise_multiplier(share) / summary.holders**0.5
    reach = _reach(population, summary)
    top = np.ceil(np.log2(reach.max() or 1))
    step = 2 if signal < _FAINT and not bulk and not summary.is_count else 1
    least = 2 * (min(top - _OCTAVES, _SMALL_OCTAVE) // 2)
    edges = 2.0 ** (np.arange(least, top + 2 * step, step) - step / 2)  # A total of 1 lies in the middle of a bin.
    question = Magnitudes(edges, centre=median, row_cap=summary.row_cap)
    answer = population.ask(question, share, "target counts", Purpose.TARGET)
    sizes, counts = question.read(answer)
    sizes, possible = np.minimum(sizes, reach) * [[1], [-1]], edges[:-1] < reach
    if bulk:
        expected, known = np.abs(np.diff(bulk.below(median + edges / each * [[1], [-1]]))), bulk.known
    else:
        expected, known = _rare_amounts(counts, answer.sigma, users, np.log2(edges), reach, summary.is_count)
    expected *= expected > _MODEL_ERROR**2 * min(expected.max(), answer.sigma)  # A shape says nothing of far tails.
    for side, noisy in enumerate(counts):
        seen = denoise(noisy, answer.sigma)
        enough = signal > (_CLEAR if bulk else _FAINT) and seen.sum() > expected[side].sum() / 2
        counts[side] = possible[side] * (seen if enough else blend(noisy, answer.sigma, expected[side]))
    error = float(np.linalg.norm(sizes * np.minimum(counts, answer.sigma)))
    return np.column_stack([sizes[counts > 0], counts[counts > 0]]), error if known else np.inf


def _rare_amounts(
    counts: Floats, sigma: float, users: float, octaves: Floats, reach: Floats, is_count: bool
) -> tuple[Floats, bool]:
    """The (2, bins) counts of the likeliest log-normal curve, and whether the noise leaves its size known."""
    side = int(reach.argmax() if reach.min() <= 0 else counts.sum(axis=1).argmax())
    top = np.log2(reach[side, 0] or 1)
    peaks = np.arange(octaves[0], top + 0.25, 0.5) if not is_count else np.arange(0, 6.1, 0.5)
    prior = 2 * peaks if is_count else 0.5 * ((peaks - top - _AMOUNT_OCTAVE) / _AMOUNT_DOUBT) ** 2
    shapes = normal_masses((octaves - peaks[:, None]) / _AMOUNT_WIDTHS)
    sizes, errors = fit_shapes(shapes.reshape(-1, len(octaves) - 1), counts[side], sigma, users)
    errors = errors.reshape(shapes.shape[:2]) / 2 + prior
    below = np.cumsum(np.exp(errors.min() - errors).sum(axis=0))
    lower, peak, upper = np.searchsorted(below, below[-1] * np.array([0.1, _CAUTION, 0.9]))
    width, expected = errors[:, peak].argmin(), np.zeros_like(counts)
    expected[side] = shapes[width, peak] * sizes.reshape(errors.shape)[width, peak]
    return expected, bool(peaks[upper] - peaks[lower] <= _KNOWN)


def look_beyond(population: Population, share: float, summary: TargetSummary, totals: Floats) -> Floats:
    """Add users who lie far past the rest, if there are any. One count of them all shows fewer than many bins can."""
    above = np.cumsum(totals[np.argsort(-np.abs(totals[:, 0])), 1])
    faint = int(np.searchsorted(above, population.noise_multiplier(share)))
    nearest = 2 * np.sort(np.abs(totals[:, 0]))[::-1][min(faint, len(totals) - 1)]
    if (reach := _reach(population, summary)).max() < 4 * nearest:
        return totals
    question = Magnitudes(np.array([nearest, reach.max()]), centre=summary.median or 0.0, row_cap=summary.row_cap)
    expected = np.array([[totals[side * totals[:, 0] > nearest, 1].sum()] for side in (1, -1)])
    # A hint from the first count is put to a more precise one, which must confirm it on its own.
    for times, needed in ((1, _HINT), (_SECOND_LOOK, _SURE_ALONE)):
        answer = population.ask(question, share * times, "target counts", Purpose.TARGET)
        _, counts = question.read(answer)
        found = (counts - expected > needed * answer.sigma) & (reach > nearest)
        if not found.any():
            return totals
    # One wide bin says little of how far they lie, so now that they are known to be there, narrower bins are counted.
    users = float((counts - expected)[found].sum())
    edges = nearest * 4.0 ** np.arange(np.log2(reach.max() / nearest) / 2 + 1)
    question = attrs.evolve(question, edges=edges)
    answer = population.ask(question, share * _SECOND_LOOK, "target counts", Purpose.TARGET)
    sizes, counts = question.read(answer)
    shape, _ = _rare_amounts(counts, answer.sigma, users, np.log2(edges), reach * found, False)
    counts, sizes = blend(counts, answer.sigma, shape), np.minimum(sizes, reach) * [[1], [-1]]
    return np.vstack([totals, np.column_stack([sizes[counts > 1], counts[counts > 1]])])


def denoise(counts: Floats, sigma: float) -> Floats:
    """Denoise counts by octave. They are believed up to the last that stands out from the noise.

    Beyond that they are the posterior mean of log-normal curves and power laws through the last four, from the
    highest on.
    """
    sure = counts > _SURE * sigma
    threes = np.convolve(counts * ~sure, np.ones(3), "same")
    sure |= (threes > _SURE * sigma * 3**0.5) & (counts > sigma)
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


def _reach(population: Population, summary: TargetSummary) -> Floats:
    """(2, 1): the largest totals above and below the median that the target's range allows."""
    (low, high), median = population.schema.target.bounds, summary.median or 0.0
    return np.array([[high - median], [median - low]], np.float64) * float(summary.row_cap)
