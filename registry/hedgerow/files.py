"""The model file: versioned JSON."""

import json
from typing import Any

from hedgerow.documents import PathLike, read_document, replacing
from hedgerow.registry import Registry, installed
from hedgerow_core import HedgerowError

VERSION = 1


def save(value: object, form: str, path: PathLike, registry: Registry) -> None:
    document = {"format": form, "version": VERSION, **registry.dump(value, type(value))}
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(document, allow_nan=False, separators=(",", ":")), encoding="utf-8")


def load(path: PathLike, registry: Registry | None = None) -> Any:
    """Open what `save` wrote. No code in the file is run."""
    from hedgerow.calibration import Conformal
    from hedgerow.model import Model

    forms: dict[str, Any] = {"hedgerow-model": Model, "hedgerow-conformal": Conformal}
    document = read_document(path, "json")
    if not isinstance(document, dict) or str(document.get("format")) not in forms:
        raise HedgerowError(f"{path} is not a hedgerow model file")
    form, version = forms[document.pop("format")], document.pop("version", None)
    if version != VERSION:
        raise HedgerowError(
            f"{path} has format version {version!r}, and this hedgerow reads {VERSION}; upgrade hedgerow"
        )
    registry = registry or installed()
    try:
        return registry.load(document, form).using(registry)
    except HedgerowError as error:
        raise HedgerowError(f"cannot load {path}: {error}") from None
