"""Trees that take the best split of each node, a layer per round."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from hedgerow_core import Answer, Bools, Boosting, Floats, Forest, Ints, Tree
from hedgerow_plugins.growers.cohorts import allot
from hedgerow_plugins.growers.sapling import branch, seedling
from hedgerow_plugins.kernels.splitting import best_splits
from hedgerow_plugins.questions.grid import lay_grid
from hedgerow_plugins.questions.quantile import Quantile
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import GradientHistograms, Gradients

_QUESTIONS_SHARE = 0.05
_HESSIAN_WEIGHT = 0.6  # the length of a row's Hessians beside its clipped gradients; they need less precision


@attrs.frozen
class Greedy:
    """Each layer buys its nodes' gradient histograms, and splits where G^2 / (H + l2) gains most.

    The gain is that of Chen and Guestrin 2016. Under privacy one tree serves all classes, and its leaves are bought
    on their own. Without privacy, each class has a tree.
    """

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        growth = _Growth(boosting)
        forest, outputs = boosting.start, len(boosting.start.base)
        width = outputs if boosting.population.private else 1
        for index in range(growth.trees):
            grown = [growth.tree(index, forest, seedling(width, output)) for output in range(0, outputs, width)]
            forest = Forest(forest.base, (*forest.trees, *grown))
            yield from grown


class _Growth:
    """One fit's settings, grid and payments."""

    def __init__(self, boosting: Boosting) -> None:
        self.boosting, self.options, self.population = boosting, boosting.options, boosting.population
        population, private = self.population, self.population.private
        self.categorical = np.array([column.kind == "category" for column in boosting.schema.features])
        # Exact sums of everyone give a node's sibling, and the leaves, by subtraction.
        self.exact = not private and self.options.cohort is None and self.options.second_order is None

        kept = population.remaining - boosting.share
        kept_rounds = (population.rounds_left or 0) - (boosting.rounds or 0)
        questions, share = self.options.questions or Quantile(), boosting.share * _QUESTIONS_SHARE
        self.grid = lay_grid(questions, 24 if private else 254, population, share, boosting.rng)
        self.cells = np.array(self.grid.cells)
        share = population.remaining - kept

        signal = boosting.census.users / population.noise_multiplier(share) if private else math.inf
        self.depth = self.options.depth or (3 if signal < 20_000 else 4 if private else 6)
        self.layers = self.depth + (not self.exact)
        self.trees = self.options.trees or int(np.clip(0.4 * math.sqrt(signal), 5, 100))
        trees_per_round = 1 if private else len(boosting.start.base)
        if population.rounds_left is not None and not self.options.trees:
            affordable = (population.rounds_left - kept_rounds) // (self.layers * trees_per_round)
            self.trees = max(1, min(self.trees, affordable))
        steps = [
            (self._name(layer), 1.0, layer.positive("cohort", cohort, 1) if (cohort := self.options.cohort) else None)
            for index in range(self.trees)
            for _ in range(trees_per_round)
            for layer in self._layers(index)
        ]
        self.payments = iter(allot(population, boosting.census.users, share, steps))

    def tree(self, index: int, forest: Forest, tree: Tree) -> Tree:
        open_nodes = np.zeros(1, np.int32)
        sums = np.zeros((2 ** (self.depth + 1), 2 * tree.value.shape[1]))
        parents = None
        for layer in self._layers(index)[: self.depth]:
            gradients, bound = self._gradients(forest, layer)
            asked = open_nodes
            if parents is not None:
                lighter = sums[open_nodes[1::2], -1] < sums[open_nodes[::2], -1]
                asked = open_nodes[::2] + lighter
            answer = self._ask(GradientHistograms(gradients, tree, asked, bound, self.grid), layer)
            if not len(open_nodes):
                continue
            histograms = answer.steps
            if parents is not None:
                histograms = np.empty((len(open_nodes), *parents.shape[1:]), np.int64)
                histograms[asked - open_nodes[0]] = answer.steps
                histograms[(asked - open_nodes[0]) ^ 1] = parents - answer.steps
            splits, goes_left, sides = self._split(histograms, answer, gradients)
            found = splits[:, 0] >= 0
            sums[open_nodes] = sides.sum(axis=1)
            size = len(tree.feature)
            tree = branch(tree, open_nodes[found], splits[found], goes_left[found], self.grid, self.categorical)
            open_nodes = np.arange(size, len(tree.feature), dtype=np.int32)
            sums[open_nodes] = sides[found].reshape(-1, sums.shape[1])
            parents = histograms[found] if self.exact else None

        layer = Layer(index, self.depth, self.depth)
        leaves = np.flatnonzero(tree.feature < 0).astype(np.int32)
        if not self.exact:
            gradients, bound = self._gradients(forest, layer)
            answer = self._ask(GradientHistograms(gradients, tree, leaves, bound), layer)
            sums[leaves] = answer.steps[:, 0]
        value = np.zeros_like(tree.value)
        rate = layer.positive("learning_rate", self.options.learning_rate, 0.5 if self.population.private else 0.3)
        value[leaves] = rate * self._newton_steps(sums[leaves] * answer.unit, answer.sigma, gradients)
        return attrs.evolve(tree, value=value)

    def _layers(self, index: int) -> list[Layer]:
        return [Layer(index, depth, self.depth) for depth in range(self.layers)]

    def _name(self, layer: Layer) -> str:
        return "leaves" if layer.current_depth == self.depth else f"layer {layer.current_depth}"

    def _ask(self, statistic: GradientHistograms, layer: Layer) -> Answer:
        return self.population.ask(statistic, next(self.payments), self._name(layer))

    def _gradients(self, forest: Forest, layer: Layer) -> tuple[Gradients, float]:
        """What the layer sums, and the bound on one user's part."""
        loss, census = self.boosting.loss, self.boosting.census
        second_order = bool(layer.value(self.options.second_order, True))
        gradient_unit, hessian_unit = loss.scales(census)
        if not second_order:
            hessian_unit = math.sqrt(len(forest.base))
        if not self.population.private:
            return Gradients(forest, loss, gradient_unit, hessian_unit, second_order), 1.0
        gradient_unit *= layer.positive("clip", self.options.clip, 1.0)
        gradients = Gradients(forest, loss, gradient_unit, hessian_unit / _HESSIAN_WEIGHT, second_order, census.row_cap)
        return gradients, census.row_cap * math.hypot(1, _HESSIAN_WEIGHT)

    def _l2(self, sigma: float, gradients: Gradients) -> float:
        """In the Hessians' unit. Noise adds to it, so that a noisy Hessian near zero cannot blow up a step."""
        l2 = 1.0 if self.options.l2 is None else self.options.l2
        return max(l2 / gradients.hessian_unit + 3 * sigma, 1e-9)

    def _split(self, histograms: Ints, answer: Answer, gradients: Gradients) -> tuple[Ints, Bools, Floats]:
        sigma = answer.sigma * math.sqrt(self.cells.mean() / 2)
        gain_unit = answer.unit * gradients.gradient_unit**2 / gradients.hessian_unit
        least = max(1e-3 / gradients.hessian_unit, sigma, answer.unit)
        l2, min_gain = self._l2(sigma, gradients), (self.options.min_gain or 0.0) / gain_unit
        return best_splits(
            histograms, self.cells, self.categorical, l2 / answer.unit, least / answer.unit, min_gain + 1e-3
        )

    def _newton_steps(self, sums: Floats, sigma: float, gradients: Gradients) -> Floats:
        slopes, curvatures = np.split(sums, 2, axis=1)
        steps: Floats = -slopes / (np.maximum(curvatures, 0) + self._l2(sigma, gradients))
        return steps * (gradients.gradient_unit / gradients.hessian_unit)
