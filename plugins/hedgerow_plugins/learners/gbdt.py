"""Gradient boosting through the gate."""

import warnings
from collections.abc import Iterator, Sequence
from typing import ClassVar

import attrs
import numpy as np

from hedgerow_core import (
    TRAINING_ROLES,
    Boosting,
    CountingGrower,
    FeatureDistribution,
    Forest,
    Grower,
    HedgerowError,
    HedgerowWarning,
    Hyperparameters,
    Loss,
    OptionChecked,
    Population,
    Predictor,
    Schedule,
    Schema,
    SelfSizingGrower,
    SetLoss,
    TargetSummary,
    Task,
    as_trees,
    check_part,
    scaled_loss,
)
from hedgerow_plugins.growers import default_grower
from hedgerow_plugins.growers.greedy import Greedy
from hedgerow_plugins.growers.smooth import Smooth
from hedgerow_plugins.kernels.ahead import compile_ahead
from hedgerow_plugins.kernels.threads import one_blas_thread
from hedgerow_plugins.learners.correction import Corrector
from hedgerow_plugins.learners.heads import Head, HeadedTrees, anchor_of, head_loss, on_residuals
from hedgerow_plugins.learners.stopping import grow_until_overfitted
from hedgerow_plugins.learners.summary import buy_summary, default_loss
from hedgerow_plugins.learners.validation import validate
from hedgerow_plugins.learners.weights import Weighting, check_exposure, weigh_users
from hedgerow_plugins.questions.distributions import count_features, counting_share
from hedgerow_plugins.schedules.layers import check_schedules
from hedgerow_plugins.schedules.observing import forest_gradients, observers, with_observers
from hedgerow_plugins.trees.monotone import Monotone
from hedgerow_plugins.trees.network import Network
from hedgerow_plugins.trees.predictor import BoostedTrees

_SUMMARY_SHARE = 0.02
_HEAD_SUMMARY_SHARE = 0.15  # A head starts from its summary, and has little budget to correct it.
_HEAD_PART = 0.3  # A head gets this much budget for each unit that the point prediction gets.
_VALIDATION_PART = 1 / 9  # Validation gets this much for each unit that all training gets.


