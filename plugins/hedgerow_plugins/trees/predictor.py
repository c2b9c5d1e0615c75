"""The trained model."""

import functools
from collections.abc import Callable, Sequence
from statistics import NormalDist

import attrs
import numpy as np

from hedgerow_core import (
    Explanation,
    FeatureDistribution,
    Floats,
    Forest,
    HedgerowError,
    Loss,
    Singles,
    Tensor,
    onnx_forest,
    onnx_of,
    onnx_op,
)
from hedgerow_plugins.kernels.threads import each, slices
from hedgerow_plugins.losses.values import Quantile
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.packed import Packed
from hedgerow_plugins.trees.shapley import TreeExplainer

_CUSHION = 0.25  # Every row gets this part of the typical spread, so that none is near zero.
_ROWS_PER_THREAD = 2048
_BLOCK = 16_384  # The margins of this many rows stay in the cache.


@attrs.frozen(eq=False)
class Head:
    """Trees for a quantile of the residual or, without a `level`, for its size."""

    trees: Forest = attrs.field(metadata={"option": "forest"})
    loss: Loss
    level: float | None = None

    @property
    def kind(self) -> float | str:
        """As a task names it: the level, or "spread"."""
        return "spread" if self.level is None else self.level

    def predict(self, features: Singles, anchor: Floats) -> Floats:
        values = self._model.predict(features)
        return (
            np.maximum(values, 0) + self._least if self.level is None else anchor + values * self._stretch(self.level)
        )

    def to_onnx(self, features: Tensor, anchor: Tensor) -> Tensor:
        values = self._model.to_onnx(features)
        if self.level is None:
            return onnx_op("Max", values, 0.0) + self._least
        return anchor + values * self._stretch(self.level)

    @functools.cached_property
    def _model(self) -> "AdditiveModel":
        return AdditiveModel(self.trees, self.loss)

    @property
    def _least(self) -> float:
        return max(_CUSHION * float(self.trees.base[0]), np.finfo(np.float64).tiny ** 0.5)

    def _stretch(self, level: float) -> float:
        loss, normal = self.loss, NormalDist().inv_cdf
        fitted = loss.level if isinstance(loss, Quantile) else level
        return 1.0 if fitted == level else normal(level) / normal(fitted)


@attrs.frozen(eq=False)
class AdditiveModel:
    """Trees, and networks that add to their margins, under a loss's link; and the noisy facts that training found.

    Attributes:
        further: The heads, each of which adds a column after the point prediction.
        anchor: How many of the first trees the heads were fitted after, if not all.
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

    trees: Forest = attrs.field(metadata={"option": "forest"})
    loss: Loss
    networks: tuple[Network, ...] = ()
    further: tuple[Head, ...] = ()
    anchor: int | None = None
    validation: tuple[float, ...] = ()
    single: bool = False
    distributions: tuple[FeatureDistribution, ...] = ()
    cut_off: float = 0.0
    level_error: float = attrs.field(default=0.0, metadata={"sparse": True})
    outside: tuple[str, ...] = attrs.field(default=(), metadata={"sparse": True})
    mean_exposure: float | None = attrs.field(default=None, metadata={"sparse": True})
    heaviest_weight: float | None = attrs.field(default=None, metadata={"sparse": True})

    def __attrs_post_init__(self) -> None:
        if any(network.skip.shape[1] != len(self.trees.base) for network in self.networks):
            raise HedgerowError("a network is damaged: its outputs do not fit the trees' margins")

    @property
    def forest(self) -> Forest | None:
        """The trees, if they are all of the point prediction."""
        return None if self.networks else self.trees

    @property
    def heads(self) -> tuple[float | str, ...]:
        return tuple(head.kind for head in self.further)

    @functools.cached_property
    def _anchor(self) -> "AdditiveModel":
        return AdditiveModel(Forest(self.trees.base, self.trees.trees[: self.anchor]), self.loss)

    @functools.cached_property
    def _packed(self) -> Packed:
        return Packed(self.trees.trees, len(self.trees.base))

    @functools.cached_property
    def _width(self) -> int:
        return int(self.loss.link(self.trees.base[None]).shape[1])

    def margins(self, features: Singles) -> Floats:
        margins = np.empty((len(features), len(self.trees.base)), np.float32 if self.single else np.float64, "F")
        margins[:] = self.trees.base
        self._packed.add(features, margins)
        for network in self.networks:
            margins += network.margins(features)
        return margins.astype(np.float64, copy=False)

    def predict(self, features: Singles) -> Floats:
        point = self._point(features)
        anchor = point if self.anchor is None else self._anchor.predict(features)
        return np.hstack([point, *(head.predict(features, anchor) for head in self.further)]) if self.further else point

    def _point(self, features: Singles) -> Floats:
        if len(features) < 2 * _ROWS_PER_THREAD or self.networks:  # A network uses the threads itself.
            return self._predict(features)
        predictions = np.empty((len(features), self._width))
        self._packed.sweep(features.shape[1])  # The threads must find the trees laid out.

        def fill(part: slice) -> None:
            for start in range(part.start, part.stop, _BLOCK):
                block = slice(start, min(start + _BLOCK, part.stop))
                predictions[block] = self._predict(features[block])

        each(fill, slices(len(features), _ROWS_PER_THREAD))
        return predictions

    def explainer(self, distributions: Sequence[FeatureDistribution]) -> Callable[[Singles], Explanation]:
        """The trees' Shapley values, and all that any networks add beyond their mean as one further part."""
        explain_trees = TreeExplainer(self.trees, distributions)
        if not self.networks:
            return explain_trees
        typical = np.sum([each.typical_margins() for each in self.networks], axis=0)
        mean = typical.mean(axis=0)

        def explain(features: Singles) -> Explanation:
            trees, added = explain_trees(features), np.sum([each.margins(features) for each in self.networks], axis=0)
            return Explanation(
                trees.features, trees.base + mean, {"network": added - mean}, {"network": typical - mean}
            )

        return explain

    def to_onnx(self, features: Tensor) -> Tensor:
        margins = sum((each.to_onnx(features) for each in self.networks), onnx_forest(self.trees, features))
        point = onnx_of(self.loss, margins)
        anchor = point if self.anchor is None else self._anchor.to_onnx(features)
        heads = [head.to_onnx(features, anchor) for head in self.further]
        return onnx_op("Concat", point, *heads, axis=1) if heads else point

    def _predict(self, features: Singles) -> Floats:
        return self.loss.link(self.margins(features))
