"""A JSON Schema of the spec, for editors. It is read off the same attrs classes that check a spec."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, TypeAlias, Union, get_args, get_origin

import attrs

from hedgerow.discovery import plain
from hedgerow.discovery.codec import options, plugin_keys
from hedgerow.discovery.kinds import KINDS, Kind
from hedgerow.discovery.registry import Registry, installed
from hedgerow.spec.sections import FeatureSpec, Spec

Shape: TypeAlias = dict[str, Any]

_SCALARS: dict[Any, Shape] = {
    bool: {"type": "boolean"},
    int: {"type": "integer"},
    str: {"type": "string"},
    NoneType: {"type": "null"},
    # JSON has no infinity, so a number may be given as text.
    float: {"type": ["number", "string"], "pattern": r"^[-+]?(inf|[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?)$"},
}
_LIMITS = {">": "exclusiveMinimum", ">=": "minimum", "<": "exclusiveMaximum", "<=": "maximum"}


def json_schema(registry: Registry | None = None) -> Shape:
    """The schema of a spec, with every plugin that the registry holds."""
    shapes = _Shapes(registry or installed())
    root = shapes.table(Spec)
    return {"$schema": "http://json-schema.org/draft-07/schema#", **root, "definitions": shapes.definitions}


class _Shapes:
    """Each kind and each class is defined once, so a plugin may have an option of its own kind."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.definitions: dict[str, Shape] = {}

    def of(self, annotation: Any) -> Shape:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if annotation in _SCALARS:
            return _SCALARS[annotation]
        if annotation in plain.ARRAYS:
            return {"type": ["array", "object"]}
        if origin in (Union, UnionType):
            return {"anyOf": [self.of(each) for each in arguments]}
        if origin is Literal:
            return {"enum": list(arguments)}
        if origin in (list, Sequence) or (origin is tuple and arguments[-1:] == (...,)):
            return {"type": "array", "items": self.of(arguments[0])}
        if origin in (dict, Mapping):
            return {"type": "object", "additionalProperties": self.of(arguments[1])}
        if kind := next((kind for kind in KINDS if annotation in kind.protocols), None):
            return self._define(kind.name, lambda: self._choice(kind))
        if isinstance(annotation, type) and attrs.has(annotation):
            return self._define(f"{annotation.__module__}.{annotation.__name__}", lambda: self._section(annotation))
        return {}

    def table(self, cls: type) -> Shape:
        properties: Shape = {}
        required = []
        for name, field in options(attrs.resolve_types(cls)).items():
            spellings = dict.fromkeys([name, field.alias])
            properties |= dict.fromkeys(spellings, self._option(field))
            if _is_required(field):
                required.append({"anyOf": [{"required": [spelling]} for spelling in spellings]})
        for key, name in plugin_keys(cls, self.registry.names).items():
            plugin = self.table(self.registry.find(options(cls)[name].metadata["keyed"], key))
            properties[key] = {"anyOf": [plugin, *list(plugin["properties"].values())[:1]]}
        table = {"type": "object", "properties": properties, "additionalProperties": False}
        return {"description": inspect.cleandoc(cls.__doc__ or ""), **table} | ({"allOf": required} if required else {})

    def _option(self, field: "attrs.Attribute[Any]") -> Shape:
        shape = self.of(field.type) | dict(_limits(field.validator))
        if "shorthand" in field.metadata:  # a further type that the class's `expand` accepts
            shape = {"anyOf": [shape, self.of(field.metadata["shorthand"])]}
        if isinstance(field.default, str | int | float):
            shape["default"] = plain.write_scalar(field.default)
        return shape

    def _section(self, cls: type) -> Shape:
        words = list(FeatureSpec.SHORTHAND) if cls is FeatureSpec else []
        return {"anyOf": [{"enum": words}, self.table(cls)]} if words else self.table(cls)

    def _choice(self, kind: Kind) -> Shape:
        """A plugin's bare name, if it needs no option, or a table with `use` and its options."""
        forms: list[Shape] = [{"type": ["number", "boolean"]}] if kind.name == "schedule" else []
        for plugin in self.registry.plugins:
            if plugin.kind == kind.name:
                table = self.table(plugin.cls)
                if "allOf" not in table:
                    forms.append({"const": plugin.name, "description": table["description"]})
                table["properties"]["use"] = {"const": plugin.name}
                forms.append(table if plugin.name == kind.default else table | {"required": ["use"]})
        return {"anyOf": forms}

    def _define(self, name: str, make: Callable[[], Shape]) -> Shape:
        if name not in self.definitions:
            self.definitions[name] = {}
            self.definitions[name] = make()
        return {"$ref": f"#/definitions/{name}"}


def _is_required(field: "attrs.Attribute[Any]") -> bool:
    return field.default is attrs.NOTHING and "default" not in field.metadata


def _limits(validator: Any) -> Iterator[tuple[str, float]]:
    """The bounds that attrs' own validators set, also inside `optional` and lists. They are private to attrs."""
    if hasattr(validator, "compare_op") and math.isfinite(validator.bound):
        yield _LIMITS[validator.compare_op], validator.bound
    if hasattr(validator, "validator"):
        yield from _limits(validator.validator)
    for inner in getattr(validator, "_validators", ()):
        yield from _limits(inner)
