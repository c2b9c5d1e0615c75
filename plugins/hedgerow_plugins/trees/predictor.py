"""The trained model."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import FeatureDistribution, Floats, Forest, Loss, Singles, Tensor, onnx_forest, onnx_of
from hedgerow_plugins.kernels.threads import each, slices
from hedgerow_plugins.trees.packed import Packed
from hedgerow_plugins.trees.shapley import TreeExplainer

_ROWS_PER_THREAD = 2048
_BLOCK = 16_384  # The margins of this many rows stay in the cache.


@attrs.frozen(eq=False)
class BoostedTrees:
    """A forest under a loss's link, and the noisy facts that its training found.

    Attributes:
        validation: A metric after each tree, if the spec asked for one.
        single: Whether to sum in float32, so that a model from XGBoost gives its very margins.
        distributions: Each feature's histogram.
        cut_off: About the part of the target's mean that lay too far out to be measured.
        level_error: The standard error that noise left in the mean prediction, as a part of the target's standard
            deviation or, if that is less, of the mean's distance from the end of its range. At 1 the mean is a guess.
        outside: The names of the columns whose values mostly lay beyond their declared ranges.
        mean_exposure: The training rows' mean exposure, if they had one.
        heaviest_weight: About the largest sample weight that private training saw, before its cap.
    """

    forest: Forest
    loss: Loss
    validation: tuple[float, ...] = ()
    single: bool = False
    distributions: tuple[FeatureDistribution, ...] = ()
    cut_off: float = 0.0
    level_error: float = attrs.field(default=0.0, metadata={"sparse": True})
    outside: tuple[str, ...] = attrs.field(default=(), metadata={"sparse": True})
    mean_exposure: float | None = attrs.field(default=None, metadata={"sparse": True})
    heaviest_weight: float | None = attrs.field(default=None, metadata={"sparse": True})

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
        self._packed.sweep(features.shape[1])  # The threads must find the trees laid out.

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


class ExtendedTrees(ABC):
    """A model that adds to `BoostedTrees`, and shows their loss and what their training found as its own."""

    @property
    @abstractmethod
    def _trees(self) -> BoostedTrees: ...

    @property
    def loss(self) -> Loss:
        return self._trees.loss

    @property
    def distributions(self) -> tuple[FeatureDistribution, ...]:
        return self._trees.distributions

    @property
    def cut_off(self) -> float:
        return self._trees.cut_off

    @property
    def level_error(self) -> float:
        return self._trees.level_error

    @property
    def outside(self) -> tuple[str, ...]:
        return self._trees.outside

    @property
    def mean_exposure(self) -> float | None:
        return self._trees.mean_exposure

    @property
    def heaviest_weight(self) -> float | None:
        return self._trees.heaviest_weight
