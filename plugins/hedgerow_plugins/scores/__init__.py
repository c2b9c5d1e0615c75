"""How badly a label fits a prediction."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.scores.logits import Energy
from hedgerow_plugins.scores.probability import Margin, Threshold
from hedgerow_plugins.scores.ranked import Adaptive, Rank, Regularized, Sorted
from hedgerow_plugins.scores.residuals import Absolute, Normalized, Quantiles
from hedgerow_plugins.scores.scaled import Scaled, Sizes, Trend
from hedgerow_plugins.scores.tuning import SetSizes, TrueScoreCounts


@hookimpl
def hedgerow_scores() -> Plugins:
    return {
        "threshold": Threshold,
        "aps": Adaptive,
        "raps": Regularized,
        "saps": Sorted,
        "rank": Rank,
        "margin": Margin,
        "energy": Energy,
        "absolute": Absolute,
        "scaled": Scaled,
        "normalized": Normalized,
        "cqr": Quantiles,
    }


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"true_score_counts": TrueScoreCounts, "set_sizes": SetSizes, "sizes": Sizes, "trend": Trend}
