"""The trained model."""

import functools

import attrs
import numpy as np

from hedgerow_core import Floats, Forest, Loss, Singles
from hedgerow_plugins.kernels.threads import each, slices
from hedgerow_plugins.trees.packed import Packed

_WALKS_PER_THREAD = 200_000  # rows x trees


@attrs.frozen(eq=False)
class BoostedTrees:
    """A forest under a loss's link. `validation` has a noisy metric after each tree, if one was bought."""

    forest: Forest
    loss: Loss
    validation: tuple[float, ...] = ()

    @functools.cached_property
    def _packed(self) -> Packed:
        return Packed(self.forest.trees, len(self.forest.base))

    def margins(self, features: Singles) -> Floats:
        packed, margins = self._packed, np.empty((len(features), len(self.forest.base)), order="F")
        margins[:] = self.forest.base
        parts = slices(len(features), _WALKS_PER_THREAD // (len(self.forest.trees) + 1))
        each(lambda part: packed.add(features[part], margins[part]), parts)
        return margins

    def predict(self, features: Singles) -> Floats:
        return self.loss.link(self.margins(features))
