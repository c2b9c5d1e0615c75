"""Trees as flat arrays: how they travel, predict and are stored."""

import attrs
import numpy as np

from hedgerow_core.arrays import Bools, Floats, Indices, Singles


@attrs.frozen(eq=False)
class Tree:
    """One entry per node, the root first and each child after its parent. Nothing may change it in place.

    A row goes left if its float32 value is at most the threshold or, at a node with a subset, if its category is in it.
    """

    feature: Indices  # -1 at a leaf
    threshold: Singles
    left: Indices  # the right child is the next node
    missing_left: Bools
    value: Floats  # (nodes, width): a leaf adds this to the margins from column `output` on
    subset: Indices = attrs.field()  # a row of `subsets`, or -1
    subsets: Bools = attrs.field(factory=lambda: np.zeros((0, 0), np.bool_))
    output: int = 0

    @subset.default
    def _thresholds_only(self) -> Indices:
        return np.full(len(self.feature), -1, np.int32)


@attrs.frozen(eq=False)
class Forest:
    """Margins: `base` plus one leaf of each tree."""

    base: Floats
    trees: tuple[Tree, ...] = ()
