"""The next tree, from noisy sums."""

from hedgerow_core import Grower, Hyperparameters, Plugins, hookimpl
from hedgerow_plugins.growers.categories import GradientSquares
from hedgerow_plugins.growers.greedy import Greedy, OfFeatures
from hedgerow_plugins.growers.random_splits import RandomSplits
from hedgerow_plugins.growers.smooth import STATISTICS, Smooth


@hookimpl
def hedgerow_growers() -> Plugins:
    return {"greedy": Greedy, "random": RandomSplits, "smooth": Smooth}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"gradient_squares": GradientSquares, "of_features": OfFeatures, **STATISTICS}


def default_grower(private: bool, options: Hyperparameters) -> Grower:
    """`smooth` under privacy, unless the spec sets an option that only `greedy` has."""
    return Smooth() if private and not Smooth.unused(options) else Greedy()
