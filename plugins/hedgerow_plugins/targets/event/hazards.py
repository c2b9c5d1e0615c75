"""The trained model: a baseline hazard over time, and a factor on it for each row."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
from numpy.typing import ArrayLike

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

_DRAWS = 256


@attrs.frozen(eq=False)
class Baseline:
    """A cumulative hazard, which is straight between increasing `times`, and is not known after the last.

    It starts from 0 at time 0 or, if events happen at time 0 itself, from a time before that.
    """

    times: Floats
    cumulative: Floats

    def __attrs_post_init__(self) -> None:
        times, cumulative = self.times, self.cumulative
        shaped = times.ndim == 1 and len(times) > 1 and times.shape == cumulative.shape
        finite = shaped and np.isfinite(times).all() and np.isfinite(cumulative).all()
        if not (finite and cumulative[0] == 0 and (np.diff(times) > 0).all() and (np.diff(cumulative) >= 0).all()):
            raise HedgerowError("a baseline needs increasing times, and a cumulative hazard that rises from 0")

    @classmethod
    def of(cls, times: Floats, increments: Floats) -> "Baseline":
        """From what the cumulative hazard gains in each interval between the times."""
        return cls(times, np.append(0.0, np.cumsum(increments)))

    @property
    def increments(self) -> Floats:
        return np.diff(self.cumulative)

    @property
    def end(self) -> float:
        return float(self.times[-1])

    def at(self, times: ArrayLike) -> Floats:
        """The cumulative hazard at these times."""
        return np.asarray(np.interp(np.asarray(times), self.times, self.cumulative))

    def reaches(self, levels: Floats) -> Floats:
        """When the cumulative hazard reaches these levels, or else the end."""
        return np.asarray(np.interp(levels, self.cumulative, self.times).clip(0))


@attrs.frozen(eq=False)
class Hazards:
    """Proportional hazards (Cox 1972). A row's hazard is the baseline's, times the `inner` prediction ** `slope`.

    Attributes:
        baseline: By default it ends at time 0, as that of an imported model does.
        follow_up: Evenly spaced quantiles of the training rows' times, censored or not.
        level_error: The standard error that noise left in the number of events, as a part of that number.
        heaviest_weight: About the largest sample weight that private training saw.
    """

    inner: Predictor
    baseline: Baseline = attrs.Factory(lambda: Baseline(np.array([-1.0, 0.0]), np.zeros(2)))
    follow_up: Floats = attrs.Factory(lambda: np.zeros(1))
    slope: float = attrs.field(default=1.0, validator=[attrs.validators.gt(0), attrs.validators.lt(np.inf)])
    level_error: float = 0.0
    heaviest_weight: float | None = attrs.field(default=None, metadata={"sparse": True})

    def predict(self, features: Singles) -> Floats:
        return self.inner.predict(features)[:, :1] ** self.slope

    def to_onnx(self, features: Tensor) -> Tensor:
        return onnx_op("Pow", onnx_of(self.inner, features).columns(0), self.slope)

    def risk(self, hazards: Floats, at: ArrayLike) -> Floats:
        """The chance of the event by each time, for (N,) relative hazards: (N,), or (N, T) for a list of times."""
        times = _numbers(at, "time")
        if (times > self.baseline.end).any():
            self.require_baseline()
            raise HedgerowError(
                f"too few training rows were followed beyond {self.baseline.end:.6g}, "
                f"so the model gives no risk at {times.max():g}"
            )
        return np.asarray(-np.expm1(-np.multiply.outer(hazards, self.baseline.at(times) * (times >= 0))))

    def quantile(self, hazards: Floats, level: ArrayLike) -> Floats:
        """The time by which the risk reaches each level. It is infinite if that is after the follow-up."""
        levels = _numbers(level, "level")
        if not ((levels > 0) & (levels < 1)).all():
            raise HedgerowError("a quantile's level must lie between 0 and 1")
        self.require_baseline()
        needed = np.multiply.outer(1 / hazards, -np.log1p(-levels))
        return np.where(needed > self.baseline.cumulative[-1], np.inf, self.baseline.reaches(needed))

    def typical(self) -> Floats:
        """The hazards of rows whose features are drawn each on its own. Without distributions there are none."""
        rng = np.random.default_rng(0)
        drawn = [each.draw(_DRAWS, rng) for each in self.distributions]
        return self.predict(np.column_stack(drawn))[:, 0] if drawn else np.zeros(0)

    def require_baseline(self) -> None:
        """Refuse a model that was imported without one."""
        if not self.baseline.end:
            raise HedgerowError('this model has no baseline hazard; calibrate it with adjust="platt" to fit one')

    def as_counts(self, hazards: Floats, target: Floats) -> tuple[Floats, Floats]:
        """The events that are expected of rows with this (N, 2) target within the follow-up, and those they had."""
        times, events = target[:, 0], target[:, 1] > 0
        return hazards * self.baseline.at(times), 1.0 * (events & (times <= self.baseline.end))

    @property
    def median_follow_up(self) -> float:
        return float(np.median(self.follow_up))

    @functools.cached_property
    def _inner(self) -> traits.Predictor:
        return traits.Predictor.of(self.inner)

    @property
    def loss(self) -> Any:
        return self._inner.loss

    @property
    def distributions(self) -> tuple[FeatureDistribution, ...]:
        return self._inner.distributions

    @property
    def tariff(self) -> Any:
        return self._inner.tariff if self.slope == 1 else None

    @property
    def outside(self) -> tuple[str, ...]:
        return self._inner.outside

    @functools.cached_property
    def forest(self) -> Forest | None:
        if (forest := self._inner.forest) is None or self.slope == 1:
            return forest
        trees = (attrs.evolve(tree, value=tree.value * self.slope) for tree in forest.trees)
        return Forest(forest.base * self.slope, tuple(trees))

    @property
    def coefficients(self) -> Mapping[str, Any] | None:
        """The logarithms of the hazard ratios."""
        if (inner := self._inner.coefficients) is None:
            return None
        return {
            name: each | {key: np.multiply(each[key], self.slope).tolist() for key in ("value", "interval")}
            for name, each in inner.items()
        }

    @property
    def explainer(self) -> Callable[..., Callable[[Singles], Explanation]] | None:
        return self._explainer if self._inner.explainer else None

    def _explainer(self, distributions: Sequence[FeatureDistribution]) -> Callable[[Singles], Explanation]:
        assert self._inner.explainer
        inner, slope = self._inner.explainer(distributions), self.slope

        def explain(features: Singles) -> Explanation:
            parts = inner(features)
            named = ({name: slope * part for name, part in each.items()} for each in (parts.further, parts.typical))
            return Explanation(slope * parts.features, slope * parts.base, *named)

        return explain


def hazards_of(predictor: Predictor | None) -> Hazards:
    """The predictor, which must be one of a time to event."""
    if not isinstance(predictor, Hazards):
        raise HedgerowError("this needs a model of a time to event, as data.event gives")
    return predictor


def _numbers(given: ArrayLike, name: str) -> Floats:
    values = np.asarray(given)
    if values.ndim > 1 or values.dtype.kind not in "iuf" or np.isnan(values).any():
        raise HedgerowError(f"the {name} must be a number, or a list of numbers, not {given!r:.60}")
    return values.astype(np.float64)
