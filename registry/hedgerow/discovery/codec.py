"""Between plain data and attrs classes, with plugins chosen by name. Specs, model files and messages all use it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from numbers import Real
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import attrs
import cattrs
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override

from hedgerow.discovery import defaults, plain
from hedgerow.discovery.kinds import KINDS, Kind
from hedgerow.discovery.spelling import suggestion
from hedgerow_core import HedgerowError


def options(cls: type) -> dict[str, "attrs.Attribute[Any]"]:
    """A class's fields by their names in a spec: `metadata={"option": ...}` gives one a shorter name."""
    return {field.metadata.get("option", field.alias): field for field in attrs.fields(cls) if field.init}


def plugin_keys(cls: type, names: Callable[[str], list[str]]) -> dict[str, str]:
    """The further keys of a class, each named after a plugin, and the field that each sets."""
    fields = options(cls)
    kinds = {name: field.metadata["keyed"] for name, field in fields.items() if "keyed" in field.metadata}
    return {key: name for name, kind in kinds.items() for key in names(kind) if key not in fields}


class Codec:
    """A class may also define `expand(data)` to accept shorthand, and a field a plain `metadata={"default": ...}`.

    With `metadata={"written": function}`, a field's value goes through that function as it is written.
    With `metadata={"keyed": kind}`, a plugin of that kind may also be chosen by a key of its own name.
    """

    def __init__(
        self,
        find: Callable[[str, object], type],
        name_of: Callable[[str, object], str],
        names: Callable[[str], list[str]],
    ) -> None:
        self._find, self._name_of, self._names = find, name_of, names
        self._converter = converter = cattrs.Converter(unstruct_collection_overrides={tuple: list})
        converter.register_structure_hook_factory(attrs.has, self._class_reader)
        converter.register_unstructure_hook_factory(attrs.has, self._class_writer)
        converter.register_structure_hook_factory(_is_sequence, self._sequence_reader)
        converter.register_structure_hook_factory(_is_table, self._table_reader)
        converter.register_structure_hook_func(_is_literal, plain.read_literal)
        converter.register_structure_hook_func(_is_scalar, plain.read_scalar)
        converter.register_unstructure_hook_func(_is_scalar, plain.write_scalar)
        for scalar in (bool, int, float, str):
            converter.register_structure_hook(scalar, plain.read_scalar)
        converter.register_structure_hook_func(plain.ARRAYS.__contains__, plain.read_array)
        converter.register_unstructure_hook_func(plain.ARRAYS.__contains__, plain.write_array)
        for kind in KINDS:
            converter.register_structure_hook_func(kind.protocols.__contains__, partial(self._read_plugin, kind))
            converter.register_unstructure_hook_func(kind.protocols.__contains__, partial(self._write_plugin, kind))

    def override(self, kinds: Sequence[type], write: Callable[[Any], Any], read: Callable[[Any, Any], Any]) -> None:
        for kind in kinds:
            self._converter.register_unstructure_hook(kind, write)
            self._converter.register_structure_hook(kind, read)

    def dump(self, value: Any, kind: Any) -> Any:
        return self._converter.unstructure(value, kind)

    def load(self, data: Any, kind: Any, path: str) -> Any:
        try:
            return self._converter.structure(data, kind)
        except (cattrs.BaseValidationError, ValueError, TypeError, KeyError, OverflowError) as error:
            raise HedgerowError("\n".join(islice(_problems(error, path, self._names), 10))) from None

    def _read_plugin(self, kind: Kind, data: Any, _: object) -> Any:
        if attrs.has(type(data)):
            return data
        if kind.name == "schedule" and _is_number(data):
            data = {"use": defaults.SCHEDULE, "base": data}
        if isinstance(data, str):
            data = {"use": data}
        if not isinstance(data, Mapping) or data.get("use", kind.default) is None:
            raise plain.expected(f"the name of a {kind.name}, or a table with `use`", data)
        cls = self._find(kind.name, data.get("use", kind.default))
        return self._converter.structure({key: value for key, value in data.items() if key != "use"}, cls)

    def _write_plugin(self, kind: Kind, value: Any) -> dict[str, Any]:
        return {"use": self._name_of(kind.name, value), **self._converter.unstructure(value)}

    def _class_reader(self, cls: type) -> Callable[[Any, Any], Any]:
        fields = options(cls)
        read: Any = make_dict_structure_fn(cls, self._converter, _cattrs_forbid_extra_keys=True, **_renames(cls))
        given = {name: field.metadata["default"] for name, field in fields.items() if "default" in field.metadata}
        short = {field.alias: name for name, field in fields.items()}
        expand, keyed = getattr(cls, "expand", lambda data: data), plugin_keys(cls, self._names)

        def read_table(data: Any, _: object) -> Any:
            if not isinstance(data := expand(data), Mapping):
                raise plain.expected("a table", data)
            data = {short.get(key, key): value for key, value in data.items()}
            for key in [key for key in data if key in keyed]:
                if data.get(keyed[key]) is not None:
                    raise HedgerowError(f"{key} sets {keyed[key]}, which is set already")
                data[keyed[key]] = self._keyed_plugin(fields[keyed[key]].metadata["keyed"], key, data.pop(key))
            return read(given | data, cls)

        return read_table

    def _keyed_plugin(self, kind: str, name: str, value: Any) -> Any:
        """The plugin of a key, whose value is a table of its options, or else its first option."""
        if not isinstance(value, Mapping):
            if (first := next(iter(options(self._find(kind, name))), None)) is None:
                raise HedgerowError(f"{name} takes no value; write {name} = {{}}")
            value = {first: value}
        return {**value, "use": name}

    def _class_writer(self, cls: type) -> Callable[[Any], Any]:
        overrides = _renames(cls)
        for name, field in options(cls).items():
            if "written" in field.metadata:
                overrides[field.name] = override(rename=name, unstruct_hook=partial(self._write_changed, field))
        return make_dict_unstructure_fn(cls, self._converter, **overrides)

    def _write_changed(self, field: "attrs.Attribute[Any]", value: Any) -> Any:
        return self.dump(field.metadata["written"](value), field.type)

    def _sequence_reader(self, kind: Any) -> Callable[[Any, Any], Any]:
        """cattrs would take the letters of a text, or the keys of a table, for a list."""
        item = get_args(kind)[0]
        read = list_structure_factory(list[item], self._converter)  # type: ignore[valid-type]

        def read_sequence(data: Any, _: object) -> Any:
            if isinstance(data, str | Mapping) or not isinstance(data, Iterable):
                raise plain.expected("a list", data)
            return get_origin(kind)(read(data, kind))

        return read_sequence

    def _table_reader(self, kind: Any) -> Callable[[Any, Any], Any]:
        read = mapping_structure_factory(kind, self._converter)

        def read_table(data: Any, _: object) -> Any:
            if not isinstance(data, Mapping):
                raise plain.expected("a table", data)
            return read(data, kind)

        return read_table


