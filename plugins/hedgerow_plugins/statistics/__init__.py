"""What each user contributes to a sum."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.statistics.counts import BinCounts, ClassCounts, TargetSums, UserCount, UserSizes
from hedgerow_plugins.statistics.fit import Fit
from hedgerow_plugins.statistics.gradients import GradientHistograms


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "user_count": UserCount,
        "user_sizes": UserSizes,
        "class_counts": ClassCounts,
        "target_sums": TargetSums,
        "bin_counts": BinCounts,
        "gradient_histograms": GradientHistograms,
        "fit": Fit,
    }
