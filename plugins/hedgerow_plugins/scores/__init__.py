"""How badly a label fits a prediction. The adjusters are registered here too."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.adjusters.histograms import Histogram
from hedgerow_plugins.adjusters.predictor import Platt
from hedgerow_plugins.adjusters.slopes import Slopes
from hedgerow_plugins.adjusters.venn_abers import Outcomes, VennAbers, VennAbersModel, WithProbabilities
from hedgerow_plugins.scores.ends import Ends
from hedgerow_plugins.scores.logits import Energy
from hedgerow_plugins.scores.probability import Margin, Threshold
from hedgerow_plugins.scores.ranked import Adaptive, Rank, Regularized, Sorted
from hedgerow_plugins.scores.residuals import Absolute, Errors, Normalized, Quantiles, Signed
from hedgerow_plugins.scores.scaled import Scaled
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
        "signed": Signed,
        "scaled": Scaled,
        "normalized": Normalized,
        "cqr": Quantiles,
    }


@hookimpl
def hedgerow_calibrators() -> Plugins:
    return {"venn_abers": VennAbers}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "true_score_counts": TrueScoreCounts,
        "set_sizes": SetSizes,
        "value_histogram": Histogram,
        "errors": Errors,
        "margin_slopes": Slopes,
        "class_outcomes": Outcomes,
    }


@hookimpl
def hedgerow_fitted() -> Plugins:
    return {"ends": Ends, "platt": Platt, "venn_abers": VennAbersModel, "with_probabilities": WithProbabilities}