def _renames(cls: type) -> dict[str, Any]:
    return {
        field.name: override(rename=name, omit_if_default=field.metadata.get("sparse"))
        for name, field in options(cls).items()
    }


def _is_scalar(kind: Any) -> bool:
    return plain.SCALARS.issuperset(get_args(kind) if get_origin(kind) in (Union, UnionType) else [kind])


def _is_literal(kind: Any) -> bool:
    return get_origin(kind) is Literal


def _is_table(kind: Any) -> bool:
    return get_origin(kind) is dict


def _is_sequence(kind: Any) -> bool:
    return get_origin(kind) is list or (get_origin(kind) is tuple and get_args(kind)[-1:] == (...,))


def _is_number(data: Any) -> bool:
    return isinstance(data, Real) or (isinstance(data, str) and data[:1].isdigit())


def _problems(error: BaseException, path: str, plugins: Callable[[str], list[str]]) -> Iterator[str]:
    """One line for each fault, led by its path."""

    def below(name: object) -> str:
        return f"{path}[{name}]" if isinstance(name, int) else f"{path}.{name}".lstrip(".")

    if isinstance(error, cattrs.ClassValidationError):
        names = {field.name: name for name, field in options(error.cl).items()}
        placed, unplaced = error.group_exceptions()
        for inner in unplaced:
            # attrs' validators lead their message with the field's name.
            named = re.fullmatch(r"'(\w+)' (.*)", str(inner.args[0]) if inner.args else "")
            if named and named[1] in names:
                yield f"{below(names[named[1]])}: {named[2]}"
            else:
                yield from _problems(inner, path, plugins)
        for inner, note in placed:
            place = below(names[note.name])
            missing = isinstance(inner, KeyError)
            yield from [f"{place}: this is required"] if missing else _problems(inner, place, plugins)
    elif isinstance(error, cattrs.IterableValidationError):
        items, others = error.group_exceptions()
        for inner, place in [
            *((inner, below(item.index)) for inner, item in items),
            *((inner, path) for inner in others),
        ]:
            yield from _problems(inner, place, plugins)
    elif isinstance(error, cattrs.ForbiddenExtraKeysError):
        known = [*options(error.cl), *plugin_keys(error.cl, plugins)]
        for key in sorted(map(str, error.extra_fields)):
            yield f"{below(key)}: unknown key; {suggestion(key, known)}"
    else:
        message = error.args[0] if error.args else repr(error)
        yield f"{path}: {message}" if path else str(message)
