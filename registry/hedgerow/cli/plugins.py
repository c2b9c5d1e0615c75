"""`hedgerow plugins`."""

import inspect
import json
import re
import warnings
from collections import defaultdict
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, Union, get_args, get_origin

from hedgerow.cli.terminal import columns, printable, say

if TYPE_CHECKING:
    from hedgerow.discovery.registry import Plugin, Registry

_INTERNAL = ("statistic", "fitted")  # No spec names a plugin of these kinds.
_WORDS = {bool: "true or false", int: "whole number", float: "number", str: "text"}


def plugins(name: str | None = None, /, *, all: bool = False) -> None:
    """List the plugins that a spec can name, or show one with its options and their defaults.

    Parameters
    ----------
    name
        A plugin, such as aps, or a kind of plugin, such as score.
    all
        Also list the statistics and fitted classes, which only other plugins use.
    """
    from hedgerow.discovery.kinds import KINDS
    from hedgerow.discovery.registry import installed
    from hedgerow.discovery.spelling import suggestion
    from hedgerow_core import HedgerowError

    with warnings.catch_warnings(action="ignore"):  # failures are reported below, after the list
        registry = installed()
    kinds = [kind.name for kind in KINDS]
    named = [plugin for plugin in registry.plugins if plugin.name == name]
    chosen = [kind for kind in kinds if name in (kind, f"{kind}s", f"{kind}es")]
    if name is None:
        chosen = [kind for kind in kinds if all or kind not in _INTERNAL]
    if named:
        print(printable("\n\n".join(_description(plugin, registry) for plugin in named)))
    elif chosen:
        print(printable("\n\n".join(_listing(kind, registry) for kind in chosen)))
    for problem in [*registry.failures, *_clashes(registry)]:
        say(f"warning: {problem}")
    if not named and not chosen:
        names = {*kinds, *(plugin.name for plugin in registry.plugins)}
        raise HedgerowError(f"no plugin or kind is named {name!r}; {suggestion(name, names)}")


def _listing(kind: str, registry: "Registry") -> str:
    from hedgerow.summary import aligned

    lines = [kind]
    for plugin in registry.plugins:
        if plugin.kind == kind:
            origin = "" if plugin.package == "hedgerow" else f" [{plugin.package}]"
            gist = re.split(r"(?<!et al)\.(?:\s|$)|\n\n", _documentation(plugin))[0]
            lines.append(aligned({f"  {plugin.name:18}": f"{gist or '-'}{origin}"}))
    return "\n".join(lines)


def _description(plugin: "Plugin", registry: "Registry") -> str:
    import attrs

    from hedgerow.discovery.codec import options

    fields = options(attrs.resolve_types(plugin.cls))
    rows = [("option", "takes", "default")]
    rows += [(name, _takes(field.type), _default(field, registry)) for name, field in fields.items()]
    title = f"{plugin.name}: {plugin.kind}, from {plugin.package}"
    return "\n\n".join(
        filter(None, [title, _documentation(plugin), columns(rows) if rows[1:] else "It has no options."])
    )


def _default(field: Any, registry: "Registry") -> str:
    import attrs

    if "default" in field.metadata:
        return json.dumps(field.metadata["default"])
    default = field.default
    if isinstance(default, attrs.Factory):  # type: ignore[arg-type]  # attrs' stubs call this class a function
        default = None if default.takes_self else default.factory()
    if default is attrs.NOTHING or default is None:
        return "(unset)" if default is None else "(required)"
    return json.dumps(registry.dump(default, field.type), default=repr)


def _documentation(plugin: "Plugin") -> str:
    return inspect.cleandoc(plugin.cls.__doc__ or "")


def _takes(annotation: Any) -> str:
    from hedgerow.discovery.kinds import KINDS

    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(_takes(part) for part in parts if part is not NoneType)
    if origin is Literal:
        return " or ".join(map(json.dumps, parts))
    if origin in (list, tuple):
        return f"list of {_takes(parts[0])}"
    for kind in KINDS:
        if annotation in kind.protocols:
            return "value or schedule" if kind.name == "schedule" else f"{kind.name} plugin"
    return _WORDS.get(annotation) or getattr(annotation, "__name__", "anything").lower().replace("ndarray", "array")


def _clashes(registry: "Registry") -> list[str]:
    claims = defaultdict(list)
    for plugin in registry.plugins:
        claims[plugin.kind, plugin.name].append(plugin.package)
    return [
        f"the {kind} {name!r} is claimed by {' and '.join(packages)}, so no spec can use it"
        for (kind, name), packages in claims.items()
        if len(packages) > 1
    ]
