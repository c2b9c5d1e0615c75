"""The greedy grower's settings, and what pays for each layer."""

import math

import numpy as np

from hedgerow_core import Answer, Boosting, Purpose, Statistic
from hedgerow_plugins.growers.categories import Categories
from hedgerow_plugins.growers.cohorts import allot
from hedgerow_plugins.growers.pool import SplitFeatures
from hedgerow_plugins.growers.setup import GrowerSetup
from hedgerow_plugins.kernels.splitting import FREE_CATEGORIES
from hedgerow_plugins.questions.distributions import CUTS
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.trees.monotone import Monotone


class Plan:
    """What the spec leaves open follows from the signal: the noisy user count over the whole budget's noise."""

    def __init__(self, boosting: Boosting) -> None:
        population, options = boosting.population, boosting.options
        self.boosting, self.options, self.private = boosting, options, population.private
        self.width = len(boosting.start.base) if self.private else 1
        # Exact sums of the same rows and gradients give a node's sibling, and the leaves, by subtraction.
        self.exact = not self.private and options.cohort is None and options.second_order is None

        setup = GrowerSetup.of(boosting, 16 if self.private else CUTS)
        self.grid, self.categories, self.monotone = setup.grid, Categories(boosting, setup.grid), Monotone.of(boosting)
        self.cells, self.categorical = (
            np.array(self.grid.cells),
            np.array([c.kind == "category" for c in boosting.schema.features]),
        )
        self.sorts_many = not self.private and bool((self.cells[self.categorical] > FREE_CATEGORIES + 1).any())
        self.depth = options.depth or (3 if setup.signal < 20_000 else 4 if self.private else 6)
        paid_layers, per_round = self.depth + (not self.exact), len(boosting.start.base) // self.width
        natural = min(max(0.8 * math.sqrt(setup.signal), 5), 100)
        self.trees = setup.trees(options.trees, natural, paid_layers * per_round)
        steps = [
            (_name(layer), 1.0, layer.positive("cohort", options.cohort, 1) if options.cohort else None)
            for index in range(self.trees)
            for layer in self.layers(index)[:paid_layers] * per_round
        ]
        self._payments = iter(allot(population, boosting.summary.users, setup.share, steps, Purpose.SPLITS))

    def layers(self, tree: int) -> list[Layer]:
        return [Layer(tree, depth, self.depth) for depth in range(self.depth + 1)]

    def features(self, output: int) -> SplitFeatures:
        """For a tree whose first output is this one."""
        directions = self.monotone.directions * self.monotone.signs[output + self.width - 1]
        return SplitFeatures(self.cells, self.categorical, self.categories.rare, directions)

    def ask(self, layer: Layer, statistic: Statistic, *exact: Statistic) -> list[Answer]:
        """A layer's round trip. Further statistics are free, and so only for fits without privacy."""
        questions = [(statistic, next(self._payments)), *((each, 0.0) for each in exact)]
        return self.boosting.population.ask_all(questions, _name(layer), _purpose(layer))

    def rate(self, layer: Layer) -> float:
        # A spec that counts its trees gets XGBoost's rate. Our own hundred overfit less at a lower one.
        default = 0.6 if self.private else 0.3 if self.options.trees else 0.1
        return layer.positive("learning_rate", self.options.learning_rate, default)


def _name(layer: Layer) -> str:
    return "leaves" if layer.current_depth == layer.max_depth else f"layer {layer.current_depth}"


def _purpose(layer: Layer) -> Purpose:
    return Purpose.LEAVES if layer.current_depth == layer.max_depth else Purpose.SPLITS
