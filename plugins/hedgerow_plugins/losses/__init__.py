"""Gradients and links."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.losses.classes import Logistic, Softmax
from hedgerow_plugins.losses.means import Gamma, Poisson, Tweedie
from hedgerow_plugins.losses.values import Quantile, Squared


@hookimpl
def hedgerow_losses() -> Plugins:
    return {
        "logistic": Logistic,
        "softmax": Softmax,
        "squared": Squared,
        "quantile": Quantile,
        "poisson": Poisson,
        "tweedie": Tweedie,
        "gamma": Gamma,
    }
