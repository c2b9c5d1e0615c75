"""Trees that take the best split of each node, a layer per round."""

import math
from collections.abc import Iterator

import attrs
import numpy as np
from attrs.validators import ge

from hedgerow_core import Answer, Boosting, Forest, Tree
from hedgerow_plugins.growers.greedy_plan import Plan
from hedgerow_plugins.growers.newton import layer_gradients, newton_steps, penalty
from hedgerow_plugins.growers.pool import Pool
from hedgerow_plugins.growers.tree_builder import branch, single_leaf
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import GradientHistograms, Gradients

_NOISE_PENALTY = 6  # noise variances per cell; the luckiest of many cuts gains about this much from noise alone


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
            forest = Forest(forest.base, (*forest.trees, *grown))
            yield from grown

    def _grow(self, tree: Tree, plan: Plan, pool: Pool, layers: list[Layer], forest: Forest) -> Tree:
        tips, sums = np.zeros(1, np.int32), np.zeros((1, 2 * plan.width))
        for layer in layers[:-1]:
            if not (plan.exact and layer.current_depth):
                gradients, bound = layer_gradients(plan.boosting, forest, layer)
                answer = plan.ask(GradientHistograms(gradients, tree, tips, bound, plan.grid), layer)
                if not len(tips):
                    continue
                pool.fill(answer.steps)
                terms = self._terms(answer, gradients, plan)
            elif len(tips):
                lighter = tips[::2] + (sums[tips[0] + 1 :: 2, -1] < sums[tips[0] :: 2, -1])
                histograms = plan.ask(GradientHistograms(gradients, tree, lighter, bound, plan.grid), layer).steps
                pool.branch(histograms, lighter - tips[0])
            else:
                break
            splits, goes_left, sides = pool.split(plan.cells, plan.categorical, *terms)
            sums[tips[0] :] = sides[:, 0] + sides[:, 1]
            sums = np.concatenate([sums, sides.compress(splits[:, 0] >= 0, axis=0).reshape(-1, sums.shape[1])])
            size, tree = len(tree.feature), branch(tree, tips, splits, goes_left, plan.grid, plan.categorical)
            tips = np.arange(size, len(sums), dtype=np.int32)

        leaves = np.flatnonzero(tree.feature < 0).astype(np.int32)
        if not plan.exact:
            gradients, bound = layer_gradients(plan.boosting, forest, layers[-1])
            answer = plan.ask(GradientHistograms(gradients, tree, leaves, bound, plan.grid, by_bin=False), layers[-1])
            sums[leaves] = answer.steps[:, 0]
        steps = newton_steps(sums[leaves] * answer.unit, plan.options.l2, answer.sigma, gradients)
        tree.value[leaves] = steps * plan.rate(layers[-1])
        return tree

    def _terms(self, answer: Answer, gradients: Gradients, plan: Plan) -> tuple[float, float, float, float]:
        """The L2, least Hessians, least gain and noise of a split, in the answer's steps."""
        sigma = answer.sigma * math.sqrt(answer.steps.shape[1] / len(plan.cells) / 2)
        least = max(self.min_child_weight / gradients.hessian_unit, sigma, answer.unit) / answer.unit
        min_gain = (plan.options.min_gain or 0.0) * gradients.hessian_unit / gradients.gradient_unit**2 / answer.unit
        l2 = penalty(plan.options.l2, sigma, gradients) / answer.unit
        noise = _NOISE_PENALTY * (answer.sigma / answer.unit) ** 2
        # Under noise a split that shows no gain is still worth more than none, unless the spec says otherwise.
        floor = -math.inf if noise and plan.options.min_gain is None else max(min_gain, 0.1)
        return l2, least, floor, noise
