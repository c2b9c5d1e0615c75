"""Schedules over trees and layers."""

import abc
import math
from collections.abc import Callable
from typing import Any, Literal, get_args

import attrs

from hedgerow_core import HedgerowError, Hyperparameters, Schedule, TrainingPosition


def _must(be: str, holds: Callable[[Any], bool]) -> Callable[[Any, Any, Any], None]:
    def validate(_: Any, field: Any, value: Any) -> None:
        if not holds(value):
            raise HedgerowError(f"{field.name!r} must be {be}: {value!r}")

    return validate


Growth = Literal["none", "linear", "power"]
_GROWTH = _must("none, linear or power", lambda value: value in get_args(Growth))
_POSITIVE = _must("above 0", lambda value: value > 0)
_MULTIPLIER = _must("above 0 and at most 1", lambda value: 0 < value <= 1)
_SIZE = _must("finite and at least 0", lambda value: 0 <= value < 1e300)


@attrs.frozen
class Layer:
    """Where training stands."""

    current_tree: int
    current_depth: int
    max_depth: int

    def value(self, schedule: Schedule | None, default: Any) -> Any:
        return default if schedule is None else schedule.current_value(self)

    def positive(self, name: str, schedule: Schedule | None, default: float) -> float:
        value = float(self.value(schedule, default))
        if not 0 < value < math.inf:
            where = f"tree {self.current_tree}, layer {self.current_depth}"
            raise HedgerowError(f"model.{name} must be positive and finite, but is {value:g} at {where}")
        return value


def check_schedules(options: Hyperparameters) -> None:
    """Try the first tree's values, so that a useless one is refused before any budget is spent."""
    depth = options.depth or 3
    Layer(0, depth, depth).positive("learning_rate", options.learning_rate, 1)
    for layer in range(depth + 1):
        Layer(0, layer, depth).positive("clip", options.clip, 1)
        Layer(0, layer, depth).positive("cohort", options.cohort, 1)


@attrs.define(eq=False, slots=False)  # not frozen, so that a plain subclass may have its own __init__
class GBDTAdaptiveHyperparameter(abc.ABC):
    """A hyperparameter that varies with the tree and the layer."""

    base_value: bool | int | float = attrs.field(validator=_SIZE, metadata={"option": "base"})

    @abc.abstractmethod
    def current_value(self, model: TrainingPosition) -> Any: ...


@attrs.frozen
class Constant(GBDTAdaptiveHyperparameter):
    """The base value throughout. A plain value in a spec means this."""

    def current_value(self, model: TrainingPosition) -> Any:
        return self.base_value


@attrs.frozen
class TrainCohortSize(GBDTAdaptiveHyperparameter):
    """base x 2^layer, as the nodes double. The leaf layer gets base / leaf_nodes_reduction_factor, rounded up."""

    per_layer_modifier_function: Growth = attrs.field(default="power", validator=_GROWTH, metadata={"option": "growth"})
    leaf_nodes_reduction_factor: float = attrs.field(default=1, validator=_POSITIVE)

    def current_value(self, model: TrainingPosition) -> Any:
        layer = model.current_depth
        if layer == model.max_depth:
            return math.ceil(self.base_value / self.leaf_nodes_reduction_factor)
        return self.base_value * {"none": 1, "linear": layer + 1, "power": 2**layer}[self.per_layer_modifier_function]


@attrs.frozen
class LinearCohortSize(GBDTAdaptiveHyperparameter):
    """base x (layer + 1). The leaf layer gets base / leaf_nodes_reduction_factor, rounded up."""

    leaf_nodes_reduction_factor: float = attrs.field(default=1, validator=_POSITIVE)

    def current_value(self, model: TrainingPosition) -> Any:
        return TrainCohortSize(self.base_value, "linear", self.leaf_nodes_reduction_factor).current_value(model)


@attrs.frozen
class ValidationCohortSize(GBDTAdaptiveHyperparameter):
    """The base value at the root layer, and 0 below it."""

    def current_value(self, model: TrainingPosition) -> Any:
        return self.base_value if model.current_depth == 0 else 0


@attrs.frozen
class ClippingBound(GBDTAdaptiveHyperparameter):
    """base x per_layer^layer x per_tree^tree."""

    layer_multiplier: float = attrs.field(default=1.0, validator=_MULTIPLIER, metadata={"option": "per_layer"})
    tree_multiplier: float = attrs.field(default=1.0, validator=_MULTIPLIER, metadata={"option": "per_tree"})

    def current_value(self, model: TrainingPosition) -> Any:
        return self.base_value * self.layer_multiplier**model.current_depth * self.tree_multiplier**model.current_tree


@attrs.frozen
class ComputeSecondOrderGradients(GBDTAdaptiveHyperparameter):
    """The base value, but always true at the leaf layer."""

    def current_value(self, model: TrainingPosition) -> Any:
        return True if model.current_depth == model.max_depth else self.base_value
