"""What `hybrid` trains."""

import attrs
import numpy as np

from hedgerow_core import FeatureDistribution, Floats, HedgerowError, Singles
from hedgerow_plugins.learners.heads import Head
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import BoostedTrees


@attrs.frozen(eq=False)
class HybridModel:
    """Trees, and networks that add to their margins, under the trees' loss. Then one column for each further head.

    A fit adds at most one network, and none if it found nothing for it to do.
    """

    trees: BoostedTrees
    networks: tuple[Network, ...] = ()
    further: tuple[Head, ...] = ()

    def __attrs_post_init__(self) -> None:
        if any(network.skip.shape[1] != len(self.trees.forest.base) for network in self.networks):
            raise HedgerowError("a network is damaged: its outputs do not fit the trees' margins")

    @property
    def heads(self) -> tuple[float | str, ...]:
        return tuple("spread" if head.level is None else head.level for head in self.further)

    @property
    def distributions(self) -> tuple[FeatureDistribution, ...]:
        return self.trees.distributions

    def margins(self, features: Singles) -> Floats:
        margins = self.trees.margins(features)
        for network in self.networks:
            margins += network.margins(features)
        return margins

    def predict(self, features: Singles) -> Floats:
        point = self.trees.loss.link(self.margins(features))
        return np.hstack([point, *(head.predict(features, point) for head in self.further)])
