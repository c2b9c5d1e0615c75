"""Stage 3: trees for what curves cannot express."""

import attrs
import numpy as np

from hedgerow_core import Purpose
from hedgerow_plugins.growers.smooth.leaves import LeafPrior
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree
from hedgerow_plugins.growers.smooth.monotone import monotone_tree
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.proposals import Proposals
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.statistics import LeafSums, Residuals
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_SEARCH_PART = 0.4  # of a tree's share, if its questions are chosen
_RATE = 0.65


class TreeFit:
    """Oblivious trees, which can be grown a few at a time. `gain` is the variance of the margins that they explain."""

    def __init__(self, model: BinnedModel, survey: Survey, estimator: ScaleEstimator, plan: Plan) -> None:
        self._proposals = Proposals(model, survey.marginals, estimator.boosting.rng)
        self._estimator, self._plan, self._prior, self.gain = estimator, plan, LeafPrior(estimator, plan.depth), 0.0

    def grow(self, model: BinnedModel, trees: int, share: float) -> BinnedModel:
        estimator, plan, boosting = self._estimator, self._plan, self._estimator.boosting
        searching = share * _SEARCH_PART * bool(plan.candidates)
        for _ in range(trees):
            layer = Layer(plan.steps + len(model.trees), plan.depth, plan.depth)
            residuals, tree = (
                estimator.residuals(model, layer),
                ObliviousTree.root(model.grid, len(model.shift)),
            )
            for _ in range(plan.depth):
                tree = self._deepen(tree, residuals, searching / trees / plan.depth)
            sums = LeafSums(residuals, estimator.hessian_cap, tree)
            answer = boosting.population.ask(sums, (share - searching) / trees, "leaves", Purpose.LEAVES)
            rate = _RATE * layer.positive("learning_rate", boosting.options.learning_rate, 1.0)
            values, gain, posterior = self._prior.values(sums, answer, rate)
            self._proposals.credit(tree.features, posterior.relevance, posterior.noise)
            tree = monotone_tree(attrs.evolve(tree, values=values), answer, model.grid, boosting)
            model, self.gain = attrs.evolve(model, trees=(*model.trees, tree)), self.gain + gain
        return model

    def _deepen(self, tree: ObliviousTree, residuals: Residuals, share: float) -> ObliviousTree:
        """Ask the best of a few random questions or, if the signal is too weak to tell, just any."""
        plan, boosting = self._plan, self._estimator.boosting
        candidates = self._proposals.draw(tree, plan.candidates or 1, plan.cuts)
        best, cut = 0, int(boosting.rng.integers(plan.cuts))
        if plan.candidates:
            search = LeafSums(residuals, self._estimator.hessian_cap, tree, candidates)
            answer = boosting.population.ask(search, share, "interactions", Purpose.SPLITS)
            gains = self._prior.gains(search, answer, candidates.size)
            self._proposals.reward(candidates.features, gains.max(axis=1))
            best, cut = divmod(int(np.argmax(gains)), plan.cuts)
        return tree.deeper(candidates.features[best], candidates.groups[best] > cut)
