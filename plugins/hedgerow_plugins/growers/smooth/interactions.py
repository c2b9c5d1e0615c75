"""Stage 3: lattices for what curves cannot express."""

import attrs
import numpy as np

from hedgerow_plugins.growers.smooth.draft import Draft, Lattice
from hedgerow_plugins.growers.smooth.gauge import Gauge
from hedgerow_plugins.growers.smooth.leaves import LeafPrior
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.growers.smooth.proposals import Proposals
from hedgerow_plugins.growers.smooth.statistics import LeafSums
from hedgerow_plugins.growers.smooth.survey import Survey
from hedgerow_plugins.schedules.layers import Layer

_SEARCH_PART = 0.4  # of a lattice's share, if its questions are chosen
_LOOSER = 1.4  # these gradients are not multiplied by shapes, and can take a looser clip
_RATE = 0.75


def add_interactions(draft: Draft, survey: Survey, gauge: Gauge, plan: Plan, share: float) -> Draft:
    """Each layer asks the best of a few random questions or, if the signal is too weak to tell, just any."""
    boosting = gauge.boosting
    proposals, prior = Proposals(draft, survey.marginals, boosting.rng), LeafPrior(gauge)
    searching = share * _SEARCH_PART * bool(plan.candidates)
    for index in range(plan.trees):
        layer, lattice = Layer(plan.steps + index, plan.depth, plan.depth), Lattice.root(draft.grid, len(draft.shift))
        residuals = gauge.residuals(draft, layer, _LOOSER)
        for _ in range(plan.depth):
            candidates = proposals.draw(lattice, plan.candidates or 1, plan.cuts)
            best, cut = 0, int(boosting.rng.integers(plan.cuts))
            if plan.candidates:
                search = LeafSums(residuals, gauge.hessian_cap, lattice, candidates)
                answer = boosting.population.ask(search, searching / plan.trees / plan.depth, "interactions")
                gains = prior.gains(search, answer, candidates.size)
                proposals.reward(candidates.features, gains.max(axis=1))
                best, cut = divmod(int(np.argmax(gains)), plan.cuts)
            lattice = lattice.deeper(candidates.features[best], candidates.groups[best] > cut)
        sums = LeafSums(residuals, gauge.hessian_cap, lattice)
        values = prior.values(sums, boosting.population.ask(sums, (share - searching) / plan.trees, "leaves"))
        values *= _RATE * layer.positive("learning_rate", boosting.options.learning_rate, 1.0)
        draft = attrs.evolve(draft, lattices=(*draft.lattices, attrs.evolve(lattice, values=values)))
    return draft
