"""Inductive Venn-Abers prediction (Vovk, Petej and Fedorova 2015).

A class's probability is fitted to its outcomes by isotonic regression twice: with the new row counted as not of that
class, which gives p0, and as of it, which gives p1. The result is p1 / (1 - p0 + p1). With over two classes, each is
fitted against the rest, and the results are scaled to sum to 1. Under privacy, the fit is to noisy counts in bins.
"""

from collections.abc import Callable
from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import (
    CalibrationSample,
    Cases,
    Contribution,
    Floats,
    HedgerowError,
    Layout,
    Population,
    Predictor,
    Promise,
    Purpose,
    Rows,
    Schema,
    Singles,
    Tensor,
    Thresholds,
    onnx_of,
    onnx_op,
    traits,
)
from hedgerow_plugins.adjusters.histograms import VALUES, Histogram, count, values_of
from hedgerow_plugins.adjusters.predictor import Adjusted
from hedgerow_plugins.calibrators.groups import Everyone
from hedgerow_plugins.calibrators.running import running_sums
from hedgerow_plugins.kernels.jit import kernel

_GRID = 1 / (1 + np.exp(-np.sinh(np.linspace(-3.4, 3.4, 255))))  # These probabilities run from 3e-7 to as near to 1.
_BIN_SIGMAS, _MOST_BINS = 3.6, 100  # A bin's users are so many deviations of the first round's noise.
_MAP_SHARE = 0.7  # The calibrator gives this part of its budget to the probabilities, and the rest to the sets.
_SLACK = 1e-9  # Another runtime's rounding must not move a probability off an edge that it equals.


@attrs.frozen(eq=False)
class Outcomes:
    """Each row's probability of one class. If `split`, its band is 1 where that is its class.

    The probabilities are the `predictor`'s or, without one, the rows' "outputs".
    """

    predictor: Predictor | None
    position: int
    split: bool = True

    def layout(self) -> Layout:
        return VALUES

    def contribute(self, rows: Rows) -> Contribution:
        if self.predictor and rows.cache.get(__name__, (None,))[0] is not self.predictor:
            rows.cache[__name__] = self.predictor, rows.map_features(self.predictor.predict)
        prob = rows.cache[__name__][1] if self.predictor else rows.context["outputs"]
        return values_of(rows, prob[:, self.position], 1.0 * (rows.target == self.position) if self.split else 0)


@attrs.frozen(eq=False)
class Steps:
    """p0 and p1 between increasing `edges`. At an edge, p0 is that of the step above and p1 that of the step below."""

    edges: Floats
    low: Floats
    high: Floats

    def __attrs_post_init__(self) -> None:
        fits = self.edges.ndim == 1 and self.low.shape == self.high.shape == (self.edges.size + 1,)
        if not (fits and ((self.low >= 0) & (self.low < 1) & (self.high > 0) & (self.high <= 1)).all()):
            raise HedgerowError("the adjustment is damaged: its probabilities do not fit its edges")

    @classmethod
    def exact(cls, prob: Floats, hits: Floats, weights: Floats) -> "Steps":
        order = np.argsort(prob)
        order = order[weights[order] > 0]
        prob, weights = prob[order], weights[order]
        last = np.flatnonzero(np.diff(prob, append=np.inf))
        low, high = _both_fits(*(np.append(0.0, np.cumsum(each)[last]) for each in (weights, weights * hits[order])))
        changes = np.flatnonzero((low[1:] != low[:-1]) | (high[1:] != high[:-1]))
        return cls(prob[last[changes]], *(each[np.append(0, changes + 1)] for each in (low, high)))

    @classmethod
    def binned(cls, edges: Floats, misses: Floats, hits: Floats) -> "Steps":
        """From the running counts up to each bin's end. All rows of a bin count as equal."""
        low, high = _both_fits(np.append(0.0, misses + hits + 1e-9 * np.arange(1, len(hits) + 1)), np.append(0.0, hits))
        return cls(edges, low[1:], high[:-1])

    def predict(self, prob: Floats) -> Floats:
        below = self.edges.searchsorted(prob)
        low, high = self.low[below + (np.append(self.edges, np.inf)[below] == prob)], self.high[below]
        return np.asarray(high / (1 - low + high))

    def to_onnx(self, prob: Tensor) -> Tensor:
        def step(values: Floats, slack: float) -> Tensor:
            passed = onnx_op("Where", prob > np.append(self.edges * (1 + slack), np.inf), 1.0, 0.0)
            return passed @ np.append(np.diff(values), 0.0)[:, None] + float(values[0])

        low, high = step(self.low, -_SLACK), step(self.high, _SLACK)
        return high / (1 - low + high)


def _both_fits(users: Floats, hits: Floats) -> tuple[Floats, Floats]:
    """p0 and p1 for a new row after each of these running sums, which start at 0. p0 is p1 of the mirrored problem."""
    misses = users - hits
    mirrored = _fit_with_hit(users[-1] - users[::-1], misses[-1] - misses[::-1])
    return (1 - mirrored[::-1]).clip(0, 1 - 1e-15), _fit_with_hit(users, hits).clip(1e-15, 1)


