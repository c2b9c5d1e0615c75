"""Reading and writing small documents: specs and model files."""

import json
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias
from uuid import uuid4

from hedgerow_core import HedgerowError

PathLike: TypeAlias = str | os.PathLike[str]


def read_document(path: PathLike, form: str | None = None) -> Any:
    """The plain data in a TOML, JSON or YAML file. Its suffix says which, unless `form` does."""
    import yaml

    form = form or Path(path).suffix.lower().lstrip(".")
    parsers: dict[str, Any] = {"toml": tomllib.loads, "json": json.loads, "yaml": yaml.safe_load, "yml": yaml.safe_load}
    if form not in parsers:
        raise HedgerowError(f"{path}: a spec's name must end in .toml, .json or .yaml")
    try:
        return parsers[form](Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise HedgerowError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        raise HedgerowError(f"{path} is not valid {form.upper()} in UTF-8: {error}") from None


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once the block ends well. Nothing is ever half written."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{uuid4().hex}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise HedgerowError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        with suppress(OSError):
            scratch.unlink()
