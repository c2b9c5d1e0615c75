"""Reading and writing small documents: specs and model files."""

import json
import os
import re
import shutil
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

from hedgerow.files.contents import check_replaceable, kind_of
from hedgerow.files.limits import MODEL_BYTES, NESTING, SPEC_BYTES, YAML_BYTES, YAML_VALUES
from hedgerow_core import HedgerowError, limits

PathLike: TypeAlias = str | os.PathLike[str]

# tomllib takes time and memory that grow with the square of a dotted key's parts.
_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+"""
_DEEP_KEY = re.compile(rf"(?:^|[{{,\[])[ \t]*+(?:{_KEY_PART}){{{NESTING}}}", re.MULTILINE)
_TOO_DEEP = f"it is nested too deeply; the limit is {NESTING} levels"


def as_path(path: PathLike) -> Path:
    """With `~` filled in. A name that no file can have is refused, since the system would raise ValueError."""
    with suppress(TypeError, UnicodeError):
        if re.match(rb"[\w+]{2,}:/.*(@|password=)", os.fsencode(path)):  # The URL's password must not be quoted.
            raise HedgerowError("expected the path of a file, got a URL")
        if b"\0" not in os.fsencode(path):
            return Path(os.path.expanduser(path))
    raise HedgerowError(f"expected the path of a file, got {path!r:.60}")


def read_document(path: PathLike, form: str | None = None) -> Any:
    """The plain data in a TOML, JSON or YAML file. A spec's suffix says which; a model's `form` does."""
    file, limit = as_path(path), MODEL_BYTES if form else SPEC_BYTES
    form = form or file.suffix.lower().lstrip(".")
    parsers: dict[str, Any] = {"toml": _toml, "json": _json, "yaml": _yaml, "yml": _yaml}
    if form not in parsers:
        raise HedgerowError(f"{path}: a spec's name must end in .toml, .json or .yaml")
    try:
        data = parsers[form](_read(file, YAML_BYTES if parsers[form] is _yaml else limit).decode("utf-8-sig"))
        _check_nesting(data)
    except OSError as error:
        raise HedgerowError(f"cannot read {path}: {error.strerror}") from None
    except (HedgerowError, RecursionError) as error:
        raise HedgerowError(f"cannot read {path}: {error if isinstance(error, HedgerowError) else _TOO_DEEP}") from None
    except ValueError as error:
        raise HedgerowError(f"{path} is not valid {form.upper()} in UTF-8: {error}") from None
    if data in (None, {}):
        raise HedgerowError(f"{path} is empty")
    return data


def _read(path: Path, limit: int) -> bytearray:
    """A pipe has no size to ask for, so the bytes are counted too."""
    content = bytearray()
    with path.open("rb") as file:
        limits.check(os.fstat(file.fileno()).st_size, limit, "bytes")
        while part := file.read(2**20):
            content += part
            limits.check(len(content), limit, "bytes")
    return content


def _check_nesting(data: Any) -> None:
    level: list[Any] = [[data]]
    for _ in range(NESTING + 1):
        # Most of a model is long lists of numbers, which this passes over without a loop in Python.
        nested = (values for values in level if not {dict, list}.isdisjoint(map(type, values)))
        level = [v.values() if type(v) is dict else v for values in nested for v in values if type(v) in (dict, list)]
        if not level:
            return
    raise HedgerowError(_TOO_DEEP)


def _toml(text: str) -> Any:
    if _DEEP_KEY.search(text):
        raise HedgerowError(_TOO_DEEP)
    return tomllib.loads(text)


def _json(text: str) -> Any:
    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(unique := dict(pairs)) < len(pairs):
            raise ValueError(f"found duplicate key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}")
        return unique

    return json.loads(text, object_pairs_hook=table)


def _yaml(text: str) -> Any:
    """YAML 1.2, in which the labels `no` and `yes` stay text."""
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    try:
        if (root := yaml.compose(text)) is None:
            return None
        limits.check(_expanded_size(root, {}), YAML_VALUES, "values, once its aliases are filled in")
        return yaml.constructor.construct_document(root)
    except (HedgerowError, RecursionError):
        raise
    except Exception as error:  # a bad tag, version or key comes out as almost any built-in exception
        raise ValueError(str(error)) from None


def _expanded_size(node: Any, known: dict[int, int]) -> int:
    if id(node) not in known:
        children = node.value if node.id == "sequence" else chain(*node.value) if node.id == "mapping" else ()
        known[id(node)] = 1 + sum(_expanded_size(child, known) for child in children)
    return known[id(node)]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once the block ends well.

    Nothing is ever half written, and a table, spec, model or ledger is replaced only by one of its kind.
    """
    target = Path(os.path.realpath(as_path(path)))
    if os.path.lexists(target) and not os.path.isfile(target):
        raise HedgerowError(f"cannot write {path}: it is not a regular file")
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            check_replaceable(target, kind_of(scratch))
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise HedgerowError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
