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
from hedgerow_plugins.learners.summary import buy_summary, default_loss
from hedgerow_plugins.metrics.numbers import NumberMetrics
from hedgerow_plugins.metrics.private import measure_privately
from hedgerow_plugins.scores.residuals import Absolute


@attrs.frozen
class Number:
    """A quantity, count or amount. A model predicts its mean, unless the loss is for a quantile."""

    def columns(self, target: Column) -> tuple[Column, ...]:
        return (attrs.evolve(target, kind="number"),)

    def summarize(self, population: Population, share: float) -> TargetSummary:
        return buy_summary(population, share)

    def default_loss(self, schema: Schema, summary: TargetSummary) -> Loss:
        return default_loss(schema, summary)

    def default_score(self) -> Score:
        return Absolute()

    def outputs(self, schema: Schema, predictor: Predictor) -> Mapping[str, Callable[..., Array]]:
        return {"point": lambda values: values[:, 0]}

    def metrics(
        self, schema: Schema, predictor: Predictor, predictions: Floats, rows: Rows, weights: Floats, **options: Any
    ) -> dict[str, Any]:
        exposure = rows.context.get(EXPOSURE, np.ones(len(rows)))
        return NumberMetrics(schema.target, predictor).exact(predictions, rows.target, weights, exposure)

    measure = staticmethod(measure_privately)

    def describe(self, schema: Schema) -> str:
        return "a number"

    def to_onnx(self, values: Tensor, schema: Schema) -> dict[str, Tensor]:
        return {"point": onnx_op("Squeeze", values.columns(0), [1])}
