"""How a model is trained."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.learners.heads import HeadedTrees
from hedgerow_plugins.learners.residuals import OnResiduals
from hedgerow_plugins.learners.weights import Weighted
from hedgerow_plugins.trees.predictor import BoostedTrees


@hookimpl
def hedgerow_learners() -> Plugins:
    return {"gbdt": GradientBoosting}


@hookimpl
def hedgerow_fitted() -> Plugins:
    return {"boosted_trees": BoostedTrees, "headed_trees": HeadedTrees}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"on_residuals": OnResiduals, "weighted": Weighted}
