"""Scores for numbers. `heads(alpha)` says what each column of a prediction holds."""

from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import Floats, HedgerowError, Tensor
from hedgerow_plugins.kernels.intervals import Form, excess, spreads_are_positive, widen
from hedgerow_plugins.scores import onnx


@attrs.frozen
class Absolute:
    """|y - prediction|. Every interval has the same width (Lei et al. 2018)."""

    range: ClassVar = (0.0, np.inf)

    def heads(self, alpha: float) -> tuple[str]:
        return ("point",)

    def nonconformity(self, prediction: Floats, y: Floats) -> Floats:
        return excess(prediction, y, Form.POINT)

    def interval(self, prediction: Floats, threshold: Floats) -> Floats:
        return widen(prediction, threshold, Form.POINT)

    def to_onnx(self, prediction: Tensor, threshold: Tensor) -> Tensor:
        return onnx.widen(prediction, prediction, threshold)


@attrs.frozen
class Normalized:
    """|y - point| / spread, for predictions (point, spread). Widths follow the spread (Papadopoulos et al. 2008)."""

    range: ClassVar = (0.0, np.inf)

    def heads(self, alpha: float) -> tuple[str, str]:
        return "point", "spread"

    def validate(self, prediction: Floats) -> None:
        if not spreads_are_positive(np.ravel(prediction)):
            raise HedgerowError("the score 'normalized' needs a positive spread in the second column of predictions")

    def nonconformity(self, prediction: Floats, y: Floats) -> Floats:
        return excess(prediction, y, Form.POINT_AND_SPREAD)

    def interval(self, prediction: Floats, threshold: Floats) -> Floats:
        return widen(prediction, threshold, Form.POINT_AND_SPREAD)

    def to_onnx(self, prediction: Tensor, threshold: Tensor) -> Tensor:
        return onnx.widen(prediction.columns(0), prediction.columns(0), threshold * prediction.columns(1))


@attrs.frozen
class Quantiles:
    """max(low - y, y - high), for predicted quantiles (low, high) (Romano, Patterson and Candes 2019)."""

    def heads(self, alpha: float) -> tuple[float, float]:
        return alpha / 2, 1 - alpha / 2

    def nonconformity(self, prediction: Floats, y: Floats) -> Floats:
        return excess(prediction, y, Form.LOW_AND_HIGH)

    def interval(self, prediction: Floats, threshold: Floats) -> Floats:
        return widen(prediction, threshold, Form.LOW_AND_HIGH)

    def to_onnx(self, prediction: Tensor, threshold: Tensor) -> Tensor:
        return onnx.widen(prediction.columns(0), prediction.columns(1), threshold)
