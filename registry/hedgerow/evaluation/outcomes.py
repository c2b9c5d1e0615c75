"""What a model said of labelled rows, beside what happened."""

from typing import Self

import attrs
import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow.evaluation.classes import positive_class
from hedgerow.evaluation.kinds import Metrics, metrics_of
from hedgerow_core import Bools, Cases, Column, Decision, Floats, Predictor, RiskThresholds, Rows, predict_rows


@attrs.frozen(eq=False)
class ModelParts:
    """The parts of a model that give its answers. They are public, and travel to wherever the rows are."""

    target: Column
    predictor: Predictor
    calibration: Calibration | None = None
    decision: Decision | None = None

    @property
    def metrics(self) -> Metrics:
        return metrics_of(self.target, self.predictor, self.decision)

    def positive(self, mean_chances: Floats) -> int | None:
        """Of two classes, the one that ranking and calibration speak of."""
        return positive_class(mean_chances, self.decision)

    def points(self, outputs: Floats) -> Floats:
        """Of the predictor's outputs, a probability for each class, or the predicted value in a column."""
        return self.metrics.points(outputs)


@attrs.frozen(eq=False)
class Coverage:
    """For each row, whether its set or interval holds the truth, and how large that is."""

    covered: Bools
    sizes: Floats
    losses: Floats | None = None  # if another loss than a miss is promised

    @classmethod
    def of(cls, calibration: Calibration, cases: Cases, target: Floats, column: Column) -> Self:
        if calibration.for_numbers:
            low, high = calibration.intervals(cases).T
            return cls((low <= target) & (target <= high), high - low)
        sets, unlisted = np.hsplit(calibration.sets(cases, unlisted=True), [-1])
        if len(column.categories or ()) == 1:
            sets = np.ones_like(sets[:, :1])
        listed = sets[np.arange(len(sets)), np.nan_to_num(target).astype(np.intp)]
        covered = np.where(np.isnan(target), unlisted[:, 0], listed)
        losses = None
        if isinstance(calibration.thresholds, RiskThresholds):
            losses = calibration.losses(sets, target[:, None] == range(sets.shape[1]), column.categories or ())
            losses = np.where(np.isnan(target), ~covered, losses)
        return cls(covered, sets.sum(axis=1, dtype=np.float64), losses)


@attrs.frozen(eq=False)
class Outcomes:
    """A model's answers for some rows. `predictions` has a column for each class, or one of values."""

    rows: Rows
    predictions: Floats
    coverage: Coverage | None = None
    flagged: Bools | None = None

    @classmethod
    def of(cls, model: ModelParts, rows: Rows) -> Self:
        outputs, coverage = predict_rows(model.predictor, rows.features, rows.context, model.target), None
        if calibration := model.calibration:
            cases = calibration.scorer.cases_of(model.predictor, outputs, rows.features, rows.context)
            coverage = Coverage.of(calibration, cases, rows.target, model.target)
        flagged = model.decision.decide(outputs) if model.decision else None
        return cls(rows, model.points(outputs), coverage, flagged)

    def context(self, role: str) -> Floats:
        """Each row's sample weight or exposure, which is 1 if the model has none."""
        return np.asarray(self.rows.context.get(role, np.ones(len(self.rows))), np.float64)
