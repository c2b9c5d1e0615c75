"""Scores for numbers. `heads(alpha)` says what each column of a prediction holds."""

from typing import Any, ClassVar, Literal, cast

import attrs
import numpy as np

from hedgerow_core import Contribution, Floats, HedgerowError, Layout, Rows, Score, Tensor, onnx_op, traits
from hedgerow_plugins.adjusters.histograms import VALUES, values_of
from hedgerow_plugins.kernels.intervals import Form, excess, spreads_are_positive, widen
from hedgerow_plugins.scores import onnx

_LEAST_SPREAD = 1e-150  # A row without exposure has no spread and no error, and must score 0.


@attrs.frozen
class Residual:
    """How many spreads a value lies outside a predicted band. On one `side`, only that end of the band counts."""

    side: Literal["both", "upper", "lower"] = attrs.field(default="both", kw_only=True, metadata={"sparse": True})
    form: ClassVar = Form.POINT

    @property
    def range(self) -> tuple[float, float]:
        return 0.0 if self.side == "both" and self.form != Form.LOW_AND_HIGH else -np.inf, np.inf

    def heads(self, alpha: float) -> tuple[float | str, ...]:
        return ("point",)

    def nonconformity(self, prediction: Floats, y: Floats) -> Floats:
        if self.side == "both":
            return excess(self._columns(prediction), y, self.form)
        low, high, spread = self._band(prediction)
        return np.asarray((y - high if self.side == "upper" else low - y) / spread)

    def interval(self, prediction: Floats, threshold: Floats) -> Floats:
        if self.side == "both":
            return widen(self._columns(prediction), threshold, self.form)
        (low, high, spread), far = self._band(prediction), np.full(len(prediction), np.inf)
        ends = (-far, high + threshold * spread) if self.side == "upper" else (low - threshold * spread, far)
        return np.column_stack(ends)

    def centre_and_spread(self, prediction: Floats) -> tuple[Floats, Floats | float]:
        """What a signed residual is measured from, and in which unit."""
        low, high, spread = self._band(prediction)
        return (low + high) / 2 if self.form == Form.LOW_AND_HIGH else low, spread

    def to_onnx(self, prediction: Tensor, threshold: Tensor) -> Tensor:
        low, high, spread = self._onnx_band(prediction)
        if self.side == "both":
            return onnx.widen(low, high, threshold * spread)
        if self.side == "upper":
            return onnx_op("Max", high + threshold * spread, np.array([np.inf, -np.inf])) * np.array([-1.0, 1.0])
        return onnx_op("Max", low - threshold * spread, np.array([-np.inf, np.inf]))

    def _columns(self, prediction: Floats) -> Floats:
        """The columns that `form` names."""
        return prediction

    def _band(self, prediction: Floats) -> tuple[Floats, Floats, Any]:
        """Each row's low end, high end and spread."""
        columns = self._columns(prediction)
        if self.form == Form.POINT:
            return columns.ravel(), columns.ravel(), 1.0
        first, second = columns.T
        return (first, second, 1.0) if self.form == Form.LOW_AND_HIGH else (first, first, second.clip(_LEAST_SPREAD))

    def _onnx_band(self, prediction: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
        first = prediction.columns(0)
        if self.form == Form.LOW_AND_HIGH:
            return first, prediction.columns(1), 1.0
        return first, first, 1.0 if self.form == Form.POINT else prediction.columns(1)


def sided(score: Score | None, side: str | None) -> Any:
    """The score that bounds this `side`. Either may be None, which leaves the score as it is."""
    if score is None or side is None or side == (own := traits.Score.of(score).side):
        return score
    if "side" not in attrs.fields_dict(cast(Any, type(score))):
        gives = "sets of classes" if not hasattr(score, "interval") else f"only side = {own!r}"
        raise HedgerowError(f"conformal.side: the score {type(score).__name__} gives {gives}")
    return attrs.evolve(cast(Any, score), side=side)


@attrs.frozen
class Absolute(Residual):
    """|y - prediction|. Every interval has the same width (Lei et al. 2018)."""


@attrs.frozen
class Signed(Residual):
    """y - prediction. Each end is calibrated on its own at half of alpha, so it follows skew.

    Its sorted values are also a predictive distribution (Vovk et al. 2020).
    """

    range: ClassVar = (-np.inf, np.inf)

    def nonconformity(self, prediction: Floats, y: Floats) -> Floats:
        return prediction - y if self.side == "lower" else y - prediction

    def interval(self, prediction: Floats, threshold: Floats) -> Floats:
        if self.side != "both":
            return super().interval(prediction, threshold)
        return np.column_stack([prediction - threshold, prediction + threshold])

    def to_onnx(self, prediction: Tensor, threshold: Tensor) -> Tensor:
        if self.side != "both":
            return super().to_onnx(prediction, threshold)
        return prediction + threshold * np.array([-1.0, 1.0])


@attrs.frozen
class Normalized(Residual):
    """|y - point| / spread, for predictions (point, spread). Widths follow the spread (Papadopoulos et al. 2008)."""

    form: ClassVar = Form.POINT_AND_SPREAD

    def heads(self, alpha: float) -> tuple[str, str]:
        return "point", "spread"

    def validate(self, prediction: Floats) -> None:
        if not spreads_are_positive(np.ravel(prediction)):
            raise HedgerowError("the score 'normalized' needs a positive spread in the second column of predictions")


@attrs.frozen
class Quantiles(Residual):
    """max(low - y, y - high), for predicted quantiles (low, high) (Romano, Patterson and Candes 2019)."""

    form: ClassVar = Form.LOW_AND_HIGH

    def heads(self, alpha: float) -> tuple[float, float]:
        tail = alpha / 2 if self.side == "both" or alpha >= 0.5 else alpha
        return tail, 1 - tail


@attrs.frozen(eq=False)
class Errors:
    """A number for each row, from its "outputs". The `cuts` of the first output make the bands.

    Attributes:
        of: The "prediction"; the signed "residual" in the score's spreads, or its "size"; or the target's
            "fraction" beyond a whole number, for which the rows at the floor are the second band.
        floor: A target at or below it has a residual of minus infinity.
    """

    score: Score
    of: Literal["prediction", "residual", "size", "fraction"]
    cuts: Floats = attrs.Factory(lambda: np.zeros(0))
    floor: float = -np.inf

    def layout(self) -> Layout:
        return VALUES

    def contribute(self, rows: Rows) -> Contribution:
        assert isinstance(self.score, Residual)
        outputs, target = rows.context["outputs"], rows.target
        if self.of == "prediction":
            return values_of(rows, outputs[:, 0])
        if self.of == "fraction":
            return values_of(rows, (target > self.floor) * (target % 1), 1.0 * (target <= self.floor))
        centre, spread = self.score.centre_and_spread(outputs)
        residuals = np.where(target <= self.floor, -np.inf, (target - centre) / spread)
        bands = np.searchsorted(self.cuts, outputs[:, 0]) if len(self.cuts) else 0
        return values_of(rows, np.abs(residuals) if self.of == "size" else residuals, bands)
