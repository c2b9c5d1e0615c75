"""The [decision] section of a spec."""

from typing import Any

import attrs
from attrs.validators import gt, lt, optional

from hedgerow.tables.names import listed
from hedgerow_core import DecisionCalibrator, HedgerowError, Label, Promise, Schema

_SHARE: Any = optional([gt(0), lt(1)])
_DIGITS = 15  # so that a goal of 0.9 is an alpha of exactly 0.1


@attrs.frozen
class DecisionSpec:
    """A cut-off on the probability of the `positive` class, with one goal. See docs/how-to/decisions.md."""

    positive: Label | None = None
    recall: float | None = attrs.field(default=None, validator=_SHARE)
    specificity: float | None = attrs.field(default=None, validator=_SHARE)
    precision: float | None = attrs.field(default=None, validator=_SHARE)
    confidence: float | None = attrs.field(default=None, validator=_SHARE)
    calibrator: DecisionCalibrator | None = None
    holdout: float | None = attrs.field(default=None, validator=_SHARE)

    def __attrs_post_init__(self) -> None:
        if len(self._goals) != 1:
            raise HedgerowError("give exactly one of recall, specificity and precision")
        if not 0 < round(1 - self._goals[self.goal], _DIGITS) < 1:
            raise HedgerowError(f"{self.goal}: this is too close to 0 or 1")
        if self.calibrator is not None and not hasattr(self.calibrator, "decide"):
            raise HedgerowError("calibrator: this one gives sets or intervals, not a cut-off")

    @property
    def goal(self) -> str:
        """The key that is set, which is also the name of its default calibrator."""
        return next(iter(self._goals))

    @property
    def promise(self) -> Promise:
        return Promise(round(1 - self._goals[self.goal], _DIGITS), self.confidence)

    def check(self, schema: Schema) -> None:
        if schema.target.kind != "category":
            raise HedgerowError("decision: this needs classes, and the target is a number")
        if schema.classes is not None:
            self.position(schema.classes)

    def position(self, classes: tuple[Label, ...]) -> int:
        """Where the positive class is among the classes. Only for 0 and 1, or false and true, need it not be named."""
        if len(classes) < 2:
            raise HedgerowError("decision: this needs two classes or more")
        if self.positive is None and {*classes} != {0, 1}:
            raise HedgerowError(f"decision.positive: say which class to flag, of {listed(classes)}")
        positive = 1 if self.positive is None else self.positive
        for position, label in enumerate(classes):
            if label == positive or str(label) == str(positive):
                return position
        raise HedgerowError(f"decision.positive: {positive!r} is not one of the classes, {listed(classes)}")

    @property
    def _goals(self) -> dict[str, float]:
        goals = {"recall": self.recall, "specificity": self.specificity, "precision": self.precision}
        return {goal: level for goal, level in goals.items() if level is not None}
