"""hedgerow's contracts: hooks, protocols, value types and the privacy gate. A plugin needs nothing else."""

from hedgerow_core.arrays import Array, Bools, Floats, Indices, Ints, Singles
from hedgerow_core.calibration import Calibrator, Score, Thresholds
from hedgerow_core.curator import Curator
from hedgerow_core.errors import BudgetError, HedgerowError, HedgerowWarning
from hedgerow_core.gate import Population, Ticket
from hedgerow_core.hooks import Plugins, hookimpl
from hedgerow_core.learning import (
    Boosting,
    Census,
    Finder,
    Grower,
    Hyperparameters,
    Learner,
    Loss,
    Predictor,
    Questions,
    Schedule,
    Stand,
    Task,
)
from hedgerow_core.ledger import NOT_PRIVATE, Ledger, Mechanism, Privacy, Release, Stage
from hedgerow_core.schema import Column, Label, Rows, Schema
from hedgerow_core.statistic import Answer, Contribution, Layout, Statistic
from hedgerow_core.store import Backend, Poll, Query, Resolver, Secret, Setting, Store, Sum, Tally
from hedgerow_core.tree import Forest, Tree

__all__ = [
    "NOT_PRIVATE",
    "Answer",
    "Array",
    "Backend",
    "Bools",
    "Boosting",
    "BudgetError",
    "Calibrator",
    "Census",
    "Column",
    "Contribution",
    "Curator",
    "Finder",
    "Floats",
    "Forest",
    "Grower",
    "HedgerowError",
    "HedgerowWarning",
    "Hyperparameters",
    "Indices",
    "Ints",
    "Label",
    "Layout",
    "Learner",
    "Ledger",
    "Loss",
    "Mechanism",
    "Plugins",
    "Poll",
    "Population",
    "Predictor",
    "Privacy",
    "Query",
    "Questions",
    "Release",
    "Resolver",
    "Rows",
    "Schedule",
    "Schema",
    "Score",
    "Secret",
    "Setting",
    "Singles",
    "Stage",
    "Stand",
    "Statistic",
    "Store",
    "Sum",
    "Tally",
    "Task",
    "Thresholds",
    "Ticket",
    "Tree",
    "hookimpl",
]
