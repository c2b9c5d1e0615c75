"""The three stages of `smooth`, in order."""

from collections.abc import Iterator
from typing import ClassVar

import attrs

from hedgerow_core import Boosting, Hyperparameters, Tree
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.growers.smooth.curves import CurveFit
from hedgerow_plugins.growers.smooth.interactions import TreeFit
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.plan import make_plan
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.growers.smooth.survey import survey_features
from hedgerow_plugins.growers.smooth.users import measure_users
from hedgerow_plugins.trees.network import Network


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
        stages = SmoothStages(boosting)
        model = stages.interactions(stages.curves().descend(stages.plan.steps))
        yield from to_trees(model, boosting.schema.features, boosting.options.depth)


class SmoothStages:
    """The stages of `smooth`, for a learner that adds its own between them. Making it surveys users and features.

    `share` is what the survey leaves of the budget, and `plan` says how the other two stages divide that.
    """

    def __init__(self, boosting: Boosting) -> None:
        users = measure_users(boosting)
        self.boosting, self.plan = boosting, make_plan(boosting, users.size)
        self.survey = survey = survey_features(boosting, self.plan)
        self.estimator = ScaleEstimator(boosting, survey.recount(boosting.summary), users, survey.noise, self.plan.clip)
        self.share = boosting.population.remaining

    def curves(self, networks: tuple[Network, ...] = ()) -> CurveFit:
        """The descent on the curves, before its first step. They add to the start of training and these `networks`."""
        start = attrs.evolve(BinnedModel.after(self.boosting.start, self.survey.grid), networks=networks)
        return CurveFit(start, self.survey, self.estimator, self.plan, self.share * (1 - self.plan.interaction_part))

    def interactions(self, model: BinnedModel) -> BinnedModel:
        """The model with the planned trees added."""
        trees = TreeFit(model, self.survey, self.estimator, self.plan)
        return trees.grow(model, self.plan.trees, self.share * self.plan.interaction_part, self.plan.tree_rounds)
