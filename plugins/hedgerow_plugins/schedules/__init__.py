"""A hyperparameter's value at this tree and layer."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.schedules.adaptive import AdaptiveClip, Unclipped
from hedgerow_plugins.schedules.layers import (
    ClippingBound,
    ComputeSecondOrderGradients,
    Constant,
    LinearCohortSize,
    TrainCohortSize,
    ValidationCohortSize,
)
from hedgerow_plugins.schedules.observing import ForestGradients


@hookimpl
def hedgerow_schedules() -> Plugins:
    return {
        "constant": Constant,
        "linear": LinearCohortSize,
        "power": TrainCohortSize,
        "decay": ClippingBound,
        "at_root": ValidationCohortSize,
        "at_leaves": ComputeSecondOrderGradients,
        "adaptive": AdaptiveClip,
    }


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"forest_gradients": ForestGradients, "unclipped": Unclipped}
