"""What `hybrid` trains."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from hedgerow_core import (
    Explanation,
    FeatureDistribution,
    Floats,
    HedgerowError,
    Singles,
    Tensor,
    onnx_forest,
    onnx_of,
    onnx_op,
)
from hedgerow_plugins.learners.heads import Head
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import BoostedTrees, ExtendedTrees


@attrs.frozen(eq=False)
class HybridModel(ExtendedTrees):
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
        return tuple(head.kind for head in self.further)

    @property
    def _trees(self) -> BoostedTrees:
        return self.trees

    def margins(self, features: Singles) -> Floats:
        margins = self.trees.margins(features)
        for network in self.networks:
            margins += network.margins(features)
        return margins

    def predict(self, features: Singles) -> Floats:
        point = self.trees.loss.link(self.margins(features))
        return np.hstack([point, *(head.predict(features, point) for head in self.further)])

    def to_onnx(self, features: Tensor) -> Tensor:
        margins = sum((each.to_onnx(features) for each in self.networks), onnx_forest(self.trees.forest, features))
        point = onnx_of(self.trees.loss, margins)
        return onnx_op("Concat", point, *(head.to_onnx(features, point) for head in self.further), axis=1)

    def explainer(self, distributions: Sequence[FeatureDistribution]) -> Callable[[Singles], Explanation]:
        """The trees' Shapley values, and all that the networks add beyond their mean as one further part."""
        explain_trees, nothing = self.trees.explainer(distributions), np.zeros((1, len(self.trees.forest.base)))
        typical = sum((each.typical_margins() for each in self.networks), nothing)
        mean = typical.mean(axis=0)

        def explain(features: Singles) -> Explanation:
            trees = explain_trees(features)
            added = sum((each.margins(features) for each in self.networks), nothing.repeat(len(features), axis=0))
            return Explanation(
                trees.features, trees.base + mean, {"network": added - mean}, {"network": typical - mean}
            )

        return explain
