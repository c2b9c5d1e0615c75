"""Noise and its accounting."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.mechanisms.gaussian import Gaussian


@hookimpl
def hedgerow_mechanisms() -> Plugins:
    return {"gaussian": Gaussian}
