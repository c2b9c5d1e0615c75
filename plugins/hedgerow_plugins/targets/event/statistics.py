"""What is asked of rows whose target is (time, event). An event's code is above 0."""

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, Array, Bools, Contribution, Floats, Layout, Predictor, Rows, Statistic
from hedgerow_core.schema import CLIPPED
from hedgerow_plugins.statistics.counts import row_weights, weigh
from hedgerow_plugins.targets.event.hazards import Baseline

CURVATURE_WEIGHT = 0.5  # The slope's curvature needs less precision than its gradient.
_ROOM = 1.2  # The slope's gradient and curvature together may be this many times as long as the gradient.
_NEAR = 1e-3  # A time this many ticks from a multiple counts as one.
_FINE = 2**22  # Steps are rounded towards zero, and most rows expect few events.


def observed(rows: Rows, end: float = np.inf, tick: float = 0.0) -> tuple[Floats, Bools]:
    """The rows' times and events. A row that outlasts `end`, or the target's range, is censored there.

    A time that was rounded to a `tick` stands for the tick before it, so an event is placed in the middle of that.
    """
    times, events = rows.target[:, 0], (rows.target[:, 1] > 0) & (rows.target[:, 0] <= end)
    if CLIPPED in rows.context:
        events &= ~rows.context[CLIPPED][:, 0]
    return np.minimum(times, end) - tick / 2 * events, events


def log_hazards(rows: Rows, predictor: Predictor | None) -> Floats:
    """The logarithms of the predictor's relative hazards, which the rows keep. Without a predictor they are 0."""
    kept, values = rows.cache.get(log_hazards, (None, None))
    if predictor is None:
        return np.zeros(len(rows))
    if kept is not predictor:
        values = np.log(np.maximum(rows.map_features(predictor.predict)[:, 0], 1e-30))
        rows.cache[log_hazards] = predictor, values
    return np.asarray(values)


@attrs.frozen(eq=False)
class AsCounts:
    """Any statistic, of rows whose target is their event, and whose exposure is the baseline's cumulative hazard."""

    statistic: Statistic
    baseline: Baseline
    tick: float = 0.0

    def layout(self) -> Layout:
        return self.statistic.layout()

    def contribute(self, rows: Rows) -> Contribution:
        key = self.baseline.times.tobytes(), self.baseline.cumulative.tobytes(), self.tick
        kept, changed = rows.cache.get(AsCounts, (None, rows))
        if kept != key:
            times, events = observed(rows, self.baseline.end, self.tick)
            context = {role: each for role, each in rows.context.items() if role != CLIPPED}
            changed = attrs.evolve(rows, target=1.0 * events, context=context | {EXPOSURE: self.baseline.at(times)})
            rows.cache[AsCounts] = key, changed
        return self.statistic.contribute(changed)


@attrs.frozen(eq=False)
class TimeCounts:
    """Counts the rows whose time is up to each of the increasing `edges`, and beyond: the censored, then the events."""

    edges: Floats
    row_cap: float = 1.0

    def layout(self) -> Layout:
        return Layout(self.row_cap, nodes=2 * (len(self.edges) + 1))

    def contribute(self, rows: Rows) -> Contribution:
        times, events = observed(rows)
        node = np.searchsorted(self.edges, times) + (len(self.edges) + 1) * events
        return Contribution(row_weights(rows, self.row_cap)[:, None], node)


@attrs.frozen(eq=False)
class TimeCountsBy:
    """The same `counts` in each band, between `cuts`, of the column of a context `role`."""

    counts: TimeCounts
    role: str
    cuts: Floats

    def layout(self) -> Layout:
        layout = self.counts.layout()
        return attrs.evolve(layout, nodes=layout.nodes * (len(self.cuts) + 1))

    def contribute(self, rows: Rows) -> Contribution:
        added, values = self.counts.contribute(rows), rows.context[self.role]
        assert added.node is not None
        node = np.searchsorted(self.cuts, values) * self.counts.layout().nodes + added.node
        return attrs.evolve(added, node=np.where(np.isnan(values), -1, node))


@attrs.frozen(eq=False)
class Multiples:
    """Counts the rows whose time lies between 0 and `below`, then those whose time is a multiple of each tick too."""

    ticks: Floats
    below: float
    row_cap: float

    def layout(self) -> Layout:
        return Layout(2 * self.row_cap, 1 + len(self.ticks))  # Few times are multiples of more than three ticks.

    def contribute(self, rows: Rows) -> Contribution:
        times = rows.target[:, 0].astype(np.float32)
        steps = times / self.ticks.astype(np.float32)[:, None]
        lanes = np.vstack([times > 0, np.abs(steps - np.rint(steps)) < _NEAR]) & (times > 0) & (times < self.below)
        return Contribution(weigh(lanes.T.astype(np.float32), rows, self.row_cap))


