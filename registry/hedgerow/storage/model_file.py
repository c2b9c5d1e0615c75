"""The model file: versioned JSON."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, cast

from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike, as_path, read_document, replacing
from hedgerow.files.limits import MODEL_BYTES
from hedgerow.storage import integrity
from hedgerow.storage.contents import Contents
from hedgerow.storage.migration import VERSION, migrate
from hedgerow_core import HedgerowError, limits


def model_text(value: Contents, registry: Registry) -> str:
    document = {"format": value.FORMAT, "version": VERSION, **registry.dump(value, type(value))}
    if ledger := _ledger(document):  # A model file gets published, and a path tells of its maker's machine.
        ledger["file"] = Path(ledger["file"]).name
    return json.dumps(document, allow_nan=False, separators=(",", ":"))


def write_model(value: Contents, path: PathLike, registry: Registry) -> None:
    text = model_text(value, registry)
    limits.check(len(text), MODEL_BYTES, "bytes for a model file")
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="ascii")


def read_model(path: PathLike, classes: Iterable[type[Contents]], registry: Registry, ledger: PathLike | None) -> Any:
    """The file's contents, as whichever of these classes has its format.

    Its ledger is at `ledger`, or else beside the file, or else in the working directory.
    """
    forms = {cls.FORMAT: cls for cls in classes}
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
    try:
        migrate(document, version)
        if named := _ledger(document):
            beside = as_path(path).resolve().parent / named["file"]
            named["file"] = str(as_path(ledger or (beside if beside.exists() else named["file"])).absolute())
        loaded = registry.load(document, form).using(registry)
        integrity.check(loaded)
    except HedgerowError as error:
        raise HedgerowError(f"cannot load {path}: {error}") from None
    return loaded


def _ledger(document: dict[str, Any]) -> dict[str, Any] | None:
    """The entry that names the document's ledger, if it has one."""
    match document:
        case {"spec": {"privacy": {"ledger": {"file": str()} as ledger}}} | {
            "budget": {"ledger": {"file": str()} as ledger}
        }:
            return cast(dict[str, Any], ledger)
    return None
