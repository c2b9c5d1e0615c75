"""A first spec for a file, in TOML."""

import json
import re
import warnings
from typing import Any

import numpy as np
import polars as pl

from hedgerow.tables import TableFile, encoding
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import fold
from hedgerow.tables.names import listed
from hedgerow.tables.notation import Notation
from hedgerow_core import Array, Column, HedgerowError, HedgerowWarning, Label, distinct_labels

_MOST_CATEGORIES = 1000
_MOST_NUMBERED_CLASSES = 10
_DATE = r"^(\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{4})([ t]\d\d?:\d\d.*)?$"
_AMOUNT = r"^-?(\p{Sc} ?-?\d[\d.,]*|\d[\d.,]*\s?[%\p{Sc}])$"
_PRIVATE_NOTE = """\
# Ranges and categories are found from the data, and paid for from the budget. Declare those that are public:
# age = { min = 18, max = 90, integer = true } or sector = { categories = ["private", "public"] }"""
_PUBLIC_NOTE = "# These values were read from the file. The model shows them, and the guarantee does not cover them."
_REST = """
[privacy]
epsilon = 1.0  # lower is more private; inf switches privacy off
delta = 1e-5

[conformal]  # without this section every user trains, and there are no sets or intervals
alpha = 0.1
"""


def starter_spec(file: TableFile, target: str, user: str | None, public: bool) -> str:
    """The file's column names and types. Its ranges and categories appear only if it is `public`."""
    if user is not None and fold(user) == fold(target):
        raise HedgerowError(f"the target {target!r} cannot also be the user")
    named = [Column(name, "category") for name in (target, user) if name is not None]
    text = file.read(named, others=True)
    if not len(text):
        raise HedgerowError(f"{file.path} has no rows")
    kinds = {name: _kind(name, cells) for name, cells in text.columns.items() if name != user}
    numeric = [Column(name) for name, kind in kinds.items() if kind == "number"]
    frame = file.read([*named, *numeric], others=True)
    for column in numeric:
        values = _finite(frame, column.name)
        kinds[column.name] = "integer" if len(values) and (values == values.round()).all() else "number"

    target_lines = _target(frame, target, kinds.pop(target), public)
    features = [_feature(frame, name, kind, public) for name, kind in kinds.items()]
    if all(line.startswith("#") for line in features):
        raise HedgerowError(f"{file.path} has no column that could be a feature")
    unit = f"user = {_toml(user)}" if user else '# user = "id"  # name this column if one person can have several rows'
    note = _PUBLIC_NOTE if public else _PRIVATE_NOTE
    return "\n".join(["[data]", *target_lines, unit, "", note, "[data.features]", *features, _REST])


def _kind(name: str, cells: pl.Series) -> str:
    if cells.dtype.is_numeric():
        return "number"
    if cells.dtype == pl.Boolean:
        return "boolean"
    if cells.dtype.is_temporal():
        return "date"
    if cells.dtype.to_python() is not str:
        return "other"
    text = cells.cast(str).drop_nulls().str.strip_chars().str.to_lowercase()
    text = text.filter(~text.is_in(encoding.NO_NUMBER))
    if len(text) and text.is_in(["true", "false"]).all():
        return "boolean"
    if len(text) and text.str.contains(_DATE).all():
        return "date"
    if len(text) and text.str.contains(_AMOUNT).all():
        advice = "to use it as a number, save it without the sign"
        warnings.warn(f"{name!r} is taken as a category, since it holds {text[0]!r}; {advice}", HedgerowWarning, 2)
    numeric = text.cast(float, strict=False).is_not_null()
    for mark in ".,":
        numeric |= text.str.contains(Notation(mark, settled=True).pattern)
    if not numeric.all() and numeric.sum() > 0.9 * len(text):
        odd = listed(text.filter(~numeric).unique().sort().to_list(), 3)
        advice = "if that means a missing number, name it with --missing"
        warnings.warn(f"{name!r} is taken as a category, since it holds {odd}; {advice}", HedgerowWarning, stacklevel=2)
    # Leading zeros mark a code.
    return "number" if numeric.all() and not text.str.contains("^0[0-9]+$").any() else "category"


def _target(frame: Frame, name: str, kind: str, public: bool) -> list[str]:
    lines = [f"target = {_toml(name)}"]
    if kind == "number" or (kind == "integer" and len(np.unique(_finite(frame, name))) > _MOST_NUMBERED_CLASSES):
        if public and len(values := _finite(frame, name)):
            return [*lines, f"target_range = {_toml(_bounds(values, kind))}"]
        return [*lines, 'target_type = "number"  # or "category"; if the range is public, give target_range instead']
    if not public:
        return [*lines, 'target_type = "category"  # or "number"; if the classes are public, list them instead']
    classes = _labels(frame, name)
    if not 0 < len(classes) <= _MOST_CATEGORIES:
        raise HedgerowError(f"the target {name!r} has {len(classes):,} classes; 1 to {_MOST_CATEGORIES:,} can be used")
    return [*lines, f"classes = {_toml(classes)}"]


def _feature(frame: Frame, name: str, kind: str, public: bool) -> str:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)
    if kind == "date":
        return f"# {key} is left out: it holds dates; to use it, turn it into a number, such as days"
    if kind == "other":
        return f"# {key} is left out: it holds neither numbers nor labels"
    if not public or kind == "boolean":
        return f'{key} = "{kind}"'
    if kind == "category":
        labels = _labels(frame, name)
        if not 0 < len(labels) <= min(_MOST_CATEGORIES, max(len(frame) // 2, 20)):
            return f"# {key} is left out: it has too many different values for a category"
        return f"{key} = {{ categories = {_toml(labels)} }}"
    if not len(values := _finite(frame, name)):
        return f"# {key} is left out: it is empty"
    low, high = _bounds(values, kind)
    return f"{key} = {{ min = {low}, max = {high}{', integer = true' * (kind == 'integer')} }}"


def _finite(frame: Frame, name: str) -> Array:
    values = encoding.numbers(frame, name).astype(np.float64)
    finite: Array = values[np.abs(values) < 3e38]
    return finite


def _bounds(values: Array, kind: str) -> list[float]:
    bounds = [float(values.min()), float(values.max())]
    return [int(bound) if kind == "integer" and abs(bound) < 2**53 else bound for bound in bounds]


def _labels(frame: Frame, name: str) -> list[Label]:
    counts = _counts(frame, name)
    kept = set(distinct_labels(counts, name))
    return [label for label in counts if label in kept]


def _counts(frame: Frame, name: str) -> dict[Label, int]:
    codes, labels = encoding.open_categories(frame, name)
    return dict(zip(labels, np.bincount(codes + 1)[1:].tolist(), strict=True))


def _toml(value: Any) -> str:
    """JSON is TOML here, once the control characters that it lets through are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)
