"""A conformal lower bound on a time that may be censored."""

from collections.abc import Callable
from typing import ClassVar, Literal

import attrs
import numpy as np

from hedgerow_core import Answer, Floats, HedgerowError, Population, Predictor, Purpose, Tensor, onnx_op
from hedgerow_plugins.calibrators.subgroups import WITHIN
from hedgerow_plugins.targets.event.exact import RiskSets, ratio
from hedgerow_plugins.targets.event.hazards import Baseline, Hazards, hazards_of
from hedgerow_plugins.targets.event.statistics import TimeCounts, TimeCountsBy

_SHARE, _GROUPS_SHARE = 0.15, 0.1
_SURE = 2.5  # A group counts as less censored than the rest if it is so by this many standard errors.
_MOST_GROUPS = 1000
_NOISY_STEP = 3  # Under privacy, censoring is counted at every third quantile of the follow-up.
_ALPHA = 0.1  # The horizon is chosen for this rate of misses. Any horizon is valid at any rate.
_MARGIN = 1.0  # A threshold misses fewer users than it may, by about this many deviations of a count here.
_GROUP_MARGIN = 2  # A group's threshold has less budget, and so this many times the margin.
_LEVELS = np.geomspace(1e-3, 0.99, 64)
_NUDGE = 1e-9  # This keeps rounding from lifting a bound past the time whose score is the threshold.


@attrs.frozen(eq=False)
class Survival:
    """The predicted chance of outlasting the time. It gives a lower bound on the time, which stops at a horizon.

    Whether a bound was missed is known for rows that had the event, or that were followed up to the horizon. These
    rows stand for the others, with weights that undo censoring (Candes, Lei and Ren 2023).

    Attributes:
        censoring: What is assumed of it. With "independent", it depends neither on the time of the event nor on the
            features. With "any", a censored time is taken for the event's, which is always valid but gives low bounds.
        baseline: Calibration sets this to the model's baseline, up to the horizon.
        dropout: Calibration sets this to the cumulative hazard of being censored, up to the horizon.
    """

    range: ClassVar = (0.0, 1.0)
    side: ClassVar = "lower"
    censoring: Literal["independent", "any"] = "independent"
    baseline: Baseline | None = attrs.field(default=None, metadata={"sparse": True})
    dropout: Baseline | None = attrs.field(default=None, metadata={"sparse": True})

    @property
    def assumption(self) -> str:
        if self.censoring == "any":
            return "The true value is the time of the event, and nothing is assumed of censoring."
        return (
            "The true value is the time of the event. This assumes that censoring depends neither on that time nor "
            "on the features, and holds as far as the calibration users show how often it happens in each group."
        )

    def prepare(self, population: Population, predictor: Predictor | None) -> "Survival":
        (model := hazards_of(predictor)).require_baseline()
        if self.censoring == "any":
            return Survival("any", model.baseline)
        dropout = _dropout(population, model)
        times = np.append(model.baseline.times[model.baseline.times < dropout.end], dropout.end)
        return Survival(self.censoring, Baseline(times, model.baseline.at(times)), dropout)

    @property
    def weights(self) -> Callable[[Floats], Floats] | None:
        return self._weights if self.censoring == "independent" else None

    def _weights(self, target: Floats) -> Floats:
        """The chance of being followed up to the horizon, over that of being followed for long enough to be known."""
        assert self.dropout
        times, known = target[:, 0], (target[:, 1] > 0) | (target[:, 0] >= self.dropout.end)
        return np.asarray(known * np.exp(self.dropout.at(times) - self.dropout.cumulative[-1]))

    def table_weights(self, target: Floats) -> Floats | None:
        """Like `weights`, but by this table's own censoring, which may differ. They cannot be used under privacy."""
        if self.dropout is None:
            return None
        end, sets = self.dropout.end, RiskSets(target[:, 0], target[:, 1] > 0, np.ones(len(target)))
        followed = sets.until(sets.uncensored, np.nextafter(np.append(np.minimum(target[:, 0], end), end), -1), 1.0)
        return np.asarray((sets.events | (target[:, 0] >= end)) * ratio(followed[-1:], followed[:-1]))

    def nonconformity(self, prediction: Floats, y: Floats) -> Floats:
        baseline = self._baseline()
        return np.where(y[:, 0] < baseline.end, np.exp(-prediction.ravel() * baseline.at(y[:, 0])), 0.0)

    def interval(self, prediction: Floats, threshold: Floats) -> Floats:
        levels = -np.log(np.clip(threshold + _NUDGE * (threshold > 0), 1e-300, 1)) / prediction.ravel()
        low = np.where(threshold > 0, self._baseline().reaches(levels), self._baseline().end)
        return np.column_stack([low, np.full(len(low), np.inf)])

    def to_onnx(self, prediction: Tensor, threshold: Tensor) -> Tensor:
        baseline = self._baseline()
        levels = -onnx_op("Log", onnx_op("Clip", threshold + _NUDGE, 1e-300, 1.0)) / prediction.columns(0)
        passed = onnx_op(
            "Clip", (levels - baseline.cumulative[:-1]) / np.maximum(baseline.increments, 1e-300), 0.0, 1.0
        )
        low = onnx_op("Max", passed @ np.diff(baseline.times)[:, None] + float(baseline.times[0]), 0.0)
        low = onnx_op("Where", threshold > 0.0, low, baseline.end)
        return onnx_op("Concat", low, low + np.inf, axis=1)

    def _baseline(self) -> Baseline:
        if self.baseline is None:
            raise HedgerowError("the score 'survival' needs a model of a time to event, as data.event gives")
        return self.baseline


