"""A trained model whose predictions are moved afterwards."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from hedgerow_core import (
    Explanation,
    FeatureDistribution,
    Floats,
    Forest,
    HedgerowError,
    Predictor,
    Singles,
    Tensor,
    onnx_of,
    onnx_op,
    traits,
)
from hedgerow_core.losses import has_log_link
from hedgerow_plugins.losses.classes import Logistic, Softmax

Link: TypeAlias = Literal["identity", "log", "logit", "softmax"]

TINY = 1e-300


def margins_of(outputs: Floats, link: Link) -> Floats:
    """The (N, K) margins behind a predictor's outputs."""
    if link == "identity":
        return outputs[:, :1]
    logs = np.log(np.maximum(outputs[:, :1] if link == "log" else outputs, TINY))
    return np.diff(logs) if link == "logit" else logs


def link_of(loss: Any) -> Link | None:
    """Which of the known links a loss has, if any."""
    if isinstance(loss, Logistic | Softmax):
        return "logit" if isinstance(loss, Logistic) else "softmax"
    if loss is None:
        return None
    margins = np.array([[-1.0], [0.0], [2.0]])
    return "log" if has_log_link(loss) else "identity" if np.array_equal(loss.link(margins.copy()), margins) else None


def _kept(name: str) -> property:
    return property(lambda self: getattr(self.inner, name))


@attrs.frozen(eq=False)
class Adjusted:
    """What every adjustment keeps of its `predictor`. What training found of the predictions' level no longer holds."""

    predictor: Predictor

    heads, loss, distributions, outside = _kept("heads"), _kept("loss"), _kept("distributions"), _kept("outside")
    mean_exposure, heaviest_weight = _kept("mean_exposure"), _kept("heaviest_weight")

    @functools.cached_property
    def inner(self) -> traits.Predictor:
        return traits.Predictor.of(self.predictor)

    @property
    def explainer(self) -> Callable[[Sequence[FeatureDistribution]], Callable[[Singles], Explanation]] | None:
        def explainer(distributions: Sequence[FeatureDistribution]) -> Callable[[Singles], Explanation]:
            assert self.inner.explainer
            explain = self.inner.explainer(distributions)
            return lambda features: self._explained(explain(features), features)

        return explainer if self.inner.explainer else None

    def predict(self, features: Singles) -> Floats:
        raise NotImplementedError

    def _explained(self, explanation: Explanation, features: Singles) -> Explanation:
        """The predictor's parts, and what the adjustment adds to their sum as one more."""
        link, margins = link_of(self.loss), explanation.base.size
        if link is None:
            raise HedgerowError("this adjusted model cannot be explained: the link of its loss is not a known one")
        before, after = (margins_of(each.predict(features), link)[:, -margins:] for each in (self.predictor, self))
        added = after - before + explanation.further.get("adjustment", 0)
        return attrs.evolve(explanation, further=explanation.further | {"adjustment": added})


@attrs.frozen(eq=False)
class Platt(Adjusted):
    """The margins under a `link` become `shift` + `stretch` times themselves (Cox 1958; Platt 1999).

    Any quantiles move with the point prediction, and under a log link so does a spread.
    """

    link: Link
    shift: Floats
    stretch: float

    def __attrs_post_init__(self) -> None:
        if not (self.shift.ndim == 1 and np.isfinite(self.shift).all() and 0 < self.stretch < np.inf):
            raise HedgerowError("the adjustment is damaged: its shift is not finite, or its stretch is not positive")

    @property
    def adjustment(self) -> str:
        """What was done to the predictions, for the summary."""
        return f"a shift and a stretch of {self.stretch:.2f}"

    @functools.cached_property
    def forest(self) -> Forest | None:
        """The trees with the adjustment folded into their leaves."""
        if (forest := self.inner.forest) is None or not self._on_own_margins:
            return None
        trees = tuple(attrs.evolve(tree, value=tree.value * self.stretch) for tree in forest.trees)
        return Forest(self.shift + self.stretch * forest.base, trees)

    @property
    def coefficients(self) -> Mapping[str, Any] | None:
        """The predictor's own, moved like its margins. Their intervals take the shift and the stretch as known."""
        if not (own := self.inner.coefficients) or not self._on_own_margins:
            return None
        # The intercepts come last, and with several classes each is relative to the first.
        shifts = self.shift[1:] - self.shift[0] if len(self.shift) > 1 else self.shift
        last = zip(reversed(list(own)), reversed(shifts.tolist()), strict=False)
        added, moved = {name: shift for name, shift in last if "intercept" in name}, {}
        for name, each in own.items():
            value, *interval = (added.get(name, 0.0) + self.stretch * x for x in (each["value"], *each["interval"]))
            moved[name] = {"value": value, "interval": interval}
        return moved

    def predict(self, features: Singles) -> Floats:
        outputs = self.predictor.predict(features)
        margins = margins_of(outputs, self.link)
        moved = self.shift + self.stretch * margins
        if self.link == "identity":
            return np.asarray(outputs + (moved - margins) * self._levels)
        if self.link == "log":
            return np.asarray(outputs * np.exp(np.minimum(moved - margins, 80.0)))
        return (Logistic() if self.link == "logit" else Softmax()).link(moved)

    def to_onnx(self, features: Tensor) -> Tensor:
        outputs = onnx_of(self.predictor, features)
        if self.link == "identity":
            return outputs + (outputs.columns(0) * (self.stretch - 1) + self.shift) * self._levels
        logs = onnx_op("Log", onnx_op("Max", outputs, TINY))
        if self.link == "log":
            return outputs * onnx_op("Exp", onnx_op("Min", logs.columns(0) * (self.stretch - 1) + self.shift, 80.0))
        if self.link == "logit":
            return Logistic().to_onnx((logs.columns(1) - logs.columns(0)) * self.stretch + self.shift)
        return Softmax().to_onnx(logs * self.stretch + self.shift)

    @property
    def _levels(self) -> Floats:
        """1 for each column that is a value of the target, and 0 for a spread."""
        return np.array([1.0, *(head != "spread" for head in self.heads)])

    @property
    def _on_own_margins(self) -> bool:
        return link_of(self.loss) == self.link

    def _explained(self, explanation: Explanation, features: Singles) -> Explanation:
        if not self._on_own_margins:
            return super()._explained(explanation, features)
        further, typical = (
            {name: self.stretch * each for name, each in parts.items()}
            for parts in (explanation.further, explanation.typical)
        )
        return Explanation(
            self.stretch * explanation.features, self.shift + self.stretch * explanation.base, further, typical
        )
