"""Trees that take the best split of each node, a layer per round."""

import math
from collections.abc import Iterator

import attrs
import numpy as np
from attrs.validators import ge

from hedgerow_core import Answer, Bools, Boosting, Floats, Forest, Indices, Ints, Tree
from hedgerow_plugins.growers.greedy_plan import Plan
from hedgerow_plugins.growers.newton import layer_gradients, newton_steps, penalty
from hedgerow_plugins.growers.sapling import branch, seedling
from hedgerow_plugins.kernels.splitting import best_splits, subtract
from hedgerow_plugins.kernels.threads import each, slices
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import GradientHistograms, Gradients

_NOISE_PENALTY = 6  # noise variances per cell; the luckiest of many cuts gains about this much from noise alone
_CELLS_PER_THREAD = 60_000


@attrs.frozen
class Greedy:
    """Each layer buys its nodes' gradient histograms, and splits where G^2 / (H + l2) gains most.

    The gain is that of Chen and Guestrin 2016, and each side of a split keeps Hessians of `min_child_weight`. Under
    privacy one tree serves all classes, and its leaves are bought on their own. Without, each class has a tree.
    """

    min_child_weight: float = attrs.field(default=1.0, validator=ge(0))

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        plan, pool = Plan(boosting), _Pool()
        forest = boosting.start
        for index in range(plan.trees):
            seedlings = [seedling(plan.width, output) for output in range(0, len(forest.base), plan.width)]
            grown = [self._grow(tree, plan, pool, plan.layers(index), forest) for tree in seedlings]
            forest = Forest(forest.base, (*forest.trees, *grown))
            yield from grown

    def _grow(self, tree: Tree, plan: Plan, pool: "_Pool", layers: list[Layer], forest: Forest) -> Tree:
        tips, sums = np.zeros(1, np.int32), np.zeros((1, 2 * plan.width))
        for layer in layers[:-1]:
            if plan.exact and not len(tips):
                break
            gradients, bound = layer_gradients(plan.boosting, forest, layer)
            by_subtraction = plan.exact and layer.current_depth > 0
            asked = tips[::2] + (sums[tips[1::2], -1] < sums[tips[::2], -1]) if by_subtraction else tips
            answer = plan.ask(GradientHistograms(gradients, tree, asked, bound, plan.grid), layer)
            if not len(tips):
                continue
            histograms, slots = (
                pool.siblings(answer.steps, asked - tips[0]) if by_subtraction else pool.fill(answer.steps)
            )
            splits, goes_left, sides = self._split(histograms, slots, answer, gradients, plan)
            found = splits[:, 0] >= 0
            pool.parents = slots[found]
            sums[tips] = sides[:, 0] + sides[:, 1]
            sums = np.concatenate([sums, sides[found].reshape(-1, sums.shape[1])])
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

    def _split(
        self, histograms: Ints, slots: Ints, answer: Answer, gradients: Gradients, plan: Plan
    ) -> tuple[Ints, Bools, Floats]:
        """The kernel works in the answer's steps."""
        sigma = answer.sigma * math.sqrt(histograms.shape[1] / len(plan.cells) / 2)
        least = max(self.min_child_weight / gradients.hessian_unit, sigma, answer.unit) / answer.unit
        min_gain = (plan.options.min_gain or 0.0) * gradients.hessian_unit / gradients.gradient_unit**2 / answer.unit
        l2 = penalty(plan.options.l2, sigma, gradients) / answer.unit
        noise = _NOISE_PENALTY * (answer.sigma / answer.unit) ** 2
        # Under noise a split that shows no gain is still worth more than none, unless the spec says otherwise.
        floor = -math.inf if noise and plan.options.min_gain is None else max(min_gain, 0.1)

        def best(part: slice) -> tuple[Ints, Bools, Floats]:
            return best_splits(histograms, slots[part], plan.cells, plan.categorical, l2, least, floor, noise)

        parts = each(best, _shares(len(slots), histograms))
        splits, goes_left, sides = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        return splits, goes_left, sides


class _Pool:
    """The histograms of a tree's tips. Exact sums give a node's histogram as its parent's less its sibling's."""

    def __init__(self) -> None:
        self.parents: Ints = np.zeros(0, np.int64)
        self._store: Ints = np.zeros((0, 0, 0), np.int64)
        self._root, self._used = self._store, 0

    def fill(self, histograms: Ints) -> tuple[Ints, Ints]:
        self._root, self._used = histograms, 0
        return histograms, np.arange(len(histograms))

    def siblings(self, asked: Ints, places: Indices) -> tuple[Ints, Ints]:
        """All histograms, and the slot of each tip, given those of one child of each parent."""
        kept = self._store[: self._used] if self._used else self._root
        first, self._used = len(kept), len(kept) + len(asked)
        if len(self._store) < self._used:
            self._store = np.empty((2 * self._used, *asked.shape[1:]), np.int64)
        if kept.base is not self._store:
            self._store[:first] = kept
        store, children = self._store.reshape(len(self._store), -1), asked.reshape(len(asked), -1)
        each(
            lambda part: subtract(store, self.parents[part], children[part], first + part.start),
            _shares(len(asked), asked),
        )
        slots = np.repeat(self.parents, 2)
        slots[places] = np.arange(first, self._used)
        return self._store, slots


def _shares(nodes: int, histograms: Ints) -> list[slice]:
    return slices(nodes, _CELLS_PER_THREAD // histograms.shape[1])
