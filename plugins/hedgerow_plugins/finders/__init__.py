"""Finders estimate undeclared ranges and categories, with a share of the budget."""

from hedgerow_core import Plugins, hookimpl
from hedgerow_plugins.finders.frequent import Frequent
from hedgerow_plugins.finders.labels import TargetValues
from hedgerow_plugins.finders.ranges import ValueCounts


@hookimpl
def hedgerow_finders() -> Plugins:
    return {"frequent": Frequent}


@hookimpl
def hedgerow_statistics() -> Plugins:
    return {"value_counts": ValueCounts, "target_values": TargetValues}
