"""The private baseline: where the times lie, the events in each interval, and the events that a model expects there."""

import attrs
import numpy as np

from hedgerow_core import Floats, Population, Predictor, TargetSummary
from hedgerow_plugins.targets.event.hazards import Baseline, Hazards
from hedgerow_plugins.targets.event.statistics import (
    CURVATURE_WEIGHT,
    LOG_REACH,
    ExpectedEvents,
    Fitted,
    SlopeSums,
    TimeCounts,
    WholeTimes,
)

LEVELS = np.linspace(0, 1, 33)  # These are the quantiles of the follow-up that a model keeps.
PURPOSE = "The baseline hazard"

# Times are counted up to these parts of the longest. The small ones serve a range that is far too loose.
_PARTS = np.array([0, *2.0 ** np.array([-20, -14, -10, -7, -5, -4]), *np.arange(1, 9) / 8])
_PASSES = 4  # No more counts than this close in on the longest time.
_SEEN = 2.3  # A count shows that rows last so long if it is this many times its noise.
_SURE = 4.0  # The same holds for events at time 0.
# Each release takes the share at which its noise is a part of the events, but no less and no more than two limits.
_TIME_SHARES, _EVENT_SHARES = (0.025, 0.002, 0.012), (0.003, 0.01, 0.12)
_EXPECTED_SHARES, _SLOPE_SHARES = (0.01, 0.003, 0.02), (0.006, 0.005, 0.07)
_LAST_TIMES = 2.5  # The last count of expected events sets the level, so it takes this many times the usual share.
_CLEAR, _FEWEST_EVENTS, _MOST_INTERVALS = 8, 25, 12  # An interval has this many events per deviation, and in all.
_HAZARD_SPREAD = 0.7  # An interval's hazard is off by about this part of itself before it is measured.
_HIGH_HAZARD, _LONGEST = 6.0, 2.5  # A row counts in full up to this relative hazard, or so many expected events.
_TOLERANCE = 0.02  # Beyond that hazard, rows count for as long as the noise stays below this part of the events.
_SLOPE_PRIOR, _SLOPE_STEPS = 0.4, (-0.7, 1.0)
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
        self._scale = population.remaining * (_ALONE if alone else 1)
        self._hurried = population.rounds_left is not None and population.rounds_left <= _FEW_ROUNDS
        edges, counts, sigma, whole = self._count_times(summary.rows)
        self._follow_up = _quantiles(edges, counts.sum(axis=0), LEVELS)

        share = self._share(*_EVENT_SHARES)
        intervals = self._events / max(_CLEAR * self._noise / share**0.5, _FEWEST_EVENTS)
        knots = _knots(edges, counts, sigma, int(np.clip(intervals, 2, _MOST_INTERVALS)), whole)
        answer = population.ask(TimeCounts(knots[1:], self._row_cap), share, "events", PURPOSE)
        self._counts, self._sigma = answer.total.reshape(2, -1)[1, :-1], answer.sigma
        self._level_error = min(self._sigma * len(self._counts) ** 0.5 / self._events, 1.0)

        # Under this first baseline no row expects more than a length of 1.
        first = Fitted(Baseline.of(knots, np.full(len(knots) - 1, (len(knots) - 1) ** -0.5)), whole)
        answer = population.ask(
            ExpectedEvents(first, 1.0, self._row_cap), self._share(*_EXPECTED_SHARES), "time at risk", PURPOSE
        )
        # The prior is a constant hazard, which is the same as these increments.
        lengths = np.diff(knots) if knots[0] == 0 else np.append(np.diff(knots)[1:].mean(), np.diff(knots)[1:])
        expected = np.maximum(answer.total.ravel(), answer.sigma) * lengths / first.baseline.increments
        self.model = attrs.evolve(first, baseline=self._matched(Baseline.of(knots, lengths), expected, 0.0))

    def reserve(self, stretch: bool) -> float:
        """The share that `refit` needs."""
        each = self._share(*_SLOPE_SHARES) + self._share(*_EXPECTED_SHARES)
        return _LAST_TIMES * self._share(*_EXPECTED_SHARES) + each * self._slope_steps(stretch)

    def refit(self, predictor: Predictor, stretch: bool, share: float) -> Hazards:
        """Spend `share` to fit the baseline under this predictor and, with `stretch`, the slope of its log hazard."""
        self.model, scale = attrs.evolve(self.model, predictor=predictor, slope=1.0), share / self.reserve(stretch)
        usual, reach = scale * self._share(*_EXPECTED_SHARES), 1.0
        for _ in range(self._slope_steps(stretch)):
            self._stretch(self._expect(usual, centres=True), reach, scale * self._share(*_SLOPE_SHARES))
        self._expect(min(_LAST_TIMES * usual, self._population.remaining))
        return Hazards(predictor, self.model.baseline, self._follow_up, self.model.slope, self._level_error)

    def _slope_steps(self, stretch: bool) -> int:
        """A second step pays only where noise is small."""
        precise = self._share(*_SLOPE_SHARES) < self._scale * _SLOPE_SHARES[2] / 2
        return stretch * (1 + (precise and not self._hurried))

    def _share(self, error: float, least: float, most: float, count: float | None = None) -> float:
        wanted = (self._noise / error / (count or self._events)) ** 2
        return float(np.clip(wanted, self._scale * least, self._scale * most))

    def _count_times(self, rows: float) -> tuple[Floats, Floats, float, bool]:
        """Edges up to the end of the follow-up, the (2, edges + 1) counts, their noise, and whether times are whole."""
        population, share = self._population, self._share(*_TIME_SHARES, rows)
        top, whole = population.schema.target.bounds[1] or 1.0, False
        for done in range(1 if self._hurried else _PASSES):
            edges = np.unique(np.ceil(top * _PARTS)) if whole else top * _PARTS
            questions = [(TimeCounts(edges, self._row_cap), share), (WholeTimes(self._row_cap), share / 4)]
            answer, *more = population.ask_all(questions[: 1 if done else 2], "times", PURPOSE)
            if more:
                fractions, wholes = more[0].total.ravel()
                whole = bool(wholes > max(4 * fractions, 3 * more[0].sigma))
            counts = answer.total.reshape(2, -1)
            last = min(max(_last_seen(counts, answer.sigma), 1), len(edges) - 1)
            top, before = float(edges[last]), top
            if done and top > before / 2:
                break
        counts = np.column_stack([counts[:, : last + 1], counts[:, last + 1 :].sum(axis=1)])
        return edges[: last + 1], _denoised(counts, answer.sigma), answer.sigma, whole

    def _expect(self, share: float, centres: bool = False) -> Floats:
        """Match the baseline to the events. With `centres`, also find the mean log hazard at risk in each interval."""
        baseline = self.model.baseline
        tolerated = _TOLERANCE * self._events * (share / len(self._counts)) ** 0.5 / self._noise
        unit = min(max(_HIGH_HAZARD * float(np.linalg.norm(baseline.increments)), tolerated), _LONGEST)
        question = ExpectedEvents(self.model, unit, self._row_cap, centres)
        answer = self._population.ask(question, share, "time at risk", PURPOSE)
        expected, *moments = answer.total.reshape(1 + centres, -1)
        expected = np.maximum(expected, answer.sigma)
        self.model = attrs.evolve(self.model, baseline=self._matched(baseline, expected, answer.sigma))
        if not moments:
            return np.zeros(0)
        # Each interval's mean is shrunk towards that of all by its noise.
        mean, prior = moments[0].sum() / expected.sum(), (2 * LOG_REACH * answer.sigma) ** 2 / expected
        return np.asarray(LOG_REACH * np.clip((moments[0] + prior * mean) / (expected + prior), -1, 1))

    def _matched(self, baseline: Baseline, expected: Floats, sigma: float) -> Baseline:
        """The baseline times each interval's events over those `expected`, shrunk towards the ratio of all."""
        events = np.maximum(self._counts, 0)
        pooled = max(float(self._counts.sum()), self._sigma) / expected.sum()
        prior = (self._sigma**2 + (pooled * sigma) ** 2) / _HAZARD_SPREAD**2 / np.maximum(events, pooled * expected)
        ratios = (events + prior) / (expected + prior / pooled)
        return Baseline.of(baseline.times, baseline.increments * ratios * pooled * expected.sum() / (ratios @ expected))

    def _stretch(self, centres: Floats, reach: float, share: float) -> None:
        """One Newton step of the slope, shrunk by its noise. The baseline moves so that it expects the same events."""
        model = self.model
        bound = float(np.clip(_TOLERANCE * self._events * share**0.5 / self._noise, 1.2, 2 * _LONGEST))
        answer = self._population.ask(SlopeSums(model, centres, reach, bound, self._row_cap), share, "slope", PURPOSE)
        gradient, curvature = answer.total.ravel()
        curvature = reach * max(curvature, answer.sigma) / CURVATURE_WEIGHT
        step = float(np.clip(gradient * curvature / (curvature**2 + (answer.sigma / _SLOPE_PRIOR) ** 2), *_SLOPE_STEPS))
        baseline = Baseline.of(model.baseline.times, model.baseline.increments * np.exp(-step * centres))
        self.model = attrs.evolve(model, baseline=baseline, slope=model.slope * (1 + step))


