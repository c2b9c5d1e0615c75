"""Intervals whose width follows the prediction, and whose centre follows the skew of the errors."""

import math
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt, optional

from hedgerow_core import CalibrationSample, Floats, HedgerowError, Population, Purpose, Score, Tensor, onnx_op
from hedgerow_plugins.adjusters.histograms import Counted, Histogram, count, size_edges, value_edges
from hedgerow_plugins.kernels.intervals import Form
from hedgerow_plugins.scores.residuals import Errors, Residual

_FINITE = [gt(-np.inf), lt(np.inf)]
_SPARSE = {"sparse": True}
_FIFTHS, _FINER = np.linspace(0, 1, 6), np.array([0, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 1])
_FEW, _MANY = (
    4,
    60,
)  # Users, in deviations of their count's noise: too few to fit anything, and enough to see the tails.
_LEAST_USERS, _MANY_USERS = 30, 1500
_SHAPE = 1.3  # The tail of the errors is taken to fall like exp(-size ** _SHAPE), between an exponential and a normal.
_LEAST_GAIN = 0.02  # The centre moves only if that takes this part off the width.
# The prior of the log width: a power of the prediction, a trend in its rank, and a smooth departure from both.
_POWER, _POWER_DOUBT, _TREND_DOUBT, _BEND_DOUBT = 0.3, 0.4, 0.08, 0.12
_FURTHER_BENDS = 0.0, 0.3, 1.0  # Counts that the prior cannot explain may widen it by one of these.


