"""Fitting the offsets of `within`, and the bands of its numbers, on users who set no threshold.

The offsets are a quantile regression of the score on the groups (Jung et al. 2023; Gibbs, Cherian and Candes 2025). Its
gradient is each group's misses beyond alpha, so it is solved by stochastic approximation on noisy counts of those.
"""

import math
from collections.abc import Sequence
from typing import Literal, TypeAlias

import attrs
import numpy as np

from hedgerow_core import (
    Answer,
    Column,
    Contribution,
    FeatureDistribution,
    Floats,
    Grouping,
    Layout,
    Population,
    Purpose,
    Rows,
)
from hedgerow_plugins.calibrators.edges import coarse_edges, estimate_tails, falling_sums
from hedgerow_plugins.calibrators.groups import Everyone, OfClass
from hedgerow_plugins.calibrators.running import code
from hedgerow_plugins.calibrators.sample import SCORE_EDGES, Sample
from hedgerow_plugins.calibrators.source import Source
from hedgerow_plugins.calibrators.statistics import ScoreCounts
from hedgerow_plugins.calibrators.subgroups import WITHIN, Partition
from hedgerow_plugins.calibrators.within import Offsets

# Offsets are "free", or "balance" each other and leave their level to those that are, or only "raise" thresholds.
_Rule: TypeAlias = Literal["free", "balance", "raise"]

# These were chosen by simulating 500 to 50,000 users in independent and in correlated groups. The optimum is flat.
_STEPS, _EXACT_STEPS = 8, 12
_START_SHARE, _SIZES_SHARE = 0.1, 0.05
_PRIOR = 2.0  # The standard deviation of an offset before the rows are seen, in log odds of a miss.
_LONGEST_STEP = 2.0  # This is in log odds too.
_REACH = 1.5  # The score's scale is read off the stretch over which the log odds of a miss grow by this much.
_SURVEY_EDGES, _SURVEY_ROUNDS = 63, 2


@attrs.frozen(eq=False)
class ExcessMisses:
    """Each group's misses at one `threshold` of the shifted score, less those that are allowed.

    The groups are the calibrator's `own`, or else those of all partitions. `alphas` has the share that is allowed in
    each of the former. Without them, users are counted.
    """

    source: Source
    offsets: Offsets
    own: bool
    threshold: float = 0.0
    alphas: tuple[float, ...] = ()

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        return self.offsets.groupings[:1] if self.own else self.offsets.groupings[1:]

    def layout(self) -> Layout:
        bound = max((max(alpha, 1 - alpha) for alpha in self.alphas), default=1.0)
        return Layout(bound, cells=tuple(each.count + 1 for each in self.groupings))

    def contribute(self, rows: Rows) -> Contribution:
        cases, labels, scores = self.source.kept_scores(rows)
        values = (self.source.weights(rows) / rows.user_sizes())[:, None]
        if self.alphas:
            missed = self.offsets.shifted(scores[:, None], cases, labels, self.groupings[0]) > self.threshold
            values = values * (missed - np.array(self.alphas)[self.offsets.groupings[0].assign(cases, labels)])
        groups = [np.broadcast_to(each.assign(cases, labels), values.shape) for each in self.groupings]
        return Contribution(values, cells=(np.hstack(groups) + 1).astype(np.uint16))


def _ask(users: Population, own: ExcessMisses, share: float, name: str) -> tuple[list[Floats], float]:
    """The statistic for every grouping, without the rows that are in none of its groups, and its noise."""
    statistics, count = [own, attrs.evolve(own, own=False)], len(own.offsets.groupings)
    questions = [(each, share * len(each.groupings) / count) for each in statistics]
    answers = users.ask_all(questions, name, Purpose.THRESHOLDS)
    ends = np.cumsum([each.count + 1 for each in own.offsets.groupings])
    totals = np.split(np.concatenate([each.total.ravel() for each in answers]), ends[:-1])
    return [each[1:] for each in totals], answers[0].sigma


def fit_offsets(sample: Sample, own: Grouping, partitions: Sequence[Partition], likeliest: bool) -> Offsets:
    """Offsets for the calibrator's `own` groups and for the `partitions`, for all the budget that is left."""
    users, source, promise = sample.gate, sample.source, sample.promise
    groupings, (low, high) = (own if own.count else Everyone(), *partitions), source.scorer.traits.range
    offsets = Offsets(groupings, tuple(np.zeros(each.count) for each in groupings), low, high, likeliest)
    alphas = promise.alphas or (promise.alpha,) * groupings[0].count
    coarse = coarse_edges(low, high, SCORE_EDGES, users.schema.target)
    counts = ScoreCounts(sample.grouped(groupings[0]), coarse[None])
    rough = users.ask(counts, _START_SHARE * users.remaining, "score range", Purpose.THRESHOLDS)
    sizes, _ = _ask(users, ExcessMisses(source, offsets, True), _SIZES_SHARE * users.remaining, "sizes of groups")
    threshold, start, scale = _start(offsets, coarse, rough, alphas, sizes[0])
    # Where classes have thresholds and the likeliest is added, most groups are covered already, and need no offset.
    rule: _Rule = "raise" if likeliest and isinstance(own, OfClass) else "balance"
    solvers = [_Solver(sizes[0].clip(0) * alphas * np.subtract(1, alphas), "free")]
    solvers += [_Solver(each.clip(0) * promise.alpha * (1 - promise.alpha), rule) for each in sizes[1:]]

    def current() -> Offsets:
        first, *others = (scale * solver.values for solver in solvers)
        return attrs.evolve(offsets, values=(start + first, *others))

    steps = _STEPS if users.private else _EXACT_STEPS
    steps = steps if users.rounds_left is None else min(steps, users.rounds_left)
    for left in range(steps, 0, -1):
        statistic = ExcessMisses(source, current(), True, threshold, alphas)
        excesses, sigma = _ask(users, statistic, users.remaining / left, "misses by group")
        for solver, excess in zip(solvers, excesses, strict=True):
            solver.step(excess, sigma**2 / steps)
    for solver in solvers[1:]:
        solver.shrink()
    return current()