def _last_seen(counts: Floats, sigma: float) -> int:
    """The last bin that noise cannot explain, alone or with all after it."""
    rows = counts.sum(axis=0)
    tails = np.cumsum(rows[::-1])[::-1] / np.sqrt(np.arange(len(rows), 0, -1))
    seen = np.flatnonzero(np.maximum(rows, tails) > _SEEN * sigma * 2**0.5)
    return int(seen[-1]) if len(seen) else int(rows.argmax())


def _denoised(counts: Floats, sigma: float) -> Floats:
    """The counts, without those that noise explains. The narrow first bins need more evidence, as most are empty."""
    narrow = np.arange(counts.shape[1]) < min(counts.shape[1] - 2, np.searchsorted(_PARTS, 1 / 16))
    return np.where(counts > sigma * _SEEN * narrow, counts, 0.0) + 1e-9


def _quantiles(edges: Floats, counts: Floats, levels: Floats) -> Floats:
    """Of the times in bins that end at these edges, where each bin is taken to be even."""
    below = np.cumsum(counts)
    return np.asarray(np.interp(levels * below[-1], below[: len(edges)], edges))


def _knots(edges: Floats, counts: Floats, sigma: float, intervals: int, whole: bool) -> Floats:
    """The ends of intervals with about equal numbers of events. Where noise hides those, other rows stand in."""
    censored, events = counts[:, :-1]
    guide = events + censored * sigma * len(events) ** 0.5 / censored.sum()
    knots = np.append(_quantiles(edges, guide, np.arange(1, intervals) / intervals), edges[-1])
    knots = np.union1d(np.ceil(knots) if whole else knots, [0.0])
    return np.append(-1.0, knots) if events[0] > _SURE * sigma else knots
