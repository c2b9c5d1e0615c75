"""From the calibration users to their thresholds."""

import functools
from collections.abc import Mapping
from typing import Any

from hedgerow.calibration.fitted import Calibration
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry
from hedgerow.ledger import ask_table
from hedgerow.spec import ConformalSpec, PrivacySpec
from hedgerow_core import (
    Population,
    Predictor,
    Privacy,
    Schema,
    Score,
    Scorer,
    Secret,
)


def calibrate(
    spec: ConformalSpec, population: Population, predictor: Predictor | None, seed: int | None, registry: Registry
) -> Calibration:
    """The one way to a calibration: a fit, a recalibration, any model's outputs and scikit-learn all end here."""
    classes = population.schema.target.kind == "category"
    score = spec.score or registry.load(defaults.CLASS_SCORE if classes else defaults.INTERVAL_SCORE, Score)
    scorer = make_scorer(score, seed, registry)
    thresholds = spec.calibrator.calibrate(scorer.sample(population, predictor, spec.promise))
    names = registry.name_of("score", score), registry.name_of("calibrator", spec.calibrator)
    needs = tuple(role for role in population.schema.context if role in spec.needs)
    calibration = Calibration(*names, scorer, thresholds, spec.promise, needs, spec.non_empty, population.private)
    calibration.warn_if_unbounded()
    return calibration


def make_scorer(score: Score, seed: int | None, registry: Registry) -> Scorer:
    """A scorer whose draws follow from the seed; without one, from a new key. The key is public."""
    key = int.from_bytes(Secret.from_seed(seed).derive("draws")[:6])
    scorer: Scorer = registry.load({"score": score, "key": key}, Scorer)
    return scorer


def read_budget(privacy: Mapping[str, Any] | None, registry: Registry) -> PrivacySpec:
    if privacy is None:
        return _no_privacy(registry)
    budget: PrivacySpec = registry.load(privacy, PrivacySpec, "privacy")
    return budget


def calibrate_rows(
    spec: ConformalSpec,
    table: Any,
    schema: Schema,
    predictor: Predictor | None,
    budget: PrivacySpec,
    seed: int | None,
    registry: Registry,
) -> tuple[Calibration, Privacy]:
    """On a table, or on rows that are read already, through the same gate as a fit."""
    work = functools.partial(calibrate, spec, predictor=predictor, seed=seed, registry=registry)
    return ask_table(table, schema, "calibrate", budget, registry, work)


@functools.lru_cache(1)
def _no_privacy(registry: Registry) -> PrivacySpec:
    return read_budget({"epsilon": "inf"}, registry)
