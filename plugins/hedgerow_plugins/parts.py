"""The bundled code that other packages may build on. All else in `hedgerow_plugins` is internal."""

from hedgerow_plugins.clipping.sums import clipped_sum
from hedgerow_plugins.clipping.users import count_labels, cut_blocks, join_label_counts, split_stages
from hedgerow_plugins.finders.frequent import Frequent
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.growers.smooth.grower import Smooth, SmoothStages
from hedgerow_plugins.learners.training import Training
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.statistics.gradients import GradientHistograms, Gradients
from hedgerow_plugins.summaries.target import summarize_column
from hedgerow_plugins.trees.monotone import Monotone
from hedgerow_plugins.trees.predictor import AdditiveModel
from hedgerow_plugins.trees.shapley import TreeExplainer

__all__ = [
    "AdditiveModel",
    "Frequent",
    "Gaussian",
    "GradientHistograms",
    "Gradients",
    "Monotone",
    "Smooth",
    "SmoothStages",
    "Training",
    "TreeExplainer",
    "clipped_sum",
    "count_labels",
    "cut_blocks",
    "join_label_counts",
    "split_stages",
    "summarize_column",
    "to_trees",
]