def _start(
    offsets: Offsets, coarse: Floats, answer: Answer, alphas: Sequence[float], sizes: Floats
) -> tuple[float, Floats, float]:
    """A rough threshold, each group's offset from it, and how far an offset must go to move a miss's log odds by 1."""
    from scipy.special import expit, logit

    tails = estimate_tails(coarse, math.isfinite(offsets.high - offsets.low), answer)
    levels = expit(logit(alphas)[:, None] + [0.0, _REACH])
    edges = np.array([np.interp(-tail[0] * at, -tail[1:], coarse) for tail, at in zip(tails, levels, strict=True)])
    (upper, lower), largest = offsets.link(edges).T, int(sizes.argmax())
    scale = float(upper[largest] - lower[largest]) / _REACH
    # A logarithm has no unit, so its scale is known to be near 1 even where scores tie.
    scale = scale if math.isinf(offsets.low) else min(max(scale, 0.05), 2.0)
    known = sizes > 3 * answer.sigma
    return float(edges[largest, 0]), np.where(known, upper - upper[largest], 0.0), scale


@attrs.define(eq=False)
class _Solver:
    """The offsets of one grouping, in log odds of a miss. As those fall by 1, each group's misses fall by its slope.

    A group's steps get shorter each time that they change direction (Kesten 1958), which averages out the noise.
    """

    slopes: Floats
    rule: _Rule
    values: Floats = attrs.Factory(lambda self: np.zeros(len(self.slopes)), takes_self=True)
    _turns: Floats | float = 0.0
    _last: Floats | float = 0.0
    _variances: Floats | float = 1.0

    def step(self, excess: Floats, noise: float) -> None:
        """A Newton step under a Gaussian prior. `noise` is the variance that all steps together leave in the excess."""
        slopes = self.slopes
        if self.rule == "balance":
            excess = excess - slopes * excess.sum() / max(slopes.sum(), 1.0)
        self._variances = slopes + noise + 1
        ridge = self._variances / _PRIOR**2
        step = (slopes * excess - ridge * self.values) / (slopes**2 + ridge)
        self._turns, self._last = self._turns + (step * self._last < 0), step
        self.values = self.values + np.clip(step, -_LONGEST_STEP, _LONGEST_STEP) / (1 + self._turns)
        if self.rule == "raise":
            self.values = self.values.clip(0)

    def shrink(self) -> None:
        """Move the offsets toward 0 by as much of their spread as chance explains (James and Stein 1961)."""
        precisions = self.slopes**2 / self._variances
        spread = max(precisions @ self.values**2 - np.sum(precisions > 0.5) + 1, 0.0) / max(precisions.sum(), 1e-9)
        self.values = self.values * spread * precisions / (spread * precisions + 1)


@attrs.frozen(eq=False)
class NumberCounts:
    """The users in the cells that increasing `edges` cut in the number that has this `role`, from the highest down."""

    role: str
    edges: Floats

    def layout(self) -> Layout:
        return Layout(1.0, cells=(len(self.edges) + 1,), codes=(code(len(self.edges) + 1),))

    def contribute(self, rows: Rows) -> Contribution:
        values = rows.context[self.role]
        cells = (len(self.edges) - np.searchsorted(self.edges, values)).astype(np.uint16)
        return Contribution(1 / rows.user_sizes()[:, None], -np.isnan(values).astype(np.int32), cells[:, None])


def survey(users: Population, columns: Sequence[Column], share: float) -> list[FeatureDistribution]:
    """The distributions of numbers that training did not count: first on a public grid, then at its quantiles."""
    sizes = np.geomspace(1e-6, 1e13, SCORE_EDGES // 2)
    wide = np.concatenate([-sizes[::-1], [0.0], sizes])
    grids = [np.linspace(*each.bounds, 2 * _SURVEY_EDGES) if each.declared else wide for each in columns]
    share /= _SURVEY_ROUNDS * len(columns)
    for _ in range(_SURVEY_ROUNDS):
        questions = [(NumberCounts(WITHIN + each.name, grid), share) for each, grid in zip(columns, grids, strict=True)]
        found = list(map(_distribution, grids, users.ask_all(questions, "bands of groups", Purpose.THRESHOLDS)))
        grids = [np.unique(each.quantiles(np.linspace(0.01, 0.99, _SURVEY_EDGES))) for each in found]
    return found


def _distribution(edges: Floats, answer: Answer) -> FeatureDistribution:
    counts = -np.diff(falling_sums(answer.total[..., 0])[0].clip(0), append=0.0)
    return FeatureDistribution(np.pad(edges, 1, "edge").astype(np.float32), counts, 0.0, answer.sigma)
