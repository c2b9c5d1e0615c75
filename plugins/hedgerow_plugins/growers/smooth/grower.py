"""The three stages of `smooth`, in order."""

from collections.abc import Iterator
from typing import ClassVar

import attrs

from hedgerow_core import Boosting, Hyperparameters, Tree
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.growers.smooth.curves import CurveFit
from hedgerow_plugins.growers.smooth.interactions import TreeFit
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.plan import Plan, make_plan
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.survey import Survey, survey_features
from hedgerow_plugins.growers.smooth.users import measure_users


@attrs.frozen
class Smooth:
    """A smooth curve for each feature, then trees for interactions, in as much detail as the budget can measure.

    `trees` counts boosting steps; those on the curves are merged, so the model holds about one tree per feature
    and one per step on interactions.
    """

    sizes_itself: ClassVar = True
    counts_features: ClassVar = True

    @staticmethod
    def unused(options: Hyperparameters) -> list[str]:
        """The options that are set, but mean nothing to this grower."""
        return [name for name in ("cohort", "second_order", "l2", "min_gain") if getattr(options, name) is not None]

    def grow(self, boosting: Boosting) -> Iterator[Tree]:
        plan, survey, estimator = prepare(boosting)
        share = boosting.population.remaining
        model = BinnedModel.after(boosting.start, survey.grid)
        model = CurveFit(model, survey, estimator, plan, share * (1 - plan.interaction_part)).descend(plan.steps)
        model = TreeFit(model, survey, estimator, plan).grow(model, plan.trees, share * plan.interaction_part)
        yield from to_trees(model, boosting.schema.features, boosting.options.depth)


def prepare(boosting: Boosting) -> tuple[Plan, Survey, ScaleEstimator]:
    """Buy what every later stage needs: the users' sizes and the features' distributions."""
    users = measure_users(boosting)
    plan = make_plan(boosting, users.size)
    survey = survey_features(boosting, plan)
    return plan, survey, ScaleEstimator(boosting, survey.recount(boosting.summary), users, survey.noise, plan.clip)