@attrs.frozen(eq=False)
class Fitted:
    """A model on its way through training. A row's log hazard is `slope` times that of the `predictor`."""

    baseline: Baseline
    tick: float = 0.0
    predictor: Predictor | None = None
    slope: float = 1.0

    def logs(self, rows: Rows) -> Array:
        return (self.slope * log_hazards(rows, self.predictor)).astype(np.float32)

    def stopped(self, rows: Rows, most: float) -> tuple[Floats, Bools, Array]:
        """The rows' times, events and log hazards, with each row censored once `most` events are expected of it.

        That bounds what a row adds to a sum. Unlike a clip it does not depend on the outcome, so it adds no bias.
        """
        (times, events), logs = observed(rows, self.baseline.end, self.tick), self.logs(rows)
        longest = self.baseline.reaches(most * np.exp(-logs))
        return np.minimum(times, longest), events & (times <= longest), logs

    def interval(self, times: Floats) -> Array:
        return np.searchsorted(self.baseline.times[1:-1], times)

    def expected(self, times: Floats, logs: Array) -> Array:
        """The (K, N) events that rows with these times and log hazards are expected to have in each interval."""
        knots = self.baseline.times
        starts, lengths, rates = (
            each.astype(np.float32)[:, None]
            for each in (knots[:-1], np.diff(knots), self.baseline.increments / np.diff(knots))
        )
        expected = np.clip(times.astype(np.float32) - starts, 0, lengths)
        expected *= rates
        expected *= np.exp(logs)
        return np.asarray(expected)


@attrs.frozen(eq=False)
class ExpectedEvents:
    """The events that are expected in each interval. With a `reach`, then the same times the log hazard in that unit.

    One row's expected events may have a length of `unit`.
    """

    model: Fitted
    unit: float
    row_cap: float
    reach: float = 0.0

    def layout(self) -> Layout:
        width = len(self.model.baseline.increments) * (1 + bool(self.reach))
        return Layout(self.unit * self.row_cap, width, resolution=_FINE)

    def contribute(self, rows: Rows) -> Contribution:
        model, logs = self.model, self.model.logs(rows)
        lanes = model.expected(observed(rows, model.baseline.end, model.tick)[0], logs)
        if self.reach:
            lanes = np.vstack([lanes, lanes * np.clip(logs / self.reach, -1, 1)])
        return Contribution(weigh(lanes.T, rows, self.row_cap))


@attrs.frozen(eq=False)
class ExcessEvents:
    """The events in each interval less those that are expected, up to `most` of a row."""

    model: Fitted
    most: float
    row_cap: float

    def layout(self) -> Layout:
        bound = max(float(np.hypot(1, self.most / 2)), self.most)  # Expected events spread over the intervals.
        return Layout(bound * self.row_cap, len(self.model.baseline.increments), resolution=_FINE)

    def contribute(self, rows: Rows) -> Contribution:
        times, events, logs = self.model.stopped(rows, self.most)
        lanes = -self.model.expected(times, logs)
        lanes[self.model.interval(times[events]), np.flatnonzero(events)] += 1
        return Contribution(weigh(lanes.T, rows, self.row_cap))


@attrs.frozen(eq=False)
class SlopeSums:
    """The gradient of Cox's likelihood along the log hazard, and its curvature.

    A log hazard is measured from the mean of those at risk in each interval, its `centres`, so an error in the
    baseline has little effect. That distance counts up to `reach`, which is its unit.
    """

    model: Fitted
    centres: Floats
    reach: float
    most: float
    row_cap: float

    def layout(self) -> Layout:
        return Layout(_ROOM * self.most * self.row_cap, 2, resolution=_FINE)

    def contribute(self, rows: Rows) -> Contribution:
        times, events, logs = self.model.stopped(rows, self.most)
        own = self.centres[self.model.interval(times)]
        gradient, curvature = events * np.clip((logs - own) / self.reach, -1, 1), np.zeros(len(rows))
        for lane, centre in zip(self.model.expected(times, logs), self.centres, strict=True):
            distance = (logs - np.float32(centre)) / self.reach
            moment = lane * np.clip(distance, -1, 1)
            gradient -= moment
            curvature += moment * distance
        lanes = np.stack([gradient, np.minimum(CURVATURE_WEIGHT * curvature, (_ROOM**2 - 1) ** 0.5 * self.most)])
        return Contribution(weigh(lanes.T, rows, self.row_cap))


@attrs.frozen(eq=False)
class OpenTimes:
    """Each row's time, event, weight and log hazard."""

    predictor: Predictor | None

    def layout(self) -> Layout:
        return Layout(1.0, width=4, exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        columns = *observed(rows), row_weights(rows, np.inf), log_hazards(rows, self.predictor)
        return Contribution(np.column_stack(columns))
