"""Gradient boosting through the gate."""

import attrs
import numpy as np

from hedgerow_core import (
    Boosting,
    Forest,
    Grower,
    HedgerowError,
    Hyperparameters,
    Loss,
    OptionChecked,
    Population,
    Schedule,
    Schema,
    SelfSizingGrower,
    TargetSummary,
    Task,
    check_part,
    scaled_loss,
)
from hedgerow_plugins.growers import default_grower
from hedgerow_plugins.learners.heads import Head, HeadedTrees, anchor_of, head_loss
from hedgerow_plugins.learners.residuals import on_residuals
from hedgerow_plugins.learners.summary import buy_summary
from hedgerow_plugins.learners.validation import validate
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.schedules.layers import check_schedules
from hedgerow_plugins.trees.predictor import BoostedTrees

_SUMMARY_SHARE = 0.02
_HEAD_SUMMARY_SHARE = 0.15  # a head starts from its summary, and has little budget to correct it
_HEAD_PART = 0.3  # of the budget, beside the point prediction's 1
_VALIDATION_PART = 1 / 9  # beside all training's 1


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

    def check(self, schema: Schema, private: bool) -> None:
        check_schedules(self)
        grower = self._grower(private)
        if isinstance(grower, OptionChecked) and (unused := grower.unused(self)):
            raise HedgerowError(f"model.{unused[0]}: this grower has no use for it; 'greedy' has")
        check_part(self.loss, schema, private)
        check_part(grower, schema, private)

    def fit(self, population: Population, task: Task) -> BoostedTrees | HeadedTrees:
        parts = [1.0, *[_HEAD_PART] * len(task.heads)]
        parts.append(0.0 if self.validation_cohort is None else _VALIDATION_PART * sum(parts))
        shares = (population.remaining * part / sum(parts[index:]) for index, part in enumerate(parts))
        point, summary = self._boost(population.portion(next(shares)), task, _SUMMARY_SHARE)
        anchor = anchor_of(point, population, summary, self.learning_rate) if task.heads else point
        heads = []
        for index, head in enumerate(task.heads, 1):
            level = None if head == "spread" else head
            residuals = on_residuals(population, next(shares), anchor, summary.spread, absolute=level is None)
            learner = self._for_head(head_loss(head, population.private), population.private)
            heads.append(Head(learner._boost(residuals, Task(task.seed + index), _HEAD_SUMMARY_SHARE)[0], level))
        if self.validation_cohort is not None:
            metrics = validate(point.forest, point.loss, self.validation_cohort, self.depth or 1, population, summary)
            point = attrs.evolve(point, validation=metrics)
        return HeadedTrees(point, len(anchor.forest.trees), tuple(heads)) if heads else point

    def _grower(self, private: bool) -> Grower:
        return self.grower or default_grower(private, self)

    def _for_head(self, loss: Loss, private: bool) -> "GradientBoosting":
        """Residuals are mostly noise, so a head has few, small trees, unless the grower sizes them itself."""
        if isinstance(grower := self._grower(private), SelfSizingGrower) and grower.sizes_itself:
            return attrs.evolve(self, loss=loss)
        most = 4 if private else 20
        return attrs.evolve(self, loss=loss, trees=min(self.trees or most, most), depth=min(self.depth or 2, 2))

    def _boost(self, population: Population, task: Task, summary_share: float) -> tuple[BoostedTrees, TargetSummary]:
        """Spend all of the population's budget."""
        summary = buy_summary(population, summary_share)
        earlier = task.start.point if isinstance(task.start, HeadedTrees) else task.start
        if earlier is None:
            loss = scaled_loss(self.loss or _natural_loss(population.schema), summary)
            start = Forest(loss.start(summary))
        elif isinstance(earlier, BoostedTrees) and self.loss in (None, earlier.loss):
            loss, start = earlier.loss, earlier.forest
        else:
            raise HedgerowError("a warm start needs boosted trees with the same loss")

        rng = np.random.default_rng(task.seed)
        boosting = Boosting(population, population.remaining, population.rounds_left, self, loss, summary, start, rng)
        trees = self._grower(population.private).grow(boosting)
        return BoostedTrees(Forest(start.base, (*start.trees, *trees)), loss), summary


def _natural_loss(schema: Schema) -> Loss:
    if schema.classes is None:
        return Squared()
    return Softmax() if len(schema.classes) > 2 else Logistic()
