"""Stage 3: trees for what curves cannot express."""

import attrs
import numpy as np

from hedgerow_plugins.growers.smooth.leaves import LeafPrior
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree
from hedgerow_plugins.growers.smooth.monotone import monotone_tree
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.proposals import Proposals
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.statistics import LeafSums
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_SEARCH_PART = 0.4  # of a tree's share, if its questions are chosen
_LOOSER = 1.4  # these gradients are not multiplied by shapes, and can take a looser clip
_RATE = 0.75


def add_interactions(
    model: BinnedModel, survey: Survey, estimator: ScaleEstimator, plan: Plan, share: float
) -> BinnedModel:
    """Each layer asks the best of a few random questions or, if the signal is too weak to tell, just any."""
    boosting = estimator.boosting
    proposals, prior = Proposals(model, survey.marginals, boosting.rng), LeafPrior(estimator)
    searching = share * _SEARCH_PART * bool(plan.candidates)
    for index in range(plan.trees):
        layer, tree = (
            Layer(plan.steps + index, plan.depth, plan.depth),
            ObliviousTree.root(model.grid, len(model.shift)),
        )
        residuals = estimator.residuals(model, layer, _LOOSER)
        for _ in range(plan.depth):
            candidates = proposals.draw(tree, plan.candidates or 1, plan.cuts)
            best, cut = 0, int(boosting.rng.integers(plan.cuts))
            if plan.candidates:
                search = LeafSums(residuals, estimator.hessian_cap, tree, candidates)
                answer = boosting.population.ask(search, searching / plan.trees / plan.depth, "interactions")
                gains = prior.gains(search, answer, candidates.size)
                proposals.reward(candidates.features, gains.max(axis=1))
                best, cut = divmod(int(np.argmax(gains)), plan.cuts)
            tree = tree.deeper(candidates.features[best], candidates.groups[best] > cut)
        sums = LeafSums(residuals, estimator.hessian_cap, tree)
        answer = boosting.population.ask(sums, (share - searching) / plan.trees, "leaves")
        values = prior.values(sums, answer)
        values *= _RATE * layer.positive("learning_rate", boosting.options.learning_rate, 1.0)
        tree = monotone_tree(attrs.evolve(tree, values=values), answer, model.grid, boosting)
        model = attrs.evolve(model, trees=(*model.trees, tree))
    return model
