"""The learner `hybrid`."""

from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import EXPOSURE, SAMPLE_WEIGHT, Loss, Population, Schema, Task
from hedgerow_plugins.growers.smooth import Smooth
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.kernels.threads import one_blas_thread
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.learners.hybrid.stages import Stages
from hedgerow_plugins.learners.stopping import WithoutFold, folds_for, may_overfit, without_fold
from hedgerow_plugins.learners.training import Training
from hedgerow_plugins.statistics.slopes import Adjusted, StretchSums, fits_mean
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import AdditiveModel

_MULTIPLES = np.array([0.05, 0.15, 0.3, 0.5, 0.75, 1.0])  # Without privacy, the interactions are tried at these sizes.
_LOOSE = 100.0  # A unit this many times a typical value clips no row.


@attrs.frozen
class Hybrid:
    """The curves of `smooth`, then a small network, oblivious trees or both, as noisy evidence decides.

    It is the most accurate learner under privacy, and has nothing to tune. It cannot keep a feature monotone, and
    a model in which it keeps a network cannot be exported to XGBoost.

    Attributes:
        loss: What it minimises. The default follows the target.
    """

    loss: Loss | None = None
    keeps_monotone: ClassVar[bool] = False
    roles: ClassVar = (EXPOSURE, SAMPLE_WEIGHT)

    def check(self, schema: Schema, private: bool) -> None:
        GradientBoosting(grower=Smooth(), loss=self.loss).check(schema, private)

    @one_blas_thread()
    def fit(self, population: Population, task: Task) -> AdditiveModel:
        earlier: tuple[Network, ...] = ()
        if isinstance(task.start, AdditiveModel):
            earlier, task = task.start.networks, attrs.evolve(task, start=attrs.evolve(task.start, networks=()))
        training = Training(population, attrs.evolve(task, remote=False), Smooth(), self.loss)
        multiple = _best_multiple(training, earlier) if may_overfit(training.boosting) else 1.0
        model = _as_model(_between(*Stages(training.boosting).fit(earlier), multiple), training)
        return training.with_heads(training.correct(model))


def _best_multiple(training: Training, earlier: tuple[Network, ...]) -> float:
    """The multiple of the network and trees that does best on held-out users. Exact sums let both fit mere chance."""
    boosting, loss, slopes = training.boosting, training.boosting.loss, np.zeros_like(_MULTIPLES)
    gradient, hessian = loss.scales(boosting.summary)
    unit = _LOOSE * (boosting.summary.spread if fits_mean(loss) else gradient)
    for fold in folds_for(boosting):
        curves, whole = Stages(without_fold(boosting, fold)).fit(earlier)
        # Earlier networks cannot be part of a forest, so a warm start's are measured along with the new ones.
        start, model = _as_model(curves, training).trees, _as_model(whole, training)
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


def _as_model(model: BinnedModel, training: Training) -> AdditiveModel:
    return training.model(to_trees(model, training.boosting.schema.features), model.networks)
