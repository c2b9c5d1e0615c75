"""From the calibration users to their thresholds and cut-off."""

import functools
from collections.abc import Mapping

import attrs

from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.shortfall import warn_if_unbounded, warn_if_unmet
from hedgerow.calibration.within import side_of
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry
from hedgerow.spec import ConformalSpec
from hedgerow.spec.calibration import DISTRIBUTION_ROUNDS, CalibrationPlan, interval_limits
from hedgerow.spec.decision import DecisionSpec
from hedgerow_core import (
    Decision,
    DecisionCalibrator,
    HedgerowError,
    Population,
    Predictor,
    Score,
    Target,
    Thresholds,
    traits,
)
from hedgerow_plugins.calibrators.sample import Sample
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.calibrators.target_range import within_range
from hedgerow_plugins.calibrators.within import Offsets
from hedgerow_plugins.scores.distribution import with_distribution
from hedgerow_plugins.scores.residuals import sided

_DECISION_SHARE = 0.6  # of the budget, where sets need the rest


def calibrate_on(
    plan: CalibrationPlan,
    population: Population,
    predictor: Predictor | None,
    seed: int | None,
    registry: Registry,
    holdout: float | None = None,
    kind: Target | None = None,
    offsets: Mapping[str, Offsets] | None = None,
) -> tuple[Calibration | None, Decision | None]:
    """Set the plan's thresholds and cut-off on the calibration users. Its score must already be fitted.

    `holdout` is their share of a fit's users. It goes into the advice if they are too few. The `kind` of target gives
    the default score, and `offsets` those of `within` for each side that is calibrated.
    """
    calibration, decision = None, None
    if plan.decision:
        portion = population.portion(_DECISION_SHARE) if plan.conformal else population
        decision = _decide(plan.decision, portion, predictor, registry)
        warn_if_unmet(decision, population.private)
    if plan.conformal:
        spec = plan.conformal.with_defaults(population.schema, registry, kind)
        spec.check(population.schema, population.private)  # The default score is known only now.
        calibration = _set_thresholds(spec, population, predictor, seed, registry, offsets or {})
        if offsets and calibration.bounded and not (calibration.guarantee and calibration.guarantee.columns):
            raise HedgerowError("conformal.within: this calibrator covers no groups, since it does not use `sample.by`")
        warn_if_unbounded(calibration, population.schema, holdout)
    return calibration, decision


def trained_score(spec: ConformalSpec, population: Population, predictor: Predictor, registry: Registry) -> Score:
    """The default score for numbers, fitted on the training users with what is left of their budget."""
    score = registry.load(defaults.TRAINED_INTERVAL_SCORE, Score)
    return fitted_score(attrs.evolve(spec, score=score), population, predictor, 0, registry)


@functools.lru_cache(1)
def decision_scorer(registry: Registry) -> Scorer:
    """What reads the probabilities of every decision. It needs no draws."""
    return Scorer.of(registry.load(defaults.DECISION_SCORE, Score), 0)


def fitted_score(
    spec: ConformalSpec, population: Population, predictor: Predictor | None, seed: int | None, registry: Registry
) -> Score:
    """The spec's score, fitted on users who set no threshold."""
    scorer = Scorer.of(sided(spec.score, spec.side), seed, alpha=spec.alpha, targets=len(population.schema.targets))
    assert scorer.traits.fit
    score: Score = scorer.traits.fit(Sample.of(scorer, population, predictor, spec.promise(population.schema)))
    if not attrs.has(type(score)):
        raise HedgerowError(f"{type(spec.score).__name__}.fit must return a score, not {score!r:.60}")
    return score


def prepared_scorer(spec: ConformalSpec, users: Population, predictor: Predictor | None, seed: int | None) -> Scorer:
    """The scorer of the spec's score, once that has asked these users for anything that it needs."""
    score = sided(spec.score, spec.side)
    if prepare := traits.Score.of(score).prepare:
        score = prepare(users, predictor)
    return Scorer.of(score, seed, alpha=spec.alpha, targets=len(users.schema.targets))


def _set_thresholds(
    spec: ConformalSpec,
    population: Population,
    predictor: Predictor | None,
    seed: int | None,
    registry: Registry,
    offsets: Mapping[str, Offsets],
) -> Calibration:
    schema = population.schema
    scorer, promise = prepared_scorer(spec, population, predictor, seed), spec.promise(schema)
    if not schema.further and (limits := interval_limits(schema.target)):
        scorer = within_range(scorer, population, *limits, promise)

    def calibrate(sample: Sample) -> Thresholds:
        assert spec.calibrator is not None
        return spec.calibrator.calibrate(attrs.evolve(sample, offsets=offsets.get(side_of(sample.score))))

    sample = Sample.of(scorer, population, predictor, promise)
    spare = population.rounds_left is None or population.rounds_left >= 2 * DISTRIBUTION_ROUNDS + len(spec.within)
    thresholds, distribution = with_distribution(sample, calibrate, "cover" in spec.supports and spare)
    needs = {*spec.needs, *(by.role for by in spec.within)} - {*spec.traits.calibration_needs}
    return Calibration(
        registry.name_of("score", spec.score),
        registry.name_of("calibrator", spec.calibrator),
        scorer,
        thresholds,
        promise,
        tuple(role for role in schema.context if role in needs),
        spec.non_empty or False,
        population.private,
        open_classes=schema.target.found and schema.classes is not None,
        partitions=next((each.partitions for each in offsets.values()), ()),
        distribution=distribution,
    )


def _decide(spec: DecisionSpec, population: Population, predictor: Predictor | None, registry: Registry) -> Decision:
    positive = spec.position(population.schema.classes or ())
    calibrator: DecisionCalibrator = spec.calibrator or registry.load(spec.goal, DecisionCalibrator)
    decision = calibrator.decide(Sample.of(decision_scorer(registry), population, predictor, spec.promise, positive))
    return attrs.evolve(decision, positive=positive)
