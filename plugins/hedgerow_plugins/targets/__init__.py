"""The kinds of target."""

from hedgerow_core import Plugins, Schema, Target, hookimpl
from hedgerow_plugins.targets.classes import Classes
from hedgerow_plugins.targets.number import Number


@hookimpl
def hedgerow_targets() -> Plugins:
    return {"category": Classes, "number": Number}


def plain_kind(schema: Schema) -> Target:
    """The kind of a target that is one column."""
    return Classes() if schema.target.kind == "category" else Number()
