"""The kinds of plugin."""

import attrs

import hedgerow_core as core
from hedgerow.discovery import defaults


@attrs.frozen
class Kind:
    """A kind of plugin: its hook, the protocols that stand for it in annotations, and what a missing `use` means."""

    name: str
    hook: str
    protocols: tuple[type, ...]
    default: str | None = None


KINDS = (
    Kind("target", "hedgerow_targets", (core.Target,)),
    Kind("score", "hedgerow_scores", (core.Score, core.ClassScore, core.IntervalScore)),
    Kind("calibrator", "hedgerow_calibrators", (core.Calibrator, core.DecisionCalibrator)),
    Kind("questions", "hedgerow_questions", (core.Questions,)),
    Kind("schedule", "hedgerow_schedules", (core.Schedule,)),
    Kind("finder", "hedgerow_finders", (core.Finder,), defaults.FINDER),
    Kind("learner", "hedgerow_learners", (core.Learner,), defaults.LEARNER),
    Kind("grower", "hedgerow_growers", (core.Grower,)),
    Kind("loss", "hedgerow_losses", (core.Loss, core.SetLoss)),
    Kind("statistic", "hedgerow_statistics", (core.Statistic,)),
    Kind("mechanism", "hedgerow_mechanisms", (core.Mechanism,), defaults.MECHANISM),
    Kind("backend", "hedgerow_backends", (core.Backend,), defaults.BACKEND),
    Kind("fitted", "hedgerow_fitted", (core.Predictor, core.Thresholds, core.Grouping)),
)
