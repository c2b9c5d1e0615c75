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
    Population,
    Schedule,
    Schema,
    Task,
)
from hedgerow_plugins.growers import default_grower
from hedgerow_plugins.learners.census import take_census
from hedgerow_plugins.learners.validation import validate
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.trees.predictor import BoostedTrees

_CENSUS_SHARE = 0.02
_VALIDATION_SHARE = 0.1


@attrs.frozen
class GradientBoosting(Hyperparameters):
    """Boosted trees (Friedman 2001) from noisy sums. What is left out follows from the budget and the noisy counts."""

    grower: Grower | None = None
    loss: Loss | None = None
    validation_cohort: Schedule | None = None

    def check(self, schema: Schema, private: bool) -> None:
        for part in (self.loss, self.grower):
            if check := getattr(part, "check", None):
                check(schema, private)

    def fit(self, population: Population, task: Task) -> BoostedTrees:
        census = take_census(population, _CENSUS_SHARE * population.remaining)
        if task.start is None:
            loss = self.loss or _natural_loss(population.schema)
            start = Forest(loss.start(census))
        elif isinstance(task.start, BoostedTrees) and self.loss in (None, task.start.loss):
            loss, start = task.start.loss, task.start.forest
        else:
            raise HedgerowError("a warm start needs boosted trees with the same loss")

        validating = self.validation_cohort is not None
        share = population.remaining * (1 - _VALIDATION_SHARE * validating)
        rounds = None if population.rounds_left is None else population.rounds_left - validating
        boosting = Boosting(population, share, rounds, self, loss, census, start, np.random.default_rng(task.seed))
        forest = Forest(start.base, (*start.trees, *(self.grower or default_grower(population, self)).grow(boosting)))
        if self.validation_cohort is None:
            return BoostedTrees(forest, loss)
        metrics = validate(forest, loss, self.validation_cohort, self.depth or 1, population, census)
        return BoostedTrees(forest, loss, metrics)


def _natural_loss(schema: Schema) -> Loss:
    if schema.classes is None:
        return Squared()
    return Softmax() if len(schema.classes) > 2 else Logistic()
