"""The private baseline: where the times lie, the events in each interval, and the events that a model expects there."""

import attrs
import numpy as np

from hedgerow_core import Floats, Population, Predictor, Statistic, TargetSummary
from hedgerow_plugins.targets.event.hazards import Baseline, Hazards
from hedgerow_plugins.targets.event.statistics import (
    CURVATURE_WEIGHT,
    ExcessEvents,
    ExpectedEvents,
    Fitted,
    Multiples,
    SlopeSums,
    TimeCounts,
)

LEVELS = np.linspace(0, 1, 33)  # These are the quantiles of the follow-up that a model keeps.
PURPOSE = "The baseline hazard"

# Times are counted up to these parts of the longest. The small ones serve a range that is far too loose.
_PARTS = np.array([0, *2.0 ** np.array([-20, -14, -10, -7, -5, -4]), *np.arange(1, 9) / 8])
_LONGEST_TIME = 1e7  # An imported model has no range, so its times are sought from here down.
_PASSES = 4  # No more counts than this close in on the longest time.
# Times are often rounded to one of these ticks, which matters if the follow-up has no more than so many of them.
_TICKS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 3, 5, 6, 7, 10, 12, 14, 28, 30, 60, 90, 180, 365])
_MOST_TICKS, _ROUNDED = 64, 0.8  # They count as rounded if this part of them are multiples.
_SEEN = 2.3  # A count shows that rows last so long if it is this many times its noise.
_SURE = 4.0  # Few rows end very early, so those need this many times.
# Each release takes the share at which its noise is a part of the events, but no less and no more than two limits.
_TIME_SHARES, _EVENT_SHARES = (0.007, 0.001, 0.016), (0.006, 0.004, 0.035)
_EXPECTED_SHARES, _SLOPE_SHARES = (0.006, 0.003, 0.02), (0.006, 0.005, 0.09)
_EXCESS_SHARES = 0.002, 0.015, 0.1
_LEAST_MOST, _FARTHEST = (
    0.8,
    3.0,
)  # The excess counts so many expected events, and moves by at most this factor.
_CLEAR, _FEWEST_EVENTS = 12, 25  # An interval has this many events per deviation of noise, and this many in all.
# Each interval adds noise, so there are more than the usual number only while the sum of all errs by this part.
_USUAL_INTERVALS, _MOST_INTERVALS, _LEVEL_ERROR = 5, 12, 0.015
_HAZARD_SPREAD = 0.7  # An interval's hazard is off by about this part of itself before it is measured.
_HIGH_HAZARD, _LONGEST = 6.0, 2.5  # A row counts in full up to this relative hazard, or so many expected events.
_TOLERANCE = 0.02  # Beyond that hazard, rows count for as long as the noise stays below this part of the events.
# The slope counts a log hazard up to this many standard deviations from the mean, within two limits.
_REACH, _REACHES = 1.6, (0.2, 1.5)
_CENTRE_REACH = 2.0  # The mean itself counts it up to this many times as far.
_SLOPE_PRIOR, _SLOPE_STEPS = 0.4, (-0.7, 1.0)
_SETTLED = 0.1  # After a shorter step of the slope, no second one is taken.
_ALONE = 3.0  # Without a learner, the limits on the shares are this many times as high.
_FEW_ROUNDS = 20  # With no more round trips than this, none is spent on a second look.


