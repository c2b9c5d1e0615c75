"""Where the calibration users' outputs and scores come from."""

import attrs
import numpy as np

from hedgerow_core import Cases, Column, Contribution, Floats, Ints, Layout, Predictor, Rows, Statistic
from hedgerow_core.learning import predict_rows
from hedgerow_plugins.calibrators.scorer import Scorer


@attrs.frozen(eq=False)
class Source:
    """Outputs come from a predictor, or else from the rows' context. With a `positive` class, the rest are one."""

    scorer: Scorer
    predictor: Predictor | None = None
    target: Column = attrs.Factory(lambda: Column(""))
    positive: int | None = None

    def labelled(self, rows: Rows) -> tuple[Cases, Floats]:
        """The rows' cases and targets."""
        if self.predictor is None:
            cases = self.scorer.cases(rows.context["outputs"], rows.context["identity"], rows.context)
        elif self.scorer.targets > 1:
            cases = self.scorer.cases(self.predictor.predict(rows.features), rows.features, rows.context)
        else:
            outputs = predict_rows(self.predictor, rows.features, rows.context, self.target)
            cases = self.scorer.cases_of(self.predictor, outputs, rows.features, rows.context)
        if self.positive is None:
            return cases, rows.target
        prob = cases.outputs[:, self.positive]
        return attrs.evolve(cases, outputs=np.column_stack([1 - prob, prob])), 1.0 * (rows.target == self.positive)

    def scores(self, rows: Rows) -> tuple[Cases, Floats, Floats]:
        """The rows' cases, targets and scores."""
        cases, target = self.labelled(rows)
        return cases, target, self.scorer.true_scores(cases, target)

    def kept_scores(self, rows: Rows) -> tuple[Cases, Ints, Floats]:
        """The rows' cases, the (N or 1, 1) labels that decide their groups, and their scores.

        These are kept with the rows for as long as the same source asks again.
        """
        if rows.cache.get(Source, [None])[0] is not self:
            cases, labels, scores = self.scores(rows)
            if self.scorer.for_numbers:
                labels = np.zeros(1)
            elif (unlisted := np.isnan(labels)).any():
                # A class that is not listed has an infinite score, and counts against the row's likeliest class.
                labels = np.where(unlisted, cases.outputs.argmax(axis=1), labels)
            rows.cache[Source] = self, (cases, labels.astype(np.int64)[:, None], scores)
        kept: tuple[Cases, Ints, Floats] = rows.cache[Source][1]
        return kept

    def weights(self, rows: Rows) -> Floats | float:
        """How much each row counts, from 0 to 1, if the score weighs rows."""
        weights = self.scorer.traits.weights
        return np.clip(weights(rows.target), 0.0, 1.0) if weights else 1.0


@attrs.frozen(eq=False)
class OnOutputs:
    """Any statistic, of rows whose context holds their outputs, draws and scores."""

    source: Source
    statistic: Statistic

    def layout(self) -> Layout:
        return self.statistic.layout()

    def contribute(self, rows: Rows) -> Contribution:
        cases, target, scores = self.source.scores(rows)
        added = {"outputs": cases.outputs, "draws": self.source.scorer.draws(cases), "scores": scores}
        return self.statistic.contribute(attrs.evolve(rows, target=target, context=rows.context | added))
