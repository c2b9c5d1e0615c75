"""Which scores set a row's threshold."""

from hedgerow_core import Plugins, hookimpl


@hookimpl
def hedgerow_calibrators() -> Plugins:
    return {}
