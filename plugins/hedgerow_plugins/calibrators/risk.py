"""Conformal risk control, and the losses that come with it."""

from collections.abc import Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from hedgerow_core import (
    Bools,
    CalibrationSample,
    Floats,
    Guarantee,
    HedgerowError,
    Label,
    Promise,
    Schema,
    SetLoss,
    Thresholds,
    check_part,
)
from hedgerow_plugins.calibrators.groups import ByGroup


class _Additive:
    def costs(self, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        raise NotImplementedError

    def loss(self, sets: Bools, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        return np.asarray((self.costs(truth, classes) * ~sets).sum(axis=1))


@attrs.frozen
class MissedLabels(_Additive):
    """The share of a row's true labels that its set misses. A row without labels loses nothing."""

    description: ClassVar = "the share of its true labels that a row's set misses"

    def costs(self, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        return np.asarray(truth / np.maximum(truth.sum(axis=1, keepdims=True), 1))


@attrs.frozen(eq=False)
class ClassCost(_Additive):
    """A miss costs what `costs` gives for the true class, from 0 to 1. For several labels, it is their mean cost."""

    by_class: dict[str, float] = attrs.field(factory=dict, metadata={"option": "costs"})
    description: ClassVar = "the cost of the class that a row's set misses"

    @staticmethod
    def expand(data: Any) -> Any:
        if isinstance(data, Mapping) and isinstance(data.get("costs"), Mapping):
            return {**data, "costs": {str(label): cost for label, cost in data["costs"].items()}}
        return data

    def __attrs_post_init__(self) -> None:
        if not all(0 <= cost <= 1 for cost in self.by_class.values()):
            raise HedgerowError("costs must be from 0 to 1; divide them, and alpha, by the largest")

    def check(self, schema: Schema, private: bool) -> None:
        if schema.classes is not None and (unknown := self.by_class.keys() - {*map(str, schema.classes)}):
            raise HedgerowError(f"costs: {min(unknown)!r} is not one of the classes")

    def costs(self, truth: Bools, classes: tuple[Label, ...]) -> Floats:
        """A class without a cost has the highest, 1."""
        return MissedLabels().costs(truth, classes) * [self.by_class.get(str(label), 1.0) for label in classes]


@attrs.frozen
class Risk:
    """The smallest sets whose mean `loss` is at most alpha: conformal risk control (Angelopoulos et al. 2022).

    With a confidence, they are the risk-controlling sets of Bates et al. 2021. Rows may have several labels.
    """

    loss: SetLoss = MissedLabels()
    supports: ClassVar = ("confidence", "labels")

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.loss, SetLoss):
            raise HedgerowError(
                "loss: this one trains a model; 'risk' needs the loss of a set, such as 'missed_labels'"
            )

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        if schema.target.kind != "category":
            raise HedgerowError("the calibrator 'risk' needs classes")
        check_part(self.loss, schema, private)

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        return sample.risk(self.loss)


@attrs.frozen(eq=False)
class Controlled(ByGroup):
    """Thresholds at which the mean of a `loss` is within alpha."""

    loss: SetLoss

    def guarantee(self, promise: Promise) -> Guarantee:
        return Guarantee.of(promise, loss=self.loss.description)
