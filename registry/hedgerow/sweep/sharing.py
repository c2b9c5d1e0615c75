"""Training once for settings that differ only in what comes after it."""

from collections.abc import Hashable
from functools import partial
from typing import Any

import attrs

from hedgerow.fit.pipeline import Pipeline
from hedgerow.fit.stages import Fit
from hedgerow.model import Model
from hedgerow.spec import ConformalSpec
from hedgerow.sweep.grid import Point
from hedgerow_core import Population, Predictor, Schema, Score, Secret, Task

_AFTER_TRAINING = ("conformal", "decision", "evaluation")


def training_of(point: Point) -> Hashable:
    """Equal for settings that train alike: on the same users, and to predict the same things."""
    spec = point.pipeline.spec
    labels = [label for key, label in point.labels.items() if key.partition(".")[0] not in _AFTER_TRAINING]
    heads = spec.conformal.task(Task()).heads if spec.conformal else ()
    return *labels, *spec.holdouts.items(), heads, spec.calibration.training_share(spec.data.schema())


@attrs.define
class SharedTraining:
    """The first fit that ends trains. Later ones keep its predictor, and so must split the users as it did."""

    split: Secret | None = None
    model: Model | None = None

    def fit(self, pipeline: Pipeline, table: Any) -> Model:
        self.model = attrs.evolve(pipeline, start_fit=partial(_SharingFit, self)).fit(table)
        return self.model


class _SharingFit(Fit):
    def __init__(self, shared: SharedTraining, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.split = shared.split = shared.split or self.split
        self._earlier = shared.model

    def complete(self, schema: Schema) -> Schema:
        return super().complete(attrs.evolve(self._earlier.schema, context=schema.context) if self._earlier else schema)

    def train(self, users: Population, task: Task) -> Predictor:
        return self._earlier.predictor if self._earlier else super().train(users, task)

    def fit_score(self, spec: ConformalSpec, users: Population, predictor: Predictor) -> Score:
        earlier = self._earlier.calibration if self._earlier else None
        return earlier.scorer.score if earlier else super().fit_score(spec, users, predictor)
