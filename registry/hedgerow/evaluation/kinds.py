"""The metrics of each kind of target. Only `metrics_of` asks which kind a target is."""

from collections.abc import Mapping
from typing import Any, Protocol

from hedgerow.evaluation.classes import ClassMetrics
from hedgerow.evaluation.inference import Bands, Figures, Inference, Survey, Table
from hedgerow.evaluation.numbers import NumberMetrics
from hedgerow_core import Array, Column, Decision, Floats, Predictor


class Metrics(Protocol):
    """What an evaluation needs of a kind of target. Of two classes, some metrics speak of the `positive` one."""

    def points(self, outputs: Floats) -> Floats:
        """The columns of a predictor's outputs that are its prediction."""

    def values(self, points: Floats, target: Floats, positive: int | None) -> Mapping[str, Array]:
        """What private sums read of each row, by name. Bands read the number `predicted`, and its `outcome`."""

    def exact(self, points: Floats, target: Floats, weights: Floats, exposure: Floats) -> dict[str, Any]:
        """The exact figures of some rows."""

    def survey(self) -> Survey:
        """What a private evaluation asks first."""

    def bands(self, tables: Mapping[str, Table]) -> Bands:
        """What it asks next, given the survey's answers."""

    def estimate(self, inference: Inference) -> Figures:
        """Plausible values of the metrics, given all answers."""


def metrics_of(target: Column, predictor: Predictor, decision: Decision | None) -> Metrics:
    """The metrics of a model with these parts."""
    if target.categories is None:
        return NumberMetrics(target, predictor)
    return ClassMetrics(target.categories, decision)
