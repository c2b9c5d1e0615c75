"""How badly a label fits a prediction."""

from hedgerow_core import Plugins, hookimpl


@hookimpl
def hedgerow_scores() -> Plugins:
    return {}
