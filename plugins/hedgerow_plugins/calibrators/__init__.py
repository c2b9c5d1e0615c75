"""Which scores set a row's threshold."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.calibrators.clusters import ClassCluster, Cluster
from hedgerow_plugins.calibrators.decisions import FlaggedCounts, Precision, Recall, Specificity
from hedgerow_plugins.calibrators.earlier import NoisyCounts, NoisyRanking
from hedgerow_plugins.calibrators.groups import ByGroup, Everyone, Given, Nearest, OfClass
from hedgerow_plugins.calibrators.losses import LossCounts, LossSteps
from hedgerow_plugins.calibrators.neighborhood import Neighborhood, Neighbors
from hedgerow_plugins.calibrators.noisy import TailCounts
from hedgerow_plugins.calibrators.offsets import ExcessMisses, NumberCounts
from hedgerow_plugins.calibrators.online import Misses, Online, Tracker, Waiting
from hedgerow_plugins.calibrators.partitions import Marginal, PerClass, PerGroup
from hedgerow_plugins.calibrators.ranking import Ranking
from hedgerow_plugins.calibrators.risk import ClassCost, Controlled, MissedLabels, Risk
from hedgerow_plugins.calibrators.source import OnOutputs
from hedgerow_plugins.calibrators.statistics import GroupedScores, OpenScores, ScoreCounts
from hedgerow_plugins.calibrators.subgroups import Partition
from hedgerow_plugins.calibrators.target_range import Beyond
from hedgerow_plugins.calibrators.weighted import Reweighted, Weighted
from hedgerow_plugins.calibrators.within import Within


@hookimpl
def hedgerow_calibrators() -> Plugins:
    return {
        "marginal": Marginal,
        "per_class": PerClass,
        "per_group": PerGroup,
        "cluster": Cluster,
        "class_cluster": ClassCluster,
        "weighted": Weighted,
        "neighborhood": Neighborhood,
        "risk": Risk,
        "online": Online,
        "recall": Recall,
        "specificity": Specificity,
        "precision": Precision,
    }


@hookimpl
def hedgerow_losses() -> Plugins:
    return {"missed_labels": MissedLabels, "class_cost": ClassCost}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {
        "grouped_scores": GroupedScores,
        "score_counts": ScoreCounts,
        "open_scores": OpenScores,
        "on_outputs": OnOutputs,
        "loss_steps": LossSteps,
        "loss_counts": LossCounts,
        "flagged_counts": FlaggedCounts,
        "beyond": Beyond,
        "misses": Misses,
        "excess_misses": ExcessMisses,
        "number_counts": NumberCounts,
    }


@hookimpl
def hedgerow_fitted() -> Plugins:
    return {
        "ranking": Ranking,
        "tail_counts": TailCounts,
        "noisy_counts": NoisyCounts,
        "controlled": Controlled,
        "waiting": Waiting,
        "tracker": Tracker,
        "noisy_ranking": NoisyRanking,
        "by_group": ByGroup,
        "reweighted": Reweighted,
        "neighbors": Neighbors,
        "everyone": Everyone,
        "of_class": OfClass,
        "given": Given,
        "nearest": Nearest,
        "partition": Partition,
        "within": Within,
    }
