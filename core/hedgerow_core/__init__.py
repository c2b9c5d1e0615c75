"""hedgerow's contracts: all that a plugin needs. docs/reference/plugins.md explains each name."""

from hedgerow_core import limits, traits
from hedgerow_core.arrays import Array, Bools, Floats, Indices, Ints, Singles
from hedgerow_core.boosting import (
    Boosting,
    Grower,
    Hyperparameters,
    ObservingSchedule,
    Questions,
    Schedule,
    TrainingPosition,
)
from hedgerow_core.calibration import (
    CalibrationSample,
    Calibrator,
    Cases,
    Decision,
    DecisionCalibrator,
    Grouping,
    Guarantee,
    Promise,
    Scored,
    SetLoss,
    Thresholds,
)
from hedgerow_core.distribution import FeatureDistribution
from hedgerow_core.errors import BudgetError, HedgerowError, HedgerowWarning
from hedgerow_core.hooks import Plugins, hookimpl
from hedgerow_core.learning import Explanation, Finder, Learner, Predictor, Target, Task, check_part, heads_of
from hedgerow_core.losses import Loss, TargetSummary
from hedgerow_core.onnx import NotExportable, OnnxCases, Tensor, onnx_forest, onnx_of, onnx_op
from hedgerow_core.privacy.history import Federation, Privacy, Purpose, Release, Stage
from hedgerow_core.privacy.mechanism import Mechanism
from hedgerow_core.privacy.population import Population
from hedgerow_core.privacy.sites import Site, SiteFit
from hedgerow_core.privacy.store import Backend, BackendContext, LabelCounts, LabelQuery, Query, Store, Sum
from hedgerow_core.schema import EXPOSURE, SAMPLE_WEIGHT, Column, Label, Rows, Schema
from hedgerow_core.scores import ClassScore, IntervalScore, Score
from hedgerow_core.statistic import Answer, Contribution, Layout, Statistic
from hedgerow_core.tree import Forest, Tree

__all__ = [
    "EXPOSURE",
    "SAMPLE_WEIGHT",
    "Answer",
    "Array",
    "Backend",
    "BackendContext",
    "Bools",
    "Boosting",
    "BudgetError",
    "CalibrationSample",
    "Calibrator",
    "Cases",
    "ClassScore",
    "Column",
    "Contribution",
    "Decision",
    "DecisionCalibrator",
    "Explanation",
    "FeatureDistribution",
    "Federation",
    "Finder",
    "Floats",
    "Forest",
    "Grouping",
    "Grower",
    "Guarantee",
    "HedgerowError",
    "HedgerowWarning",
    "Hyperparameters",
    "Indices",
    "IntervalScore",
    "Ints",
    "Label",
    "LabelCounts",
    "LabelQuery",
    "Layout",
    "Learner",
    "Loss",
    "Mechanism",
    "NotExportable",
    "ObservingSchedule",
    "OnnxCases",
    "Plugins",
    "Population",
    "Predictor",
    "Privacy",
    "Promise",
    "Purpose",
    "Query",
    "Questions",
    "Release",
    "Rows",
    "Schedule",
    "Schema",
    "Score",
    "Scored",
    "SetLoss",
    "Singles",
    "Site",
    "SiteFit",
    "Stage",
    "Statistic",
    "Store",
    "Sum",
    "Target",
    "TargetSummary",
    "Task",
    "Tensor",
    "Thresholds",
    "TrainingPosition",
    "Tree",
    "check_part",
    "heads_of",
    "hookimpl",
    "limits",
    "onnx_forest",
    "onnx_of",
    "onnx_op",
    "traits",
]
