"""Intervals whose width is a power of the prediction."""

import math
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, gt, le, lt, optional

from hedgerow_core import (
    CalibrationSample,
    Contribution,
    Floats,
    Layout,
    Population,
    Purpose,
    Rows,
    Score,
    Tensor,
    onnx_op,
)
from hedgerow_plugins.calibrators.running import code, running_sums
from hedgerow_plugins.kernels.intervals import Form, widen
from hedgerow_plugins.scores import onnx

_CELLS = 48
_DECADES = 6  # that sizes are counted over, below the width of the target's range
_FLOOR = 0.1  # of the median prediction's distance from the origin
# Intervals are narrowest on average if they grow more slowly than the errors do: at alpha 0.1, by a power of 0.63 for
# normal errors, and somewhat more where intervals stop at 0.
_DAMPING = 0.7
_CLIPPED_SLOPE = 0.5  # what clipping leaves of the slope in `Trend`, for normal errors and predictions
_PRIOR = 0.7  # the standard deviation of the slope, before the rows are seen


@attrs.frozen
class Scaled:
    """|y - prediction| / (max(prediction - `origin`, 0) + `floor`)^`power`, so that width follows the prediction.

    Without a `power`, all three are fitted to how the errors grow with the prediction. Where there is no evidence that
    they do, the power is 0, and this is `absolute`.
    """

    power: float | None = attrs.field(default=None, validator=optional([ge(0), le(1)]))
    origin: float = attrs.field(default=0.0, validator=[gt(-np.inf), lt(np.inf)])
    floor: float = attrs.field(default=1.0, validator=[gt(0), lt(np.inf)])
    range: ClassVar = (0.0, np.inf)

    @property
    def aside(self) -> float:
        return 0.25 if self.power is None else 0.0

    def heads(self, alpha: float) -> tuple[str]:
        return ("point",)

    def nonconformity(self, prediction: Floats, y: Floats) -> Floats:
        return np.abs(y - prediction) / self._scale(prediction)

    def interval(self, prediction: Floats, threshold: Floats) -> Floats:
        return widen(prediction, threshold * self._scale(prediction), Form.POINT)

    def to_onnx(self, prediction: Tensor, threshold: Tensor) -> Tensor:
        size = onnx_op("Max", prediction - self.origin, 0.0) / self.floor + 1.0
        return onnx.widen(prediction, prediction, threshold * onnx_op("Pow", size, self.power or 0.0))

    def fit(self, sample: CalibrationSample) -> Score:
        population, target = sample.population, sample.population.schema.target
        origin = min(target.bounds[0], 0.0) if target.declared else self.origin
        width = target.bounds[1] - origin if target.declared else 0.0
        edges = width * np.logspace(-_DECADES, 0, _CELLS - 1) if width > 0 else np.logspace(-15, 15, 8 * _CELLS)
        users, (lower, median, upper), (_, error, _) = _quartiles(population, Sizes(origin, edges))
        floor = _FLOOR * median
        spread = math.log((upper + floor) / (lower + floor)) / 1.35  # the standard deviation, were it normal
        trend = Trend(origin, floor, median + floor, max(spread, 1e-3), error)
        answer = population.ask(trend, population.remaining, "errors by prediction", Purpose.INTERVALS)
        product, across, along = (answer.total.ravel() / users).tolist()
        scale = _CLIPPED_SLOPE * trend.spread
        slope, noise = (
            (product - across * along) / scale,
            math.hypot(answer.sigma / users, 0.5 / math.sqrt(users)) / scale,
        )
        # A slope within its noise counts as none.
        slope = max(slope - noise, 0.0) * _PRIOR**2 / (_PRIOR**2 + noise**2)
        return Scaled(min(_DAMPING * slope, 1.0), origin, floor)

    def _scale(self, prediction: Floats) -> Floats:
        """Divided by a power of the floor, so that scores are in the target's unit."""
        return np.asarray((np.maximum(prediction - self.origin, 0) / self.floor + 1) ** (self.power or 0.0))


def _quartiles(population: Population, sizes: "Sizes") -> tuple[float, list[float], list[float]]:
    """The users, and the quartiles of the predictions and of the errors."""
    answer = population.ask(sizes, population.remaining / 2, "sizes of predictions and errors", Purpose.INTERVALS)
    above, users, _ = running_sums(answer.total.reshape(2, -1), answer.sigma)
    total, logs = max(float(users.mean()), 1.0), np.log(sizes.edges)
    levels = -total * np.array([0.75, 0.5, 0.25])
    predictions, errors = (np.exp(np.interp(levels, np.sort(-each), logs)).tolist() for each in above)
    return total, predictions, errors


@attrs.frozen(eq=False)
class Sizes:
    """The users by the size of their prediction above `origin`, and by that of its error, from the largest down."""

    origin: float
    edges: Floats

    def layout(self) -> Layout:
        cells = len(self.edges) + 1
        return Layout(math.sqrt(2), cells=(cells, cells), codes=(code(cells), code(cells)))

    def contribute(self, rows: Rows) -> Contribution:
        prediction = rows.context["outputs"][:, 0]
        sizes = np.column_stack([prediction - self.origin, np.abs(rows.target - prediction)])
        cells = len(self.edges) - np.searchsorted(self.edges, sizes)
        return Contribution(1 / rows.user_sizes()[:, None], cells=cells.astype(np.uint16))


@attrs.frozen
class Trend:
    """The product of two clipped logarithms, and each alone: of a prediction's size, and of its error's."""

    origin: float
    floor: float
    median: float
    spread: float
    error: float

    def layout(self) -> Layout:
        return Layout(bound=math.sqrt(3), width=3)

    def contribute(self, rows: Rows) -> Contribution:
        prediction = rows.context["outputs"][:, 0]
        across = np.log((np.maximum(prediction - self.origin, 0) + self.floor) / self.median) / self.spread
        along = np.log(np.maximum(np.abs(rows.target - prediction) / self.error, 1e-9))
        across, along = np.clip(across, -1, 1), np.clip(along, -1, 1)
        return Contribution(np.column_stack([across * along, across, along]) / rows.user_sizes()[:, None])
