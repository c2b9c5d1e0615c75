"""Calibrators whose groups are known in advance. All have a private form."""

from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import CalibrationSample, Grouping, HedgerowError, Label, Promise, Schema, Thresholds
from hedgerow_plugins.calibrators.groups import EVERY_OPTION, Everyone, Given, OfClass


class Partitioned:
    """A calibrator that sets one threshold for each group of its `grouping`."""

    def grouping(self, schema: Schema) -> Grouping:
        return Everyone()

    def calibrate(self, sample: CalibrationSample) -> Thresholds:
        return sample.by(self.grouping(sample.population.schema))


@attrs.frozen
class Marginal(Partitioned):
    """One threshold, so a new user's row is covered at the stated level (Lee, Barber and Willett 2023)."""

    supports: ClassVar = EVERY_OPTION


@attrs.frozen
class PerClass(Partitioned):
    """One threshold per class, so each class is covered at the stated level (Vovk 2012), or at its own."""

    supports: ClassVar = (*EVERY_OPTION, "alphas")

    def check(self, schema: Schema, private: bool, promise: Promise) -> None:
        if schema.target.kind != "category":
            raise HedgerowError("the calibrator 'per_class' needs classes; for numbers, try 'per_group'")

    def grouping(self, schema: Schema) -> Grouping:
        return OfClass(np.arange(len(schema.classes or ())))


@attrs.frozen
class PerGroup(Partitioned):
    """One threshold per `group`, so each is covered at the stated level. An unseen group gets the full set."""

    groups: tuple[Label, ...] | None = None
    needs: ClassVar = ("group",)
    supports: ClassVar = EVERY_OPTION

    def __attrs_post_init__(self) -> None:
        if self.groups is not None and len({*self.groups}) < max(len(self.groups), 1):
            raise HedgerowError("groups must be listed once each, and at least one of them")

    def grouping(self, schema: Schema) -> Grouping:
        return Given(len(schema.context["group"][0].categories or ()))
