"""Training any learner on a time to event.

Proportional hazards is a Poisson model of the event, whose exposure is the baseline's cumulative hazard at the row's
time (Aitkin and Clayton 1980). So the learner sees counts, and the baseline is fitted before and after it.
"""

from functools import partial

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    SAMPLE_WEIGHT,
    Column,
    Floats,
    HedgerowError,
    Learner,
    Loss,
    Population,
    Predictor,
    Schema,
    TargetSummary,
    Task,
    traits,
)
from hedgerow_core.privacy.population import Portion
from hedgerow_plugins.losses.means import Poisson
from hedgerow_plugins.summaries.target import summarize_column
from hedgerow_plugins.summaries.weights import weigh_users
from hedgerow_plugins.targets.event.exact import RiskSets
from hedgerow_plugins.targets.event.hazards import Baseline, Hazards, hazards_of
from hedgerow_plugins.targets.event.noisy import LEVELS, NoisyBaseline
from hedgerow_plugins.targets.event.statistics import AsCounts, OpenTimes
from hedgerow_plugins.targets.number import Number

_BASELINE = "baseline"  # This role tells a learner that the exposure is a time at risk.
_SUMMARY_SHARE = 0.015
_ADJUSTING = 4  # With no learner to pay for, the summary takes this many times as much.
_LEAST_SLOPE = 0.01  # Adjusting keeps the order of the risks.
_SPREAD = 0.6  # The exposure explains the rest of the events' spread.
_TAIL = 0.8  # This sets the clip on an event's gradient. A tighter one blunts the ranking where events are rare.
_FEWEST_EVENTS = 2.5  # There must be this many per standard deviation of their count's noise.


@attrs.frozen
class _Counts(Number):
    """The kind of target that the learner sees. Its summary is known already, and so costs nothing."""

    summary: TargetSummary

    def summarize(self, population: Population, share: float) -> TargetSummary:
        return self.summary

    def default_loss(self, schema: Schema, summary: TargetSummary) -> Loss:
        return Poisson()


@attrs.define(eq=False)
class _Learning(Portion):
    """A portion that may take all round trips but those that are `kept`, however small the share that it leaves."""

    kept: int

    @property
    def rounds_left(self) -> int | None:
        return None if (rounds := self._whole.rounds_left) is None else max(rounds - self.kept, 0)


def summarize_events(population: Population, share: float) -> TargetSummary:
    """The users, and the shares of their rows that are censored and that have each event. Having none is an error."""
    summary = summarize_column(population, 1, share)
    events, sigma = summary.rows * (1 - summary.mean[0]), summary.rows * summary.mean_error
    if events < max(_FEWEST_EVENTS * sigma, 0.5 * len(summary.mean) - 0.25):
        column = population.schema.further[0]
        labels = " or ".join(map(repr, (column.categories or ())[1:])).replace("True", "1 or true")
        found = "too few events show through the noise" if population.private else "there are no events"
        raise HedgerowError(f"{found}: a row has one if {column.name!r} is {labels}; see data.event")
    return summary


def train(learner: Learner, population: Population, task: Task) -> Hazards:
    """Train under a baseline that ignores the features, and then correct for that.

    Such a baseline makes the features' effects too small. Under privacy one slope undoes that, and without it the
    learner runs a second time. A learner with the role "baseline" allows for the baseline's shape itself.
    """
    if not isinstance(getattr(learner, "loss", None), Poisson | None):
        raise HedgerowError("model.loss: a time to event is trained under 'poisson', so leave this out")
    population, weighting = weigh_users(population)
    summary = summarize_events(population, _SUMMARY_SHARE * population.remaining)
    task = attrs.evolve(task, kind=_Counts(_as_counts(summary)))
    corrected = _BASELINE not in traits.Learner.of(learner).roles
    if population.private:
        noisy = NoisyBaseline(population, summary)
        if task.start:
            noisy.refit(task.start, False, noisy.reserve(False))
        share = population.remaining - noisy.reserve(corrected)
        users = _counts(population, share, noisy.rounds(corrected), noisy.model.baseline, noisy.model.tick)
        inner = learner.fit(users, task)
        model = noisy.refit(inner, corrected, population.remaining)
    else:
        sets, logs = _risk_sets(population, task.start if corrected else None)
        for kept in [1 + (population.rounds_left or 0) // 2, 1] if corrected else [1]:
            inner = learner.fit(_counts(population, 0.0, kept, sets.breslow(np.exp(logs))), task)
            sets, logs = _risk_sets(population, inner)
        model = Hazards(inner, sets.baseline(np.exp(logs)), _follow_up(sets))
    return attrs.evolve(model, heaviest_weight=weighting.heaviest)


def adjust(population: Population, predictor: Predictor) -> Hazards:
    """The model with its baseline, and the slope of its log hazard, fitted to these users."""
    model, (population, _) = hazards_of(predictor), weigh_users(population)
    summary = summarize_events(population, _ADJUSTING * _SUMMARY_SHARE * population.remaining)
    if population.private:
        fitted = NoisyBaseline(population, summary, alone=True).refit(model, True, population.remaining)
    else:
        sets, logs = _risk_sets(population, model)
        slope = max(float(np.nan_to_num(sets.slope(logs), nan=1.0)), _LEAST_SLOPE)
        fitted = Hazards(model, sets.baseline(np.exp(slope * logs)), _follow_up(sets), slope)
    slope = model.slope * fitted.slope
    return attrs.evolve(fitted, inner=model.inner, slope=slope, heaviest_weight=model.heaviest_weight)


def _risk_sets(population: Population, predictor: Predictor | None) -> tuple[RiskSets, Floats]:
    times, events, weights, logs = population.reveal(OpenTimes(predictor)).T
    if not times.any():
        raise HedgerowError(f"every time in {population.schema.target.name!r} is 0, so nobody was followed")
    return RiskSets(times, events > 0, weights), logs


def _follow_up(sets: RiskSets) -> Floats:
    return np.asarray(np.quantile(sets.times, LEVELS, weights=sets.total(1.0), method="inverted_cdf"))


def _counts(population: Population, share: float, kept: int, baseline: Baseline, tick: float = 0.0) -> Population:
    """A portion of the population whose target is the event. It has taken in the sample weights already."""
    schema = population.schema
    context = {role: each for role, each in schema.context.items() if role != SAMPLE_WEIGHT}
    target = Column(schema.further[0].name, min=0.0, max=1.0, found=True)  # A found range does not limit predictions.
    context |= dict.fromkeys((EXPOSURE, _BASELINE), (schema.target,))
    counts = attrs.evolve(schema, target=target, further=(), context=context)
    return _Learning(population, share, counts, partial(AsCounts, baseline=baseline, tick=tick), "", "", kept)


def _as_counts(summary: TargetSummary) -> TargetSummary:
    """The summary of a target that is 0 or 1. The baseline expects as many events as there are."""
    rate = float(1 - summary.mean[0])
    spread, each = _SPREAD * max(2 * rate * (1 - rate), rate / 2), summary.rows / summary.users
    size = max(rate * each, 1.0)
    return attrs.evolve(
        summary,
        mean=np.array([rate]),
        spread=spread,
        median=0.0,
        tail=max(_TAIL * size / each / spread, 1.0),
        zeros=1 - rate,
        is_count=True,
        exposure=rate,
        totals=np.array([[size, rate * summary.rows / size]]),
    )
