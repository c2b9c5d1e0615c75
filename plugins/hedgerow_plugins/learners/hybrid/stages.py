"""The stages of `hybrid`, and the noisy evidence that divides the budget among them."""

import math
import warnings

import attrs

from hedgerow_core import Boosting, HedgerowWarning
from hedgerow_plugins.growers.smooth.curves import CurveFit
from hedgerow_plugins.growers.smooth.grower import prepare
from hedgerow_plugins.growers.smooth.interactions import TreeFit
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.plan import Plan
from hedgerow_plugins.learners.hybrid.inputs import GRAM_PASSES, choose_inputs
from hedgerow_plugins.learners.hybrid.training import FEWEST_STEPS, NetworkFit
from hedgerow_plugins.trees.network import Network

_FIRST_STEPS = 0.4  # the part of the curves' steps that comes before the network is tried
_LEAST_SIGNAL, _LEAST_SIGNAL_TO_NOISE = 650.0, 21.0  # with less, the curves have better use for the budget
# Parts of the budget that the survey leaves.
_GRAM_PART, _PILOT_PART, _EVIDENCE_PART, _TREE_PILOT_PART = 0.03, 0.1, 0.01, 0.05
_FINISHING_PART = 0.05  # for the curves' other steps, if the network's gain is clear
_LEAST_LAST_PART = 0.2  # for the network and the trees, if it is not
_CLEAR_GAIN = 0.4  # a clear gain, less three deviations, is this part of the error that is left in the curves
_LEAST_TURN = 0.2  # of the last part: with less, the network or the trees leave it all to the other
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
    if not _tries_network(plan, curves, spare_rounds):
        model = curves.descend(curves.steps_left)
        return TreeFit(model, survey, estimator, plan).grow(model, plan.trees, share * plan.interaction_part)

    network = NetworkFit(choose_inputs(model, survey, estimator, _GRAM_PART * share), estimator, share)
    network.descend(model, _PILOT_PART * share, spare_rounds / 4)
    pilot = network.evidence(model, _EVIDENCE_PART * share)
    clear = pilot.gain - 3 * pilot.deviation > _CLEAR_GAIN * curves.error
    most = _FINISHING_PART * share if clear else population.remaining - _LEAST_LAST_PART * share
    curves.share_left = min(curves.share_left, most)
    model = curves.descend(curves.steps_left)

    # A few trees show what the network misses. They stay, and the network goes on from what they leave.
    trees, part = TreeFit(model, survey, estimator, plan), 0.0
    if count := plan.trees_for(_TREE_PILOT_PART, rounds_left() / 4) * (bool(plan.candidates) or not clear):
        grown = trees.grow(network.added_to(model, pilot.scale), count, _TREE_PILOT_PART * share)
        model, part = attrs.evolve(model, trees=grown.trees), _part_for_trees(trees.gain, pilot.gain + pilot.deviation)
    for_trees, scale = part * population.remaining, pilot.scale
    if part < 1:
        for_network = population.remaining - for_trees - _EVIDENCE_PART * share
        network.descend(model, for_network, (1 - part) * rounds_left() - 1)
        scale = network.evidence(model, _EVIDENCE_PART * share).scale
    model = network.added_to(model, scale)
    return trees.grow(model, plan.trees_for(for_trees / share, rounds_left()), population.remaining)


def _tries_network(plan: Plan, curves: CurveFit, spare_rounds: float) -> bool:
    if plan.signal < _LEAST_SIGNAL or curves.signal_to_noise < _LEAST_SIGNAL_TO_NOISE:
        return False
    if spare_rounds < _LEAST_ROUNDS:
        message = "the backend's `rounds` leaves no round trips for the network of 'hybrid'; give it about 100"
        warnings.warn(message, HedgerowWarning, stacklevel=2)
    return spare_rounds >= _LEAST_ROUNDS


def _part_for_trees(tree_gain: float, network_gain: float) -> float:
    """In proportion to the squares of the pilots' gains, so that the better one gets most of it."""
    trees, network = max(tree_gain, 0.0) ** 2, max(network_gain, 0.0) ** 2
    part = trees / (trees + network) if trees else 0.0
    return 0.0 if part < _LEAST_TURN else 1.0 if part > 1 - _LEAST_TURN else part
