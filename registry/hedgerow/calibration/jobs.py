"""Calibration as steps for the runner, and the jobs that calibrate outside a fit."""

from collections.abc import Callable
from typing import Any

import attrs

from hedgerow.calibration import inputs
from hedgerow.calibration.adjust import with_adjustment
from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.running import calibrate_on, fitted_score, prepared_scorer, trained_score
from hedgerow.calibration.within import find_groups, fitted_offsets, open_columns
from hedgerow.discovery.registry import Registry
from hedgerow.runner import Results, Runner, Step
from hedgerow.spec import ConformalSpec, PrivacySpec
from hedgerow.spec.calibration import CalibrationPlan
from hedgerow_core import Column, Decision, HedgerowError, Population, Predictor, Privacy, Rows, Schema, Target, traits
from hedgerow_core.privacy.accountant import compose_batch
from hedgerow_core.privacy.store import Secret

_SCORE_ROUNDS = 2  # A score's `fit` may count on so many round trips.
_OFFSETS_ROUNDS = 8  # Two survey numbers, one prepares the score, two find a start, and the rest are steps.


def calibration_steps(
    plan: CalibrationPlan,
    schema: Schema,
    seed: int | None,
    registry: Registry,
    kind: Target | None,
    holdout: float | None = None,
    trains_score: bool = False,
    cap: int | None = None,
) -> list[Step]:
    """The steps from a "predictor" to "calibrated", which is a calibration and a decision. Either may be None.

    `holdout` is the share of a fit's users who calibrate; it goes into the advice if they are too few.
    With `trains_score`, the training users fit the default score for numbers. `cap` limits the job's round trips.
    """
    spec, steps = plan.conformal, []

    def scored(done: Results) -> ConformalSpec | None:
        return attrs.evolve(spec, score=done["score"]) if spec and "score" in done else spec

    def fit_score(users: Population, done: Results) -> Any:
        assert spec
        if spec.within and score_stage == offsets_stage:
            users = users.portion(users.remaining / 2)
        if trains_score:
            return trained_score(spec, users, done["predictor"], registry)
        return fitted_score(spec, users, done["predictor"], seed, registry)

    def fit_offsets(users: Population, done: Results) -> Any:
        fitted = scored(done)
        assert fitted
        fitted, predictor = fitted.with_defaults(users.schema, registry, kind), done["predictor"]
        return fitted_offsets(fitted, prepared_scorer(fitted, users, predictor, seed), users, predictor)

    def calibrate(users: Population, done: Results) -> tuple[Calibration | None, Decision | None]:
        fitted = attrs.evolve(plan, conformal=scored(done))
        return calibrate_on(fitted, users, done["predictor"], seed, registry, holdout, kind, done.get("offsets"))

    score_stage, offsets_stage = ("train" if trains else "tune" for trains in (trains_score, plan.offsets_share))
    if spec and (trains_score or traits.Score.of(spec.score).aside):
        steps.append(Step("score", score_stage, fit_score, _SCORE_ROUNDS))
    if spec and spec.within:
        steps.append(Step("offsets", offsets_stage, fit_offsets, _OFFSETS_ROUNDS))
    return (
        [*steps, Step("calibrated", "calibrate", calibrate, plan.rounds(schema, cap))] if spec or plan.decision else []
    )


@attrs.frozen
class Calibrated:
    """What a calibration job gives. Its `schema` has any groups that it found, and its `runner` knows the cost."""

    calibration: Calibration | None
    decision: Decision | None
    predictor: Any
    schema: Schema
    runner: Runner


def run_calibration(
    table: Any,
    schema: Schema,
    plan: CalibrationPlan,
    predictor: Predictor | None,
    seed: int | None,
    budget: PrivacySpec,
    registry: Registry,
    *,
    kind: Target | None = None,
    beside: str | None = None,
    adjust: str | None = None,
    tests_gap: bool = False,
    encode: Callable[[Schema], Rows] | None = None,
) -> Calibrated:
    """Carry out the plan on all the users of a table. If that is `Rows`, `encode` gives them under another schema.

    `adjust` names how some of the users move the predictor's predictions first. Otherwise `tests_gap` warns if they
    are off on average.
    """
    # Under privacy, nobody may know who is held out to tune the score.
    split, holdouts = Secret.from_seed(budget.noise_seed if budget.on else seed), plan.stages(1.0)
    steps = calibration_steps(plan, schema, seed, registry, kind)
    if adjust is not None or tests_gap:
        holdouts, steps = with_adjustment(adjust, schema, holdouts, steps, kind)
    with Runner("calibration", table, schema, budget, registry, split=split, beside=beside) as runner:
        if open_columns(schema):
            finding = Step("schema", "calibrate", lambda users, done: find_groups(users))
            schema = runner.run(schema, holdouts, [finding])["schema"]
            runner.table = encode(schema) if encode else runner.table
        done = runner.run(schema, holdouts, steps, predictor=predictor)
    calibration, decision = done["calibrated"]
    return Calibrated(calibration, decision, done["predictor"], schema, runner)


def update(
    rows: Rows,
    schema: Schema,
    calibration: Calibration,
    predictor: Predictor | None,
    issued: Any,
    spent: Privacy,
    new_users: bool,
    budget: PrivacySpec,
    registry: Registry,
) -> tuple[Calibration, Privacy, Runner]:
    """The calibration once it has seen these rows, all that is then `spent`, and the finished runner.

    The cost adds, unless these are `new_users`.
    """
    if not (moved := calibration.traits.update):
        raise HedgerowError(f"the calibrator {calibration.calibrator!r} cannot be updated; 'online' can")
    if calibration.noisy and not budget.on:
        raise HedgerowError("these thresholds are private; give the update its `privacy`")
    if issued is not None:
        rows = attrs.evolve(rows, context=rows.context | {"issued": inputs.thresholds(issued, len(rows))})
        schema = attrs.evolve(schema, context=schema.context | {"issued": (Column("issued"),)})
    if budget.noise_seed is not None:  # Each batch needs noise of its own.
        seed = Secret.from_seed(budget.noise_seed).derive("update", calibration.updates)
        budget = attrs.evolve(budget, noise_seed=int.from_bytes(seed[:7]))

    def move(users: Population, done: Results) -> Any:
        return moved(calibration.sample(users, predictor))

    with Runner("update", rows, schema, budget, registry) as runner:
        thresholds = runner.run(schema, {"calibrate": 1.0}, [Step("thresholds", "calibrate", move)])["thresholds"]
    if budget.on:
        spent = compose_batch(spent, runner.spent, registry, new_users)
    return attrs.evolve(calibration, thresholds=thresholds, updates=calibration.updates + 1), spent, runner
