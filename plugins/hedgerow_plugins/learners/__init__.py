"""How a model is trained."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.learners.hybrid.learner import Hybrid
from hedgerow_plugins.learners.hybrid.statistics import InputProducts, NetworkGradients, NetworkSlopes
from hedgerow_plugins.learners.residuals import OnResiduals
from hedgerow_plugins.learners.stopping import LossChange, WithoutFold
from hedgerow_plugins.learners.validation import MeanError
from hedgerow_plugins.summaries.target import OnColumn
from hedgerow_plugins.summaries.weights import ByClass, OnWeights
from hedgerow_plugins.trees.predictor import AdditiveModel


@hookimpl
def hedgerow_learners() -> Plugins:
    return {"gbdt": GradientBoosting, "hybrid": Hybrid}


@hookimpl
def hedgerow_fitted() -> Plugins:
    return {"additive": AdditiveModel}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "fit": MeanError,
        "on_residuals": OnResiduals,
        "on_column": OnColumn,
        "by_class": ByClass,
        "weighted": OnWeights,
        "input_products": InputProducts,
        "network_gradients": NetworkGradients,
        "network_slopes": NetworkSlopes,
        "without_fold": WithoutFold,
        "loss_change": LossChange,
    }
