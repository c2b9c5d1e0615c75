"""The metrics of classes and of numbers: exact ones, and private ones with intervals."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.metrics.statistics import BandWeights, KnotWeights, UserWeights


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"user_weights": UserWeights, "knot_weights": KnotWeights, "band_weights": BandWeights}
