"""The greedy grower's settings, and what pays for each layer."""

import math
from itertools import repeat

import numpy as np

from hedgerow_core import Answer, Boosting, Floats, Forest, Ints, Purpose, Statistic, Tree
from hedgerow_plugins.growers.categories import Categories
from hedgerow_plugins.growers.cohorts import allot
from hedgerow_plugins.growers.newton import layer_gradients, longest_step
from hedgerow_plugins.growers.pool import SplitFeatures
from hedgerow_plugins.growers.setup import GrowerSetup
from hedgerow_plugins.growers.tree_builder import leaf_weights
from hedgerow_plugins.kernels.splitting import FREE_CATEGORIES
from hedgerow_plugins.questions.distributions import CUTS
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import Gradients
from hedgerow_plugins.trees.monotone import Monotone

_LEAF_WEIGHT = 2.5  # the leaves' share of the budget, beside a layer's 1
_TRIES = 30  # how many layers should draw each feature, up to a signal of `_STRONG`
_FEWEST_FEATURES = 4
_STRONG = 20_000


class Plan:
    """What the spec leaves open follows from the signal: the noisy user count over the whole budget's noise."""

    def __init__(self, boosting: Boosting, features_per_layer: int | None) -> None:
        population, options = boosting.population, boosting.options
        self.boosting, self.options, self.private = boosting, options, population.private
        self.width = len(boosting.start.base) if self.private else 1
        self.exact = not self.private and (options.cohort, options.second_order, features_per_layer) == (None,) * 3

        setup = GrowerSetup.of(boosting, 20 if self.private else CUTS)
        self.grid, self.categories, self.monotone = setup.grid, Categories(boosting, setup.grid), Monotone.of(boosting)
        self.cells, self._clip, self._longest = np.array(self.grid.cells), setup.clip, longest_step(boosting)
        self.categorical = np.array([column.kind == "category" for column in boosting.schema.features])
        self.sorts_many = not self.private and bool((self.cells[self.categorical] > FREE_CATEGORIES + 1).any())
        self.features = [  # for a tree, by its first output
            SplitFeatures(self.cells, self.categorical, self.categories.rare, self.monotone.directions * sign)
            for sign in self.monotone.signs[self.width - 1 :]
        ]
        self.depth = options.depth or (3 if setup.signal < _STRONG else 4 if self.private else 6)
        paid_layers, per_round = self.depth + (not self.exact), len(boosting.start.base) // self.width
        natural = min(max(2.2 * math.sqrt(setup.signal), 5), 100)
        self.trees = setup.trees(options.trees, natural, paid_layers * per_round)
        tries = _TRIES * max(setup.signal / _STRONG, 1) / (self.trees * self.depth)
        natural = max(min(tries, 1) * len(self.cells), _FEWEST_FEATURES)
        self._drawn = min(features_per_layer or math.ceil(natural), len(self.cells))
        self._names = [*((f"layer {depth}", Purpose.SPLITS) for depth in range(self.depth)), ("leaves", Purpose.LEAVES)]
        sizes = (
            (layer, layer.positive("cohort", options.cohort, 1) if options.cohort else None)
            for index in range(self.trees)
            for layer in self.layers(index)[:paid_layers] * per_round
        )
        steps = [(self._names[layer.current_depth][0], _weight(layer), size) for layer, size in sizes]
        self._payments = iter(allot(population, boosting.summary.users, setup.share, steps, Purpose.SPLITS))

    def layers(self, tree: int) -> list[Layer]:
        return [Layer(tree, depth, self.depth) for depth in range(self.depth + 1)]

    def draw_features(self) -> Ints:
        return np.sort(self.boosting.rng.choice(len(self.cells), self._drawn, replace=False))

    def gradients(self, forest: Forest, layer: Layer) -> tuple[Gradients, float]:
        return layer_gradients(self.boosting, forest, layer, self._clip, self._longest)

    def ask(self, layer: Layer, statistic: Statistic, *exact: Statistic) -> list[Answer]:
        """A layer's round trip. Further statistics are free, and so only for fits without privacy."""
        questions = [(statistic, next(self._payments)), *zip(exact, repeat(0.0))]
        return self.boosting.population.ask_all(questions, *self._names[layer.current_depth])

    def constrained(self, tree: Tree, sums: Floats, answer: Answer) -> tuple[Tree, Tree]:
        """The tree made monotone, and that tree with sides for new categories too."""
        if not (self.monotone or len(tree.subsets)):
            return tree, tree
        weights = leaf_weights(sums, answer)
        monotone = self.monotone.enforce(tree, weights)
        return monotone, self.categories.steered(monotone, weights)

    def rate(self, layer: Layer) -> float:
        # A spec that counts its trees gets XGBoost's rate. Our own hundred overfit less at a lower one.
        default = 0.6 if self.private else 0.3 if self.options.trees else 0.1
        return layer.positive("learning_rate", self.options.learning_rate, default)


def _weight(layer: Layer) -> float:
    return _LEAF_WEIGHT if layer.current_depth == layer.max_depth else 1.0
