"""The model file: versioned JSON."""

import json
from typing import Any

from hedgerow.documents import PathLike, read_document, replacing
from hedgerow.registry import Registry, installed
from hedgerow_core import HedgerowError, limits

VERSION = 1


def save(value: object, form: str, path: PathLike, registry: Registry) -> None:
    document = {"format": form, "version": VERSION, **registry.dump(value, type(value))}
    text = json.dumps(document, allow_nan=False, separators=(",", ":"))
    limits.check(len(text), limits.MODEL_BYTES, "bytes for a model file")
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="ascii")


def load(path: PathLike, registry: Registry | None = None) -> Any:
    """Open what `save` wrote. No code in the file is run."""
    from hedgerow import integrity
    from hedgerow.calibration import Conformal
    from hedgerow.model import Model

    forms: dict[str, Any] = {"hedgerow-model": Model, "hedgerow-conformal": Conformal}
    document = read_document(path, "json")
    if not isinstance(document, dict) or str(document.get("format")) not in forms:
        raise HedgerowError(f"{path} is not a hedgerow model file")
    form, version = forms[document.pop("format")], document.pop("version", None)
    if type(version) is not int or version < 1:
        raise HedgerowError(f"cannot load {path}: its format version is missing or damaged")
    if version > VERSION:
        raise HedgerowError(
            f"{path} has format version {version}, and this hedgerow reads up to {VERSION}; upgrade hedgerow"
        )
    registry = registry or installed()
    try:
        loaded = registry.load(document, form).using(registry)
        integrity.check(loaded)
    except HedgerowError as error:
        raise HedgerowError(f"cannot load {path}: {error}") from None
    return loaded