@attrs.frozen
class Scaled(Residual):
    """|y - centre| / width, where the width follows the prediction, and the centre lies `shift` widths above it.

    The width is (max(prediction - `origin`, 0) / `floor` + 1)^`power`, times a line through the `widths` at the
    predictions in `knots`. With neither a power nor knots, they are fitted, so that low and high predictions are
    covered alike, and the interval is the shortest that the skew of the errors allows.
    """

    power: float | None = attrs.field(default=None, validator=optional([ge(0), le(1)]))
    origin: float = attrs.field(default=0.0, validator=_FINITE)
    floor: float = attrs.field(default=1.0, validator=[gt(0), lt(np.inf)])
    knots: tuple[float, ...] = attrs.field(default=(), metadata=_SPARSE)
    widths: tuple[float, ...] = attrs.field(default=(), metadata=_SPARSE)
    shift: float = attrs.field(default=0.0, validator=_FINITE, metadata=_SPARSE)
    form: ClassVar = Form.POINT_AND_SPREAD

    def __attrs_post_init__(self) -> None:
        ordered = len(self.knots) == len(self.widths) and (np.diff(self.knots) > 0).all()
        if not (ordered and np.isfinite([self.knots, self.widths]).all() and min(self.widths, default=1) > 0):
            raise HedgerowError("knots must increase, and each needs one positive number in widths")

    @property
    def aside(self) -> float:
        return 0.25 if self.power is None and not self.knots else 0.0

    def fit(self, sample: CalibrationSample) -> Score:
        population, alpha, target = sample.population, sample.promise.alpha, sample.population.schema.target
        flat, hurried = attrs.evolve(self, power=0.0), (population.rounds_left or 4) < 4
        asked = (
            Histogram(Errors(flat, "prediction"), value_edges(target)),
            Histogram(Errors(flat, "size"), size_edges(target)),
        )
        predictions, errors = count(
            population, asked, 0.25 * population.remaining, "predictions and errors", Purpose.INTERVALS
        )
        if (users := (predictions.users + errors.users) / 2) < max(_FEW * errors.sigma, _LEAST_USERS):
            return flat
        many = users > max(_MANY * errors.sigma, _MANY_USERS)
        widths = _Widths.prior(
            predictions,
            _FINER if many and users > 4 * _MANY * errors.sigma else _FIFTHS,
            errors.quantiles([0.6]).item(),
        )
        widths.observe(population, flat, 0.4, 1.0 if hurried else 0.3)
        if hurried:
            return widths.score(flat)
        # Noise would swamp a count of the misses themselves, so with few users a larger tail stands in for them.
        tail = min(max(alpha, 0.05 if many else 0.2), 0.4)
        widths.retarget(0.4, tail)
        if users > max(_MANY * errors.sigma / 2, _MANY_USERS / 3):
            residuals = Histogram(Errors(widths.score(flat), "residual"), np.sinh(np.linspace(-4, 4, 127)) / 4)
            [counted] = count(population, [residuals], 0.35 * population.remaining, "skew of errors", Purpose.INTERVALS)
            flat = attrs.evolve(flat, shift=_best_centre(counted, max(alpha, 3 * counted.sigma / users)))
        widths.observe(population, flat, tail, 1.0)
        return widths.score(flat)

    def _columns(self, prediction: Floats) -> Floats:
        prediction = prediction.ravel()
        width = np.interp(prediction, self.knots, self.widths) if self.knots else np.ones(len(prediction))
        if self.power:
            width *= (np.maximum(prediction - self.origin, 0) / self.floor + 1) ** self.power
        return np.column_stack([prediction + self.shift * width, width])

    def _onnx_band(self, prediction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        width = onnx_op("Pow", onnx_op("Max", prediction - self.origin, 0.0) / self.floor + 1.0, self.power or 0.0)
        if len(self.knots) > 1:
            passed = onnx_op("Clip", (prediction - np.array(self.knots[:-1])) / np.diff(self.knots), 0.0, 1.0)
            width = width * (passed @ np.diff(self.widths)[:, None] + self.widths[0])
        elif self.knots:
            width = width * self.widths[0]
        centre = prediction + width * self.shift
        return centre, centre, width


@attrs.define(eq=False)
class _Widths:
    """A Gaussian belief about the log width at each knot. The knots at `inside` are the middles of the bands."""

    knots: Floats
    cuts: Floats
    inside: slice
    mean: Floats
    covariance: Floats
    bends: Floats  # This is the covariance of a smooth departure of size 1.

    @classmethod
    def prior(cls, predictions: Counted, levels: Floats, error: float) -> "_Widths":
        from scipy.special import ndtri

        middles = (levels[1:] + levels[:-1]) / 2
        hidden = min(2.5 * predictions.sigma / max(predictions.users, 1.0), 0.3)  # Noise hides this share of each tail.
        inner = predictions.quantiles(hidden + (1 - 2 * hidden) * middles if hidden > middles[0] else middles)
        gap, positive = max(inner[-1] - inner[-2], np.ptp(inner) / 10), inner[0] > 0
        # Knots beyond the bands carry the trend on to rare predictions.
        lowest = max(2 * inner[0] - inner[1], inner[0] / 2) if positive else 2 * inner[0] - inner[1]
        knots = np.r_[lowest, inner, inner[-1] + gap * np.array([1, 4, 16])]
        ranks = ndtri(np.r_[middles[0] / 3, middles, 1 - middles[0] / np.array([3, 6, 9])])
        logs = np.log(knots / np.median(inner)) if positive else np.zeros(len(knots))
        bends = np.exp(-(np.subtract.outer(ranks, ranks) ** 2) / 3)
        covariance = 1 + np.outer(logs, logs) * _POWER_DOUBT**2 + np.outer(ranks, ranks) * _TREND_DOUBT**2
        mean, cuts = math.log(error) + _POWER * logs, predictions.quantiles(levels[1:-1])
        return cls(knots, cuts, slice(1, len(levels)), mean, covariance + bends * _BEND_DOUBT**2, bends)

    def score(self, like: Scaled) -> Scaled:
        knots, first = np.unique(self.knots, return_index=True)
        return attrs.evolve(like, knots=tuple(knots.tolist()), widths=tuple(np.exp(self.mean[first]).tolist()))

    def observe(self, population: Population, like: Scaled, tail: float, part: float) -> None:
        """Count each band's errors beyond one width, and move the widths to where that is the share `tail`."""
        misses = Histogram(Errors(self.score(like), "size", self.cuts), np.ones(1), len(self.cuts) + 1)
        answer = population.ask(misses, part * population.remaining, "errors by prediction", Purpose.INTERVALS)
        beyond, within = answer.total.reshape(-1, 2).T
        users = np.maximum(beyond + within, 1.0)
        pooled = float(np.clip(beyond.sum() / users.sum(), tail / 4, 0.8))
        steps = _log_size(tail) - _log_size(np.clip(beyond / users, pooled / 5, 0.9))
        variances = (answer.sigma / users) ** 2 * (1 - 2 * pooled * (1 - pooled)) + pooled * (1 - pooled) / users
        # A long step rests on the assumed shape of the tail, so it is trusted less.
        variances = variances / (_SHAPE * pooled * math.log(pooled)) ** 2 + (0.15 * (steps - steps.mean())) ** 2

        def surprise(bend: float) -> float:
            """Minus twice the log posterior of so much further bend. Each larger one is less likely beforehand."""
            covariance = (self.covariance + bend**2 * self.bends)[self.inside, self.inside] + np.diag(variances)
            return float(steps @ np.linalg.solve(covariance, steps) + np.linalg.slogdet(covariance)[1] + 6 * bend**0.5)

        self.covariance = self.covariance + min(_FURTHER_BENDS, key=surprise) ** 2 * self.bends
        across = self.covariance[self.inside]
        gain = np.linalg.solve(across[:, self.inside] + np.diag(variances), across).T
        self.mean, self.covariance = self.mean + gain @ steps, self.covariance - gain @ across

    def retarget(self, old: float, new: float) -> None:
        """Aim at another tail. How its size follows the prediction may differ, so the belief loosens."""
        self.mean = self.mean + _log_size(np.array(new)) - _log_size(np.array(old))
        self.covariance = self.covariance + 1 + _BEND_DOUBT**2 * self.bends


def _log_size(tail: Floats | float) -> Floats:
    """The logarithm of the size that this share of the errors exceeds, up to a constant."""
    return np.asarray(np.log(-np.log(tail)) / _SHAPE)


def _best_centre(residuals: Counted, alpha: float) -> float:
    """The middle of the shortest interval that misses `alpha`, or 0 if one around 0 is about as short."""
    lower = alpha * np.linspace(0.02, 0.98, 49)
    low, high = residuals.quantiles(lower), residuals.quantiles(lower + 1 - alpha)
    best, centred = np.argmin(high - low), 2 * np.maximum(high, -low).min()
    return float(low[best] + high[best]) / 2 if high[best] - low[best] < (1 - _LEAST_GAIN) * centred else 0.0
