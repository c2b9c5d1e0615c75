"""Gradient boosting through the gate."""

import math
from typing import cast

import attrs
import numpy as np

from hedgerow_core import (
    Boosting,
    Forest,
    Grower,
    HedgerowError,
    Hyperparameters,
    Loss,
    Population,
    Schedule,
    Schema,
    TargetSummary,
    Task,
)
from hedgerow_plugins.growers import default_grower
from hedgerow_plugins.learners.heads import Head, HeadedTrees, anchor_of, head_loss
from hedgerow_plugins.learners.residuals import Residuals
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
    """Boosted trees (Friedman 2001) from noisy sums. What is left out follows from the budget and the noisy counts."""

    grower: Grower | None = None
    loss: Loss | None = None
    validation_cohort: Schedule | None = None

    def check(self, schema: Schema, private: bool) -> None:
        check_schedules(self)
        for part in (self.loss, self.grower):
            if check := getattr(part, "check", None):
                check(schema, private)

    def fit(self, population: Population, task: Task) -> BoostedTrees | HeadedTrees:
        parts = [1.0, *[_HEAD_PART] * len(task.heads)]
        parts.append(0.0 if self.validation_cohort is None else _VALIDATION_PART * sum(parts))
        point, summary = self._boost(population, task, parts[0] / sum(parts), _SUMMARY_SHARE)
        anchor = anchor_of(point, population, summary, self.learning_rate) if task.heads else point
        heads = []
        for index, head in enumerate(task.heads, 1):
            level = None if head == "spread" else head
            residuals = cast(Population, Residuals(population, anchor, summary.spread, absolute=level is None))
            learner, part = (
                self._for_head(head_loss(head, population.private), population),
                parts[index] / sum(parts[index:]),
            )
            heads.append(Head(learner._boost(residuals, Task(task.seed + index), part, _HEAD_SUMMARY_SHARE)[0], level))
        if self.validation_cohort is not None:
            metrics = validate(point.forest, point.loss, self.validation_cohort, self.depth or 1, population, summary)
            point = attrs.evolve(point, validation=metrics)
        return HeadedTrees(point, len(anchor.forest.trees), tuple(heads)) if heads else point

    def _for_head(self, loss: Loss, population: Population) -> "GradientBoosting":
        """Residuals are mostly noise, so a head has few, small trees. A grower may size itself."""
        if getattr(self.grower or default_grower(population, self), "sizes_itself", False):
            return attrs.evolve(self, loss=loss)
        most = 4 if population.private else 20
        return attrs.evolve(self, loss=loss, trees=min(self.trees or most, most), depth=min(self.depth or 2, 2))

    def _boost(
        self, population: Population, task: Task, part: float, summary_share: float
    ) -> tuple[BoostedTrees, TargetSummary]:
        """Spend this part of the budget, and of the round trips, that are left."""
        kept, kept_rounds = (1 - part) * population.remaining, math.ceil((1 - part) * (population.rounds_left or 0))
        summary = buy_summary(population, summary_share * (population.remaining - kept))
        earlier = task.start.point if isinstance(task.start, HeadedTrees) else task.start
        if earlier is None:
            loss = self.loss or _natural_loss(population.schema)
            loss = loss.scaled(summary) if hasattr(loss, "scaled") else loss
            start = Forest(loss.start(summary))
        elif isinstance(earlier, BoostedTrees) and self.loss in (None, earlier.loss):
            loss, start = earlier.loss, earlier.forest
        else:
            raise HedgerowError("a warm start needs boosted trees with the same loss")

        share, rng = population.remaining - kept, np.random.default_rng(task.seed)
        rounds = None if population.rounds_left is None else population.rounds_left - kept_rounds
        grower = self.grower or default_grower(population, self)
        trees = grower.grow(Boosting(population, share, rounds, self, loss, summary, start, rng))
        return BoostedTrees(Forest(start.base, (*start.trees, *trees)), loss), summary


def _natural_loss(schema: Schema) -> Loss:
    if schema.classes is None:
        return Squared()
    return Softmax() if len(schema.classes) > 2 else Logistic()
