"""The next tree, from noisy sums."""

from hedgerow_core import Grower, Hyperparameters, Plugins, Population, hookimpl
from hedgerow_plugins.growers.greedy import Greedy


@hookimpl
def hedgerow_growers() -> Plugins:
    return {"greedy": Greedy}


def default_grower(population: Population, options: Hyperparameters) -> Grower:
    return Greedy()