class NoisyBaseline:
    """The estimates of one fit. Making it counts the times and events, and `refit` then follows a model.

    If it is `alone`, no learner shares the budget.
    """

    def __init__(self, population: Population, summary: TargetSummary, alone: bool = False) -> None:
        self._population, self._row_cap = population, summary.row_cap
        self._events = summary.rows * float(1 - summary.mean[0])
        self._noise = population.noise_multiplier(1.0) * summary.row_cap * summary.holders**0.5
        self._scale, self._alone = population.remaining * (_ALONE if alone else 1), alone
        self._hurried = population.rounds_left is not None and population.rounds_left <= _FEW_ROUNDS
        edges, counts, sigma = self._count_times(share := self._share(*_TIME_SHARES, summary.rows))
        tick = self._find_tick(edges, share / 2)
        self._follow_up = _rounded(_quantiles(edges, counts.sum(axis=0), LEVELS), tick)

        signal = self._events * self._share(*_EXCESS_SHARES) ** 0.5 / self._noise
        intervals = max((_LEVEL_ERROR * signal) ** 2, min(signal / _CLEAR, _USUAL_INTERVALS))
        intervals = np.clip(min(intervals, self._events / _FEWEST_EVENTS), 2, _MOST_INTERVALS)
        knots = _knots(edges, counts, sigma, int(intervals), tick)
        # Under this first baseline no row expects more than a length of 1.
        first = Fitted(Baseline.of(knots, np.full(len(knots) - 1, (len(knots) - 1) ** -0.5)), tick)
        questions: list[tuple[Statistic, float]] = [
            (TimeCounts(knots[1:], self._row_cap), self._share(*_EVENT_SHARES)),
            (ExpectedEvents(first, 1.0, self._row_cap), self._share(*_EXPECTED_SHARES)),
        ]
        events, answer = population.ask_all(questions, "events and time at risk", PURPOSE)
        self._counts, self._sigma = events.total.reshape(2, -1)[1, :-1], events.sigma
        # Intervals are shrunk towards a constant hazard, under which each gains as much as it is long.
        lengths = np.diff(knots) if knots[0] == 0 else np.append(np.diff(knots)[1:].mean(), np.diff(knots)[1:])
        expected = np.maximum(answer.total.ravel(), answer.sigma) * lengths / first.baseline.increments
        self.model = attrs.evolve(first, baseline=self._matched(Baseline.of(knots, lengths), expected, 0.0))

    def rounds(self, stretch: bool) -> int:
        """The round trips that `refit` makes."""
        return 1 + (2 * self._slope_steps(stretch) or 1)

    def reserve(self, stretch: bool) -> float:
        """The share that `refit` needs."""
        steps, expected = self._slope_steps(stretch), self._share(*_EXPECTED_SHARES)
        return max(steps, 1) * expected + steps * self._share(*_SLOPE_SHARES) + self._share(*_EXCESS_SHARES)

    def refit(self, predictor: Predictor, stretch: bool, share: float) -> Hazards:
        """Spend `share` to fit the baseline under this predictor and, with `stretch`, the slope of its log hazard."""
        self.model, scale = attrs.evolve(self.model, predictor=predictor, slope=1.0), share / self.reserve(stretch)
        left = self._population.remaining - share
        for _ in range(max(self._slope_steps(stretch), 1)):
            logs = np.log(Hazards(predictor, slope=self.model.slope).typical())
            reach = float(np.clip(_REACH * logs.std(), *_REACHES)) if len(logs) else _REACHES[1]
            farthest = _CENTRE_REACH * reach + (abs(float(logs.mean())) if len(logs) else reach)
            centres = self._expect(scale * self._share(*_EXPECTED_SHARES), farthest * stretch)
            if stretch and abs(self._stretch(centres, reach, scale * self._share(*_SLOPE_SHARES))) < _SETTLED:
                break
        error = self._level(self._population.remaining - left)
        return Hazards(predictor, self.model.baseline, self._follow_up, self.model.slope, error)

    def _slope_steps(self, stretch: bool) -> int:
        """A second step pays where noise is small, or the model was trained on other users."""
        precise = self._alone or self._share(*_SLOPE_SHARES) < self._scale * _SLOPE_SHARES[2] / 2
        return stretch * (1 + (precise and not self._hurried))

    def _share(self, error: float, least: float, most: float, count: float | None = None) -> float:
        wanted = (self._noise / error / (count or self._events)) ** 2
        return float(np.clip(wanted, self._scale * least, self._scale * most))

    def _count_times(self, share: float) -> tuple[Floats, Floats, float]:
        """Edges up to the end of the follow-up, the (2, edges + 1) counts, and their noise."""
        top = self._population.schema.target.max or _LONGEST_TIME
        for done in range(1 if self._hurried else _PASSES):
            edges = top * _PARTS
            answer = self._population.ask(TimeCounts(edges, self._row_cap), share, "times", PURPOSE)
            counts = answer.total.reshape(2, -1)
            last = min(max(_last_seen(counts, answer.sigma), 1), len(edges) - 1)
            top, before = float(edges[last]), top
            if done and top > before / 2:
                break
        counts = np.column_stack([counts[:, : last + 1], counts[:, last + 1 :].sum(axis=1)])
        return edges[: last + 1], _denoised(edges[: last + 1], counts, answer.sigma), answer.sigma

    def _find_tick(self, edges: Floats, share: float) -> float:
        """What the times were rounded to, or 0 if that is too fine to matter.

        The last bin is left out, since many rows may be censored together at the end of a study.
        """
        ticks = _TICKS[(edges[-1] / _MOST_TICKS <= _TICKS) & (edges[-1] / 2 >= _TICKS)]
        if not len(ticks):
            return 0.0
        answer = self._population.ask(Multiples(ticks, float(edges[-2]), self._row_cap), share, "times", PURPOSE)
        rows, *multiples = answer.total.ravel().tolist()
        return float(ticks[np.array(multiples) > max(_ROUNDED * rows, _SURE * answer.sigma)].max(initial=0))

    def _expect(self, share: float, reach: float) -> Floats:
        """Match the baseline to the events. With a `reach`, also find the mean log hazard at risk in each interval."""
        baseline = self.model.baseline
        unit = min(max(_HIGH_HAZARD * float(np.linalg.norm(baseline.increments)), self._tolerated(share)), _LONGEST)
        question = ExpectedEvents(self.model, unit, self._row_cap, reach)
        answer = self._population.ask(question, share, "time at risk", PURPOSE)
        expected, *moments = answer.total.reshape(1 + bool(reach), -1)
        expected = np.maximum(expected, answer.sigma)
        self.model = attrs.evolve(self.model, baseline=self._matched(baseline, expected, answer.sigma))
        if not moments:
            return np.zeros(0)
        # Each interval's mean is shrunk towards that of all by its noise.
        mean, prior = moments[0].sum() / expected.sum(), (2 * reach * answer.sigma) ** 2 / expected
        return np.asarray(reach * np.clip((moments[0] + prior * mean) / (expected + prior), -1, 1))

    def _matched(self, baseline: Baseline, expected: Floats, sigma: float) -> Baseline:
        """The baseline times each interval's events over those `expected`, shrunk towards the ratio of all."""
        events = np.maximum(self._counts, 0)
        pooled = max(float(self._counts.sum()), self._sigma) / expected.sum()
        prior = (self._sigma**2 + (pooled * sigma) ** 2) / _HAZARD_SPREAD**2 / np.maximum(events, pooled * expected)
        ratios = (events + prior) / (expected + prior / pooled)
        return Baseline.of(baseline.times, baseline.increments * ratios * pooled * expected.sum() / (ratios @ expected))

    def _stretch(self, centres: Floats, reach: float, share: float) -> float:
        """One Newton step of the slope, shrunk by its noise. The baseline moves so that it expects the same events."""
        model = self.model
        most = min(max(self._tolerated(share), 1.0), _LONGEST)
        answer = self._population.ask(SlopeSums(model, centres, reach, most, self._row_cap), share, "slope", PURPOSE)
        gradient, curvature = answer.total.ravel().tolist()
        curvature = reach * max(curvature, answer.sigma) / CURVATURE_WEIGHT
        step = float(np.clip(gradient * curvature / (curvature**2 + (answer.sigma / _SLOPE_PRIOR) ** 2), *_SLOPE_STEPS))
        baseline = Baseline.of(model.baseline.times, model.baseline.increments * np.exp(-step * centres))
        self.model = attrs.evolve(model, baseline=baseline, slope=model.slope * (1 + step))
        return step

    def _level(self, share: float) -> float:
        """Correct each interval by its excess of events, and give the relative error that is left in their sum.

        This one sum is less noisy than the two that it is the difference of.
        """
        baseline = self.model.baseline
        most = min(max(_LEAST_MOST, float(baseline.cumulative[-1]), self._tolerated(share)), _LONGEST)
        answer = self._population.ask(ExcessEvents(self.model, most, self._row_cap), share, "excess events", PURPOSE)
        excess, events = answer.total.ravel(), np.maximum(self._counts, self._sigma) + answer.sigma
        ratios = np.maximum(events / np.maximum(events - excess, events / _FARTHEST), 1 / _FARTHEST)
        self.model = attrs.evolve(self.model, baseline=Baseline.of(baseline.times, baseline.increments * ratios))
        return min(answer.sigma * len(excess) ** 0.5 / self._events, 1.0)

    def _tolerated(self, share: float) -> float:
        """The bound on a row at which the noise in the sum of all intervals is still small."""
        return float(_TOLERANCE * self._events * (share / len(self._counts)) ** 0.5 / self._noise)


