"""Stage 3: trees for what curves cannot express."""

import math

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
_LEAF_TRIPS = 3  # A wave has at least this many round trips for its leaves, if there is more than one wave.
_OVERLAP = 0.3  # Trees that get their values together shorten their steps by this power of their number.


class TreeFit:
    """Oblivious trees, which can be grown a few at a time. `gain` is the variance of the margins that they explain."""

    def __init__(self, model: BinnedModel, survey: Survey, estimator: ScaleEstimator, plan: Plan) -> None:
        self._proposals = Proposals(model, survey.marginals, estimator.boosting.rng)
        self._estimator, self._plan, self._prior, self.gain = estimator, plan, LeafPrior(estimator, plan.depth), 0.0

    def grow(self, model: BinnedModel, trees: int, share: float, rounds: float = math.inf) -> BinnedModel:
        """Trees grow one at a time or, to fit in so many round trips, side by side in waves."""
        if not trees:
            return model
        plan, searches = self._plan, self._plan.searches
        searching, waves = share * _SEARCH_PART * bool(searches), trees
        if rounds < trees * (searches + 1):
            waves = max(int(rounds) // (searches + _LEAF_TRIPS), 1)
        for wave in np.array_split(range(trees), waves):
            residuals = self._residuals(model)
            grown = [ObliviousTree.root(model.grid, len(model.shift))] * len(wave)
            for _ in range(plan.depth):
                grown = self._deepen(grown, residuals, searching / trees / plan.depth)
            trips = int(min(len(wave), rounds / waves - searches))
            for place, group in enumerate(np.array_split(range(len(wave)), trips)):
                residuals = self._residuals(model) if place else residuals
                model = self._add(model, [grown[each] for each in group], residuals, (share - searching) / trees)
        return model

    def _layer(self, model: BinnedModel) -> Layer:
        return Layer(self._plan.steps + len(model.trees), self._plan.depth, self._plan.depth)

    def _residuals(self, model: BinnedModel) -> Residuals:
        return self._estimator.residuals(model, self._layer(model))

    def _add(self, model: BinnedModel, trees: list[ObliviousTree], residuals: Residuals, share: float) -> BinnedModel:
        """Give the trees their values in one round trip. They may find the same effect, so their steps are shorter."""
        boosting = self._estimator.boosting
        questions = [LeafSums(residuals, self._estimator.hessian_cap, tree) for tree in trees]
        answers = boosting.population.ask_all([(sums, share) for sums in questions], "leaves", Purpose.LEAVES)
        for sums, answer in zip(questions, answers, strict=True):
            rate = _RATE * self._layer(model).positive("learning_rate", boosting.options.learning_rate, 1.0)
            values, gain, posterior = self._prior.values(sums, answer, rate / len(trees) ** _OVERLAP)
            self._proposals.credit(sums.tree.features, posterior.relevance, posterior.noise)
            tree = monotone_tree(attrs.evolve(sums.tree, values=values), answer, model.grid, boosting)
            model, self.gain = attrs.evolve(model, trees=(*model.trees, tree)), self.gain + gain
        return model

    def _deepen(self, trees: list[ObliviousTree], residuals: Residuals, share: float) -> list[ObliviousTree]:
        """Ask the best of a few random questions or, if the signal is too weak to tell, just any."""
        plan, boosting, cap = self._plan, self._estimator.boosting, self._estimator.hessian_cap
        drawn = [self._proposals.draw(tree, plan.candidates or 1, plan.cuts) for tree in trees]
        chosen = [(0, int(boosting.rng.integers(plan.cuts))) for _ in trees]
        if plan.candidates:
            searches = [LeafSums(residuals, cap, *each) for each in zip(trees, drawn, strict=True)]
            answers = boosting.population.ask_all([(each, share) for each in searches], "interactions", Purpose.SPLITS)
            for place, (search, answer) in enumerate(zip(searches, answers, strict=True)):
                gains = self._prior.gains(search, answer, drawn[place].size)
                self._proposals.reward(drawn[place].features, gains.max(axis=1))
                chosen[place] = divmod(int(np.argmax(gains)), plan.cuts)
        return [
            tree.deeper(candidates.features[best], candidates.groups[best] > cut)
            for tree, candidates, (best, cut) in zip(trees, drawn, chosen, strict=True)
        ]
