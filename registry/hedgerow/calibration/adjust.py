"""The step of a recalibration that moves a model's predictions, or else says that they need moving."""

import warnings
from typing import cast

from hedgerow.runner import Results, Step
from hedgerow_core import HedgerowError, HedgerowWarning, Population, Predictor, Schema, Target, traits
from hedgerow_core.privacy.history import Holdouts
from hedgerow_plugins.adjusters.gap import find_gap
from hedgerow_plugins.adjusters.platt import fit_platt
from hedgerow_plugins.adjusters.venn_abers import VennAbersModel, fit_steps
from hedgerow_plugins.summaries.weights import weighing

ADJUSTMENTS = ("platt", "venn_abers")

_SHARE = 0.6  # This part of the users fits the adjustment, and sets no threshold.
_GAP_ROUNDS = 2


def with_adjustment(
    adjust: str | None, schema: Schema, holdouts: Holdouts, steps: list[Step], kind: Target | None
) -> tuple[Holdouts, list[Step]]:
    """The stages and steps of a recalibration, led by one that replaces the "predictor". What cannot work is refused.

    Without an adjustment, the first step only warns where the predictions are off on average.
    """
    if adjust is None:
        return holdouts, [Step("gap", "calibrate", _warn_of_gap), *steps]
    if adjust not in ADJUSTMENTS:
        raise HedgerowError(f"adjust: expected {' or '.join(map(repr, ADJUSTMENTS))}, not {adjust!r:.60}")
    if adjust == "venn_abers" and (schema.classes is None or schema.further):
        raise HedgerowError("adjust: 'venn_abers' is for classes; for this target, use 'platt'")
    if len(schema.classes or "ab") < 2:
        raise HedgerowError("adjust: this model has one class, so there is nothing to adjust")

    def fit(users: Population, done: Results) -> Predictor:
        predictor: Predictor = done["predictor"]
        if own := traits.Target.of(kind).adjust:
            return cast(Predictor, own(users, predictor))
        users = _weighted(users, predictor)
        if adjust == "venn_abers":
            return VennAbersModel(predictor, fit_steps(users, predictor, users.remaining))
        return fit_platt(users, predictor)

    shares = {stage: share * (1 - _SHARE) for stage, share in holdouts.items()}
    return shares | {"adjust": _SHARE}, [Step("predictor", "adjust", fit), *steps]


def _weighted(users: Population, predictor: Predictor) -> Population:
    through = weighing(users, predictor)  # It may spend a little, so it comes first.
    return users.portion(users.remaining, through=through)


def _warn_of_gap(users: Population, done: Results) -> None:
    if users.rounds_left is not None and users.rounds_left < _GAP_ROUNDS:
        return
    if gap := find_gap(_weighted(users, done["predictor"]), done["predictor"]):
        advice = 'calibrate leaves predictions as they are, unless it is given adjust="platt" (--adjust platt)'
        warnings.warn(f"on this table, {gap}; {advice}", HedgerowWarning, stacklevel=2)
