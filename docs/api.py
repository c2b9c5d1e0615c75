"""Write the API reference from the docstrings: `python docs/api.py`."""

import ast
import functools
import importlib
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

# For each page: its title, and its modules. A colon picks some of a module's names.
PAGES = {
    "api.md": (
        "API reference",
        "hedgerow hedgerow.fit.pipeline:Pipeline hedgerow.model hedgerow.sklearn hedgerow.scores hedgerow.report "
        "hedgerow.sweep hedgerow.audit hedgerow.site:Rehearsal,Terms hedgerow.checkpoint:spent hedgerow.predictions "
        "hedgerow.streaming hedgerow.demo hedgerow.tree",
    ),
    "api-plugins.md": ("API reference for plugin authors", "hedgerow_core hedgerow_plugins.parts hedgerow.kit"),
}


def page(title: str, modules: str) -> str:
    parts, seen = [f"# {title}", "`python docs/api.py` writes this page from the docstrings."], set()
    for path, _, names in (each.partition(":") for each in modules.split()):
        module = importlib.import_module(path)
        parts += [f"## {module.__name__}", _docstring(module)]
        for name, value in _public(module):
            if value not in seen and (not names or name in names.split(",")):
                seen.add(value)
                parts += _entry(name, value)
    return "\n\n".join(filter(None, parts)) + "\n"


def _public(module: Any) -> Iterator[tuple[str, Any]]:
    """The classes and functions in `__all__` or, without one, those that the module defines."""
    own = [name for name, value in vars(module).items() if inspect.getmodule(value) is module and name[0] != "_"]
    for name in vars(module).get("__all__", own):
        value = inspect.unwrap(getattr(module, name))
        if (inspect.isclass(value) or inspect.isfunction(value)) and value.__module__.startswith("hedgerow"):
            yield name, value


def _entry(name: str, value: Any) -> Iterator[str]:
    yield f"### `{name}{_signature(value)}`"
    yield _docstring(value)
    if inspect.isclass(value):
        bases = [base for base in reversed(value.__mro__) if base.__module__.startswith("hedgerow")]
        names = dict.fromkeys(name for base in bases for name in vars(base) if name[0] != "_")
        yield "\n".join(
            filter(None, (_member(name, [vars(b)[name] for b in bases if name in vars(b)]) for name in names))
        )


def _member(name: str, definitions: list[Any]) -> str | None:
    """A method or property, from its definitions in a class's bases and then in the class."""
    if isinstance(definitions[-1], property | functools.cached_property):
        signature = ""
    elif inspect.isfunction(function := inspect.unwrap(definitions[-1])):
        signature = _signature(function)
    else:
        return None
    text = next(filter(None, map(_docstring, reversed(definitions))), "")
    return re.sub(r"\n(?=.)", "\n  ", f"- `{name}{signature}`{': ' if text else ''}{text}")


def _signature(value: Any) -> str:
    """The parameters as the source spells them, without their types."""
    if inspect.isclass(value):
        if attrs.has(value) and "__attrs_attrs__" in vars(value):
            return f"({', '.join(field.alias for field in attrs.fields(value) if field.init)})"
        written = inspect.isfunction(value.__init__) and value.__init__.__module__.startswith("hedgerow")
        return _signature(value.__init__) if written else ""
    node = ast.parse(inspect.cleandoc("\n" + inspect.getsource(value))).body[0]
    assert isinstance(node, ast.FunctionDef)
    for each in ast.walk(node.args):
        if isinstance(each, ast.arg):
            each.annotation = None
    return f"({re.sub(r'^(self|cls)(, /)?(, )?', '', ast.unparse(node.args))})"


def _docstring(value: Any) -> str:
    """As Markdown: the entries of a Google or numpy style section become a list."""
    text = inspect.cleandoc(value.__doc__ or "")
    head, *sections = re.split(r"\n+(?:Args|Attributes|Parameters)(?::|\n-+)\n", text)
    for section in map(inspect.cleandoc, ("\n" + each for each in sections)):
        entries = re.findall(r"^(\S[^:\n]*)[:\n](.*?)(?=^\S|\Z)", section, re.MULTILINE | re.DOTALL)
        head += "\n\n" + "\n".join(f"- `{name.strip()}`: {' '.join(words.split())}" for name, words in entries)
    return head


if __name__ == "__main__":
    for file, contents in PAGES.items():
        Path(__file__).with_name(file).write_text(page(*contents))
