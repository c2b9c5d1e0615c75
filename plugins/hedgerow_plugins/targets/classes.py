"""A target that is one of some classes."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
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
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.metrics.classes import ClassMetrics
from hedgerow_plugins.metrics.private import measure_privately
from hedgerow_plugins.metrics.sampling import Sampling
from hedgerow_plugins.scores.probability import Threshold
from hedgerow_plugins.summaries.target import summarize_classes

_SHOWN = 6


@attrs.frozen
class Classes:
    """One of a list of labels. A model gives the probability of each, and the likeliest as its point prediction."""

    def columns(self, target: Column) -> tuple[Column, ...]:
        return (attrs.evolve(target, kind="category"),)

    def summarize(self, population: Population, share: float) -> TargetSummary:
        return summarize_classes(population, share)

    def default_loss(self, schema: Schema, summary: TargetSummary) -> Loss:
        return Softmax() if len(schema.classes or ()) > 2 else Logistic()

    def default_score(self) -> Score:
        return Threshold()

    def outputs(self, schema: Schema, predictor: Predictor) -> Mapping[str, Callable[..., Array]]:
        classes = schema.classes or ()
        labels = np.array(classes, object if len({type(label) for label in classes}) > 1 else None)

        def probabilities(values: Floats) -> Floats:
            # A single class is trained beside an empty second one, but it is certain.
            return np.ones_like(values[:, :1]) if len(classes) == 1 else values

        return {"point": lambda values: labels[probabilities(values).argmax(axis=1)], "probabilities": probabilities}

    def metrics(
        self, schema: Schema, predictor: Predictor, predictions: Floats, rows: Rows, weights: Floats, **options: Any
    ) -> dict[str, Any]:
        chances = self.outputs(schema, predictor)["probabilities"](predictions)
        metrics = ClassMetrics(schema.classes or (), options.get("positive"))
        return metrics.exact(chances, rows.target, weights, Sampling.of(schema, rows))

    measure = staticmethod(measure_privately)

    def describe(self, schema: Schema) -> str:
        classes = schema.classes or ()
        shown = [label if len(str(label)) <= 60 else f"{label!s:.60}..." for label in classes[:_SHOWN]]
        more = len(classes) - _SHOWN
        return f"one of {', '.join(map(repr, shown))}" + f" and {more:,} more" * (more > 0)

    def to_onnx(self, values: Tensor, schema: Schema) -> dict[str, Tensor]:
        return {"probabilities": onnx_op("Max", values.columns(0), 1.0) if len(schema.classes or ()) == 1 else values}
