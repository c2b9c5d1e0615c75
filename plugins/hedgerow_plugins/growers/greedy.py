"""Trees that take the best split of each node, a layer per round."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import ge, optional

from hedgerow_core import Answer, Boosting, Contribution, Floats, Forest, Ints, Layout, Rows, Tree
from hedgerow_plugins.growers.categories import GradientSquares
from hedgerow_plugins.growers.greedy_plan import Plan
from hedgerow_plugins.growers.newton import leaf_values, penalty
from hedgerow_plugins.growers.pool import Pool
from hedgerow_plugins.growers.tree_builder import branch, single_leaf
from hedgerow_plugins.kernels.splitting import SplitRules
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import GradientHistograms, Gradients

_NOISE_PENALTY = 9  # noise variances per cell; the luckiest of many cuts gains about this much from noise alone
_DAMPING = 0.5  # of a side's noise, as the least Hessians that it keeps, and as what its penalty allows for
_CATEGORY_PENALTY = 0.75  # gradient variances per category; sorting normal ones gains 2 / pi by chance
_ROOT = np.zeros(1, np.int32)

_Grown = tuple[Tree, Floats, Answer, Gradients]  # a tree without values, its nodes' sums, and what those are in


@attrs.frozen(eq=False)
class OfFeatures:
    """The histograms of only some features. Fewer histograms need less noise."""

    histograms: GradientHistograms
    features: Ints

    def layout(self) -> Layout:
        layout = self.histograms.layout()
        return attrs.evolve(layout, cells=tuple(layout.cells[j] for j in self.features))

    def contribute(self, rows: Rows) -> Contribution:
        whole = self.histograms.contribute(rows)
        return attrs.evolve(whole, cells=None if whole.cells is None else whole.cells.take(self.features, axis=1))


@attrs.frozen
class Greedy:
    """Each layer sums its nodes' gradient histograms, and splits where G^2 / (H + l2) gains most.

    The gain is that of Chen and Guestrin 2016. Under privacy one tree serves all classes, and its leaves are summed on
    their own. Without, each class has a tree.

    Attributes:
        min_child_weight: The least sum of Hessians on each side of a split.
        features_per_layer: How many features, drawn at random, a layer chooses among. By default all without privacy,
            and under privacy as few as still lets each be tried often.
    """

    min_child_weight: float = attrs.field(default=1.0, validator=ge(0))
    features_per_layer: int | None = attrs.field(default=None, validator=optional(ge(1)))
    overfits: ClassVar = True

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        plan, pool, forest = Plan(boosting, self.features_per_layer), Pool(), boosting.start
        grow = self._by_subtraction if plan.exact else self._by_layer
        roots = [single_leaf(plan.width, output) for output in range(0, len(forest.base), plan.width)]
        for index in range(plan.trees):
            layers, grown = plan.layers(index), []
            first, rate = plan.gradients(forest, layers[0]), plan.rate(layers[-1])
            for root in roots:
                tree, sums, answer, gradients = grow(root, plan, pool, layers, *first)
                tree = leaf_values(tree, sums, answer, plan.options.l2, gradients, rate)
                grown.append(plan.constrained(tree, sums, answer))
            forest = Forest(forest.base, (*forest.trees, *(tree for tree, _ in grown)))
            yield from (steered for _, steered in grown)

    def _by_subtraction(
        self, tree: Tree, plan: Plan, pool: Pool, layers: list[Layer], gradients: Gradients, bound: float
    ) -> _Grown:
        """Exact sums of the same rows and gradients give a node's sibling, and the leaves, for nothing."""
        tips = lighter = _ROOT
        answer, rules = self._search(GradientHistograms(gradients, tree, tips, bound, plan.grid), plan, layers[0])
        pool.start(1)
        histograms, features = answer.steps, plan.features[tree.output]
        sums: list[Floats] = []
        for layer in layers[:-1]:
            if layer.current_depth:
                histograms = plan.ask(layer, GradientHistograms(gradients, tree, lighter, bound, plan.grid))[0].steps
            splits, goes_left, sides = pool.split(histograms, features, rules)
            sums = sums or [pool.totals(features)]
            children, lighter, below = pool.branch(splits, sides, len(tree.feature))
            if not len(children):
                break
            tree, tips = branch(tree, tips, splits, goes_left, plan.grid, plan.categorical), children
            sums.append(below)
        return tree, np.concatenate(sums), answer, gradients

    def _by_layer(
        self, tree: Tree, plan: Plan, pool: Pool, layers: list[Layer], gradients: Gradients, bound: float
    ) -> _Grown:
        """Each layer, and then the leaves, may have its own users, gradients, features and noise."""
        tips = _ROOT
        for layer, following in pairwise(layers):
            drawn = plan.draw_features()
            answer, rules = self._search(
                GradientHistograms(gradients, tree, tips, bound, plan.grid), plan, layer, drawn
            )
            if len(tips):
                pool.start(len(tips))
                splits, goes_left, _ = pool.split(answer.steps, plan.features[tree.output].only(drawn), rules)
                splits[:, 0] = np.where(splits[:, 0] < 0, -1, drawn[splits[:, 0]])
                size, tree = len(tree.feature), branch(tree, tips, splits, goes_left, plan.grid, plan.categorical)
                tips = np.arange(size, len(tree.feature), dtype=np.int32)
            gradients, bound = plan.gradients(gradients.forest, following)
        leaves = np.flatnonzero(tree.feature < 0)
        question = GradientHistograms(gradients, tree, leaves.astype(np.int32), bound, plan.grid, by_bin=False)
        (answer,), sums = plan.ask(layers[-1], question), np.zeros((len(tree.feature), 2 * plan.width))
        sums[leaves] = answer.steps[:, 0]
        return tree, sums, answer, gradients

    def _search(
        self, histograms: GradientHistograms, plan: Plan, layer: Layer, drawn: Ints | None = None
    ) -> tuple[Answer, Floats]:
        """The histograms of all features or of those drawn, and the `SplitRules` for them."""
        gradients, features = histograms.gradients, len(plan.cells if drawn is None else drawn)
        question = histograms if drawn is None or features == len(plan.cells) else OfFeatures(histograms, drawn)
        squares = [GradientSquares(gradients, histograms.tree.output)] * plan.sorts_many
        answer, *squared = plan.ask(layer, question, *squares)
        sigma = _DAMPING * answer.sigma * math.sqrt(answer.steps.shape[1] / features / 2)
        least = max(self.min_child_weight / gradients.hessian_unit, sigma, answer.unit) / answer.unit
        min_gain = (plan.options.min_gain or 0.0) * gradients.hessian_unit / gradients.gradient_unit**2 / answer.unit
        l2 = penalty(plan.options.l2, sigma, gradients) / answer.unit
        noise = _NOISE_PENALTY * (answer.sigma / answer.unit) ** 2
        # Under noise a split that shows no gain is still worth more than none, unless the spec says otherwise.
        floor = -math.inf if noise and plan.options.min_gain is None else max(min_gain, 0.1)
        variance = sum(each.steps.item(0) / max(each.steps.item(1), 1) for each in squared) / answer.unit
        return answer, np.array(SplitRules(l2, least, floor, noise, _CATEGORY_PENALTY * variance)[:])
