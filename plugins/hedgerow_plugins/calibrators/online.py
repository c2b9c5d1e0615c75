"""A threshold that follows the rows as they come."""

import math
from typing import Self

import attrs
import numpy as np

from hedgerow_core import (
    CalibrationSample,
    Cases,
    Contribution,
    Floats,
    Guarantee,
    HedgerowError,
    Layout,
    Promise,
    Purpose,
    Rows,
    Thresholds,
    traits,
)
from hedgerow_plugins.calibrators.groups import Everyone
from hedgerow_plugins.calibrators.ranking import Ranking

_STEP = 0.15  # for one miss, on a scale where 1 multiplies an unbounded threshold by e
_SLOPE = 4.0  # how fast the chance of a miss falls on that scale, in alpha (1 - alpha); a normal error's is 3.8
_LONGEST_STEP, _FARTHEST = 2.0, 40.0
_SHRINKING = 100  # a threshold can shrink by this factor before its steps stop shrinking with it
_HORIZON = 500  # rows over which an excess of misses is made up for
_GRACE = 50  # misses
_COUNT = 0.3  # the weight of the count of users, beside their misses
_FAILURE = 0.005  # the chance that the summed noise of the misses ever passes its bound, and likewise that of the users
_TIGHTEST = 100.0  # that bound is tightest at about ten times this variance


@attrs.frozen
class Online:
    """Long-run coverage for any sequence of rows, by quantile tracking (Angelopoulos, Candes and Tibshirani 2023).

    It starts from the split conformal threshold. Each `update` raises it after misses, and lowers it otherwise (Gibbs
    and Candes 2021). Steps are relative to the threshold, so there is no step size to choose.
    """

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        return Waiting(np.empty(0)).update(sample)


@attrs.frozen(eq=False)
class Waiting:
    """An infinite threshold, until there are enough rows to start from. Without privacy their `scores` add up."""

    scores: Floats

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return np.full((1, 1), np.inf)

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        return np.ones(scores.shape)

    def bounded(self, promise: Promise) -> bool:
        return False

    def guarantee(self, promise: Promise) -> Guarantee:
        return Guarantee(promise.alpha, over="sequence")

    def update(self, sample: CalibrationSample) -> Thresholds:
        scores, anyone = self.scores, Cases(np.zeros((1, 1)), np.zeros((1, 1)), 0)
        if sample.population.private:
            start = sample.by(Everyone())
        else:
            start = Ranking.of(scores := np.append(scores, sample.reveal(outputs=False).scores))
        threshold, least = (start.thresholds(anyone, each).item() for each in (sample.promise, Promise(0.9)))
        if threshold == np.inf:
            return Waiting(scores)
        return Tracker.at(threshold, least, *traits.Score.of(sample.score).range, sample.promise.alpha)


