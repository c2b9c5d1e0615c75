"""A first spec for a file, in TOML."""

import json
import re
import warnings
from datetime import date, timedelta
from typing import Any

import numpy as np

from hedgerow.spec import guesses
from hedgerow.tables import TableFile, dates, encoding
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import fold
from hedgerow_core import Array, Column, HedgerowError, HedgerowWarning, Label, are_quantities, distinct_labels

_MOST_CATEGORIES = 1000
_SHORT_LIST = 12  # A feature with more categories than this has them found privately.
_DOZENS = 24  # A value that fewer users hold is never printed.
_READ = "  # read from the rows"
_READ_NOTE = f"""\
# The lines marked "read from the rows" list values that {_DOZENS} or more users hold each. They must be public:
# the model shows them, and the guarantee does not cover them. If one is not, write "category" in its place.
"""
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
    """The file's column names and types. Ranges, and values that few users hold, appear only if it is `public`."""
    if user is not None and fold(user) == fold(target):
        raise HedgerowError(f"the target {target!r} cannot also be the user")
    named = [Column(name, "category") for name in (target, user) if name is not None]
    text = file.read(named, others=True)
    if not len(text):
        raise HedgerowError(f"{file} has no rows")
    kinds = {name: guesses.kind_of(name, cells) for name, cells in text.columns.items() if name != user}
    numeric = [Column(name) for name, kind in kinds.items() if kind == "number"]
    frame = file.read([*named, *numeric], others=True)
    for column in numeric:
        values = _finite(frame, column.name)
        kinds[column.name] = "integer" if len(values) and (values == values.round()).all() else "number"

    target_kind = kinds.pop(target)
    reasons = {name: guesses.identifies(name, text.columns[name], kind) for name, kind in kinds.items()}
    unit, owner = (f"user = {_toml(user)}", user) if user else _guess_user(text, kinds, reasons)
    users = encoding.open_categories(text, owner)[0] if owner else np.arange(len(frame))
    target_lines = _target(frame, target, target_kind, public, users)
    features = [_feature(frame, name, kind, reasons[name], public, users) for name, kind in kinds.items()]
    if all(line.startswith("#") for line in features):
        raise HedgerowError(f"{file} has no column that could be a feature")
    note = _PUBLIC_NOTE if public else _PRIVATE_NOTE
    lines = ["[data]", *target_lines, unit, "", note, "[data.features]", *features, _REST]
    return "\n".join([_READ_NOTE] * any(line.endswith(_READ) for line in lines) + lines)


def _guess_user(frame: Frame, kinds: dict[str, str], reasons: dict[str, str | None]) -> tuple[str, str | None]:
    """The spec's line for the user, and the column that most likely says whose a row is."""
    filled = {name: frame.columns[name].drop_nulls() for name in kinds if kinds[name] in ("integer", "category")}
    repeating = [name for name, cells in filled.items() if guesses.is_repeating_id(name, cells, bool(reasons[name]))]
    if not repeating:
        return '# user = "id"  # name this column if one person can have several rows', None
    sure = [name for name in repeating if guesses.is_named_as_user(name, filled[name])]
    name = min(sure or repeating, key=lambda name: (not guesses.is_named_as_id(name), filled[name].n_unique()))
    finding = (
        f"{name!r} looks like an id, and repeats: it has {filled[name].n_unique():,} values in {len(frame):,} rows"
    )
    if sure and len(filled[name]) == len(frame):
        warnings.warn(f"{finding}, so it is taken as the user", HedgerowWarning, stacklevel=3)
        return f"user = {_toml(name)}  # its values repeat; privacy and coverage are for each of them", name
    warnings.warn(f"{finding}; if it says whose a row is, name it with --user", HedgerowWarning, stacklevel=3)
    return f"# user = {_toml(name)}  # its values repeat; without a user, each row is protected on its own", name


def _target(frame: Frame, name: str, kind: str, public: bool, users: Array) -> list[str]:
    lines = [f"target = {_toml(name)}"]
    if kind == "number" or (kind == "integer" and are_quantities(_whole_counts(frame, name))):
        if public and len(values := _finite(frame, name)):
            return [*lines, f"target_range = {_toml(_bounds(values, kind))}"]
        return [*lines, 'target_type = "number"  # or "category"; if the range is public, give target_range instead']
    if not public:
        if common := _common_labels(frame, name, users, _MOST_CATEGORIES):
            return [*lines, f"classes = {_toml(common)}{_READ}"]
        return [*lines, 'target_type = "category"  # or "number"; if the classes are public, list them instead']
    classes = _labels(frame, name)
    if not 0 < len(classes) <= _MOST_CATEGORIES:
        raise HedgerowError(f"the target {name!r} has {len(classes):,} classes; 1 to {_MOST_CATEGORIES:,} can be used")
    return [*lines, f"classes = {_toml(classes)}"]


