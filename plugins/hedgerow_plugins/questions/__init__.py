"""Candidate split points within a range."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.questions.log import Log
from hedgerow_plugins.questions.quantile import Quantile
from hedgerow_plugins.questions.spaced import Random, Uniform


@hookimpl
def hedgerow_questions() -> Plugins:
    return {"uniform": Uniform, "random": Random, "log": Log, "quantile": Quantile}
