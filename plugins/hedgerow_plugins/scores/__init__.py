"""How badly a label fits a prediction."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.scores.probability import Margin, Threshold
from hedgerow_plugins.scores.ranked import Adaptive, Rank, Regularized, Sorted
from hedgerow_plugins.scores.residuals import Absolute, Normalized, Quantiles


@hookimpl
def hedgerow_scores() -> Plugins:
    return {
        "threshold": Threshold,
        "aps": Adaptive,
        "raps": Regularized,
        "saps": Sorted,
        "rank": Rank,
        "margin": Margin,
        "absolute": Absolute,
        "normalized": Normalized,
        "cqr": Quantiles,
    }
