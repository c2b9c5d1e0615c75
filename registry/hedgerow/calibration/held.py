"""Calibrating on rows that are in this process, outside a fit."""

import functools
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import attrs

from hedgerow.calibration import inputs
from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.running import calibrate
from hedgerow.discovery.registry import Registry
from hedgerow.ledger import open_stages
from hedgerow.spec import PrivacySpec
from hedgerow.spec.calibration import CalibrationPlan
from hedgerow_core import (
    Column,
    Decision,
    HedgerowError,
    Predictor,
    Privacy,
    Schema,
    Secret,
    UpdatingThresholds,
    compose,
)


@attrs.frozen
class HeldRows:
    """A table or its `Rows` in this process, and a budget. They answer through the same gate as a fit's."""

    rows: Any
    schema: Schema
    budget: PrivacySpec
    registry: Registry

    def calibrate(
        self, plan: CalibrationPlan, predictor: Predictor | None, seed: int | None
    ) -> tuple[Calibration | None, Decision | None, Privacy]:
        """What the plan asks for, and what that cost."""
        # Under privacy, nobody may know who is set aside.
        stages, split = plan.stages(1.0), None if self.budget.on else Secret.from_seed(seed)
        with open_stages(self.rows, self.schema, "calibration", stages, self.budget, self.registry, split) as (
            users,
            account,
        ):
            fitted = calibrate(plan, lambda stage: nullcontext(users(stage)), predictor, seed, self.registry)
        return *fitted, account.spent

    def update(
        self, calibration: Calibration, predictor: Predictor | None, spent: Privacy, issued: Any, new_users: bool
    ) -> tuple[Calibration, Privacy]:
        """The calibration once it has seen these rows, and all that is then `spent`.

        The cost adds, unless these are `new_users`. Without a user column each row is a user, so they always are.
        """
        rows, schema, budget = self.rows, self.schema, self.budget
        if not isinstance(calibration.thresholds, UpdatingThresholds):
            raise HedgerowError(f"the calibrator {calibration.calibrator!r} cannot be updated; 'online' can")
        if calibration.noisy and not budget.on:
            raise HedgerowError("these thresholds are private; give the update its `privacy`")
        if issued is not None:
            rows = attrs.evolve(rows, context=rows.context | {"issued": inputs.thresholds(issued, len(rows))})
            schema = attrs.evolve(schema, context=schema.context | {"issued": (Column("issued"),)})
        if budget.noise_seed is not None:  # each batch needs noise of its own
            seed = Secret.from_seed(budget.noise_seed).derive("update", calibration.updates)
            budget = attrs.evolve(budget, noise_seed=int.from_bytes(seed[:7]))
        with open_stages(rows, schema, "update", {"calibrate": 1.0}, budget, self.registry) as (users, account):
            sample = calibration.scorer.sample(users("calibrate"), predictor, calibration.promise)
            thresholds = calibration.thresholds.update(sample)
        # New users pay only for their own batch, so one that is like the last adds nothing to the history.
        new_users = new_users or schema.user is None
        jobs = tuple(attrs.evolve(job, new_users=True) for job in account.spent.jobs)
        like_last = spent.jobs[-1:] == jobs and (account.spent.private or not spent.private)
        if budget.on and not (new_users and like_last):
            spent = compose([spent, account.spent], self.registry, new_users)
        return attrs.evolve(calibration, thresholds=thresholds, updates=calibration.updates + 1), spent


def read_budget(privacy: Mapping[str, Any] | None, registry: Registry) -> PrivacySpec:
    if privacy is None:
        return _no_privacy(registry)
    budget: PrivacySpec = registry.load(privacy, PrivacySpec, "privacy")
    return budget


@functools.lru_cache(1)
def _no_privacy(registry: Registry) -> PrivacySpec:
    return read_budget({"epsilon": "inf"}, registry)
