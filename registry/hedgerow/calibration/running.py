"""From the calibration users to their thresholds and cut-off."""

import functools
from typing import cast

import attrs

from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.shortfall import warn_if_unbounded, warn_if_unmet
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry
from hedgerow.spec import ConformalSpec
from hedgerow.spec.calibration import CalibrationPlan, interval_limits
from hedgerow.spec.decision import DecisionSpec
from hedgerow_core import (
    Decision,
    DecisionCalibrator,
    FittedScore,
    HedgerowError,
    Population,
    Predictor,
    Score,
    Scorer,
    Secret,
)

_DECISION_SHARE = 0.6  # of the budget, where sets need the rest


def calibrate_on(
    plan: CalibrationPlan,
    population: Population,
    predictor: Predictor | None,
    seed: int | None,
    registry: Registry,
    holdout: float | None = None,
) -> tuple[Calibration | None, Decision | None]:
    """Set the plan's thresholds and cut-off on the calibration users. Its score must already be fitted.

    `holdout` is their share of a fit's users. It goes into the advice if they are too few.
    """
    calibration, decision = None, None
    if plan.decision:
        portion = population.portion(_DECISION_SHARE) if plan.conformal else population
        decision = _decide(plan.decision, portion, predictor, registry)
        warn_if_unmet(decision, population.private)
    if plan.conformal:
        calibration = _set_thresholds(plan.conformal, population, predictor, seed, registry)
        warn_if_unbounded(calibration, population.schema, holdout)
    return calibration, decision


def trained_score(spec: ConformalSpec, population: Population, predictor: Predictor, registry: Registry) -> Score:
    """The default score for numbers, fitted on the training users with what is left of their budget."""
    score = registry.load(defaults.TRAINED_INTERVAL_SCORE, Score)
    return fitted_score(attrs.evolve(spec, score=score), population, predictor, 0, registry)


def make_scorer(score: Score | None, seed: int | None, registry: Registry) -> Scorer:
    """A scorer whose draws follow from the seed; without one, from a new key. The key is public."""
    key = int.from_bytes(Secret.from_seed(seed).derive("draws")[:6])
    scorer: Scorer = registry.load({"score": score, "key": key}, Scorer)
    return scorer


@functools.lru_cache(1)
def decision_scorer(registry: Registry) -> Scorer:
    """What reads the probabilities of every decision. It needs no draws."""
    return make_scorer(registry.load(defaults.DECISION_SCORE, Score), 0, registry)


def fitted_score(
    spec: ConformalSpec, population: Population, predictor: Predictor | None, seed: int | None, registry: Registry
) -> Score:
    """The spec's score, fitted on users who set no threshold."""
    sample = make_scorer(spec.score, seed, registry).sample(population, predictor, spec.promise(population.schema))
    score = cast(FittedScore, spec.score).fit(sample)
    if not attrs.has(type(score)):
        raise HedgerowError(f"{type(spec.score).__name__}.fit must return a score, not {score!r:.60}")
    return score


def _set_thresholds(
    spec: ConformalSpec, population: Population, predictor: Predictor | None, seed: int | None, registry: Registry
) -> Calibration:
    schema = population.schema
    spec = spec.with_defaults(schema, registry)
    scorer, promise = make_scorer(spec.score, seed, registry), spec.promise(schema)
    if limits := interval_limits(schema.target):
        scorer = scorer.within(population, *limits, promise)
    assert spec.calibrator is not None
    return Calibration(
        registry.name_of("score", spec.score),
        registry.name_of("calibrator", spec.calibrator),
        scorer,
        spec.calibrator.calibrate(scorer.sample(population, predictor, promise)),
        promise,
        tuple(role for role in schema.context if role in spec.needs),
        spec.non_empty or False,
        population.private,
        open_classes=schema.target.found and schema.classes is not None,
    )


def _decide(spec: DecisionSpec, population: Population, predictor: Predictor | None, registry: Registry) -> Decision:
    positive = spec.position(population.schema.classes or ())
    calibrator: DecisionCalibrator = spec.calibrator or registry.load(spec.goal, DecisionCalibrator)
    decision = calibrator.decide(decision_scorer(registry).sample(population, predictor, spec.promise, positive))
    return attrs.evolve(decision, positive=positive)
