"""What each user contributes to a sum."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.statistics.counts import BinCounts, Count, TargetCounts, TargetKinds, TargetSums, UserSizes
from hedgerow_plugins.statistics.gradients import GradientHistograms
from hedgerow_plugins.statistics.magnitudes import Magnitudes
from hedgerow_plugins.statistics.slopes import ShiftSums, StretchSums


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "count": Count,
        "user_sizes": UserSizes,
        "target_sums": TargetSums,
        "target_counts": TargetCounts,
        "target_kinds": TargetKinds,
        "magnitudes": Magnitudes,
        "shift_sums": ShiftSums,
        "stretch_sums": StretchSums,
        "bin_counts": BinCounts,
        "gradient_histograms": GradientHistograms,
    }
