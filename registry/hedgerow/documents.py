"""Reading and writing small documents: specs and model files."""

import json
import os
import shutil
import tomllib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

from hedgerow_core import HedgerowError

PathLike: TypeAlias = str | os.PathLike[str]


def read_document(path: PathLike, form: str | None = None) -> Any:
    """The plain data in a TOML, JSON or YAML file. Its suffix says which, unless `form` does."""
    form = form or Path(path).suffix.lower().lstrip(".")
    parsers: dict[str, Any] = {"toml": tomllib.loads, "json": _json, "yaml": _yaml, "yml": _yaml}
    if form not in parsers:
        raise HedgerowError(f"{path}: a spec's name must end in .toml, .json or .yaml")
    try:
        return parsers[form](Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise HedgerowError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise HedgerowError(f"{path} is not valid {form.upper()} in UTF-8: {error}") from None


def _json(text: str) -> Any:
    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(unique := dict(pairs)) < len(pairs):
            raise ValueError(f"found duplicate key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}")
        return unique

    return json.loads(text, object_pairs_hook=table)


def _yaml(text: str) -> Any:
    """YAML 1.2, in which the labels `no` and `yes` stay text."""
    from ruamel.yaml import YAML, YAMLError

    try:
        return YAML(typ="safe", pure=True).load(text)
    except YAMLError as error:
        raise ValueError(str(error)) from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once the block ends well. Nothing is ever half written."""
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise HedgerowError(f"cannot write {path}: it is not a regular file")
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    except OSError as error:
        raise HedgerowError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
