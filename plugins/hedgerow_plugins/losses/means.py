"""Losses for counts and costs. Each predicts a mean, as the exponential of the margin."""

from typing import Any, Self

import attrs
import numpy as np
from attrs.validators import gt, lt, optional

from hedgerow_core import Array, Floats, HedgerowError, Schema, TargetSummary, Tensor, onnx_op

_POSITIVE: list[Any] = [gt(0), lt(np.inf)]
_FARTHEST = 80.0  # Margins beyond this would overflow float32.
_STRAY_ZEROS = 0.05  # A larger share of zeros would pull the margins of 'gamma' down without end.
_WIDEST_SCALE = 2.0  # However skewed the target, the gradients' scale is at most this many times the Hessians'.


class _LogLink:
    """The quasi-likelihood of a target whose variance follows mean ** power (Wedderburn 1974).

    Its gradient is mean ** (1 - power) * (mean - target), with both in units of `scale`.
    """

    name: str
    power: float
    scale: float | None

    def check(self, schema: Schema, private: bool) -> None:
        target = schema.target
        if target.kind != "number":
            raise HedgerowError(f"the loss {self.name!r} needs a numeric target")
        if target.declared and not 0 <= target.bounds[0] <= target.bounds[1] > 0:
            span = "{:g} to {:g}".format(*target.bounds)
            raise HedgerowError(f"the loss {self.name!r} needs targets from 0 up, but {target.name!r} runs from {span}")

    def start(self, summary: TargetSummary) -> Floats:
        return np.log([_mean(summary)])

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        hessian = (_mean(summary) / (self.scale or 1.0)) ** (2 - self.power)
        gradient = hessian * 3 * summary.spread / _mean(summary)
        return gradient, max(hessian, gradient / _WIDEST_SCALE)

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        scale, power = self.scale or 1.0, self.power
        means, target = self.link(margins) / scale, target[:, None] / scale
        if power == 1:
            return means - target, means
        weights = means ** (1 - power)
        return weights * (means - target), weights * ((2 - power) * means + (power - 1) * target)

    def link(self, margins: Floats) -> Floats:
        return np.exp(np.clip(margins, -_FARTHEST, _FARTHEST))

    def to_onnx(self, margins: Tensor) -> Tensor:
        return onnx_op("Exp", onnx_op("Clip", margins, -_FARTHEST, _FARTHEST))

    def deviance(self, predictions: Floats, target: Floats) -> Floats:
        tiny, power = np.exp(-_FARTHEST), self.power
        means, target = np.maximum(predictions, tiny), np.maximum(target, tiny)

        def integral(exponent: float) -> Floats:
            """Of t ** (exponent - 1), from the prediction to the target."""
            return (target**exponent - means**exponent) / exponent if exponent else np.log(target / means)

        return 2 * (target * integral(1 - power) - integral(2 - power))


@attrs.frozen
class Poisson(_LogLink):
    """For counts, such as claims or admissions: the variance follows the mean.

    Attributes:
        scale: The unit of the target in gradients. It defaults to the target's mean, so a typical Hessian is 1.
    """

    name, power = "poisson", 1.0
    scale: float | None = attrs.field(default=None, eq=False, validator=optional(_POSITIVE))

    def scaled(self, summary: TargetSummary) -> Self:
        return attrs.evolve(self, scale=self.scale or _mean(summary))


@attrs.frozen
class Tweedie(_LogLink):
    """For costs that are often zero: sums of a Poisson number of gamma amounts (Jorgensen 1987).

    Attributes:
        power: The variance follows the mean to this power. Near 1 it is like 'poisson', and near 2 like 'gamma'.
        scale: The unit of the target in gradients. It defaults to the target's mean, so a typical Hessian is 1.
    """

    name = "tweedie"
    power: float = attrs.field(default=1.5, validator=[gt(1), lt(2)])
    scale: float | None = attrs.field(default=None, eq=False, validator=optional(_POSITIVE))

    def scaled(self, summary: TargetSummary) -> Self:
        return attrs.evolve(self, scale=self.scale or _mean(summary))


@attrs.frozen
class Gamma(_LogLink):
    """For positive amounts, such as the cost of a claim: the error is in proportion to the mean."""

    name, power, scale = "gamma", 2.0, None

    def scaled(self, summary: TargetSummary) -> Self:
        if summary.zeros > _STRAY_ZEROS:
            found = f"about {summary.zeros:.0%} of the targets are 0"
            raise HedgerowError(f"the loss 'gamma' is for positive amounts, but {found}; use 'tweedie'")
        return self


def _mean(summary: TargetSummary) -> float:
    return max(float(summary.mean[0]), float(np.exp(-_FARTHEST)))
