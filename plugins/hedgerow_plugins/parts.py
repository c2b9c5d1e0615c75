"""The bundled code that other packages may build on. All else in `hedgerow_plugins` is internal."""

from hedgerow_plugins.clipping.sums import clipped_sum
from hedgerow_plugins.clipping.users import count_labels, cut_blocks, join_label_counts, split_stages
from hedgerow_plugins.finders.frequent import Frequent
from hedgerow_plugins.growers.smooth.conversion import to_trees
from hedgerow_plugins.growers.smooth.grower import Smooth, SmoothStages
from hedgerow_plugins.kernels.jit import kernel
from hedgerow_plugins.kernels.threads import one_blas_thread
from hedgerow_plugins.learners.outside import find_outside
from hedgerow_plugins.learners.residuals import head_loss
from hedgerow_plugins.learners.training import Training
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.questions.distributions import coarsened, count_features, counting_share
from hedgerow_plugins.statistics.counts import row_weights
from hedgerow_plugins.statistics.gradients import GradientHistograms, Gradients
from hedgerow_plugins.summaries.target import summarize_column
from hedgerow_plugins.summaries.weights import check_exposure, weigh_users
from hedgerow_plugins.targets import plain_kind
from hedgerow_plugins.trees.monotone import Monotone
from hedgerow_plugins.trees.predictor import AdditiveModel, Head
from hedgerow_plugins.trees.shapley import TreeExplainer

__all__ = [
    "AdditiveModel",
    "Frequent",
    "Gaussian",
    "GradientHistograms",
    "Gradients",
    "Head",
    "Monotone",
    "Smooth",
    "SmoothStages",
    "Training",
    "TreeExplainer",
    "check_exposure",
    "clipped_sum",
    "coarsened",
    "count_features",
    "count_labels",
    "counting_share",
    "cut_blocks",
    "find_outside",
    "head_loss",
    "join_label_counts",
    "kernel",
    "one_blas_thread",
    "plain_kind",
    "row_weights",
    "split_stages",
    "summarize_column",
    "to_trees",
    "weigh_users",
]
