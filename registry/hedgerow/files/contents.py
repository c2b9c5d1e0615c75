"""What kind of input a file holds, so that an output of another kind never replaces it."""

import re
from pathlib import Path

from hedgerow_core import HedgerowError

TABLE, SPEC, MODEL, JOURNAL = "a table", "a spec", "a model", "a checkpoint or ledger"

_BY_START = {
    rb"PAR1|PK\x03\x04|\x1f\x8b": TABLE,
    rb"SQLite format 3": JOURNAL,
    rb'\{\s*"format"\s*:\s*"hedgerow': MODEL,
    rb'\{\s*"(seed|data|privacy|model|backend|conformal|decision|evaluation)"': SPEC,
    rb"[{<\x08]": None,  # other JSON, a page, or ONNX
}
_BY_SUFFIX = dict.fromkeys([".csv", ".tsv", ".tab", ".txt"], TABLE) | dict.fromkeys([".toml", ".yaml", ".yml"], SPEC)


def kind_of(path: Path) -> str | None:
    """None for a file that is absent, empty, or none of hedgerow's inputs."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(200)
    by_suffix = _BY_SUFFIX.get(path.suffix.lower()) if start else None
    return next((kind for pattern, kind in _BY_START.items() if re.match(pattern, start)), by_suffix)


def check_replaceable(path: Path, kind: str | None) -> None:
    if (held := kind_of(path)) not in (None, kind):
        raise HedgerowError(f"cannot write {path}: it holds {held}, which would be lost; choose another name")
