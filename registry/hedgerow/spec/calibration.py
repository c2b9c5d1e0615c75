"""What [conformal] and [decision] together ask of the users who do not train."""

import math
from statistics import NormalDist

import attrs

from hedgerow.discovery import defaults
from hedgerow.spec.conformal import ConformalSpec
from hedgerow.spec.decision import DecisionSpec
from hedgerow.spec.sizing import FIXED_HOLDOUT, Size
from hedgerow_core import Column, HedgerowError, Mechanism, Schema, Score, traits
from hedgerow_core.privacy.history import Holdouts
from hedgerow_plugins.calibrators.subgroups import By
from hedgerow_plugins.scores.residuals import Signed, sided

_SETS_HOLDOUT, _INTERVALS_HOLDOUT, _WITHIN_HOLDOUT = 0.35, 0.3, 0.45  # The most that they take by default.
_DECISION_HOLDOUT = 0.7  # Under privacy, a rare class needs this many to be counted above the noise.
_CLASS_RARITY = 8  # The rarest class sets the size of the sets, and often has about one in so many users.
_GROUP_RARITY = 2  # The smallest group of a column often has about half of an even share.
_RARITY = 100  # A decision's holdout allows for a positive class that has one in so many users.
_SCORE_SHARE, _OFFSETS_SHARE = 0.08, 0.08  # Of training's budget.
_OFFSETS_ASIDE = 0.4  # Of the calibration users, where the training users cannot serve.
_USUAL_GROUPS = 4
_LEAST_CAP = 20
_THRESHOLD_ROUNDS = DISTRIBUTION_ROUNDS = 2


@attrs.frozen
class CalibrationPlan:
    """The two sections, either of which may be missing. They share the calibration users."""

    conformal: ConformalSpec | None = None
    decision: DecisionSpec | None = None
    # In a private fit the training users fit the offsets of `within`. Without noise, the model fits them too well.
    private_fit: bool = attrs.field(default=False, metadata={"sparse": True})

    @property
    def offsets_share(self) -> float:
        """The share of training's budget that fits the offsets of `within`, once the model is trained."""
        return _OFFSETS_SHARE if self.private_fit and self.conformal and self.conformal.within else 0.0

    def holdout(self, private: bool, evaluated: float) -> float:
        """The share of a fit's users who calibrate: the larger of what the sections ask for.

        A decision's default is a part of the users who are not `evaluated`, so that it always leaves some to train.
        """
        default = (_DECISION_HOLDOUT if private else FIXED_HOLDOUT) * (1 - evaluated)
        sets = self.conformal.holdout or FIXED_HOLDOUT if self.conformal else 0
        return max(sets, self.decision.holdout or default if self.decision else 0)

    def sized(self, size: Size, schema: Schema, evaluated: float) -> "CalibrationPlan":
        """The plan with each holdout that it leaves open set for a table of this `size`."""
        conformal, decision = self.conformal, self.decision
        if conformal and conformal.holdout is None:
            most, parts = _INTERVALS_HOLDOUT, 1.0
            if schema.target.kind == "category":
                most, parts = _SETS_HOLDOUT, min(max(len(schema.classes or ()), _CLASS_RARITY), defaults.FEW_CLASSES)
            for column in schema.context.get("group", ()):
                parts = max(parts, len(column.categories or ()) or defaults.FEW_CLASSES)
            if conformal.within:
                # The partitions share the budget, so the noise of each grows with the root of their number.
                groups = max(_groups(by, schema) for by in conformal.within) * _GROUP_RARITY
                most, parts = _WITHIN_HOLDOUT, max(parts, groups) * math.sqrt(1 + len(conformal.within))
            alpha = min(conformal.alphas.values()) if conformal.alphas else conformal.alpha
            share = size.holdout(min(most, (1 - evaluated) / 2), alpha, parts)
            conformal = attrs.evolve(conformal, holdout=share)
        if decision and decision.holdout is None:
            most = CalibrationPlan(decision=decision).holdout(size.noise > 0, evaluated)
            decision = attrs.evolve(decision, holdout=size.holdout(most, decision.promise.alpha, _RARITY))
        return attrs.evolve(self, conformal=conformal, decision=decision)

    def stages(self, holdout: float) -> Holdouts:
        """How that share is split between setting thresholds and fitting the score and its offsets."""
        aside = traits.Score.of(self.conformal.score).aside if self.conformal else 0.0
        if self.conformal and self.conformal.within and not self.offsets_share:
            aside = max(aside, _OFFSETS_ASIDE)
        shares: Holdouts = {"calibrate": holdout * (1 - aside), "tune": holdout * aside}
        return {stage: share for stage, share in shares.items() if share}

    def training_share(self, schema: Schema, cap: int | None = None) -> float:
        """The share of training's budget that fits the default score for numbers, once the model is trained.

        Under a low `cap` on round trips the model needs them more, and the score is not fitted.
        """
        unnamed = self.conformal and self.conformal.score is None and schema.classes is None
        return _SCORE_SHARE if unnamed and (cap is None or cap >= _LEAST_CAP) else 0.0

    def rounds(self, schema: Schema, cap: int | None = None) -> int:
        """The round trips that setting the thresholds and the cut-off may take."""
        rounds, spec = _THRESHOLD_ROUNDS * bool(self.decision), self.conformal
        if spec is None:
            return rounds
        ends = len(calibrated_sides(sided(spec.score, spec.side)))
        # Without privacy, each column of `within` takes one of its own.
        rounds += ends * (_THRESHOLD_ROUNDS + len(spec.within))
        # One more prepares the score of several columns, and two count the distribution of a number.
        # Under a low `cap` the model needs them more, and there is no distribution.
        number = schema.target.kind == "number" and (cap is None or cap >= _LEAST_CAP)
        rounds += 1 if schema.further else DISTRIBUTION_ROUNDS * number
        return rounds + (not schema.further and bool(interval_limits(schema.target)))

    def extend(self, schema: Schema, private: bool, mechanism: Mechanism) -> Schema:
        """The schema with the columns that calibration reads. What cannot work is refused."""
        if private and (self.decision or (self.conformal and "heavy_tails" not in self.conformal.supports)):
            _require_gaussian(mechanism)
        if self.decision:
            self.decision.check(schema)
        return self.conformal.extend(schema, private) if self.conformal else schema


def calibrated_sides(score: Score) -> list[Score]:
    """The scores that get thresholds in the place of this one: its two sides if it is `signed`, or else itself."""
    both = isinstance(score, Signed) and score.side == "both"
    return [Signed(side="lower"), Signed(side="upper")] if both else [score]


def _groups(by: By, schema: Schema) -> int:
    """About how many groups a column of `within` has."""
    return len(by.values or by.column(schema).categories or ()) or _USUAL_GROUPS


def interval_limits(target: Column) -> tuple[float, float] | None:
    """Where intervals should stop: at a declared range, or at 0 if a range that was found lies above it."""
    if target.kind != "number" or not target.declared:
        return None
    if not target.found:
        return target.limits
    return (0.0, math.inf) if target.bounds[0] >= 0 else None


def _require_gaussian(mechanism: Mechanism) -> None:
    """Refuse a mechanism with heavier tails than the Gaussian, for which the margins of private thresholds are set."""
    if any(mechanism.tail(chance) > -1.001 * NormalDist().inv_cdf(chance) for chance in (0.1, 1e-2, 1e-4, 1e-8)):
        raise HedgerowError("private thresholds need Gaussian noise, and this mechanism's has heavier tails")
