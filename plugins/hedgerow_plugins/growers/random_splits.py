"""Trees whose splits ignore the target."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from hedgerow_core import Bools, Boosting, Forest, Hyperparameters, Purpose, Tree
from hedgerow_plugins.growers.cohorts import allot
from hedgerow_plugins.growers.newton import layer_gradients, leaf_values, longest_step
from hedgerow_plugins.growers.setup import GrowerSetup
from hedgerow_plugins.growers.tree_builder import branch, leaf_weights, single_leaf
from hedgerow_plugins.schedules.layers import Layer
from hedgerow_plugins.statistics.gradients import GradientHistograms
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.monotone import Monotone


@attrs.frozen
class RandomSplits:
    """Each node asks a random question, so the whole budget goes to the leaves (Maddock et al. 2022).

    A tree takes one round trip. Schedules are read at the leaf layer.
    """

    def unused(self, options: Hyperparameters) -> list[str]:
        return [] if options.min_gain is None else ["min_gain"]

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        population, options, users = boosting.population, boosting.options, boosting.summary.users
        setup = GrowerSetup.of(boosting, 32)
        trees = setup.trees(options.trees, min(max(2 * math.sqrt(setup.signal), 10), 300), trips=1)
        depth = options.depth or (2 if setup.signal < 1000 else 4)
        layers = [Layer(index, depth, depth) for index in range(trees)]
        cohort = options.cohort
        steps = [("leaves", 1.0, layer.positive("cohort", cohort, 1) if cohort else None) for layer in layers]

        forest, categorical = boosting.start, np.array([c.kind == "category" for c in boosting.schema.features])
        monotone, longest = Monotone.of(boosting), longest_step(boosting)
        for layer, payment in zip(layers, allot(population, users, setup.share, steps, Purpose.LEAVES), strict=True):
            tree = _draw_tree(single_leaf(len(forest.base)), depth, setup.grid, categorical, boosting.rng)
            leaves = np.flatnonzero(tree.feature < 0).astype(np.int32)
            gradients, bound = layer_gradients(boosting, forest, layer, setup.clip, longest)
            answer = population.ask(
                GradientHistograms(gradients, tree, leaves, bound), payment, "leaves", Purpose.LEAVES
            )
            sums = np.zeros((len(tree.feature), answer.steps.shape[2]))
            sums[leaves], rate = answer.steps[:, 0], layer.positive("learning_rate", options.learning_rate, 0.3)
            tree = monotone.enforce(
                leaf_values(tree, sums, answer, options.l2, gradients, rate), leaf_weights(sums, answer)
            )
            forest = Forest(forest.base, (*forest.trees, tree))
            yield tree


def _draw_tree(tree: Tree, depth: int, grid: Grid, categorical: Bools, rng: np.random.Generator) -> Tree:
    questions = np.diff(grid.starts)
    for _ in range(depth if questions.any() else 0):
        leaves = np.flatnonzero(tree.feature < 0).astype(np.int32)
        features = rng.choice(np.flatnonzero(questions), len(leaves))
        # These coins pick a subset of the categories, and the side of missing values.
        goes_left = rng.random((len(leaves), max(grid.cells))) < 0.5
        splits = np.stack([features, rng.integers(questions[features])], axis=1)
        tree = branch(tree, leaves, splits, goes_left, grid, categorical)
    return tree
