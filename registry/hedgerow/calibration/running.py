"""Calibrating on rows that all belong to that stage."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.spec import ConformalSpec
from hedgerow.registry import Registry
from hedgerow_core import Curator, Population, Predictor, Privacy, Rows, Schema, Secret, Setting

if TYPE_CHECKING:
    from hedgerow.spec import PrivacySpec


def read_budget(privacy: Mapping[str, Any] | None, registry: Registry) -> "PrivacySpec":
    if privacy is None:
        return _no_privacy(registry)
    from hedgerow.spec import PrivacySpec

    budget: PrivacySpec = registry.load(privacy, PrivacySpec, "privacy")
    return budget


def calibrate_rows(
    spec: ConformalSpec,
    rows: Rows,
    schema: Schema,
    predictor: Predictor | None,
    budget: "PrivacySpec",
    seed: int | None,
    registry: Registry,
) -> tuple[Calibration, Privacy]:
    """Through the same gate as a fit."""
    chance, ledger = Secret.from_seed(budget.noise_seed), budget.ledger("calibrate")
    setting = Setting(schema, 1.0, chance, chance, lambda table, schema: table, registry)
    with registry.find("backend", "local")().open(rows, setting) as store:
        population = Population(schema, Curator(store, budget.mechanism, chance), ledger)
        calibration = spec.calibrate(population, predictor, seed, registry)
    return calibration, budget.spent(ledger.releases)


@functools.lru_cache(1)
def _no_privacy(registry: Registry) -> "PrivacySpec":
    return read_budget({"epsilon": "inf"}, registry)
