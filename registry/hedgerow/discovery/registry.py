"""Finding plugins."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib import metadata
from typing import Any

import attrs
import pluggy

from hedgerow.discovery.codec import Codec
from hedgerow.discovery.kinds import KINDS
from hedgerow.discovery.spelling import suggestion
from hedgerow_core import HedgerowError, HedgerowWarning, hooks


@attrs.frozen
class Plugin:
    kind: str
    name: str
    cls: type
    package: str


class Registry:
    """The installed plugins and, by package name, any `extra` modules or objects that implement hooks."""

    def __init__(self, extra: Mapping[str, object] | None = None) -> None:
        self.plugins: list[Plugin] = []
        self.failures: list[str] = []
        for entry in sorted(metadata.entry_points(group="hedgerow"), key=lambda entry: entry.value):
            package = entry.dist.name if entry.dist else entry.value
            try:
                self.plugins += _offered(entry.load(), package)
            except (Exception, SystemExit) as error:  # a stranger's import can fail in any way
                self.failures.append(f"the plugin {entry.name!r} of {package} failed to load: {error!r}")
                warnings.warn(self.failures[-1], HedgerowWarning, stacklevel=2)
        self._extra = dict(extra or {})
        for package, module in self._extra.items():
            self.plugins += _offered(module, package)
        self._claims: dict[tuple[str, str], dict[type, str]] = {}
        for plugin in self.plugins:
            self._claims.setdefault((plugin.kind, plugin.name), {})[plugin.cls] = plugin.package
        self._names = {(plugin.kind, plugin.cls): plugin.name for plugin in reversed(self.plugins)}
        self.codec = Codec(self.find, self.name_of, self.names)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process finds the plugins for itself."""
        return (Registry, (self._extra,)) if self._extra else (installed, ())

    def names(self, kind: str) -> list[str]:
        """The names of the plugins of a kind, such as "score"."""
        return list(dict.fromkeys(plugin.name for plugin in self.plugins if plugin.kind == kind))

    def find(self, kind: str, name: object) -> type:
        """The class that has this name. It is an error if no package, or more than one, offers it."""
        claims = self._claims.get((kind, name), {}) if isinstance(name, str) else {}
        if len(claims) > 1:
            packages = " and ".join(claims.values())
            raise HedgerowError(f"the {kind} {name!r} is claimed by {packages}; uninstall one of them")
        if not claims:
            missing = f"no installed package offers the {kind} {name!r:.100}; {suggestion(name, self.names(kind))}"
            raise HedgerowError("\n  ".join([missing, *self.failures]))
        return next(iter(claims))

    def name_of(self, kind: str, value: object) -> str:
        """The name under which a plugin is saved."""
        if (kind, type(value)) in self._names:
            return self._names[kind, type(value)]
        if kind in ("schedule", "questions", "backend"):  # these never travel, and a saved spec is only a record
            return type(value).__name__
        hook = next(each.hook for each in KINDS if each.name == kind)
        raise HedgerowError(f"{type(value).__name__} cannot be saved or sent until a {hook} hook returns it")

    def describe(self, value: object) -> str:
        """A plugin as a message names it, such as "the score 'aps'"."""
        for (kind, cls), name in self._names.items():
            if cls is type(value):
                return f"the {'fitted plugin' if kind == 'fitted' else kind} {name!r}"
        return f"a {type(value).__name__}"

    def dump(self, value: Any, kind: Any) -> Any:
        """Plain data for a value of this type. A plugin becomes its `use` and its options."""
        return self.codec.dump(value, kind)

    def load(self, data: Any, kind: Any, path: str = "") -> Any:
        """A value of this type from plain data. Errors give their place below `path`."""
        return self.codec.load(data, kind, path)

    def by_reference(
        self, kinds: Sequence[type], refer: Callable[[Any], Any], look_up: Callable[[Any, Any], Any]
    ) -> "Registry":
        """A registry that writes values of these classes as `refer(value)`, and reads `look_up(data, kind)`."""
        other = object.__new__(Registry)
        vars(other).update(vars(self), codec=Codec(self.find, self.name_of, self.names))
        other.codec.override(kinds, refer, look_up)
        return other


@functools.cache
def installed() -> Registry:
    """The registry that is used when none is given."""
    return Registry()


def _offered(module: object, package: str) -> list[Plugin]:
    manager = pluggy.PluginManager("hedgerow")
    manager.add_hookspecs(hooks)
    try:
        manager.register(module, package)
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise HedgerowError(str(error)) from None
    plugins = []
    for kind in KINDS:
        hook = getattr(manager.hook, kind.hook)
        # pluggy passes over a function that lacks its marker, and drops a result of None.
        if hasattr(module, kind.hook) and not hook.get_hookimpls():
            raise HedgerowError(f"{kind.hook} needs the decorator hedgerow_core.hookimpl")
        offers = hook()
        if len(offers) < len(hook.get_hookimpls()) or not all(isinstance(offer, Mapping) for offer in offers):
            raise HedgerowError(f"{kind.hook} must return {{name: class}}")
        plugins += [Plugin(kind.name, name, cls, package) for offer in offers for name, cls in offer.items()]
    for plugin in plugins:
        if not (isinstance(plugin.name, str) and isinstance(plugin.cls, type) and attrs.has(plugin.cls)):
            raise HedgerowError(f"the {plugin.kind} {plugin.name!r} must be an attrs class, under a name that is text")
    return plugins
