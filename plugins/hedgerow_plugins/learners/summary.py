"""The few facts that training starts from, bought through the gate, and the loss that they suggest."""

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, Answer, Floats, Loss, Population, Purpose, Schema, TargetSummary
from hedgerow_plugins.growers.smooth.survey import survey_target
from hedgerow_plugins.learners.tails import look_beyond, measure_totals, tail_length
from hedgerow_plugins.learners.weights import mean_exposure
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.losses.means import Poisson, Tweedie
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.statistics.counts import (
    LARGEST_COUNT,
    SIZES,
    Count,
    TargetKinds,
    TargetSums,
    UserSizes,
    sure_sizes,
)

_COVERED = 0.9  # the share of users whose rows all count in full
_TAIL_SHARES = 0.02, 0.25  # the least and the most of the budget
_TAIL_SIGNAL = 30  # users away from the median per deviation of noise, at which their sizes show
_SPARE_ROUNDS = 12  # with no more round trips left, none goes to a second look at the tail
_BELL = 2.0  # `tail_length` in mean absolute deviations: 1.5 for normal values, 1.7 for Laplace's
_STRAY = 0.05  # other values beside the whole ones of a count
_UNSEEN = 64  # amounts that are too rare to be seen are taken to be the top of their range over this
_SKEWED = 0.65  # spread over mean: 0.5 for uniform values, 0.74 for exponential values and Poisson(1), 2 for rare ones
_EXACT_PASSES, _PRECISE = 6, 1000  # without privacy, passes go on until the spread is this many steps of the sum
_ROOM = 4  # a target that cannot reach this many times its mean has no long tail


def buy_summary(population: Population, share: float) -> TargetSummary:
    """Spend `share` on each of: the users' sizes, if there is a user column, and the target.

    Under privacy a numeric target takes more, the more so the fewer users differ from its median.
    """
    schema, sizes, row_cap = population.schema, np.array([[1.0, 0.0]]), 1.0
    if schema.user:
        counts = sure_sizes(population.ask(UserSizes(), share, "rows per user", Purpose.USERS))
        sizes, below = np.stack([SIZES, counts], axis=1), np.cumsum(counts)
        row_cap = float(SIZES[np.searchsorted(below, below[-1] * (_COVERED if population.private else 1))])

    def counted(answer: Answer, share: float, rows: float, mean: Floats) -> TargetSummary:
        holders = (answer.sigma / row_cap / population.noise_multiplier(share)) ** 2 if population.private else 1.0
        users = max(float(sizes[:, 1].sum()), rows / row_cap)
        return TargetSummary(users, rows, row_cap, mean, 1.0, sizes=sizes, holders=holders)

    if schema.classes is not None:
        answer = population.ask(Count(row_cap, max(len(schema.classes), 2)), share, "class counts", Purpose.TARGET)
        floored = np.maximum(answer.total.ravel(), max(answer.sigma, 0.5))
        return counted(answer, share, max(float(answer.total.sum()), 1.0), floored / floored.sum())

    answer = population.ask(TargetKinds(row_cap), share / 2, "row count", Purpose.USERS)
    zeros, whole, other = answer.total.ravel().tolist()
    rows = max(sum(count for count in (zeros, whole, other) if count > 2 * answer.sigma), 2 * answer.sigma, 1.0)
    summary = counted(answer, share / 2, rows, np.zeros(1))
    is_count = other < min(whole, _STRAY * whole + 2.5 * answer.sigma)
    if answer.sigma and max(whole, other) < 3 * answer.sigma:  # too few to tell, so the range decides
        is_count = schema.target.bounds[1] <= LARGEST_COUNT
    summary = attrs.evolve(
        summary,
        zeros=min(zeros / rows, 1) * (zeros > 4 * answer.sigma),
        is_count=is_count,
        exposure=mean_exposure(population),
    )
    if not population.private:
        return _with_exact_target(population, summary)
    if summary.zeros and zeros > whole + other + 3 * answer.sigma:
        return _with_noisy_target(population, summary, 0.0, 0.0, max(whole + other, answer.sigma) / row_cap)
    return _with_noisy_target(population, summary, *survey_target(population, summary.users, 3 * share), summary.users)


