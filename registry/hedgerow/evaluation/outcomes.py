"""What a model said of labelled rows, beside what happened."""

from typing import Any, Self

import attrs
import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow_core import Array, Bools, Cases, Column, Decision, Floats, Predictor, Rows, Target, traits
from hedgerow_core.learning import predict_rows


@attrs.frozen(eq=False)
class ModelParts:
    """The parts of a model that give its answers. They are public, and travel to wherever the rows are."""

    target: Column
    predictor: Predictor
    calibration: Calibration | None = None
    decision: Decision | None = None
    kind: Target = attrs.field(kw_only=True)

    @property
    def options(self) -> dict[str, int]:
        """What the kind's metrics are told of a decision."""
        return {"positive": self.decision.positive} if self.decision else {}


@attrs.frozen(eq=False)
class Coverage:
    """For each row, whether its set or interval holds the truth, and how large that is."""

    covered: Bools
    sizes: Floats
    losses: Floats | None = None  # These are given if another loss than a miss is promised.
    weights: Floats | None = None  # These say how much each row counts, if its target is not always observed.
    ends: Floats | None = None  # These are the (N, 2) ends of intervals.

    @classmethod
    def of(cls, calibration: Calibration, cases: Cases, target: Floats, column: Column) -> Self:
        """This never warns of full sets, since it also runs on private rows, which the warning would count."""
        if calibration.for_numbers:
            # There is one interval for the target's first column, or a box of one for each column.
            ends = calibration.intervals(cases, warn=False)
            low, high = np.moveaxis(ends if ends.ndim == 3 else ends[:, None], -1, 0)
            truth = np.column_stack([target])[:, : low.shape[1]]
            covered, weigh = ((low <= truth) & (truth <= high)).all(axis=1), calibration.scorer.traits.weights
            return cls(
                covered, (high - low).mean(axis=1), None, weigh and weigh(target), ends if ends.ndim == 2 else None
            )
        sets, unlisted = np.hsplit(calibration.sets(cases, unlisted=True, warn=False), [-1])
        if len(column.categories or ()) == 1:
            sets = np.ones_like(sets[:, :1])
        listed = sets[np.arange(len(sets)), np.nan_to_num(target).astype(np.intp)]
        covered = np.where(np.isnan(target), unlisted[:, 0], listed)
        losses = None
        if traits.Thresholds.of(calibration.thresholds).loss is not None:
            losses = calibration.losses(sets, target[:, None] == range(sets.shape[1]), column.categories or ())
            losses = np.where(np.isnan(target), ~covered, losses)
        return cls(covered, sets.sum(axis=1, dtype=np.float64), losses)

    def of_table(self, calibration: Calibration, target: Floats) -> Self:
        """The same with weights from this table's own censoring. They depend on all rows, so are not private."""
        weigh = traits.Score.of(calibration.scorer.score).table_weights
        return attrs.evolve(self, weights=weigh(target)) if weigh else self


@attrs.frozen(eq=False)
class Outcomes:
    """A model's answers for some rows. The `predictions` are the predictor's (N, W) values."""

    rows: Rows
    predictions: Floats
    coverage: Coverage | None = None
    flagged: Bools | None = None

    @classmethod
    def of(cls, model: ModelParts, rows: Rows) -> Self:
        if rows.target.ndim == 1:
            outputs = predict_rows(model.predictor, rows.features, rows.context, model.target)
        else:
            outputs = model.predictor.predict(rows.features)
        coverage = None
        if calibration := model.calibration:
            cases = calibration.scorer.cases_of(model.predictor, outputs, rows.features, rows.context)
            coverage = Coverage.of(calibration, cases, rows.target, model.target)
        flagged = model.decision.decide(outputs) if model.decision else None
        return cls(rows, outputs, coverage, flagged)

    def take(self, index: Array) -> Self:
        """The answers for some of the rows."""

        def some(values: Any) -> Any:
            return None if values is None else values[index]

        coverage = self.coverage and Coverage(*map(some, attrs.astuple(self.coverage, recurse=False)))
        return type(self)(self.rows.take(index, lazy=True), self.predictions[index], coverage, some(self.flagged))
