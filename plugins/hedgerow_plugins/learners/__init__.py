"""How a model is trained.

`linear` is imported only inside the hooks, since it builds on `parts`, which imports from this package.
"""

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
    from hedgerow_plugins.learners.linear.learner import Linear

    return {"gbdt": GradientBoosting, "hybrid": Hybrid, "linear": Linear}


@hookimpl
def hedgerow_fitted() -> Plugins:
    from hedgerow_plugins.learners.linear.model import LinearModel

    return {"additive": AdditiveModel, "linear_model": LinearModel}


@hookimpl
def hedgerow_statistics() -> Plugins:
    from hedgerow_plugins.learners.linear.equation import EquationSums
    from hedgerow_plugins.learners.linear.exact import Census, LikelihoodSums, RiskRows
    from hedgerow_plugins.learners.linear.learner import OnErrors
    from hedgerow_plugins.learners.linear.scales import WindowCounts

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
        "equation_sums": EquationSums,
        "likelihood_sums": LikelihoodSums,
        "census": Census,
        "risk_rows": RiskRows,
        "window_counts": WindowCounts,
        "on_errors": OnErrors,
    }