@attrs.frozen(eq=False)
class Tracker:
    """A threshold at `origin` + `scale` sinh(`level`) or, if the score is `squashed` between two ends, a sigmoid.

    `excess` is the misses so far beyond alpha times the `rows`. While it is above 50 + sqrt(rows) + the `longest`
    batch, the threshold is infinite. So whatever the rows are, the excess never passes that by more than one batch.
    Under privacy, `excess` and `rows` have noise of the given variances, and the rule reads each at its worst.
    """

    alpha: float
    origin: float
    scale: float = attrs.field(validator=attrs.validators.gt(0))
    squashed: bool
    level: float = attrs.field(validator=[attrs.validators.ge(-_FARTHEST), attrs.validators.le(_FARTHEST)])
    excess: float = 0.0
    rows: float = 0.0
    longest: float = 0.0
    excess_variance: float = attrs.field(default=0.0, validator=attrs.validators.ge(0))
    rows_variance: float = attrs.field(default=0.0, validator=attrs.validators.ge(0))

    @classmethod
    def at(cls, threshold: float, least: float, low: float, high: float, alpha: float) -> Self:
        """Start at a threshold, for a score from `low` to `high` of which few are below `least`."""
        if math.isfinite(high - low):
            share = min(max((threshold - low) / (high - low), 1e-9), 1 - 1e-9)
            return cls(alpha, low, high - low, True, math.log(share / (1 - share)))
        origin = low if math.isfinite(low) else min(least, threshold)
        scale = (threshold - origin or abs(threshold) or 1.0) / _SHRINKING
        return cls(alpha, origin, scale, False, math.asinh((threshold - origin) / scale))

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        if promise.alpha != self.alpha:
            raise HedgerowError(f"the calibrator 'online' follows only its own alpha, {self.alpha:g}")
        return np.full((1, 1), self._issued)

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        """Alpha for a score that is left out, and otherwise 1."""
        return np.where(scores <= self._issued, 1.0, self.alpha)

    def guarantee(self, promise: Promise) -> Guarantee:
        return Guarantee(promise.alpha, over="sequence")

    def update(self, sample: CalibrationSample) -> Thresholds:
        population, variance = sample.population, self.alpha * (1 - self.alpha)
        late = "issued" in population.schema.context
        misses = Misses(self._tracked, self.alpha, late)
        answer = population.ask(misses, population.remaining, "misses", Purpose.THRESHOLDS)
        count, excess, *issued = answer.total.ravel().tolist()
        users = count / _COUNT
        if not population.private and users < 0.5:
            return self
        rows_variance = self.rows_variance + (answer.sigma / _COUNT) ** 2
        batch, longest = max(users, 1.0), max(self.longest, users - 2 * _noise_bound(rows_variance))
        # A large batch moves the threshold about as far as would have covered it, and a noisy one less far.
        step = 1 / (_SLOPE * variance * batch + (1 + answer.sigma**2 / (variance * batch)) / _STEP)
        # Aim below the level once the noise takes up half of the allowance, so that sets need not be full.
        behind = self.excess + max(_noise_bound(self.excess_variance) - self._allowance / 2, 0)
        owed = np.clip(behind / max(_HORIZON, 10 * longest), -variance / 2, variance / 2)
        level = self.level + np.clip(step * (excess + owed * batch), -_LONGEST_STEP, _LONGEST_STEP)
        excess, noise = issued[0] if late else excess, answer.sigma
        if not late and self._issued == np.inf:  # nothing was missed
            excess, noise = -self.alpha * users, self.alpha * noise / _COUNT
        return attrs.evolve(
            self,
            level=float(np.clip(level, -_FARTHEST, _FARTHEST)),
            excess=self.excess + excess,
            rows=self.rows + users,
            longest=longest,
            excess_variance=self.excess_variance + noise**2,
            rows_variance=rows_variance,
        )

    @property
    def _tracked(self) -> float:
        return self.origin + self.scale * (1 / (1 + math.exp(-self.level)) if self.squashed else math.sinh(self.level))

    @property
    def _allowance(self) -> float:
        return _GRACE + math.sqrt(max(self.rows - _noise_bound(self.rows_variance), 0)) + self.longest

    @property
    def _issued(self) -> float:
        return np.inf if self.excess + _noise_bound(self.excess_variance) > self._allowance else self._tracked


def _noise_bound(variance: float) -> float:
    """A bound on the size of a running sum of Gaussian noise that holds at all times at once (Robbins 1970)."""
    total = variance + _TIGHTEST
    return math.sqrt(total * math.log(total / (_TIGHTEST * _FAILURE**2))) if variance else 0.0


@attrs.frozen
class Misses:
    """The users; their misses at a threshold, less alpha each; and the same at those that `late` rows were issued."""

    threshold: float
    alpha: float
    late: bool

    def layout(self) -> Layout:
        bound = math.sqrt(_COUNT**2 + (1 + self.late) * max(self.alpha, 1 - self.alpha) ** 2)
        return Layout(bound, 2 + self.late, resolution=2**26)

    def contribute(self, rows: Rows) -> Contribution:
        limits = [self.threshold, rows.context["issued"]] if self.late else [self.threshold]
        excess = [(rows.context["scores"] > limit) - self.alpha for limit in limits]
        return Contribution(np.column_stack([np.full(len(rows), _COUNT), *excess]) / rows.user_sizes()[:, None])
