"""Trees by hand, and the schedules and question generators that training uses, under the names that pfl has."""

from hedgerow_plugins.questions.spaced import QuestionGenerator
from hedgerow_plugins.schedules.layers import (
    ClippingBound,
    ComputeSecondOrderGradients,
    GBDTAdaptiveHyperparameter,
    TrainCohortSize,
    ValidationCohortSize,
)
from hedgerow_plugins.trees.dumps import process_xgboost_node
from hedgerow_plugins.trees.gbdt import GBDT, GBDTClassifier, GBDTRegressor, as_gbdt
from hedgerow_plugins.trees.node import Node

__all__ = [
    "GBDT",
    "ClippingBound",
    "ComputeSecondOrderGradients",
    "GBDTAdaptiveHyperparameter",
    "GBDTClassifier",
    "GBDTRegressor",
    "Node",
    "QuestionGenerator",
    "TrainCohortSize",
    "ValidationCohortSize",
    "as_gbdt",
    "process_xgboost_node",
]
