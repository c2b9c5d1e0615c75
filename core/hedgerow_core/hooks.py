"""The whole plugin surface: one hook per kind, each returning {name: attrs class}."""

from collections.abc import Mapping

import pluggy

hookspec = pluggy.HookspecMarker("hedgerow")
hookimpl = pluggy.HookimplMarker("hedgerow")

Plugins = Mapping[str, type]


@hookspec
def hedgerow_targets() -> Plugins:
    """What is predicted."""


@hookspec
def hedgerow_scores() -> Plugins:
    """How badly a label fits a prediction."""


@hookspec
def hedgerow_calibrators() -> Plugins:
    """Which scores set a row's threshold."""


@hookspec
def hedgerow_questions() -> Plugins:
    """Candidate split points within a range."""


@hookspec
def hedgerow_schedules() -> Plugins:
    """A hyperparameter's value at this tree and layer."""


@hookspec
def hedgerow_finders() -> Plugins:
    """Private estimates of undeclared ranges and categories."""


@hookspec
def hedgerow_learners() -> Plugins:
    """How a model is trained."""


@hookspec
def hedgerow_growers() -> Plugins:
    """The next tree, from noisy sums."""


@hookspec
def hedgerow_losses() -> Plugins:
    """Gradients and link."""


@hookspec
def hedgerow_statistics() -> Plugins:
    """What each user contributes to a sum."""


@hookspec
def hedgerow_mechanisms() -> Plugins:
    """Noise and its accounting."""


@hookspec
def hedgerow_backends() -> Plugins:
    """Where rows live and sums are computed."""


@hookspec
def hedgerow_fitted() -> Plugins:
    """What learners and calibrators return, so that a model file can name it."""
