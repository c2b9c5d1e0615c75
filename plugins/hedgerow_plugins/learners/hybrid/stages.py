"""The stages of `hybrid`, and the noisy evidence that divides the budget among them."""

import math
import warnings

import attrs

from hedgerow_core import Boosting, HedgerowWarning
from hedgerow_plugins.growers.smooth.curves import CurveFit
from hedgerow_plugins.growers.smooth.grower import SmoothStages
from hedgerow_plugins.growers.smooth.interactions import TreeFit
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.learners.hybrid.inputs import GRAM_PASSES, choose_inputs
from hedgerow_plugins.learners.hybrid.training import FEWEST_STEPS, Evidence, NetworkFit
from hedgerow_plugins.trees.network import Network

_FIRST_STEPS = 0.2  # After this part of the curves' steps, it is decided whether to try a network.
_LEAST_SIGNAL, _LEAST_SIGNAL_TO_NOISE = 1500.0, 15.0  # With less, the curves have better use for the budget.
# Parts of the budget that the survey leaves.
# The curves' other steps get less with many classes, by a power of their number, since one network serves them all.
_FINISHING_PART, _FINISHING_POWER = 0.27, 0.65  # They get the rest back unless the network does better.
_GRAM_PART, _PILOT_PART, _EVIDENCE_PART, _TREE_PILOT_PART = 0.02, 0.08, 0.007, 0.05
_LEAST_LAST_PART = 0.12  # This much is kept for the network and the trees, after their pilot runs.
_CLEAR_GAIN = 0.2  # The network does better if its gain, less three deviations, is this part of the curves' error.
_LEAST_TURN = 0.2  # With less of the last part than this, the network or the trees leave it all to the other.
_LEAST_ROUNDS = GRAM_PASSES + 2 * (FEWEST_STEPS + 1)


class Stages(SmoothStages):
    """Spends all of the budget. Where no network is tried, it asks exactly what `smooth` does."""

    def __init__(self, boosting: Boosting) -> None:
        self._population = boosting.population
        self._kept_rounds = (self._population.rounds_left or 0) - (boosting.rounds or 0)
        super().__init__(boosting)

    @property
    def _rounds(self) -> float:
        rounds = self._population.rounds_left
        return math.inf if rounds is None else rounds - self._kept_rounds

    def fit(self, earlier: tuple[Network, ...]) -> tuple[BinnedModel, BinnedModel]:
        """The model of the curves alone, and the whole one."""
        plan, survey, estimator, share = self.plan, self.survey, self.estimator, self.share
        curves = self.curves(earlier)
        curves.descend(math.ceil(_FIRST_STEPS * plan.steps))
        if not self._tries_network(curves):
            model = curves.descend(curves.steps_left)
            return model, self.interactions(model)

        withheld = max(curves.share_left - _FINISHING_PART * share / len(curves.model.shift) ** _FINISHING_POWER, 0.0)
        curves.share_left -= withheld
        model = curves.descend(curves.steps_left)
        network = NetworkFit(choose_inputs(model, survey, estimator, _GRAM_PART * share), estimator, share)
        network.descend(model, _PILOT_PART * share, self._rounds / 4)
        pilot = network.evidence(model, _EVIDENCE_PART * share)
        clear = pilot.gain - 3 * pilot.deviation > _CLEAR_GAIN * curves.error
        returned = min(withheld, self._population.remaining - _LEAST_LAST_PART * share)
        if not clear and returned > _EVIDENCE_PART * share:
            curves.steps_left, curves.share_left = math.ceil(min(plan.steps / 2, self._rounds / 3)), returned
            model = curves.descend(curves.steps_left)
        # Trees with random questions are no match for a network whose gain is clear.
        return model, self._finish(model, network, pilot, with_trees=bool(plan.candidates) or not clear)

    def _tries_network(self, curves: CurveFit) -> bool:
        # The signal comes mostly from the minority classes.
        commonest = max(float(self.boosting.summary.mean.max()), 0.5) if self.boosting.schema.classes else 0.5
        signal = self.plan.signal * 4 * commonest * (1 - commonest)
        if signal < _LEAST_SIGNAL or curves.signal_to_noise < _LEAST_SIGNAL_TO_NOISE:
            return False
        if too_few := self._rounds - curves.steps_left - self.plan.gram_passes < _LEAST_ROUNDS:
            message = "the backend's `rounds` leaves no round trips for the network of 'hybrid'; give it about 100"
            warnings.warn(message, HedgerowWarning, stacklevel=2)
        return not too_few

    def _finish(self, model: BinnedModel, network: NetworkFit, pilot: Evidence, with_trees: bool) -> BinnedModel:
        """A few trees show what the network misses, and the two share the rest of the budget by their gains."""
        plan, population, share = self.plan, self._population, self.share
        trees, part, scale = TreeFit(model, self.survey, self.estimator, plan), 0.0, pilot.scale
        if with_trees and (count := plan.trees_for(_TREE_PILOT_PART, self._rounds / 4)):
            grown = trees.grow(network.added_to(model, scale), count, _TREE_PILOT_PART * share)
            model = attrs.evolve(model, trees=grown.trees)
            part = _part_for_trees(trees.gain, pilot.gain + pilot.deviation)
        for_trees = part * population.remaining
        count = plan.trees_for(for_trees / share, part * self._rounds if part else 0)
        if part < 1 or not count:
            for_network = population.remaining - for_trees * bool(count) - _EVIDENCE_PART * share
            network.descend(model, for_network, (1 - part * bool(count)) * self._rounds - 1)
            scale = network.evidence(model, _EVIDENCE_PART * share).scale
        return trees.grow(network.added_to(model, scale), count, population.remaining)


def _part_for_trees(tree_gain: float, network_gain: float) -> float:
    """In proportion to the squares of the pilots' gains, so that the better one gets most of it."""
    trees, network = max(tree_gain, 0.0) ** 2, max(network_gain, 0.0) ** 2
    part = trees / (trees + network) if trees else 0.0
    return 0.0 if part < _LEAST_TURN else 1.0 if part > 1 - _LEAST_TURN else part
