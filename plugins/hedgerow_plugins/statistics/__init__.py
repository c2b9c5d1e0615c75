"""What each user contributes to a sum."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.statistics.counts import BinCounts, Count, TargetSums, UserSizes
from hedgerow_plugins.statistics.fit import Fit
from hedgerow_plugins.statistics.gradients import GradientHistograms


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "count": Count,
        "user_sizes": UserSizes,
        "target_sums": TargetSums,
        "bin_counts": BinCounts,
        "gradient_histograms": GradientHistograms,
        "fit": Fit,
    }
