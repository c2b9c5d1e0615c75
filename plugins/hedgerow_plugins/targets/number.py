"""A target that is a number."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    EXPOSURE,
    Array,
    Column,
    Floats,
    Loss,
    Population,
    Predictor,
    Rows,
    Schema,
    Score,
    TargetSummary,
    Tensor,
    onnx_op,
)
from hedgerow_plugins.losses.means import Poisson, Tweedie
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.metrics.numbers import NumberMetrics
from hedgerow_plugins.metrics.private import measure_privately
from hedgerow_plugins.metrics.sampling import Sampling
from hedgerow_plugins.scores.residuals import Absolute
from hedgerow_plugins.summaries.target import summarize_number

_SKEWED = 0.65  # Spread over mean is 0.5 for uniform values, 0.74 for exponential ones, and 2 for rare ones.
_ROOM = 4  # A target that cannot reach this many times its mean has no long tail.


@attrs.frozen
class Number:
    """A quantity, count or amount. A model predicts its mean, unless the loss is for a quantile."""

    def columns(self, target: Column) -> tuple[Column, ...]:
        return (attrs.evolve(target, kind="number"),)

    def summarize(self, population: Population, share: float) -> TargetSummary:
        return summarize_number(population, share)

    def default_loss(self, schema: Schema, summary: TargetSummary) -> Loss:
        """A log link for rates, and for skewed counts and amounts that cannot be negative."""
        (low, high), mean = schema.target.bounds, float(summary.mean[0])
        if EXPOSURE in schema.context or (low >= 0 and summary.spread > _SKEWED * mean and 0 < _ROOM * mean < high):
            return Poisson() if summary.is_count else Tweedie()
        return Squared()

    def default_score(self) -> Score:
        return Absolute()

    def outputs(self, schema: Schema, predictor: Predictor) -> Mapping[str, Callable[..., Array]]:
        return {"point": lambda values: values[:, 0]}

    def metrics(
        self, schema: Schema, predictor: Predictor, predictions: Floats, rows: Rows, weights: Floats, **options: Any
    ) -> dict[str, Any]:
        exposure, sampling = rows.context.get(EXPOSURE, np.ones(len(rows))), Sampling.of(schema, rows)
        return NumberMetrics(schema.target, predictor).exact(predictions, rows.target, weights, exposure, sampling)

    measure = staticmethod(measure_privately)

    def describe(self, schema: Schema) -> str:
        return "a number"

    def to_onnx(self, values: Tensor, schema: Schema) -> dict[str, Tensor]:
        return {"point": onnx_op("Squeeze", values.columns(0), [1])}