def default_loss(schema: Schema, summary: TargetSummary) -> Loss:
    """A log link for rates, and for skewed counts and amounts that cannot be negative."""
    if schema.classes is not None:
        return Softmax() if len(schema.classes) > 2 else Logistic()
    (low, high), mean = schema.target.bounds, float(summary.mean[0])
    if EXPOSURE in schema.context or (low >= 0 and summary.spread > _SKEWED * mean and 0 < _ROOM * mean < high):
        return Poisson() if summary.is_count else Tweedie()
    return Squared()


def _with_exact_target(population: Population, summary: TargetSummary) -> TargetSummary:
    low, high = population.schema.target.bounds
    mean, reach = (low + high) / 2, (high - low) / 2 or 1.0
    # Each later pass measures from the last one's mean, which makes its distances the spread.
    for done in range(_EXACT_PASSES):
        answer = population.ask(TargetSums(mean, reach, summary.row_cap), 0.0, "target mean")
        above, below, _ = answer.total.ravel()
        rows = max(float(answer.total.sum()), answer.unit)
        spread = reach * max(float(above + below), answer.unit * rows) / rows
        mean = float(np.clip(mean + reach * (above - below) / rows, low, high))
        if done and spread > _PRECISE * answer.unit * reach:
            break
        # Sums are in fixed point, so a loose range is narrowed: no row lies further out than all do together.
        reach = 2 * min(reach, rows * (spread + answer.unit * reach))
    return attrs.evolve(summary, mean=np.array([mean]), spread=spread)


def _with_noisy_target(
    population: Population, summary: TargetSummary, median: float, spread: float, away: float
) -> TargetSummary:
    """From the median, the `spread` of the bulk, and the number of users who lie `away` from the median."""
    (low, high), rows, row_cap = population.schema.target.bounds, summary.rows, summary.row_cap
    noise = population.noise_multiplier(population.remaining) * summary.holders**0.5
    part = float(np.clip((_TAIL_SIGNAL * noise / away) ** 2, *_TAIL_SHARES)) if not spread else _TAIL_SHARES[0]
    share, each = part * population.remaining, rows / summary.users
    totals = measure_totals(population, share, median, 2 * spread * each, row_cap)
    if len(totals) and (population.rounds_left is None or population.rounds_left > _SPARE_ROUNDS):
        totals = look_beyond(population, _TAIL_SHARES[0] * population.remaining, median, row_cap, totals)
    if not len(totals) and not spread:
        size = 1.0 if summary.is_count else max(high, -low) / _UNSEEN or 1.0
        spread = size * away * each / rows
        guess = np.array([spread if low >= 0 else 0.0])
        return attrs.evolve(summary, mean=guess, spread=spread, median=median, tail=max(size / spread / _BELL, 1))

    sizes, counts = totals.T
    gap = float(sizes @ counts) / rows
    if spread:  # the median is the better guess while the gap is within its noise
        variance = noise**2 / part * float(sizes[counts > 1] @ sizes[counts > 1]) / rows**2
        gap *= 1 - min(variance, spread**2 / 4) / max(gap**2, min(variance, spread**2 / 4), 1e-300)
    at_median = max(summary.users - float(counts.sum()), 0.0)
    spread = max(spread, float(np.abs(sizes - gap * each) @ counts + abs(gap) * each * at_median) / rows)
    mean = min(max(median + gap, (low + median) / 2), (high + median) / 2)
    tail = max(tail_length(totals) / each / spread / _BELL, 1.0)
    return attrs.evolve(summary, mean=np.array([mean]), spread=spread, median=median, tail=tail, totals=totals)
