"""What a spec would say of X's columns, from their types and from what the estimator's parameters declare.

A library may choose a column's type from its values, so one row can turn integers into floats, or numbers into text.
Under privacy such a row must not change the model for certain: both tables give the same spec, or one is refused.
"""

import re
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from hedgerow.discovery.spelling import suggestion
from hedgerow.spec import FeatureSpec
from hedgerow.tables.cells import as_column, distinct
from hedgerow.tables.dates import read_cell
from hedgerow.tables.encoding import NO_NUMBER
from hedgerow.tables.labels import as_label, fold, meaning
from hedgerow_core import Array, HedgerowError, HedgerowWarning

_KINDS = ("category", "number", "boolean", "date")
_NEARLY_ALL = 0.95  # where this share of cells is of one kind, the rest may be mistakes
_TYPE_KEYS = {"type", "min", "max", "categories"}
_CODE = re.compile("0[0-9]+")


def describe_features(
    table: Any, names: Sequence[str], features: Any, bounds: Any, private: bool, exposure: str | None = None
) -> dict[str, Any]:
    """The spec's `features`, from the estimator's parameters. The `exposure` is one only if `features` lists it."""
    if not isinstance(features := features or {}, Mapping):
        raise HedgerowError("features must be a dict from a column's name or position to what a spec would say of it")
    given = {find_column(key, names, "features"): entry for key, entry in features.items()}
    ranges, described = _ranges(bounds, len(names)), {}
    for at, name in enumerate(names):
        if name == exposure and name not in given:
            continue
        entry = given.get(name, {})
        further = entry if isinstance(entry, Mapping) else {}
        if _TYPE_KEYS & further.keys():
            described[name] = entry
            continue
        kind = _kind(table, at, name, private) if further is entry else entry
        if ranges is not None and kind in ("number", "integer"):
            further = {"min": ranges[0, at], "max": ranges[1, at], **further}
        described[name] = {**FeatureSpec.expand(kind), **further} if further else kind
    return described


def find_column(key: Any, names: Sequence[str], parameter: str) -> str:
    """The name of the column that a `parameter` gives by name or position."""
    places: dict[Any, str] = {**dict(enumerate(names)), **{name: name for name in names}}
    if not isinstance(key, Hashable) or key not in places:
        raise HedgerowError(f"{parameter}: X has no column {key!r}; {suggestion(key, names)}")
    return places[key]


def check_label_types(y: Array) -> None:
    """Refuse labels that are text only because of a few rows."""
    kind, share, row = _commonest_kind(_cell_kinds(y, ()))
    if kind in ("number", "boolean") and _NEARLY_ALL <= share < 1:
        raise HedgerowError(f"y holds {kind}s, except in row {row:,}; remove such rows, or list the `classes`")


def _kind(table: Any, at: int, name: str, private: bool) -> str:
    whole = "number" if private else "integer"
    if isinstance(table, np.ndarray):
        return {"b": "boolean", "i": whole, "u": whole, "M": "date"}.get(table.dtype.kind, "number")
    column = nw.from_native(table, eager_only=True)[:, at]
    if column.dtype.is_numeric():
        return whole if column.dtype.is_integer() else "number"
    if column.dtype == nw.Boolean:
        return "boolean"
    if column.dtype in (nw.Date, nw.Datetime):
        return "date"
    if column.dtype in (nw.Categorical, nw.Enum):
        return "category"
    if column.dtype in (nw.String, nw.Object):
        return _kind_of_text(column, name, private)
    raise HedgerowError(f"the column {name!r} holds no numbers, dates or categories; convert it, or drop it")


def _kind_of_text(column: nw.Series[Any], name: str, private: bool) -> str:
    """Text and objects are categories, unless all their cells are of another kind."""
    kinds = _cell_kinds(as_column(column.to_native(), name), NO_NUMBER)
    kind, share, row = _commonest_kind(kinds)
    if private and _hangs_on_one_row(kinds) and not _NEARLY_ALL <= share < 1:
        advice = f"drop it, or declare it, as with features={{{name!r}: 'category'}}"
        raise HedgerowError(f"one row decides the type of the column {name!r}, which the model would show; {advice}")
    if kind == "category":
        return kind
    advice = f"say which it is with features={{{name!r}: {kind!r}}} or features={{{name!r}: 'category'}}"
    if share < 1:
        advice = f"mend such cells, or declare features={{{name!r}: 'category'}}"
        if share >= _NEARLY_ALL:
            raise HedgerowError(f"the column {name!r} holds {kind}s, except in row {row:,}; {advice}")
        message = f"the column {name!r} is read as categories: most cells are {kind}s, but not that of row {row:,}"
        warnings.warn(f"{message}; {advice}", HedgerowWarning, stacklevel=2)
        return "category"
    if column.dtype == nw.String:
        warnings.warn(f"the column {name!r} is text, but is read as {kind}s; {advice}", HedgerowWarning, stacklevel=2)
    return kind


def _hangs_on_one_row(kinds: Array) -> bool:
    """Whether the column has at most one value, or only one that keeps it from being all numbers, booleans or dates."""
    counts = np.bincount(kinds[kinds >= 0], minlength=len(_KINDS))
    return bool(counts.sum() <= 1 or counts.sum() - counts[1:].max() == 1)


def _cell_kinds(column: Any, missing: Sequence[str]) -> Array:
    cells, codes = distinct(column)
    kinds: Array = np.array([_kind_of_cell(cell, missing) for cell in cells], np.intp)[codes]
    return kinds


def _commonest_kind(kinds: Array) -> tuple[str, float, int]:
    """The kind of most cells that are not missing, their share, and the first row of another kind, from 1."""
    counts = np.bincount(kinds[kinds >= 0], minlength=len(_KINDS))
    commonest = int(counts.argmax())
    others = (kinds >= 0) & (kinds != commonest)
    return _KINDS[commonest], counts[commonest] / max(counts.sum(), 1), int(others.argmax()) + 1


def _kind_of_cell(cell: Any, missing: Sequence[str]) -> int:
    """A position in `_KINDS`, or -1. Digits with a leading zero are a code, and so a category."""
    if (label := as_label(cell)) is None or (text := fold(str(label))) in missing:
        return -1
    if text in ("true", "false"):
        return _KINDS.index("boolean")
    if not isinstance(meaning(label), str):
        return _KINDS.index("category" if isinstance(label, str) and _CODE.fullmatch(text) else "number")
    reading = read_cell(label, typed=True)
    return _KINDS.index("category" if reading.day_first is None and reading.month_first is None else "date")


def _ranges(bounds: Any, count: int) -> Array | None:
    if bounds is None:
        return None
    try:
        low, high = bounds
        return np.array([np.broadcast_to(low, count), np.broadcast_to(high, count)], np.float64)
    except (TypeError, ValueError):
        raise HedgerowError(f"bounds must be (lowest, highest): two numbers, or two lists of {count}") from None
