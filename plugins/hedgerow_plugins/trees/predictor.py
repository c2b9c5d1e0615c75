"""The trained model."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import FeatureDistribution, Floats, Forest, Loss, Singles, Tensor, onnx_forest, onnx_of
from hedgerow_plugins.kernels.threads import each, slices
from hedgerow_plugins.trees.packed import Packed
from hedgerow_plugins.trees.shapley import TreeExplainer

_ROWS_PER_THREAD = 2048
_BLOCK = 16_384  # rows whose margins stay in the cache


@attrs.frozen(eq=False)
class BoostedTrees:
    """A forest under a loss's link. `validation` has a noisy metric after each tree, if one was bought."""

    forest: Forest
    loss: Loss
    validation: tuple[float, ...] = ()
    single: bool = False  # sum in float32, so that a model from XGBoost gives its very margins
    distributions: tuple[FeatureDistribution, ...] = ()
    cut_off: float = 0.0  # about the part of the target's mean that lay too far out to be seen

    @functools.cached_property
    def _packed(self) -> Packed:
        return Packed(self.forest.trees, len(self.forest.base))

    @functools.cached_property
    def _width(self) -> int:
        return int(self.loss.link(self.forest.base[None]).shape[1])

    def margins(self, features: Singles) -> Floats:
        margins = np.empty((len(features), len(self.forest.base)), np.float32 if self.single else np.float64, "F")
        margins[:] = self.forest.base
        self._packed.add(features, margins)
        return margins.astype(np.float64, copy=False)

    def predict(self, features: Singles) -> Floats:
        if len(features) < 2 * _ROWS_PER_THREAD:
            return self._predict(features)
        predictions = np.empty((len(features), self._width))
        self._packed.sweep(features.shape[1])  # so that the threads find the trees laid out

        def fill(part: slice) -> None:
            for start in range(part.start, part.stop, _BLOCK):
                block = slice(start, min(start + _BLOCK, part.stop))
                predictions[block] = self._predict(features[block])

        each(fill, slices(len(features), _ROWS_PER_THREAD))
        return predictions

    def explainer(self, distributions: Sequence[FeatureDistribution]) -> TreeExplainer:
        return TreeExplainer(self.forest, distributions)

    def to_onnx(self, features: Tensor) -> Tensor:
        return onnx_of(self.loss, onnx_forest(self.forest, features))

    def _predict(self, features: Singles) -> Floats:
        return self.loss.link(self.margins(features))
