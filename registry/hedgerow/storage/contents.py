"""What a model file holds. docs/reference/format.md describes each field."""

from typing import Any, ClassVar, Self

import attrs

from hedgerow.calibration import Calibration
from hedgerow.discovery.registry import Registry, installed
from hedgerow.evaluation.estimates import Evaluation
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.spec import ConformalSpec, PrivacySpec
from hedgerow.spec.decision import DecisionSpec
from hedgerow.spec.sections import LedgerSpec
from hedgerow_core import Backend, Column, Decision, Predictor, Privacy, Schema, Target
from hedgerow_core.privacy.store import FitSplit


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
    kind: Target = attrs.field(kw_only=True, metadata={"sparse": True})
    split: FitSplit | None = attrs.field(default=None, kw_only=True, metadata={"sparse": True})  # of a fit over sites
    _backend: Backend | None = attrs.field(init=False, default=None)  # It has local paths, which are never saved.

    @kind.default
    def _plain_kind(self) -> Target:
        """Classes or a number, as the target's column is."""
        kind: Target = self._registry.load(self.schema.target.kind, Target)
        return kind

    @property
    def predictive_parts(self) -> ModelParts:
        """All that turns encoded rows into predictions, sets and decisions."""
        return ModelParts(self.schema.target, self.predictor, self.calibration, self.decision, kind=self.kind)


@attrs.define(eq=False, repr=False)
class BudgetedContents(Contents):
    """Contents that keep a `budget`, with which they can be calibrated again."""

    _budget: PrivacySpec | None = attrs.field(init=False, default=None)  # It has the noise seed, which is never saved.
    budget: dict[str, Any] = attrs.field(kw_only=True)

    def _own_budget(self) -> PrivacySpec:
        return self._budget or PrivacySpec.of(self.budget, self._registry)

    def _charge_to(self, ledger: LedgerSpec | None) -> None:
        """Later jobs go to this very ledger."""
        if ledger:
            self._budget = attrs.evolve(self._own_budget(), ledger=ledger)
            self.budget = self._budget.as_kept(self._registry)


@attrs.define(eq=False, repr=False)
class ConformalContents(BudgetedContents):
    """A calibration of another model's outputs."""

    FORMAT: ClassVar = "hedgerow-conformal"

    spec: ConformalSpec
    declared: Column
    seed: int | None = None
    schema: Schema | None = None
    calibration: Calibration | None = None
    privacy: Privacy | None = None
    several_labels: bool = attrs.field(default=False, metadata={"sparse": True})


@attrs.define(eq=False, repr=False)
class CutoffContents(BudgetedContents):
    """A decision on another model's outputs."""

    FORMAT: ClassVar = "hedgerow-decision"

    spec: DecisionSpec
    declared: Column
    schema: Schema | None = None
    decision: Decision | None = None
    privacy: Privacy | None = None
