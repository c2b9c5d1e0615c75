"""The stages of `hybrid`, and the noisy evidence that divides the budget among them."""

import math
import warnings

import attrs

from hedgerow_core import Boosting, HedgerowWarning
from hedgerow_plugins.growers.smooth.curves import CurveFit
from hedgerow_plugins.growers.smooth.grower import prepare
from hedgerow_plugins.growers.smooth.interactions import add_interactions
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.learners.hybrid.inputs import GRAM_PASSES, choose_inputs
from hedgerow_plugins.learners.hybrid.training import FEWEST_STEPS, NetworkFit
from hedgerow_plugins.trees.network import Network

_FIRST_STEPS = 0.4  # the part of the curves' steps that comes before the network is tried
_LEAST_SIGNAL, _LEAST_SIGNAL_TO_NOISE = 650.0, 21.0  # with less, the curves have better use for the budget
_GRAM_PART, _PILOT_PART, _EVIDENCE_PART = 0.03, 0.1, 0.01  # of the budget that the survey leaves
_LEAST_LAST_PART = 0.2  # likewise, for the network or the trees once the curves are done
_FINISHING_PART = 0.05  # likewise, for the curves' other steps if the network needs the budget more
_CLEAR_GAIN = 0.4  # it does if its gain, less three deviations, is this part of the error that is left in the curves
_TREES_PART = 0.12  # of the last part, for trees beside a network, if the signal lets them choose their questions
_LEAST_ROUNDS = GRAM_PASSES + 2 * (FEWEST_STEPS + 1)


def fit_stages(boosting: Boosting, earlier: tuple[Network, ...]) -> BinnedModel:
    """Spend all of the budget. Where no network is tried, this asks exactly what `smooth` does."""
    population = boosting.population
    kept_rounds = (population.rounds_left or 0) - (boosting.rounds or 0)

    def rounds_left() -> float:
        return math.inf if population.rounds_left is None else population.rounds_left - kept_rounds

    plan, survey, estimator = prepare(boosting)
    share, start = population.remaining, attrs.evolve(BinnedModel.after(boosting.start, survey.grid), networks=earlier)
    curves = CurveFit(start, survey, estimator, plan, share * (1 - plan.interaction_part))
    model = curves.descend(math.ceil(_FIRST_STEPS * plan.steps))
    spare_rounds = rounds_left() - curves.steps_left - plan.gram_passes
    promising = plan.signal >= _LEAST_SIGNAL and curves.signal_to_noise >= _LEAST_SIGNAL_TO_NOISE
    if promising and spare_rounds < _LEAST_ROUNDS:
        message = "the backend's `rounds` leaves no round trips for the network of 'hybrid'; it needs about 100"
        warnings.warn(message, HedgerowWarning, stacklevel=2)
    if not promising or spare_rounds < _LEAST_ROUNDS:
        model = curves.descend(curves.steps_left)
        return add_interactions(model, survey, estimator, plan, share * plan.interaction_part)

    network = NetworkFit(choose_inputs(model, survey, estimator, _GRAM_PART * share), estimator, share)
    network.descend(model, _PILOT_PART * share, spare_rounds / 4)
    pilot = network.evidence(model, _EVIDENCE_PART * share)
    clear = pilot.gain - 3 * pilot.deviation > _CLEAR_GAIN * curves.error
    most = _FINISHING_PART * share if clear else population.remaining - _LEAST_LAST_PART * share
    curves.share_left = min(curves.share_left, most)
    model = curves.descend(curves.steps_left)

    affordable = plan.within(rounds_left() / 2)
    if pilot.gain > pilot.deviation or not affordable.trees:
        for_trees = _TREES_PART * population.remaining if affordable.trees and plan.candidates else 0.0
        for_network = population.remaining - for_trees - _EVIDENCE_PART * share
        network.descend(model, for_network, rounds_left() / (2 if for_trees else 1) - 1)
        model = network.added_to(model, network.evidence(model, _EVIDENCE_PART * share).scale)
        if not for_trees:
            return model
    plan = attrs.evolve(
        plan, trees=math.ceil(plan.trees * min(population.remaining / share / plan.interaction_part, 1))
    )
    return add_interactions(model, survey, estimator, plan.within(rounds_left()), population.remaining)
