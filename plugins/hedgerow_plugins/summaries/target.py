"""Private estimates of the few facts that training starts from."""

from collections.abc import Callable
from functools import partial

import attrs
import numpy as np

from hedgerow_core import (
    Contribution,
    Floats,
    Layout,
    Population,
    Purpose,
    Rows,
    Statistic,
    TargetSummary,
)
from hedgerow_core.schema import CLIPPED
from hedgerow_plugins.statistics.counts import LARGEST_COUNT, SIZES, Count, TargetKinds, TargetSums, UserSizes
from hedgerow_plugins.summaries.bulk import find_bulk
from hedgerow_plugins.summaries.tails import look_beyond, measure_totals, tail_length
from hedgerow_plugins.summaries.weights import mean_exposure

_COVERED = 0.9  # This share of the users have all their rows counted in full.
_CLEAR, _MOST_RECOUNT = 10, 0.12  # A count is repeated until it is this many times its noise, for at most this share.
_TAIL_SHARES = 0.02, 0.08, 0.3  # The totals take at least the first share, and at most the second or, if rare, third.
_TAIL_SIGNAL = 30  # Their sizes show at this many users per standard deviation of noise.
_SPARE_ROUNDS = 12  # With no more round trips left than this, nothing is counted twice.
_BELL = 2.0  # `tail_length` is 1.5 mean absolute deviations for normal values, and 1.7 for Laplace's.
_STRAY = 0.05  # A count may have this many other values for each whole one.
_EXACT_PASSES, _PRECISE = 6, 1000  # Without privacy, passes go on until the spread is this many steps of the sum.
# Beyond its noise, a mean that is read from bins is off by these parts of the spread and of its gap from the median.
_BINNING_ERROR, _GAP_ERROR = 0.05, 0.2


@attrs.frozen(eq=False)
class OnColumn:
    """Any statistic, of rows whose target is one column of a target that has several."""

    statistic: Statistic
    position: int

    def layout(self) -> Layout:
        return self.statistic.layout()

    def contribute(self, rows: Rows) -> Contribution:
        context = rows.context | {role: rows.context[role][:, self.position] for role in {CLIPPED} & {*rows.context}}
        return self.statistic.contribute(attrs.evolve(rows, target=rows.target[:, self.position], context=context))


def summarize_column(population: Population, position: int, share: float) -> TargetSummary:
    """The summary of one of the target's columns, as if it were the whole target."""
    schema = population.schema
    if schema.further:
        alone = attrs.evolve(schema, target=schema.targets[position], further=())
        left = population.remaining
        population, share = population.portion(left, alone, partial(OnColumn, position=position)), share / (left or 1)
    return (summarize_number if population.schema.classes is None else summarize_classes)(population, share)


def summarize_classes(population: Population, share: float) -> TargetSummary:
    """Spend `share` on the classes, and more if they are rare. With a user column, as much goes to the users' sizes."""
    users = _user_sizes(population, share)
    classes = Count(users.row_cap, max(len(population.schema.classes or ()), 2))
    counts, sigma, holders = _count(
        population, classes, share, "class counts", Purpose.TARGET, lambda counts: counts.sum() - counts.max()
    )
    rows, counts = max(float(counts.sum()), sigma, 1.0), np.maximum(_positive(counts, sigma), 0.5)
    mean = counts / counts.sum()
    return attrs.evolve(
        _counted(users, rows, holders), mean=mean, mean_error=sigma * float(np.linalg.norm(mean)) / rows
    )


def summarize_number(population: Population, share: float) -> TargetSummary:
    """Spend a few times `share`, and more where noise would hide the answer: with few users or a loose range."""
    schema, users = population.schema, _user_sizes(population, share)
    counts, sigma, holders = _count(
        population, TargetKinds(users.row_cap), share / 2, "row count", Purpose.USERS, lambda counts: counts[1:].max()
    )
    zeros, whole, other, clipped = (counts * (counts > sigma * np.array([2, 2, 2, 3]))).tolist()
    mostly_zero = sigma > 0 and zeros > max(whole + other + clipped + 3 * sigma, 4 * sigma)
    rows = max(zeros + max(whole + other + clipped, mostly_zero * sigma), 2 * sigma, 1.0)
    is_count = other < min(whole, _STRAY * whole + 2.5 * sigma)
    if max(whole, other) < 3 * sigma:  # They are too few to tell, so the range decides.
        is_count = schema.target.bounds[1] <= LARGEST_COUNT
    summary = attrs.evolve(
        _counted(users, rows, holders),
        zeros=min(zeros, rows - sigma) / rows * (zeros > 3 * sigma),
        is_count=is_count,
        exposure=mean_exposure(population),
        clipped=clipped / rows * (clipped > 4 * sigma),
    )
    if population.private:
        return _with_noisy_target(population, summary, mostly_zero)
    return _with_exact_target(population, summary)


