"""How a model is trained."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.learners.heads import HeadedTrees, OnResiduals
from hedgerow_plugins.learners.hybrid.learner import Hybrid
from hedgerow_plugins.learners.hybrid.predictor import HybridModel
from hedgerow_plugins.learners.hybrid.statistics import InputProducts, NetworkGradients, NetworkSlopes
from hedgerow_plugins.learners.stopping import LossChange, WithoutFold
from hedgerow_plugins.learners.validation import MeanError
from hedgerow_plugins.learners.weights import ByClass, OnWeights
from hedgerow_plugins.trees.predictor import BoostedTrees


@hookimpl
def hedgerow_learners() -> Plugins:
    return {"gbdt": GradientBoosting, "hybrid": Hybrid}


@hookimpl
def hedgerow_fitted() -> Plugins:
    return {"boosted_trees": BoostedTrees, "headed_trees": HeadedTrees, "hybrid": HybridModel}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "fit": MeanError,
        "on_residuals": OnResiduals,
        "by_class": ByClass,
        "weighted": OnWeights,
        "input_products": InputProducts,
        "network_gradients": NetworkGradients,
        "network_slopes": NetworkSlopes,
        "without_fold": WithoutFold,
        "loss_change": LossChange,
    }
