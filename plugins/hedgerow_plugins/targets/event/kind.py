"""A target that is the time to an event, which many rows have not reached yet."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from hedgerow_core import (
    Array,
    Column,
    Floats,
    HedgerowError,
    Label,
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
from hedgerow_core.schema import CENSORED
from hedgerow_plugins.losses.means import Poisson
from hedgerow_plugins.targets.event.bound import Survival
from hedgerow_plugins.targets.event.hazards import hazards_of
from hedgerow_plugins.targets.event.measure import measure
from hedgerow_plugins.targets.event.metrics import exact_metrics
from hedgerow_plugins.targets.event.training import adjust, summarize_events, train


@attrs.frozen
class Event:
    """A time to an event, or to censoring, under proportional hazards. The point prediction is the relative hazard.

    Attributes:
        column: The column that says whether the event happened at the row's time.
        labels: Its values that mean so. With any other, the row was censored at that time.
    """

    column: str
    labels: tuple[Label, ...] = attrs.field(default=(True,), metadata={"option": "is", "shorthand": Label})

    @staticmethod
    def expand(data: Any) -> Any:
        single = isinstance(data, Mapping) and isinstance(data.get("is"), Label)
        return {**data, "is": [data["is"]]} if single else data

    def __attrs_post_init__(self) -> None:
        texts = {str(label).strip() for label in self.labels} - {"", "nan", CENSORED}
        if not self.labels or min(len(texts), len({*self.labels})) < len(self.labels):
            raise HedgerowError("is: list each value that means an event once, and at least one")

    def columns(self, target: Column) -> tuple[Column, ...]:
        if target.categories is not None:
            raise HedgerowError("a time to event has no classes")
        if target.declared and not 0 <= target.bounds[0] < target.bounds[1]:
            raise HedgerowError("target_range: that of a time to event runs from 0 to the longest follow-up")
        time = attrs.evolve(target, kind="number", min=0.0)
        return time, Column(self.column, "category", categories=(CENSORED, *self.labels))

    def summarize(self, population: Population, share: float) -> TargetSummary:
        return summarize_events(population, share)

    def default_loss(self, schema: Schema, summary: TargetSummary) -> Loss:
        return Poisson()

    def default_score(self) -> Score:
        return Survival()

    def outputs(self, schema: Schema, predictor: Predictor) -> Mapping[str, Callable[..., Array]]:
        model = hazards_of(predictor)
        return {
            "point": lambda values: values[:, 0],
            "distribution": lambda values, at: model.risk(values[:, 0], at),
            "quantiles": lambda values, level: model.quantile(values[:, 0], level),
        }

    def metrics(
        self, schema: Schema, predictor: Predictor, predictions: Floats, rows: Rows, weights: Floats, **options: Any
    ) -> dict[str, Any]:
        return exact_metrics(hazards_of(predictor), predictions[:, 0], rows.target, weights, options.get("at"))

    train = staticmethod(train)
    adjust = staticmethod(adjust)
    measure = staticmethod(measure)

    def describe(self, schema: Schema) -> str:
        labels = "" if self.labels == (True,) else " is " + " or ".join(map(repr, self.labels))
        return f"the time until {self.column!r}{labels}, which may be censored"

    def to_onnx(self, values: Tensor, schema: Schema) -> dict[str, Tensor]:
        return {"point": onnx_op("Squeeze", values.columns(0), [1])}
