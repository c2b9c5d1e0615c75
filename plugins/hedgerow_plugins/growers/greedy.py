"""Trees that take the best split of each node, a layer per round."""

import math
from collections.abc import Iterator

import attrs
import numpy as np
from attrs.validators import ge

from hedgerow_core import Answer, Boosting, Floats, Forest, Tree
from hedgerow_plugins.growers.categories import GradientSquares
from hedgerow_plugins.growers.greedy_plan import Plan
from hedgerow_plugins.growers.newton import layer_gradients, newton_steps, penalty
from hedgerow_plugins.growers.pool import Pool
from hedgerow_plugins.growers.tree_builder import branch, leaf_weights, single_leaf
from hedgerow_plugins.kernels.splitting import SplitRules
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import GradientHistograms, Gradients

_NOISE_PENALTY = 6  # noise variances per cell; the luckiest of many cuts gains about this much from noise alone
_CATEGORY_PENALTY = 0.75  # gradient variances per category; sorting normal ones gains 2 / pi by chance


@attrs.frozen
class Greedy:
    """Each layer buys its nodes' gradient histograms, and splits where G^2 / (H + l2) gains most.

    The gain is that of Chen and Guestrin 2016, and each side of a split keeps Hessians of `min_child_weight`. Under
    privacy one tree serves all classes, and its leaves are bought on their own. Without, each class has a tree.
    """

    min_child_weight: float = attrs.field(default=1.0, validator=ge(0))

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        plan, pool = Plan(boosting), Pool()
        forest = boosting.start
        for index in range(plan.trees):
            roots = [single_leaf(plan.width, output) for output in range(0, len(forest.base), plan.width)]
            grown = [self._grow(tree, plan, pool, plan.layers(index), forest) for tree in roots]
            forest = Forest(forest.base, (*forest.trees, *(tree for tree, _ in grown)))
            yield from (plan.categories.steered(tree, weights) for tree, weights in grown)

    def _grow(self, tree: Tree, plan: Plan, pool: Pool, layers: list[Layer], forest: Forest) -> tuple[Tree, Floats]:
        """A tree, and the weight of each of its leaves."""
        tips, sums, features = np.zeros(1, np.int32), np.zeros((1, 2 * plan.width)), plan.features(tree.output)
        for layer in layers[:-1]:
            if not (plan.exact and layer.current_depth):
                gradients, bound = layer_gradients(plan.boosting, forest, layer)
                squares = [GradientSquares(gradients, tree.output)] * plan.sorts_many
                answer, *squared = plan.ask(
                    layer, GradientHistograms(gradients, tree, tips, bound, plan.grid), *squares
                )
                if not len(tips):
                    continue
                pool.fill(answer.steps)
                rules = self._rules(answer, squared, gradients, plan)
            elif len(tips):
                lighter = tips[::2] + (sums[tips[0] + 1 :: 2, -1] < sums[tips[0] :: 2, -1])
                (histograms,) = plan.ask(layer, GradientHistograms(gradients, tree, lighter, bound, plan.grid))
                pool.branch(histograms.steps, lighter - tips[0])
            else:
                break
            splits, goes_left, sides = pool.split(features, rules)
            sums[tips[0] :] = sides[:, 0] + sides[:, 1]
            sums = np.concatenate([sums, sides.compress(splits[:, 0] >= 0, axis=0).reshape(-1, sums.shape[1])])
            size, tree = len(tree.feature), branch(tree, tips, splits, goes_left, plan.grid, plan.categorical)
            tips = np.arange(size, len(sums), dtype=np.int32)

        leaves = np.flatnonzero(tree.feature < 0).astype(np.int32)
        if not plan.exact:
            gradients, bound = layer_gradients(plan.boosting, forest, layers[-1])
            (answer,) = plan.ask(
                layers[-1], GradientHistograms(gradients, tree, leaves, bound, plan.grid, by_bin=False)
            )
            sums[leaves] = answer.steps[:, 0]
        steps = newton_steps(sums[leaves] * answer.unit, plan.options.l2, answer.sigma, gradients)
        tree.value[leaves] = steps * plan.rate(layers[-1])
        weights = leaf_weights(sums, answer)
        return plan.monotone.enforce(tree, weights), weights

    def _rules(self, answer: Answer, squared: list[Answer], gradients: Gradients, plan: Plan) -> SplitRules:
        sigma = answer.sigma * math.sqrt(answer.steps.shape[1] / len(plan.cells) / 2)
        least = max(self.min_child_weight / gradients.hessian_unit, sigma, answer.unit) / answer.unit
        min_gain = (plan.options.min_gain or 0.0) * gradients.hessian_unit / gradients.gradient_unit**2 / answer.unit
        l2 = penalty(plan.options.l2, sigma, gradients) / answer.unit
        noise = _NOISE_PENALTY * (answer.sigma / answer.unit) ** 2
        # Under noise a split that shows no gain is still worth more than none, unless the spec says otherwise.
        floor = -math.inf if noise and plan.options.min_gain is None else max(min_gain, 0.1)
        variance = sum(each.steps.item(0) / max(each.steps.item(1), 1) for each in squared) / answer.unit
        return SplitRules(l2, least, floor, noise, _CATEGORY_PENALTY * variance)