def _feature(frame: Frame, name: str, kind: str, reason: str | None, public: bool, users: Array) -> str:
    key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)
    if kind == "other" or reason:
        return f"# {key} is left out: {reason or 'it holds neither numbers, labels nor dates'}"
    if kind == "date":
        return _date_feature(frame, name, key, public)
    kind = "category" if kind == "integer" and guesses.is_named_as_id(name) else kind
    if not public and kind != "boolean":
        common = _common_labels(frame, name, users, _SHORT_LIST if kind == "category" else 2)
        if common == [0, 1] and kind == "integer":
            return f'{key} = "boolean"{_READ}'
        if common:
            return f"{key} = {{ categories = {_toml(common)} }}{_READ}"
    if not public or kind == "boolean":
        return f'{key} = "{kind}"'
    if kind == "category":
        if not 0 < len(labels := _labels(frame, name)) <= _MOST_CATEGORIES:
            return f"# {key} is left out: it has too many different values for a category"
        return f"{key} = {{ categories = {_toml(labels)} }}"
    if not len(values := _finite(frame, name)):
        return f"# {key} is left out: it is empty"
    low, high = _bounds(values, kind)
    return f"{key} = {{ min = {low}, max = {high}{', integer = true' * (kind == 'integer')} }}"


def _date_feature(frame: Frame, name: str, key: str, public: bool) -> str:
    """The order of day and month is written down, so that a single row can be read later."""
    readings = [dates.read_cell(cell, frame.typed) for cell in frame.columns[name].cast(str).unique().head(10_000)]
    day_first = dates.shown_order(readings)
    try:
        days = dates.dates(frame, Column(name, date=True, day_first=day_first))
    except HedgerowError:
        doubt = "its years have two digits" if any(each.short_year for each in readings) else "not all dates are clear"
        example = "{ min = 2000-01-01, max = 2029-12-31, day_first = true }"
        warnings.warn(f"{name!r} is left out, since {doubt}; see its line in the spec", HedgerowWarning, stacklevel=4)
        return f"# {key} is left out: {doubt}; save them as 2024-01-31, or declare them like {example}"
    keys = [] if day_first is None else [f"day_first = {_toml(day_first)}"]
    if public and len(days := days[(days > -700_000) & (days < 2_900_000)]):  # the years 1 to 9999
        low, high = (date(1970, 1, 1) + timedelta(end) for end in (np.floor(days.min()), np.ceil(days.max())))
        keys = [f"min = {low}", f"max = {high}", *keys]
    return f"{key} = {{ {', '.join(['type = ' + _toml('date'), *keys])} }}" if keys else f'{key} = "date"'


def _whole_counts(frame: Frame, name: str) -> dict[Label, int]:
    values, counts = np.unique(_finite(frame, name), return_counts=True)
    return dict(zip(map(int, values), counts.tolist(), strict=True))


def _finite(frame: Frame, name: str) -> Array:
    values = encoding.numbers(frame, name).astype(np.float64)
    finite: Array = values[np.abs(values) < 3e38]
    return finite


def _bounds(values: Array, kind: str) -> list[float]:
    bounds = [float(values.min()), float(values.max())]
    return [int(bound) if kind == "integer" and abs(bound) < 2**53 else bound for bound in bounds]


def _common_labels(frame: Frame, name: str, users: Array, most: int) -> list[Label]:
    """The column's labels if it has from two to `most`, and dozens of users hold each of them. Otherwise none."""
    if frame.columns[name].n_unique() > most + len(encoding.NO_NUMBER):
        return []
    codes, labels = encoding.open_categories(frame, name)
    if not 2 <= len(labels) <= most or {np.inf, -np.inf} & set(labels):
        return []
    held = np.unique((users.astype(np.int64) * len(labels) + codes)[codes >= 0]) % len(labels)
    return _labels(frame, name) if np.bincount(held).min() >= _DOZENS else []


def _labels(frame: Frame, name: str) -> list[Label]:
    codes, labels = encoding.open_categories(frame, name)
    kept = set(distinct_labels(dict(zip(labels, np.bincount(codes + 1)[1:].tolist(), strict=True)), name))
    return [label for label in labels if label in kept]


def _toml(value: Any) -> str:
    """JSON is TOML here, once the control characters that it lets through are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)
