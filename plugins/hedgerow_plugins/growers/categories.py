"""Categories without privacy: those too rare to learn from, and those that training never saw.

Under privacy the noise hides them all, and the search for splits discounts it.
"""

import attrs
import numpy as np

from hedgerow_core import Boosting, Contribution, Floats, Layout, Rows, Tree
from hedgerow_plugins.kernels.unseen import balance_unseen
from hedgerow_plugins.statistics.gradients import Gradients
from hedgerow_plugins.trees.grid import Grid

_FEWEST_ROWS = 2.5  # a category with fewer is rare
_FEWEST_RARE = 30  # with fewer rare categories, their mean would say more about them than about a new one


@attrs.frozen
class GradientSquares:
    """An output's squared gradients, then its Hessians. Their ratio is what a split gains by chance."""

    gradients: Gradients
    output: int

    def layout(self) -> Layout:
        return Layout(1.0, width=2, resolution=2**24, exact_only=True)

    def contribute(self, rows: Rows) -> Contribution:
        values = np.array(self.gradients.values(rows, slice(self.output, self.output + 1)))
        values[:, 0] *= values[:, 0]
        return Contribution(values)


class Categories:
    """A feature's many rare categories, such as ids, count as missing. A new one then gets what they have in common.

    Where nothing counts as missing, a new category is steered to the average prediction.
    """

    def __init__(self, boosting: Boosting, grid: Grid) -> None:
        columns = boosting.schema.features
        self.rare = np.zeros(sum(grid.cells), np.bool_)
        self._rare, self._unseen = grid.by_feature(self.rare), np.zeros(len(columns), np.bool_)
        self._offsets = np.zeros((len(boosting.start.base), len(columns)))
        for j, distribution in enumerate(() if boosting.population.private else boosting.distributions):
            if columns[j].kind == "category":
                counts = distribution.counts * (boosting.summary.rows / boosting.summary.users)
                many_rare = np.count_nonzero((counts > 0) & (counts < _FEWEST_ROWS)) >= _FEWEST_RARE
                self._rare[j][:-1] = counts < _FEWEST_ROWS if many_rare else counts == 0
                self._unseen[j] = not (many_rare or distribution.missing)

    def steered(self, tree: Tree, weights: Floats) -> Tree:
        """The tree with sides for new categories, given each leaf's weight. No training row changes its way."""
        if not len(tree.subsets) or not self._unseen.any():
            return tree
        nodes = tree.feature, tree.left, tree.missing_left, tree.value[:, 0], weights
        sides, subsets = balance_unseen(*nodes, self._unseen, self._offsets[tree.output]), tree.subsets.copy()
        for node in (sides != tree.missing_left).nonzero()[0].tolist():
            subsets[tree.subset[node], self._rare[tree.feature[node]].nonzero()[0]] = sides[node]
        return attrs.evolve(tree, missing_left=sides, subsets=subsets)