@attrs.frozen
class GradientBoosting(Hyperparameters):
    """Boosted trees (Friedman 2001) from noisy sums. What is left out follows from the budget and the noisy counts.

    Attributes:
        grower: How the trees are found. The default is `smooth` under privacy, and `greedy` without.
        loss: What they minimise. The default follows the target.
        validation_cohort: How many users are asked for a noisy metric after each tree. By default none are.
    """

    grower: Grower | None = None
    loss: Loss | None = None
    validation_cohort: Schedule | None = None
    keeps_monotone: ClassVar[bool] = True
    roles: ClassVar = TRAINING_ROLES

    def check(self, schema: Schema, private: bool) -> None:
        check_schedules(self)
        check_exposure(self.loss, schema)
        observers(self)
        grower = self._grower(private)
        if isinstance(grower, OptionChecked) and (unused := grower.unused(self)):
            raise HedgerowError(f"model.{unused[0]}: this grower has no use for it; 'greedy' has")
        if private and self.grower is None and (unused := Smooth.unused(self)):
            message = f"model.{unused[0]} is no option of the default grower, so the less accurate 'greedy' is used"
            warnings.warn(f'{message}. Remove it, or write grower = "greedy".', HedgerowWarning, stacklevel=2)
        if isinstance(self.loss, SetLoss):
            raise HedgerowError("model.loss: this is the loss of a set, for the calibrator 'risk'")
        check_part(self.loss, schema, private)
        check_part(grower, schema, private)

    @one_blas_thread()
    def fit(self, population: Population, task: Task) -> BoostedTrees | HeadedTrees:
        population, weighting = weigh_users(population)
        boosting, shares = self.begin(population, weighting, task)
        point, summary = self._train(boosting, weighting), boosting.summary
        anchor = anchor_of(point, population, summary, self.learning_rate) if task.heads else point
        heads = self.fit_heads(population, shares, task, boosting, anchor)
        if self.validation_cohort is not None:
            metrics = validate(point.forest, point.loss, self.validation_cohort, self.depth or 1, population, summary)
            point = attrs.evolve(point, validation=metrics)
        return HeadedTrees(point, len(anchor.forest.trees), heads) if heads else point

    def begin(self, population: Population, weighting: Weighting, task: Task) -> tuple[Boosting, Iterator[float]]:
        """What the point prediction is trained with, and each head's share of the budget once its turn comes."""
        if population.private:
            compile_ahead()
        parts = [1.0, *[_HEAD_PART] * len(task.heads)]
        parts.append(0.0 if self.validation_cohort is None else _VALIDATION_PART * sum(parts))
        shares = (population.remaining * part / sum(parts[index:]) for index, part in enumerate(parts))
        boosting = self._prepare(population.portion(next(shares)), task, _SUMMARY_SHARE)
        if task.start is not None:  # The earlier trees already have the offset that the correction will add.
            base = boosting.start.base - weighting.offset(boosting.loss, boosting.summary)
            boosting = attrs.evolve(boosting, start=Forest(base, boosting.start.trees))
        return boosting, shares

    def fit_heads(
        self,
        population: Population,
        shares: Iterator[float],
        task: Task,
        boosting: Boosting,
        anchor: BoostedTrees,
        networks: tuple[Network, ...] = (),
    ) -> tuple[Head, ...]:
        """The task's heads, each on the residuals of the `anchor` trees and the networks that add to them."""
        heads, spread = [], boosting.summary.spread / boosting.summary.exposure
        for index, head in enumerate(task.heads, 1):
            level = None if head == "spread" else head
            residuals = on_residuals(population, next(shares), anchor, spread, level is None, networks)
            learner = self._for_head(head_loss(head, population.private), population.private)
            further = learner._prepare(residuals, Task(task.seed + index), _HEAD_SUMMARY_SHARE, boosting.distributions)
            heads.append(Head(attrs.evolve(learner._train(further, Weighting()), distributions=()), level))
        return tuple(heads)

    def _grower(self, private: bool) -> Grower:
        return self.grower or default_grower(private, self)

    def _for_head(self, loss: Loss, private: bool) -> "GradientBoosting":
        """Residuals are mostly noise, so a head has few, small trees, unless the grower sizes them itself."""
        if isinstance(grower := self._grower(private), SelfSizingGrower) and grower.sizes_itself:
            return attrs.evolve(self, loss=loss)
        most = 4 if private else 20
        return attrs.evolve(self, loss=loss, trees=min(self.trees or most, most), depth=min(self.depth or 2, 2))

    def _prepare(
        self, population: Population, task: Task, summary_share: float, known: Sequence[FeatureDistribution] = ()
    ) -> Boosting:
        """Estimate what the grower starts from, and leave it the rest of the population's budget."""
        summary, distributions = buy_summary(population, summary_share), list(known)
        loss, start = self._start(task.start, population.schema, summary)
        grower, features = self._grower(population.private), range(len(population.schema.features))
        if not (known or (isinstance(grower, CountingGrower) and grower.counts_features)):
            distributions = count_features(population, features, counting_share(population, summary.users))
        share, rounds, rng = population.remaining, population.rounds_left, np.random.default_rng(task.seed)
        return with_observers(Boosting(population, share, rounds, self, loss, summary, start, rng, distributions))

    def _start(self, earlier: Predictor | None, schema: Schema, summary: TargetSummary) -> tuple[Loss, Forest]:
        """The loss, and the forest that new trees add to."""
        if earlier is None:
            loss = scaled_loss(self.loss or default_loss(schema, summary), summary)
            return loss, Forest(loss.start(summary) - np.log(summary.exposure))
        if (trees := as_trees(earlier)) is None or self.loss not in (None, trees.loss):
            raise HedgerowError("a warm start needs boosted trees with the same loss")
        return trees.loss, trees.forest

    def _train(self, boosting: Boosting, weighting: Weighting) -> BoostedTrees:
        forest, monotone, corrector = boosting.start, Monotone.of(boosting), Corrector.of(boosting, weighting)
        if any(monotone.enforce(tree) is not tree for tree in forest.trees):
            raise HedgerowError("a warm start cannot make a feature monotone in which the earlier trees are not")
        grower, training = self._grower(boosting.population.private), corrector.training()
        exact = isinstance(grower, Greedy) and not boosting.population.private and not observers(self)
        for tree in grow_until_overfitted(grower, training) if exact else grower.grow(training):
            forest = Forest(forest.base, (*forest.trees, monotone.enforce(tree)))
            boosting.show(forest_gradients(boosting, forest))
        correction = corrector.correct(BoostedTrees(forest, boosting.loss))
        return correction.applied(boosting, forest.trees[len(boosting.start.trees) :])
