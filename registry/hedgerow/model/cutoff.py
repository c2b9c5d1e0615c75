"""A guaranteed decision on the outputs of any model."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs

from hedgerow.calibration import jobs, wording
from hedgerow.calibration.context import Context
from hedgerow.calibration.outputs import counted, output_rows, read_outputs, read_target
from hedgerow.calibration.running import decision_scorer
from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike
from hedgerow.spec import PrivacySpec
from hedgerow.spec.calibration import CalibrationPlan
from hedgerow.spec.decision import DecisionSpec
from hedgerow.storage.contents import CutoffContents
from hedgerow.storage.model_file import write_model
from hedgerow_core import Bools, Column, Decision, Floats, HedgerowError, Label, Schema


def decision(
    *,
    recall: float | None = None,
    specificity: float | None = None,
    precision: float | None = None,
    confidence: float | None = None,
    positive: Label | None = None,
    classes: Sequence[Label] | None = None,
    privacy: Mapping[str, Any] | None = None,
    calibrator: Any = None,
    registry: Registry | None = None,
) -> "Cutoff":
    """A cut-off with one guaranteed goal. Call `calibrate` next, on rows that the model never saw.

    Args:
        recall: The share of the positive rows to flag.
        specificity: The share of the other rows to leave unflagged.
        precision: The share of the flagged rows that must be positive.
        confidence: The chance that the goal is met by this very calibration. Without it, recall and specificity are
            met on average, and precision with a chance of 0.9.
        positive: The class to flag, by default 1 or true.
        classes: The label of each column of probabilities, by default 0..K-1.
        privacy: A spec's table of that name, such as {"epsilon": 1.0}. Without it, calibration is exact.
        calibrator: A plugin that sets the cut-off in place of the goal's own.
        registry: The plugins to choose from, by default those installed.
    """
    registry = registry or installed()
    goals = {"recall": recall, "specificity": specificity, "precision": precision}
    spec: DecisionSpec = registry.load(
        {"positive": positive, "confidence": confidence, "calibrator": calibrator, **goals}, DecisionSpec
    )
    target, budget = read_target(classes, registry), PrivacySpec.of(privacy, registry)
    spec.check(Schema((), target))
    result = Cutoff(spec, target, budget=budget.as_kept(registry)).using(registry)
    result._budget = budget
    return result


@attrs.define(eq=False, repr=False)
class Cutoff(CutoffContents):
    """A cut-off on any model's probabilities: (N, K), or (N,) for the second of two classes."""

    @property
    def cutoff(self) -> float:
        """Rows are flagged at this probability of the positive class, or above."""
        return self._fitted()[0].cutoff

    @property
    def guarantee(self) -> str:
        """What holds for new rows, in words."""
        return wording.decision_statement(*self._fitted())

    def calibrate(self, prob: Any, y: Any, user: Any = None) -> Self:
        """Set the cut-off from `prob` and the labels `y`, and return a copy that later calls leave alone.

        With a `user` for each row, each user counts once, and privacy protects whole users.
        """
        outputs, budget = (
            self._outputs(prob, self.declared),
            self._own_budget(),
        )
        given = Context.of({"user": user}, len(outputs), ())
        schema = Schema((), counted(self.declared, outputs), given.user_column)
        rows, plan = output_rows(outputs, y, given, schema), CalibrationPlan(decision=self.spec)
        done = jobs.run_calibration(rows, schema, plan, None, 0, budget, self._registry)
        self.schema, self.decision, self.privacy = schema, done.decision, done.runner.spent
        self._charge_to(done.runner.privacy.ledger)
        return copy.copy(self)

    def decide(self, prob: Any) -> Bools:
        """(N,): which rows of `prob` are flagged."""
        fitted, schema = self._fitted()
        return fitted.decide(self._outputs(prob, schema.target))

    def save(self, path: PathLike) -> None:
        """Write a file at `path` that `hedgerow.load` reads."""
        self._fitted()
        write_model(self, path, self._registry)

    def __repr__(self) -> str:
        return f"<Cutoff: {self.guarantee if self.decision else 'not calibrated'}>"

    def _fitted(self) -> tuple[Decision, Schema]:
        if self.decision is None or self.schema is None:
            raise HedgerowError("this decision is not calibrated yet; call calibrate first")
        return self.decision, self.schema

    def _outputs(self, values: Any, target: Column) -> Floats:
        outputs = read_outputs(values, target)
        decision_scorer(self._registry).check(outputs)
        return outputs
