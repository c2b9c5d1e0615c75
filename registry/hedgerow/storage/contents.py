"""What a model file holds. docs/format.md describes each field."""

from typing import Any, ClassVar, Self

import attrs

from hedgerow.calibration import Calibration
from hedgerow.discovery.registry import Registry, installed
from hedgerow.evaluation.estimates import Evaluation
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.spec import ConformalSpec
from hedgerow.spec.decision import DecisionSpec
from hedgerow_core import Column, Decision, Predictor, Privacy, Schema


@attrs.define(eq=False, repr=False)
class Contents:
    """Fields that are saved under the name `FORMAT`, and the registry that knows their plugins."""

    FORMAT: ClassVar[str]

    _registry: Registry = attrs.field(init=False, factory=installed)

    def using(self, registry: Registry) -> Self:
        """Look up plugins in this registry from now on."""
        self._registry = registry
        return self


@attrs.define(eq=False, repr=False)
class ModelContents(Contents):
    """A trained model."""

    FORMAT: ClassVar = "hedgerow-model"

    schema: Schema
    privacy: Privacy
    spec: dict[str, Any]
    predictor: Predictor
    calibration: Calibration | None = None
    evaluation: Evaluation | None = attrs.field(default=None, metadata={"sparse": True})  # written only if there is one
    decision: Decision | None = attrs.field(default=None, metadata={"sparse": True})

    @property
    def predictive_parts(self) -> ModelParts:
        """All that turns encoded rows into predictions, sets and decisions."""
        return ModelParts(self.schema.target, self.predictor, self.calibration, self.decision)


@attrs.define(eq=False, repr=False)
class ConformalContents(Contents):
    """A calibration of another model's outputs."""

    FORMAT: ClassVar = "hedgerow-conformal"

    spec: ConformalSpec
    declared: Column
    budget: dict[str, Any]
    seed: int | None = None
    schema: Schema | None = None
    calibration: Calibration | None = None
    privacy: Privacy | None = None
    several_labels: bool = attrs.field(default=False, metadata={"sparse": True})


@attrs.define(eq=False, repr=False)
class CutoffContents(Contents):
    """A decision on another model's outputs."""

    FORMAT: ClassVar = "hedgerow-decision"

    spec: DecisionSpec
    declared: Column
    budget: dict[str, Any]
    schema: Schema | None = None
    decision: Decision | None = None
    privacy: Privacy | None = None