@kernel
def _fit_with_hit(x: Floats, y: Floats) -> Floats:
    """The slope of the greatest convex minorant of the points (x, y) over one more step (1, 1), put after each in turn.

    A stack holds the corners from the new step's left end on. Each move adds one point, so the time is linear.
    """
    n = len(x)
    xs, ys, slopes = np.empty(n + 2), np.empty(n + 2), np.empty(n)
    top = -1
    for i in range(2 * n):
        # The points go on from right to left, and then again from left to right as the new step passes them.
        px, py = (x[n - 1 - i], y[n - 1 - i]) if i < n else (x[i - n] - 1, y[i - n] - 1)
        if i > n:
            if (py - ys[top]) * (xs[top - 1] - xs[top]) >= (ys[top - 1] - ys[top]) * (px - xs[top]):
                slopes[i - n] = slopes[i - n - 1]
                continue
            top -= 1
            while top > 0 and xs[top] < x[i - n]:
                top -= 1
        while top > 0 and (ys[top] - py) * (xs[top - 1] - px) >= (ys[top - 1] - py) * (xs[top] - px):
            top -= 1
        top += 1
        xs[top], ys[top] = px, py
        if i >= n:
            slopes[i - n] = (ys[top - 1] - py) / (xs[top - 1] - px)
    return slopes


def fit_steps(population: Population, predictor: Predictor | None, share: float) -> tuple[Steps, ...]:
    """The steps of each class or, of two, those of the second, for this `share` of the budget."""
    from scipy.optimize import isotonic_regression

    classes = len(population.schema.classes or ())
    asked = [Outcomes(predictor, position) for position in (range(classes) if classes > 2 else [1])]
    if not population.private:
        return tuple(Steps.exact(*population.reveal(each).T) for each in asked)
    located = [Histogram(attrs.evolve(each, split=False), _GRID) for each in asked]
    rough, histograms = count(population, located, 0.15 * share, "probabilities", Purpose.CORRECTION), []
    for each, found in zip(asked, rough, strict=True):
        bins = int(np.clip(found.users / (_BIN_SIGMAS * found.sigma), 3, _MOST_BINS))
        # Bins are narrower at both ends, where a rare class has most of its rows.
        histograms.append(Histogram(each, found.quantiles(np.sin(np.linspace(0, np.pi / 2, bins + 1)[1:-1]) ** 2), 2))
    questions = [(each, 0.85 * share / len(asked)) for each in histograms]
    fitted = []
    answers = population.ask_all(questions, "outcomes by probability", Purpose.CORRECTION)
    for histogram, answer in zip(histograms, answers, strict=True):
        above, users, _ = running_sums(answer.total.reshape(2, -1), answer.sigma)
        below = (isotonic_regression(np.append(n - part, n)).x.clip(0) for n, part in zip(users, above, strict=True))
        fitted.append(Steps.binned(histogram.edges, *below))
    return tuple(fitted)


def _probabilities(steps: tuple[Steps, ...], prob: Floats) -> Floats:
    if len(steps) == 1:
        second = steps[0].predict(prob[:, 1])
        return np.column_stack([1 - second, second])
    fitted = np.column_stack([each.predict(column) for each, column in zip(steps, prob.T, strict=True)])
    return np.asarray(fitted / fitted.sum(axis=1, keepdims=True))


@attrs.frozen(eq=False)
class VennAbersModel(Adjusted):
    """A predictor whose probabilities go through the `steps` of each class."""

    steps: tuple[Steps, ...]
    adjustment: ClassVar = "Venn-Abers prediction"

    def predict(self, features: Singles) -> Floats:
        return _probabilities(self.steps, self.predictor.predict(features))

    def to_onnx(self, features: Tensor) -> Tensor:
        prob = onnx_of(self.predictor, features)
        if len(self.steps) == 1:
            return self.steps[0].to_onnx(prob.columns(1)) * np.array([-1.0, 1.0]) + np.array([1.0, 0.0])
        fitted = onnx_op("Concat", *(each.to_onnx(prob.columns(k)) for k, each in enumerate(self.steps)), axis=1)
        return fitted / onnx_op("ReduceSum", fitted, [1])


@attrs.frozen
class VennAbers:
    """Calibrated probabilities for another model's outputs, beside the sets of `marginal`.

    The sets read the probabilities as given, so the same users may fit both.
    """

    supports: ClassVar = ("confidence", "cover")

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        if schema.target.kind != "category" or len(schema.classes or "ab") < 2:
            raise HedgerowError("the calibrator 'venn_abers' needs two classes or more")
        if schema.features:
            raise HedgerowError(
                "the calibrator 'venn_abers' is for another model's outputs; use calibrate(adjust='venn_abers')"
            )

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        if traits.Score.of(sample.score).reads_logits:
            raise HedgerowError(
                "the calibrator 'venn_abers' needs a score that reads probabilities, and this reads logits"
            )
        steps = fit_steps(sample.population, None, _MAP_SHARE * sample.population.remaining)
        return WithProbabilities(sample.by(Everyone()), steps)


@attrs.frozen(eq=False)
class WithProbabilities:
    """The thresholds of the `sets`, and the `steps` that give the output "probabilities"."""

    sets: Thresholds
    steps: tuple[Steps, ...]

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        return self.sets.thresholds(cases, promise)

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        return self.sets.p_values(cases, scores, ties)

    guarantee = property(lambda self: traits.Thresholds.of(self.sets).guarantee)
    bounded = property(lambda self: traits.Thresholds.of(self.sets).bounded)
    short_groups = property(lambda self: traits.Thresholds.of(self.sets).short_groups)
    counts = property(lambda self: traits.Thresholds.of(self.sets).counts)

    @property
    def outputs(self) -> dict[str, Callable[[Cases], Floats]]:
        return {"probabilities": lambda cases: _probabilities(self.steps, cases.outputs)}
