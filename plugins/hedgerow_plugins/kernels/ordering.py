"""Which of a tree's leaves a monotone feature orders, and the nearest values that keep that order."""

from typing import NamedTuple

import numpy as np

from hedgerow_core import Bools, Floats, Indices, Ints, Singles
from hedgerow_plugins.kernels.arrays import zeros
from hedgerow_plugins.kernels.jit import checked_kernel

_SWEEPS = 300


class Nodes(NamedTuple):
    """A tree's arrays, and each node's parent."""

    feature: Indices
    threshold: Singles
    left: Indices
    missing_left: Bools
    subset: Indices
    subsets: Bools
    parent: Indices


@checked_kernel
def ordered_leaves(nodes: Nodes, directions: Ints) -> list[tuple[int, int]]:
    """Each (lower, higher) pair of leaves between which a row can move by the least change of a monotone feature."""
    pairs = [(0, 0) for _ in range(0)]
    for leaf in range(len(nodes.feature)):
        child = leaf if nodes.feature[leaf] < 0 and _reachable(nodes, leaf) else 0
        while child > 0:
            above = nodes.parent[child]
            asked, end = nodes.feature[above], nodes.threshold[above]
            ends_here = child == nodes.left[above] and end < np.inf and _admits(nodes, leaf, asked, end)
            waiting = [0 for _ in range(0)]
            if directions[asked] != 0 and ends_here:
                waiting.append(above)
            beyond = np.nextafter(end, np.float32(np.inf))
            while waiting:
                node = waiting.pop()
                if nodes.feature[node] < 0:
                    pairs.append((leaf, node) if directions[asked] > 0 else (node, leaf))
                elif nodes.feature[node] == asked:
                    waiting.append(nodes.left[node] + (0 if _goes_left(nodes, node, beyond) else 1))
                else:
                    for side in range(nodes.left[node], nodes.left[node] + 2):
                        if _overlap(nodes, leaf, side, nodes.feature[node]):
                            waiting.append(side)
            child = above
    return pairs


@checked_kernel
def isotonic(values: Floats, weights: Floats, pairs: Ints) -> Floats:
    """Weighted least squares under the order of the (lower, higher) pairs, by Hildreth's method."""
    fitted, pushes = values.copy(), zeros(len(pairs))
    for _ in range(_SWEEPS):
        for at in range(len(pairs)):
            low, high = pairs[at, 0], pairs[at, 1]
            push = max((fitted[low] - fitted[high]) / (1 / weights[low] + 1 / weights[high]), -pushes[at])
            pushes[at] += push
            fitted[low] -= push / weights[low]
            fitted[high] += push / weights[high]
    # That only comes close. Raising the higher leaves keeps the order exactly, and so does lowering the lower ones.
    raised, lowered, changed = fitted.copy(), fitted, True
    while changed:
        changed = False
        for at in range(len(pairs)):
            low, high = pairs[at, 0], pairs[at, 1]
            changed |= raised[low] > raised[high] or lowered[low] > lowered[high]
            raised[high], lowered[low] = max(raised[high], raised[low]), min(lowered[low], lowered[high])
    for at in range(len(fitted)):
        fitted[at] = (raised[at] + lowered[at]) / 2
    return fitted


@checked_kernel
def _reachable(nodes: Nodes, leaf: int) -> bool:
    node = leaf
    while node > 0:
        node = nodes.parent[node]
        if not _overlap(nodes, leaf, leaf, nodes.feature[node]):
            return False
    return True


@checked_kernel
def _overlap(nodes: Nodes, one: int, other: int, feature: int) -> bool:
    """Whether some value of the feature leads to both nodes. If any does, one of those that are tried does."""
    tried, codes = [np.float32(np.nan), np.float32(np.inf)], 0
    for end in (np.int64(one), np.int64(other)):
        node = end
        while node > 0:
            node = nodes.parent[node]
            if nodes.feature[node] == feature:
                tried.append(nodes.threshold[node])
                codes = nodes.subsets.shape[1] if nodes.subset[node] >= 0 else codes
    for at in range(len(tried) + codes):
        value = tried[at] if at < len(tried) else np.float32(at - len(tried))
        if _admits(nodes, one, feature, value) and _admits(nodes, other, feature, value):
            return True
    return False


@checked_kernel
def _admits(nodes: Nodes, node: int, feature: int, value: np.float32) -> bool:
    """Whether the value answers every question about this feature on the way to the node."""
    while node > 0:
        above = nodes.parent[node]
        if nodes.feature[above] == feature and _goes_left(nodes, above, value) != (node == nodes.left[above]):
            return False
        node = above
    return True


@checked_kernel
def _goes_left(nodes: Nodes, node: int, value: np.float32) -> bool:
    if np.isnan(value):
        return bool(nodes.missing_left[node])
    if nodes.subset[node] < 0:
        return bool(value <= nodes.threshold[node])
    return bool(0 <= value < nodes.subsets.shape[1] and nodes.subsets[nodes.subset[node], int(value)])
