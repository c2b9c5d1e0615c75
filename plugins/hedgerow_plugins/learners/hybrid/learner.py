"""The learner `hybrid`."""

from typing import ClassVar

import attrs

from hedgerow_core import TRAINING_ROLES, Boosting, Forest, Loss, Population, Schema, Task
from hedgerow_plugins.growers.smooth import Smooth
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.kernels.threads import one_blas_thread
from hedgerow_plugins.learners.correction import Corrector
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.learners.hybrid.predictor import HybridModel
from hedgerow_plugins.learners.hybrid.stages import Stages
from hedgerow_plugins.learners.weights import Weighting, weigh_users
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import BoostedTrees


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
        """What buys the target's summary before the stages, and fits quantiles or spread after them."""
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
    start, corrector = boosting.start, Corrector.of(boosting, weighting)
    model = Stages(corrector.training()).fit(earlier)
    added = tuple(to_trees(model, boosting.schema.features, None))
    uncorrected = BoostedTrees(Forest(start.base, (*start.trees, *added)), boosting.loss)
    correction = corrector.correct(HybridModel(uncorrected, model.networks))
    trees = correction.applied(boosting, added)
    return HybridModel(trees, tuple(network.times(correction.stretch) for network in model.networks))