def _user_sizes(population: Population, share: float) -> TargetSummary:
    """A summary that knows only how many rows the users have."""
    sizes, row_cap = np.array([[1.0, 0.0]]), 1.0
    if population.schema.user:
        counts = _sure_sizes(*_count(population, UserSizes(), share, "rows per user", Purpose.USERS, np.max)[:2])
        sizes, below = np.stack([SIZES, counts], axis=1), np.cumsum(counts)
        row_cap = float(SIZES[np.searchsorted(below, below[-1] * (_COVERED if population.private else 1))])
    return TargetSummary(float(sizes[:, 1].sum()), 0.0, row_cap, np.zeros(1), 1.0, sizes=sizes)


def _counted(summary: TargetSummary, rows: float, holders: float) -> TargetSummary:
    return attrs.evolve(summary, users=max(summary.users, rows / summary.row_cap), rows=rows, holders=holders)


def _count(
    population: Population,
    statistic: Statistic,
    share: float,
    name: str,
    purpose: str,
    signal: Callable[[Floats], float],
) -> tuple[Floats, float, float]:
    """Noisy counts, their standard error, and how many holders of rows added noise to them.

    If their `signal` is not clear of the noise, they are counted again and the two answers are pooled.
    """
    answer = population.ask(statistic, share, name, purpose)
    counts, sigma = answer.total.ravel(), answer.sigma
    if not population.private:
        return counts, 0.0, 1.0
    holders = (sigma / statistic.layout().bound / population.noise_multiplier(share)) ** 2
    more = min(share * ((_CLEAR * sigma / max(signal(counts), sigma)) ** 2 - 1), _MOST_RECOUNT * population.remaining)
    if more > share / 2 and _has_spare_rounds(population):
        again = population.ask(statistic, more, name, purpose)
        weight = sigma**2 / (sigma**2 + again.sigma**2)
        counts, sigma = counts + weight * (again.total.ravel() - counts), again.sigma * weight**0.5
    return counts, sigma, holders


def _positive(counts: Floats, sigma: float) -> Floats:
    """Noisy counts, moved smoothly above zero: a count of 0 becomes half the noise, and a large one stays."""
    return np.asarray((counts + np.hypot(counts, sigma)) / 2)


def _sure_sizes(counts: Floats, sigma: float) -> Floats:
    """The counts of `UserSizes` that stand out from the noise. A false one costs more the larger its size is."""
    return np.where(counts > sigma * np.sqrt(2 * np.log(20 * SIZES)), counts, 0.0)


def _has_spare_rounds(population: Population) -> bool:
    return population.rounds_left is None or population.rounds_left > _SPARE_ROUNDS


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


def _with_noisy_target(population: Population, summary: TargetSummary, mostly_zero: bool) -> TargetSummary:
    """Find the bulk of the target, and then how far the users' totals reach from its median."""
    (low, high), rows, each = population.schema.target.bounds, summary.rows, summary.rows / summary.users
    bulk = None if mostly_zero else find_bulk(population, summary)
    median, spread = (bulk.median, bulk.spread) if bulk else (0.0, 0.0)
    summary = attrs.evolve(summary, median=median)

    noise = population.noise_multiplier(population.remaining) * summary.holders**0.5
    away = summary.users if bulk else rows * (1 - summary.zeros) / summary.row_cap
    most = _TAIL_SHARES[2 if mostly_zero and not summary.is_count else 1]
    part = float(np.clip((_TAIL_SIGNAL * noise / away) ** 2, _TAIL_SHARES[0], most))
    totals, error = measure_totals(population, part * population.remaining, summary, bulk)
    if len(totals) and _has_spare_rounds(population) and summary.users > _CLEAR * noise / _TAIL_SHARES[0] ** 0.5:
        totals = look_beyond(population, _TAIL_SHARES[0] * population.remaining, summary, totals)

    sizes, counts = totals.T
    gap, error = float(sizes @ counts) / rows, error / rows
    if doubt := min(error, spread / 2) ** 2:  # The median is the better guess while the gap is within its noise.
        gap *= 1 - doubt / max(gap**2, doubt)
    at_median = max(summary.users - float(counts.sum()), 0.0)
    spread = max(spread, float(np.abs(sizes - gap * each) @ counts + abs(gap) * each * at_median) / rows)
    spread = min(spread, (high - low) / 2) or 1.0
    # No mean lies nearer to an end of the range than half the mean absolute deviation.
    mean = min(max(median + gap, low + spread / 2), high - spread / 2) if low < high else low
    return attrs.evolve(
        summary,
        mean=np.array([mean]),
        spread=spread,
        tail=max(tail_length(totals) / each / spread / _BELL, 1.0),
        totals=totals,
        mean_error=float(np.hypot(1.5 * error, _BINNING_ERROR * spread + _GAP_ERROR * abs(gap))),
    )
