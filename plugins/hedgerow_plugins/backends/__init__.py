"""Where rows live and sums are computed."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.backends.dask import Dask
from hedgerow_plugins.backends.flower import Flower
from hedgerow_plugins.backends.local import Local


@hookimpl
def hedgerow_backends() -> Plugins:
    return {"local": Local, "dask": Dask, "flower": Flower}
