"""Shapley values of a forest."""

from collections.abc import Sequence

import numpy as np

from hedgerow_core import Explanation, FeatureDistribution, Floats, Forest, HedgerowError, Singles
from hedgerow_plugins.kernels.shapley import add_shapley_values, trace_paths
from hedgerow_plugins.kernels.threads import each, slices
from hedgerow_plugins.trees.packed import Packed

_BLOCK = 256  # This many rows go through a tree together.
_CELLS = 2**22  # Nodes times rows stay below this, for the sake of very large trees.


class TreeExplainer:
    """Exact Shapley values of a `forest`. A feature that is left out is drawn from its entry in `distributions`."""

    def __init__(self, forest: Forest, distributions: Sequence[FeatureDistribution]) -> None:
        self._packed = packed = Packed(forest.trees, len(forest.base))
        if packed.features > len(distributions):
            raise HedgerowError(f"the trees read {packed.features} features, but {len(distributions)} are described")
        shares = np.concatenate([[], *left_shares(forest, distributions)])
        sizes = np.array([len(tree.feature) for tree in forest.trees], np.int64)
        self._ends, self._largest = sizes.cumsum(), int(sizes.max(initial=1))
        earlier, chance, reach, widest = trace_paths(packed.roots, self._ends, packed.feature, packed.left, shares)

        self._base = forest.base.astype(np.float64)
        for tree, first in zip(forest.trees, packed.roots[:, 0], strict=True):
            leaves = np.flatnonzero(tree.feature < 0)
            self._base[tree.output : tree.output + tree.value.shape[1]] += reach[first + leaves] @ tree.value[leaves]

        # A path of d features gives a polynomial of degree d - 1, and q points integrate up to degree 2 q - 1.
        orders = (widest + 1) // 2
        rules = np.zeros((orders.max(initial=0) + 1, orders.max(initial=0), 2))
        for order in np.unique(orders[orders > 0]):
            points, weights = np.polynomial.legendre.leggauss(order)
            rules[order, :order] = np.column_stack([points + 1, weights]) / 2
        self._paths = earlier, chance, orders, rules

    def __call__(self, features: Singles) -> Explanation:
        packed, step = self._packed, max(min(_BLOCK, _CELLS // self._largest), 1)
        if features.shape[1] < packed.features:
            raise HedgerowError(f"the trees read {packed.features} features, but there are only {features.shape[1]}")
        values = np.zeros((*features.shape, len(self._base)))
        nodes = packed.feature, packed.threshold, packed.left, packed.missing_left, packed.subset
        trees = packed.roots, self._ends, *nodes, packed.members, packed.values

        def fill(part: slice) -> None:
            for start in range(part.start, part.stop, step):
                rows = slice(start, min(start + step, part.stop))
                columns = np.ascontiguousarray(features[rows].T, np.float32)
                shape, block = (self._largest, columns.shape[1]), np.zeros(values[rows].shape[::-1])
                room = np.ones(shape, np.bool_), np.ones(shape), np.ones(shape)
                add_shapley_values(columns, *trees, *self._paths, *room, block)
                values[rows] = block.T

        each(fill, slices(len(features), step))
        return Explanation(values, self._base)


def left_shares(forest: Forest, distributions: Sequence[FeatureDistribution]) -> list[Floats]:
    """For each node of each tree, the chance that a random row which reaches it goes left.

    Each feature is drawn on its own from its entry in `distributions`. A node that no row reaches sends half left.
    """
    points = _cell_ends(forest, len(distributions))
    masses = [
        np.append(np.diff(each.below(ends[:-1]), prepend=0), each.shares[-1])
        for each, ends in zip(distributions, points, strict=True)
    ]
    result = []
    for tree in forest.trees:
        shares = np.full(len(tree.feature), 0.5)
        # At each node, what is left of the distribution of each feature that its path has asked about.
        narrowed: dict[int, dict[int, Floats]] = {}
        for node in np.flatnonzero(tree.feature >= 0).tolist():
            feature, child, path = int(tree.feature[node]), int(tree.left[node]), narrowed.pop(node, {})
            if (subset := tree.subset[node]) < 0:
                goes_left = points[feature] <= tree.threshold[node]
            else:
                goes_left = np.zeros(len(points[feature]), np.bool_)
                goes_left[np.searchsorted(points[feature], np.flatnonzero(tree.subsets[subset]))] = True
            goes_left[-1] = tree.missing_left[node]
            mass = path.get(feature, masses[feature])
            left, total = mass * goes_left, mass.sum()
            shares[node] = left.sum() / total if total > 0 else 0.5
            narrowed[child], narrowed[child + 1] = path | {feature: left}, path | {feature: mass - left}
        result.append(shares)
    return result


def _cell_ends(forest: Forest, features: int) -> list[Floats]:
    """For each feature, the upper end of each range of values that no tree tells apart, and then NaN for missing."""
    thresholds: list[set[float]] = [{np.inf} for _ in range(features)]
    categories = [0] * features
    for tree in forest.trees:
        nodes = zip(tree.feature.tolist(), tree.threshold.tolist(), tree.subset.tolist(), strict=True)
        for feature, threshold, subset in nodes:
            if feature >= 0 and subset < 0:
                thresholds[feature].add(threshold)
            elif feature >= 0:
                categories[feature] = max(categories[feature], tree.subsets.shape[1])
    return [
        np.array([*sorted(cuts.union(range(-1, count) if count else ())), np.nan])
        for cuts, count in zip(thresholds, categories, strict=True)
    ]
