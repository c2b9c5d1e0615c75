"""What a block of rows keeps between releases, so that each release pays only for what is new."""

import attrs
import numpy as np

from hedgerow_core import Array, Floats, Forest, Indices, Rows, Tree
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.packed import Packed


def margins(rows: Rows, forest: Forest) -> Floats:
    """The rows' (N, K) margins. Valid until the next call, and not to be changed."""
    done, current = rows.cache.get(margins, (None, None))
    if done is None or not np.array_equal(done.base, forest.base) or forest.trees[: len(done.trees)] != done.trees:
        done, current = Forest(forest.base), np.empty((len(rows), len(forest.base)), order="F")
        current[:] = forest.base
    if fresh := forest.trees[len(done.trees) :]:
        Packed(fresh, len(forest.base)).add(rows.features, current)
    rows.cache[margins] = forest, current
    return current


def bins(rows: Rows, grid: Grid) -> Array:
    """The rows' (N, F) bins."""
    key, kept = rows.cache.get(bins, (None, None))
    if key != grid.key:
        kept = np.ascontiguousarray(grid.bins(rows.features).T)
        kept.flags.writeable = False
        rows.cache[bins] = grid.key, kept
    return kept


def leaves(rows: Rows, tree: Tree) -> Indices:
    """The node of the tree at which each row ends."""
    numbered = attrs.evolve(tree, value=np.arange(len(tree.feature), dtype=np.float64)[:, None], output=0)
    found = np.zeros((len(rows), 1), order="F")
    Packed([numbered], 1).add(rows.features, found)
    return found[:, 0].astype(np.int32)
