"""What a model said of labelled rows, beside what happened."""

from typing import Self

import attrs
import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow_core import Bools, Cases, Column, Decision, Floats, Predictor, RiskThresholds, Rows, predict_rows

_RARE = 0.25


@attrs.frozen(eq=False)
class ModelParts:
    """The parts of a model that give its answers. They are public, and travel to wherever the rows are."""

    target: Column
    predictor: Predictor
    calibration: Calibration | None = None
    decision: Decision | None = None

    def positive(self, mean_chances: Floats) -> int | None:
        """Of two classes, the one that ranking and calibration speak of.

        It is the one that a decision flags, or else the second, unless the model finds the first to be rare.
        """
        if len(mean_chances) != 2:
            return None
        return self.decision.positive if self.decision else int(mean_chances[0] >= _RARE)

    def points(self, outputs: Floats) -> Floats:
        """Of the predictor's outputs, a probability for each class, or the predicted value in a column."""
        if self.target.categories is None:
            return outputs[:, :1]
        return outputs if len(self.target.categories) > 1 else np.ones((len(outputs), 1))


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
    for_numbers: bool
    coverage: Coverage | None = None
    flagged: Bools | None = None

    @classmethod
    def of(cls, model: ModelParts, rows: Rows) -> Self:
        outputs, coverage = predict_rows(model.predictor, rows.features, rows.context, model.target), None
        if calibration := model.calibration:
            cases = calibration.scorer.cases_of(model.predictor, outputs, rows.features, rows.context)
            coverage = Coverage.of(calibration, cases, rows.target, model.target)
        flagged = model.decision.decide(outputs) if model.decision else None
        return cls(rows, model.points(outputs), model.target.categories is None, coverage, flagged)

    def context(self, role: str) -> Floats:
        """Each row's sample weight or exposure, which is 1 if the model has none."""
        return np.asarray(self.rows.context.get(role, np.ones(len(self.rows))), np.float64)

    def forecasts(self, positive: int | None) -> tuple[Floats, Floats]:
        """One number that was predicted for each row, and the one that it should equal on average.

        That is the value, the chance of the `positive` class or, with none, the chance that the best guess is right.
        """
        if self.for_numbers:
            return self.predictions[:, 0], self.rows.target
        if positive is None:
            return self.predictions.max(axis=1), 1.0 * (self.predictions.argmax(axis=1) == self.rows.target)
        return self.predictions[:, positive], 1.0 * (self.rows.target == positive)
