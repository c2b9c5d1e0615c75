"""Gradient boosting through the gate."""

import warnings
from typing import ClassVar

import attrs

from hedgerow_core import (
    EXPOSURE,
    SAMPLE_WEIGHT,
    Grower,
    HedgerowError,
    HedgerowWarning,
    Hyperparameters,
    Loss,
    Population,
    Schedule,
    Schema,
    SetLoss,
    Task,
    check_part,
    traits,
)
from hedgerow_plugins.growers import default_grower
from hedgerow_plugins.growers.smooth import Smooth
from hedgerow_plugins.kernels.threads import one_blas_thread
from hedgerow_plugins.learners.training import Training
from hedgerow_plugins.learners.validation import validate
from hedgerow_plugins.schedules.layers import check_schedules
from hedgerow_plugins.schedules.observing import observers
from hedgerow_plugins.summaries.weights import check_exposure
from hedgerow_plugins.trees.predictor import AdditiveModel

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
    roles: ClassVar = (EXPOSURE, SAMPLE_WEIGHT)

    def check(self, schema: Schema, private: bool) -> None:
        check_schedules(self)
        check_exposure(self.loss, schema)
        observers(self)
        grower = self._grower(private)
        if unused := traits.Grower.of(grower).unused(self):
            raise HedgerowError(f"model.{unused[0]}: this grower has no use for it; 'greedy' has")
        if private and self.grower is None and (unused := Smooth.unused(self)):
            message = f"model.{unused[0]} is no option of the default grower, so the less accurate 'greedy' is used"
            warnings.warn(f'{message}. Remove it, or write grower = "greedy".', HedgerowWarning, stacklevel=2)
        if isinstance(self.loss, SetLoss):
            raise HedgerowError("model.loss: this is the loss of a set, for the calibrator 'risk'")
        if schema.further and self.validation_cohort is not None:
            raise HedgerowError("model.validation_cohort: this needs a target of one column")
        check_part(self.loss, schema, private)
        check_part(grower, schema, private)

    @one_blas_thread()
    def fit(self, population: Population, task: Task) -> AdditiveModel:
        spare = 0.0 if self.validation_cohort is None else _VALIDATION_PART
        training = Training(population, task, self._grower(population.private), self.loss, self, spare)
        model = training.with_heads(training.correct(training.grow()))
        if (cohort := self.validation_cohort) is None:
            return model
        users, summary = training.population, training.boosting.summary
        return attrs.evolve(
            model, validation=validate(model.trees, model.loss, cohort, self.depth or 1, users, summary)
        )

    def _grower(self, private: bool) -> Grower:
        return self.grower or default_grower(private, self)
