"""Many trees in one set of arrays, checked and ready for the kernels."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from hedgerow_core import Array, Floats, HedgerowError, Ints, Singles, Tree
from hedgerow_plugins.kernels.traversal import HIGHEST_KEY, add_leaves, fill_keys
from hedgerow_plugins.trees.sweep import Sweep

_BATCH, _WALKS = 16, 1500  # From this many rows, and rows times trees, sweeping beats walking.
_EDGES = 2**24  # A sweep's grid may need this many, one for each category of each feature.
_LARGEST_LEAF = 1e300  # With none larger, no sum of leaves overflows.


class Packed:
    """Trees that add to `outputs` margins. The kernels trust their indices, so each is checked here."""

    def __init__(self, trees: Sequence[Tree], outputs: int) -> None:
        self._trees = trees
        self._sweeps: dict[int, Sweep | None] = {}
        if outputs < 1:
            raise HedgerowError("a forest is damaged: it has no outputs")
        for tree in trees:
            _check_shapes(tree, outputs)

        def joined(field: Callable[[Tree], Array], dtype: type) -> Array:
            return np.concatenate([np.zeros(0, dtype), *(field(tree).ravel() for tree in trees)], dtype=dtype)

        self.feature, self.left = joined(lambda t: t.feature, np.int32), joined(lambda t: t.left, np.int32)
        self.subset, self.members = joined(lambda t: t.subset, np.int32), joined(lambda t: t.subsets, np.bool_)
        self.threshold, self.values = joined(lambda t: t.threshold, np.float32), joined(lambda t: t.value, np.float64)
        self.missing_left = joined(lambda t: t.missing_left, np.bool_)
        shapes = [(*tree.value.shape, tree.output, *tree.subsets.shape) for tree in trees]
        nodes, width, output, subsets, categories = np.array(shapes, np.int64).reshape(-1, 5).T
        first = [np.cumsum(sizes) - sizes for sizes in (nodes, nodes * width, subsets * categories)]
        self.roots = np.stack([first[0], first[1], width, output, first[2], categories], axis=1)
        # As deep as a balanced tree would be. Subsets take the slower steps from the start.
        self._layers = np.ceil(np.log2((nodes + 1) / 2)).astype(np.int64) * (categories == 0)
        self.features, self._categories = int(self.feature.max(initial=-1)) + 1, int(categories.max(initial=0))

        self._position = position = np.arange(len(self.feature)) - np.repeat(first[0], nodes)
        sound = (position < self.left) & (self.left < np.repeat(nodes, nodes) - 1)
        sound &= (self.subset < np.repeat(subsets, nodes)) & ~np.isnan(self.threshold)
        if not (sound | (self.feature < 0)).all() or not (np.abs(self.values) < _LARGEST_LEAF).all():
            raise HedgerowError("a tree is damaged: it points to a node or subset that it lacks, or is not finite")
        lefts = (self.left + np.repeat(first[0], nodes))[self.feature >= 0]
        if np.bincount(np.concatenate([lefts, lefts + 1])).max(initial=0) > 1:
            raise HedgerowError("a tree is damaged: a node has two parents")

    def add(self, features: Singles, margins: Floats) -> Floats:
        """Add each tree's leaf to the (N, outputs) margins, in order, and return those."""
        if features.shape[1] < self.features:
            raise HedgerowError(f"the trees read {self.features} features, but there are only {features.shape[1]}")
        if not self._trees:
            return margins
        features, lanes = np.ascontiguousarray(features, np.float32), np.ascontiguousarray(margins.T)
        many = len(features) >= _BATCH and len(features) * len(self.roots) >= _WALKS
        if many and (sweep := self.sweep(features.shape[1])):
            sweep.add(features, lanes)
        else:
            add_leaves(features, *self._walk, self.subset, self.members, self.values, lanes)
        if not margins.flags.f_contiguous:
            margins[:] = lanes.T
        return margins

    @functools.cached_property
    def _walk(self) -> tuple[Ints, Array]:
        """The trees as `add_leaves` reads them."""
        keys, leaf = np.empty((2, len(self.feature)), np.uint32), self.feature < 0
        fill_keys(self.threshold[None], len(leaf), keys)
        nodes = (
            np.where(leaf, 0, 2 * self.feature + self.missing_left),
            np.where(leaf, HIGHEST_KEY, keys[0]),
            np.arange(len(leaf)) + np.where(leaf, 0, self.left - self._position),
        )
        return np.column_stack([self.roots, self._layers]), np.array(nodes).astype(np.uint32)

    def sweep(self, features: int) -> Sweep | None:
        """The trees laid out for many rows of so many features. None if walking is faster."""
        if features not in self._sweeps:
            fits = 0 < self.features <= features and self.features * (self._categories + 1) < _EDGES
            self._sweeps[features] = Sweep.of(self._trees, features) if fits else None
        return self._sweeps[features]


def _check_shapes(tree: Tree, outputs: int) -> None:
    columns = (tree.feature, tree.threshold, tree.left, tree.missing_left, tree.subset)
    if not (
        tree.value.ndim == tree.subsets.ndim == 2
        and tree.value.size
        and all(column.shape == tree.value.shape[:1] for column in columns)
        and 0 <= tree.output <= outputs - tree.value.shape[1]
    ):
        raise HedgerowError("a tree is damaged: its arrays do not fit each other, or the model's outputs")