def _last_seen(counts: Floats, sigma: float) -> int:
    """The last bin that noise cannot explain, alone or with all after it."""
    rows = counts.sum(axis=0)
    tails = np.cumsum(rows[::-1])[::-1] / np.sqrt(np.arange(len(rows), 0, -1))
    seen = np.flatnonzero(np.maximum(rows, tails) > _SEEN * sigma * 2**0.5)
    return int(seen[-1]) if len(seen) else len(rows) - 1


def _denoised(edges: Floats, counts: Floats, sigma: float) -> Floats:
    """The counts, without those that noise explains. The narrow first bins need more evidence, as most are empty."""
    narrow = np.append(edges, np.inf) < edges[-1] / 64
    return np.where(counts > sigma * _SURE * narrow, counts, 0.0) + 1e-9


def _quantiles(edges: Floats, counts: Floats, levels: Floats) -> Floats:
    """Of the times in bins that end at these edges, where each bin is taken to be even."""
    below = np.cumsum(counts)
    return np.asarray(np.interp(levels * below[-1], below[: len(edges)], edges))


def _rounded(times: Floats, tick: float) -> Floats:
    """The times at the nearest ticks. Rounding to twelve digits makes three ticks of 0.1 equal to 0.3."""
    return np.asarray(np.round(np.rint(times / tick) * tick, 12)) if tick else times


def _knots(edges: Floats, counts: Floats, sigma: float, intervals: int, tick: float) -> Floats:
    """The ends of intervals with about equal numbers of events. Where noise hides those, other rows stand in."""
    censored, events = counts[:, :-1]
    guide = events + censored * sigma * len(events) ** 0.5 / censored.sum()
    knots = np.append(_quantiles(edges, guide, np.arange(1, intervals) / intervals), edges[-1])
    knots = np.union1d(_rounded(knots, tick), [0.0])
    return np.append(-(tick or 1.0), knots) if events[0] > _SURE * sigma else knots
