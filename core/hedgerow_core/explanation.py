"""How a predictor splits its margins into parts."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

import attrs
import numpy as np

from hedgerow_core.arrays import Floats, Singles
from hedgerow_core.distribution import FeatureDistribution
from hedgerow_core.tree import Forest


@attrs.frozen(eq=False)
class Explanation:
    """Parts that add up to the (N, K) margins of some rows, before the link.

    Attributes:
        features: (N, F, K), what each feature adds.
        base: (K,), what all rows share.
        further: By name, each (N, K) part that belongs to no single feature.
        typical: By name, some (M, K) typical values of a further part, which then give its importance. A part needs
            them if it depends on how features go together, which rows of independent draws do not show.
    """

    features: Floats
    base: Floats
    further: dict[str, Floats] = attrs.Factory(dict)
    typical: dict[str, Floats] = attrs.Factory(dict)


@runtime_checkable
class ExplainablePredictor(Protocol):
    """A predictor for which `model.explain` and `model.importance` work."""

    def explainer(self, distributions: Sequence[FeatureDistribution]) -> Callable[[Singles], Explanation]:
        """A function that explains (N, F) features, against rows drawn independently from these `distributions`."""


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