def _dropout(population: Population, model: Hazards) -> Baseline:
    """The life table's cumulative hazard of being censored before each of some times, up to a horizon."""
    knots = np.union1d(model.follow_up[1 : -1 : _NOISY_STEP if population.private else 1], [0.0, model.follow_up[-3]])
    knots = knots if len(knots) > 1 else np.array([0.0, model.baseline.end])
    question = TimeCounts(np.nextafter(knots[1:], 0))
    columns, left = _group_cuts(population, model), population.remaining
    by = [(TimeCountsBy(question, *each), _GROUPS_SHARE * left / len(columns)) for each in columns.items()]
    answer, *groups = population.ask_all([(question, _SHARE * left), *by], "censoring", Purpose.THRESHOLDS)
    censored, events = counts = answer.total.reshape(2, -1)
    at_risk = np.cumsum(counts.sum(axis=0)[::-1])[::-1]
    lost = ratio(censored, at_risk - events / 2)[:-1]
    cumulative = np.append(0.0, -np.cumsum(np.log1p(-np.clip(lost, -0.5, 0.999))))
    # Noise may make it fall, and the mean of its two monotone envelopes is not biased upwards.
    cumulative = (np.maximum.accumulate(cumulative) + np.minimum.accumulate(cumulative[::-1])[::-1].clip(0)) / 2
    parts = max((_GROUP_MARGIN * (len(cuts) + 1) for cuts in columns.values()), default=1)
    margins = parts * (1 + _MARGIN * answer.sigma) * np.exp(cumulative) / max(at_risk[0], 1)
    count = 2 + int(np.argmax(_typical_bounds(model, knots[1:], _ALPHA - margins[1:])))
    # Weights that are right for all users would count too few misses in a group that is censored less.
    least = min((_least_censored(each, len(knots), lost[: count - 1]) for each in groups), default=1.0)
    return Baseline(knots[:count], least * cumulative[:count])


def _group_cuts(population: Population, model: Hazards) -> dict[str, Floats]:
    """By role, the cuts between the groups that get their own thresholds. A numeric feature is cut at its quartiles."""
    schema, cuts = population.schema, {}
    features = dict(zip((column.name for column in schema.features), model.distributions, strict=False))
    for role, (column, *_) in schema.context.items():
        if role == "group" or role.startswith(WITHIN):
            if column.categories:
                cuts[role] = np.arange(min(len(column.categories), _MOST_GROUPS) - 1) + 0.5
            elif column.kind == "number" and column.name in features:
                cuts[role] = features[column.name].quantiles([0.25, 0.5, 0.75])
    return cuts


def _least_censored(answer: Answer, intervals: int, lost: Floats) -> float:
    """The lowest ratio of a group's censored users to those expected from the shares that all `lost`, if it is sure."""
    censored, events = answer.total.reshape(-1, 2, intervals).transpose(1, 0, 2)
    at_risk = np.cumsum((censored + events)[:, ::-1], axis=1)[:, ::-1] - events / 2
    seen, expected = censored[:, : len(lost)].sum(axis=1), at_risk[:, : len(lost)] @ lost
    errors = np.sqrt(np.maximum(expected, 0) + (len(lost) + 2 * intervals * lost.sum() ** 2) * answer.sigma**2)
    return float(ratio(seen, expected)[seen + _SURE * errors < expected].clip(0).min(initial=1.0))


def _typical_bounds(model: Hazards, horizons: Floats, misses: Floats) -> Floats:
    """For each horizon, the mean logarithm of the bounds that the model expects at its rate of misses.

    A later horizon allows higher bounds, but leaves less weight to stand out from the noise, so fewer may be missed.
    """
    hazards = model.typical() if model.distributions else np.ones(1)
    bounds = model.baseline.reaches(np.outer(-np.log1p(-_LEVELS), 1 / hazards))
    typical = []
    for horizon, allowed in zip(horizons, misses, strict=True):
        missed = np.minimum(_LEVELS[:, None], model.risk(hazards, horizon)).mean(axis=1)
        logs = np.log(np.clip(bounds, 1e-3 * horizons[0], horizon)).mean(axis=1)
        typical.append(np.interp(allowed, missed + 1e-9 * _LEVELS, logs) if allowed > 0 else -np.inf)
    return np.array(typical)
