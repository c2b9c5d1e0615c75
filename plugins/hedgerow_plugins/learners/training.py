"""The sequence that every boosted model is trained in: prepare, grow, correct, and add heads."""

from collections.abc import Iterable, Sequence

import attrs
import numpy as np

from hedgerow_core import (
    Boosting,
    FeatureDistribution,
    Forest,
    Grower,
    HedgerowError,
    Hyperparameters,
    Loss,
    Population,
    Task,
    Tree,
    traits,
)
from hedgerow_plugins.learners.correction import Corrector
from hedgerow_plugins.learners.residuals import anchor_of, head_loss, on_residuals
from hedgerow_plugins.learners.stopping import grow_until_overfitted
from hedgerow_plugins.questions.distributions import count_features, counting_share
from hedgerow_plugins.schedules.observing import forest_gradients, observers, with_observers
from hedgerow_plugins.summaries.weights import weigh_users
from hedgerow_plugins.targets import plain_kind
from hedgerow_plugins.trees.monotone import Monotone
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import AdditiveModel, Head

_SUMMARY_SHARE = 0.02
_HEAD_SUMMARY_SHARE = 0.15  # A head starts from its summary, and has little budget to correct it.
# Training at sites plans for so many round trips, at these ratios of users to noise. More would gain next to nothing.
_REMOTE_ROUNDS, _REMOTE_SIGNALS = (30, 60), (7e3, 2e4)
_HEAD_PART = 0.3  # A head gets this much budget beside the point prediction's 1.


class Training:
    """One fit. Making it prepares `boosting`, and `with_heads(correct(grow()))` is then the model.

    A learner may replace `grow` by anything that spends `boosting.population` and gives an `AdditiveModel`.

    Args:
        population: The training users. Their sample weights, if any, count in every sum from here on.
        task: What the learner was asked for.
        grower: What finds the trees, of the heads too.
        loss: What they minimise. The default is that of the target's kind.
        options: What the spec says of the trees.
        spare: What is left unspent at the end, as a multiple of the budget that is spent.
        distributions: The features' histograms, if they are known already.
    """

    def __init__(
        self,
        population: Population,
        task: Task,
        grower: Grower,
        loss: Loss | None = None,
        options: Hyperparameters = Hyperparameters(),  # noqa: B008 (It is frozen.)
        spare: float = 0.0,
        distributions: Sequence[FeatureDistribution] = (),
    ) -> None:
        self.population, weighting = weigh_users(population)
        self._task, self._grower, self._options = task, grower, options
        parts = [1.0, *[_HEAD_PART] * len(task.heads)]
        parts.append(spare * sum(parts))
        self._shares = (self.population.remaining * part / sum(parts[index:]) for index, part in enumerate(parts))

        users, kind = self.population.portion(next(self._shares)), task.kind or plain_kind(population.schema)
        summary = kind.summarize(users, _HEAD_SUMMARY_SHARE if distributions else _SUMMARY_SHARE)
        if task.start is None:
            loss = loss or kind.default_loss(users.schema, summary)
            loss = scaled(summary) if (scaled := traits.Loss.of(loss).scaled) else loss
            start = Forest(loss.start(summary) - np.log(summary.exposure))
        else:
            earlier = traits.Predictor.of(task.start)
            if earlier.forest is None or loss not in (None, earlier.loss):
                raise HedgerowError("a warm start needs boosted trees with the same loss")
            # The earlier trees already have the offset for class weights that the correction will add.
            loss, base = earlier.loss, earlier.forest.base - weighting.offset(earlier.loss, summary)
            start = Forest(base, earlier.forest.trees)
        if not (distributions or traits.Grower.of(grower).counts_features):
            features = range(len(users.schema.features))
            distributions = count_features(users, features, counting_share(users, summary.users))
        rng = np.random.default_rng(task.seed)
        rounds, sized = users.rounds_left, traits.Grower.of(grower).sizes_itself and not options.trees
        if rounds is None and task.remote and users.private and sized:
            signal = summary.users / users.noise_multiplier(users.remaining)
            rounds = round(np.interp(signal, _REMOTE_SIGNALS, _REMOTE_ROUNDS))
        whole = Boosting(users, users.remaining, rounds, options, loss, summary, start, rng, [*distributions])
        self._corrector = Corrector.of(with_observers(whole), weighting)
        self.boosting = self._corrector.training()

    def model(self, trees: Iterable[Tree], networks: tuple[Network, ...] = ()) -> AdditiveModel:
        """The start of training, plus these trees and networks."""
        start = self.boosting.start
        return AdditiveModel(Forest(start.base, (*start.trees, *trees)), self.boosting.loss, networks)

    def grow(self) -> AdditiveModel:
        """The grower's trees, each made to keep the monotone features."""
        boosting, grower, forest, monotone = (
            self.boosting,
            self._grower,
            self.boosting.start,
            Monotone.of(self.boosting),
        )
        if any(monotone.enforce(tree) is not tree for tree in forest.trees):
            raise HedgerowError("a warm start cannot make a feature monotone in which the earlier trees are not")
        stops = traits.Grower.of(grower).overfits and not boosting.population.private and not observers(self._options)
        for tree in grow_until_overfitted(grower, boosting) if stops else grower.grow(boosting):
            forest = Forest(forest.base, (*forest.trees, monotone.enforce(tree)))
            boosting.show(forest_gradients(boosting, forest))
        return AdditiveModel(forest, boosting.loss)

    def correct(self, model: AdditiveModel) -> AdditiveModel:
        """The model with its mean and scale corrected, and with the facts that training found."""
        return self._corrector.correct(model)

    def with_heads(self, model: AdditiveModel) -> AdditiveModel:
        """The model with the quantiles or spread that the task asks for, each boosted on its residuals."""
        if not self._task.heads:
            return model
        summary, private, options, heads = self.boosting.summary, self.population.private, self._options, []
        anchor = anchor_of(model, self.population, summary, options.learning_rate)
        if not traits.Grower.of(self._grower).sizes_itself:  # Residuals are mostly noise, so trees are few and small.
            most = 4 if private else 20
            options = attrs.evolve(options, trees=min(options.trees or most, most), depth=min(options.depth or 2, 2))
        for index, head in enumerate(self._task.heads, 1):
            level = None if head == "spread" else head
            spread, task = summary.spread / summary.exposure, Task(self._task.seed + index, remote=self._task.remote)
            residuals = on_residuals(self.population, next(self._shares), anchor, spread, level is None)
            known = self.boosting.distributions
            training = Training(residuals, task, self._grower, head_loss(head, private), options, distributions=known)
            fitted = training.correct(training.grow())
            heads.append(Head(fitted.trees, fitted.loss, level))
        whole = len(anchor.trees.trees) == len(model.trees.trees)
        return attrs.evolve(model, further=tuple(heads), anchor=None if whole else len(anchor.trees.trees))
