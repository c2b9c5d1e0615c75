"""What a block of rows keeps between releases, so that each release pays only for what is new."""

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, Array, Floats, Forest, HedgerowError, Indices, Rows, Tree
from hedgerow_plugins.kernels.binning import transpose
from hedgerow_plugins.kernels.sweeping import add_by_number, sweep, sweep_to_labels
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.packed import Packed
from hedgerow_plugins.trees.sweep import moves_of


@attrs.frozen(eq=False)
class _Descent:
    """How far the rows have come down the tree that is growing."""

    grid: Grid
    moves: bytes
    numbers: Array


def margins(rows: Rows, forest: Forest) -> Floats:
    """The rows' (N, K) margins, with their `offsets`. Valid until the next call, and not to be changed."""
    current: Floats
    done, current = rows.cache.get(margins, (None, None))
    if done is None or done.base.tobytes() != forest.base.tobytes() or forest.trees[: len(done.trees)] != done.trees:
        done, current = Forest(forest.base), np.empty((len(rows), len(forest.base)), order="F")
        current[:] = forest.base + offsets(rows)
    rows.cache.pop(margins, None)
    fresh = list(forest.trees[len(done.trees) :])
    # The trees that grew here last are all but walked already.
    while fresh and len(fresh) <= len(forest.base) and (descent := rows.cache.get((_Descent, fresh[0].output))):
        held, moves, numbers, nodes = _onward(rows, fresh[0], descent.grid)
        if not len(nodes):
            break
        sweep(held, moves, numbers)
        tree = fresh.pop(0)
        for output, values in enumerate(tree.value[nodes].T.copy(), tree.output):
            add_by_number(numbers, values, current[:, output])
    if fresh:
        packed = Packed(fresh, len(forest.base))
        for part, features in rows.feature_parts():
            packed.add(features, current[part])
    rows.cache[margins] = forest, current
    return current


def offsets(rows: Rows) -> Floats:
    """What exposure adds to the rows' margins: (N, 1), or a lone zero."""
    return np.log(np.maximum(rows.context[EXPOSURE], 1e-30))[:, None] if EXPOSURE in rows.context else np.zeros(1)


def bins(rows: Rows, grid: Grid) -> Array:
    """The rows' (N, F) bins."""
    kept: Array
    key, kept = rows.cache.get(bins, (None, None))
    if key != grid.key:
        del kept
        rows.cache.pop(bins, None)
        kept = rows.map_features(grid.bins_by_row)
        kept.flags.writeable = False
        rows.cache[bins] = grid.key, kept
    return kept


def leaves(rows: Rows, tree: Tree, grid: Grid | None, labels: Indices) -> Indices:
    """The label of the node at which each row ends. It is faster given the grid of the tree's questions."""
    if len(tree.feature) == 1:
        return np.full(len(rows), labels[0], np.int32)
    if grid is not None:
        held, moves, numbers, nodes = _onward(rows, tree, grid)
        if len(nodes):
            return sweep_to_labels(held, moves, numbers, labels[nodes])
    labelled = Packed([attrs.evolve(tree, value=labels[:, None].astype(np.float64), output=0)], 1)
    return rows.map_features(
        lambda features: labelled.add(features, np.zeros((len(features), 1)))[:, 0].astype(np.int32)
    )


def columns(rows: Rows, grid: Grid) -> Array:
    """The rows' (F, N) bins."""
    kept: Array
    key, kept = rows.cache.get(columns, (None, None))
    if key != grid.key:
        rows.cache[columns] = grid.key, (kept := transpose(bins(rows, grid)))
    return kept


def _onward(rows: Rows, tree: Tree, grid: Grid) -> tuple[Array, Indices, Array, Indices]:
    """The bins, the moves that the caller must now sweep, the rows' numbers, and the node of each number."""
    try:
        moves, nodes = moves_of(tree, grid)
    except IndexError:
        raise HedgerowError("a tree is damaged: it points to a node, subset or feature that there is not") from None
    plan, last = moves.tobytes(), rows.cache.get((_Descent, tree.output))
    if last is None or last.grid.key != grid.key or not plan.startswith(last.moves):
        last = _Descent(grid, b"", np.zeros(len(rows), np.uint8))
    rows.cache[_Descent, tree.output] = _Descent(grid, plan, last.numbers)
    return columns(rows, grid), moves[len(last.moves) // (5 * moves.itemsize) :], last.numbers, nodes
