"""The learner `hybrid`."""

from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import TRAINING_ROLES, Boosting, Forest, Loss, Population, Schema, Task
from hedgerow_plugins.growers.smooth import Smooth
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.kernels.threads import one_blas_thread
from hedgerow_plugins.learners.correction import Corrector
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.learners.hybrid.predictor import HybridModel
from hedgerow_plugins.learners.hybrid.stages import Stages
from hedgerow_plugins.learners.stopping import WithoutFold, folds_for, may_overfit, without_fold
from hedgerow_plugins.learners.weights import Weighting, weigh_users
from hedgerow_plugins.statistics.slopes import Adjusted, StretchSums, fits_mean
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import BoostedTrees

_MULTIPLES = np.array([0.05, 0.15, 0.3, 0.5, 0.75, 1.0])  # Without privacy, the interactions are tried at these sizes.
_LOOSE = 100.0  # A unit this many times a typical value clips no row.


@attrs.frozen
class Hybrid:
    """The curves of `smooth`, then a small network, oblivious trees or both, as noisy evidence decides.

    It is the most accurate learner under privacy, and has nothing to tune. Its model is not only trees, so it cannot
    be exported to XGBoost, nor keep a feature monotone.

    Attributes:
        loss: What it minimises. The default follows the target.
    """

    loss: Loss | None = None
    keeps_monotone: ClassVar[bool] = False
    roles: ClassVar = TRAINING_ROLES

    @property
    def _trees(self) -> GradientBoosting:
        """What estimates the target's summary before the stages, and fits quantiles or spread after them."""
        return GradientBoosting(grower=Smooth(), loss=self.loss)

    def check(self, schema: Schema, private: bool) -> None:
        self._trees.check(schema, private)

    @one_blas_thread()
    def fit(self, population: Population, task: Task) -> HybridModel:
        population, weighting = weigh_users(population)
        earlier = task.start if isinstance(task.start, HybridModel) else None
        task = attrs.evolve(task, start=earlier.trees) if earlier else task
        boosting, shares = self._trees.begin(population, weighting, task)
        model = _train(boosting, weighting, earlier.networks if earlier else ())
        heads = self._trees.fit_heads(population, shares, task, boosting, model.trees, model.networks)
        return attrs.evolve(model, further=heads)


def _train(boosting: Boosting, weighting: Weighting, earlier: tuple[Network, ...]) -> HybridModel:
    corrector = Corrector.of(boosting, weighting)
    training = corrector.training()
    multiple = _best_multiple(training, earlier) if may_overfit(training) else 1.0
    uncorrected = _as_model(_between(*Stages(training).fit(earlier), multiple), boosting)
    correction = corrector.correct(uncorrected)
    trees = correction.applied(boosting, uncorrected.trees.forest.trees[len(boosting.start.trees) :])
    return HybridModel(trees, tuple(network.times(correction.stretch) for network in uncorrected.networks))


def _best_multiple(boosting: Boosting, earlier: tuple[Network, ...]) -> float:
    """The multiple of the network and trees that does best on held-out users. Exact sums let both fit mere chance."""
    loss, slopes = boosting.loss, np.zeros_like(_MULTIPLES)
    gradient, hessian = loss.scales(boosting.summary)
    unit = _LOOSE * (boosting.summary.spread if fits_mean(loss) else gradient)
    for fold in folds_for(boosting):
        curves, whole = Stages(without_fold(boosting, fold)).fit(earlier)
        # Earlier networks cannot be part of a forest, so a warm start's are measured along with the new ones.
        start, model = _as_model(curves, boosting).trees.forest, _as_model(whole, boosting)
        for index, multiple in enumerate(_MULTIPLES.tolist()):
            adjusted = Adjusted(model, start, loss, boosting.schema.target, np.zeros_like(start.base), multiple)
            question = WithoutFold(StretchSums(adjusted, unit, np.inf, _LOOSE * gradient / hessian), fold, True)
            slopes[index] += boosting.population.ask(question, 0.0, "cross-validation").total.flat[0] / multiple
    # The loss is convex, so it is least where its slope crosses zero.
    return float(np.interp(0, np.maximum.accumulate(slopes), _MULTIPLES, left=0)) if slopes.any() else 0.0


def _between(curves: BinnedModel, whole: BinnedModel, multiple: float) -> BinnedModel:
    """The curves, plus this multiple of what the whole model adds to them."""
    if multiple in (0, 1):
        return whole if multiple else curves
    added = (network.times(multiple) for network in whole.networks[len(curves.networks) :])
    trees = tuple(attrs.evolve(tree, values=tree.values * multiple) for tree in whole.trees)
    return attrs.evolve(curves.towards(whole, multiple), trees=trees, networks=(*curves.networks, *added))


def _as_model(model: BinnedModel, boosting: Boosting) -> HybridModel:
    trees = (*boosting.start.trees, *to_trees(model, boosting.schema.features, None))
    return HybridModel(BoostedTrees(Forest(boosting.start.base, trees), boosting.loss), model.networks)
