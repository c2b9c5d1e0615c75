"""Keeping a prediction monotone in some features. It is, if every tree is."""

from typing import Self

import attrs
import numpy as np

from hedgerow_core import Boosting, Floats, HedgerowError, Ints, Tree
from hedgerow_plugins.kernels.ordering import Nodes, isotonic, ordered_leaves
from hedgerow_plugins.trees.packed import Packed

_DIRECTIONS = {None: 0, "increasing": 1, "decreasing": -1}


@attrs.frozen(eq=False)
class Monotone:
    """The monotone features of a fit. It is false if there are none.

    Attributes:
        directions: For each feature, 1 if the prediction may only rise with it, -1 if it may only fall, and else 0.
        signs: For each margin, 1 if the prediction rises with it, and -1 if it falls.
    """

    directions: Ints
    signs: Ints

    @classmethod
    def of(cls, boosting: Boosting) -> Self:
        """The prediction is a number's point prediction, or the chance of the second of two classes."""
        directions, base = np.array([_DIRECTIONS[c.monotone] for c in boosting.schema.features]), boosting.start.base
        if not directions.any():
            return cls(directions, np.ones(len(base), np.int64))
        steps = np.diag(np.maximum(np.abs(base), 1.0))
        rises = boosting.loss.link(base + steps) - boosting.loss.link(base - steps)
        return cls(directions, np.where(rises[:, 0 if boosting.schema.classes is None else -1] < 0, -1, 1))

    def __bool__(self) -> bool:
        return bool(np.count_nonzero(self.directions))

    def enforce(self, tree: Tree, weights: Floats | None = None) -> Tree:
        """The tree itself if it never goes the wrong way, and else the one with the nearest leaf values that does not.

        `weights` has an entry for each node, and says how much its value matters.
        """
        if not self or not len(pairs := self._pairs(tree)):
            return tree
        signs = self.signs[tree.output : tree.output + tree.value.shape[1]]
        values = tree.value * signs
        if (values[pairs[:, 0]] <= values[pairs[:, 1]]).all():
            return tree
        weights = np.ones(len(values)) if weights is None else weights
        fitted = [isotonic(np.ascontiguousarray(column), weights, pairs) for column in values.T]
        return attrs.evolve(tree, value=np.stack(fitted, axis=1) * signs)

    def _pairs(self, tree: Tree) -> Ints:
        Packed([tree], len(self.signs))  # This refuses a damaged tree, on which the search might not end.
        branches = np.flatnonzero(tree.feature >= 0)
        if self.directions[tree.feature[branches[tree.subset[branches] >= 0]]].any():
            raise HedgerowError("a tree asks about a monotone feature as if it were a category")
        parent = np.zeros(len(tree.feature), np.int32)
        parent[tree.left[branches]] = parent[tree.left[branches] + 1] = branches
        nodes = Nodes(tree.feature, tree.threshold, tree.left, tree.missing_left, tree.subset, tree.subsets, parent)
        return np.array(ordered_leaves(nodes, self.directions), np.int64)
