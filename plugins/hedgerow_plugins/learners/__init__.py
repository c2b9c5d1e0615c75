"""How a model is trained."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.trees.predictor import BoostedTrees


@hookimpl
def hedgerow_learners() -> Plugins:
    return {"gbdt": GradientBoosting}


@hookimpl
def hedgerow_fitted() -> Plugins:
    return {"boosted_trees": BoostedTrees}
