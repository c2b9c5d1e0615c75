"""Writing a first spec for a table, in TOML."""

import json
import math
import re
from datetime import date, timedelta
from typing import Any

import attrs
import numpy as np

from hedgerow.spec import advice, guesses
from hedgerow.tables import TableFile, dates, encoding
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import as_written, fold, meaning
from hedgerow_core import Array, Column, HedgerowError, Label
from hedgerow_plugins.finders.spellings import are_quantities, distinct_labels

_MOST_CATEGORIES = 1000
_OUTCOMES = 5  # A column with more values than this is not taken for an event.
_SHORT_LIST = 20  # A feature with more categories than this has them found privately.
_DOZENS = 24  # A value that fewer users hold is never printed.
_JUDGED_USERS = 20_000  # This many users suffice to show that a column gives the target away.
_READ = "  # read from the rows"
_READ_NOTE = f"""\
# The lines marked "read from the rows" list values that {_DOZENS} or more users hold each. They must be public:
# the model shows them, and the guarantee does not cover them. If a list is not public, have it found privately:
# write "category" as the feature's type, or target_type = "category" in place of the classes.
"""
_PRIVATE_NOTE = """\
# Ranges and categories that are not given are found privately, from the budget. Declare those that are public:
# age = { min = 18, max = 90, integer = true } or sector = { categories = ["private", "public"] }"""
_PUBLIC_NOTE = "# These values were read from the file. The model shows them, and the guarantee does not cover them."
_REST = """
# {outlook}
[privacy]
epsilon = 1.0  # lower is more private; inf switches privacy off

[conformal]  # without this section every user trains, and there are no sets or intervals
alpha = 0.1
"""


def starter_spec(file: TableFile, target: str, user: str | None, public: bool, event: str | None = None) -> str:
    """A spec with the table's columns. Ranges, and values that few users hold, appear only if it is `public`."""
    if user is not None and fold(user) == fold(target):
        raise HedgerowError(f"the target {target!r} cannot also be the user")
    event, _, listed = (event or "").partition("=")
    if event and fold(event) in (fold(target), fold(user or "")):
        raise HedgerowError(f"the event {event!r} cannot also be the target or the user; the target is the time")
    named = [Column(name, "category") for name in (target, user, event or None) if name is not None]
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
    table = _Table(frame, encoding.open_categories(text, owner)[0] if owner else np.arange(len(frame)), public)
    is_time = target_kind in ("number", "integer") and not (_finite(frame, target) < 0).any()
    if event and not is_time:
        raise HedgerowError(f"with an event, the target {target!r} must be a time: a number that is not negative")
    events = [event] if event else _guess_events(frame, target, kinds) if is_time else []
    event_lines = [table.event(name, listed, asked=bool(event), alone=len(events) == 1) for name in events]
    reasons |= _follow_ups(target, kinds, bool(events)) | dict.fromkeys(events, "it says whether the event happened")
    timed = any(not line.startswith("#") for line in event_lines)
    quantity = target_kind == "number" or (target_kind == "integer" and are_quantities(_whole_counts(frame, target)))
    classes = not (quantity or timed)
    labels = _labels(frame, target) if classes else []
    target_line = table.classes(target, labels) if classes else table.target_range(target, target_kind, timed)
    target_line = "\n".join([*event_lines, target_line])
    features = {name: table.feature(name, kind, reasons[name]) for name, kind in kinds.items()}
    if not (used := {name: kinds[name] for name, line in features.items() if not line.startswith("#")}):
        raise HedgerowError(f"{file} has no column that could be a feature")
    table.check_target(target, classes, used)

    # A guessed id that is only pointed out does not change the unit of privacy.
    users = len(frame) if unit.startswith("#") else len(np.unique(table.users))
    rarest = table.rarest(target, labels) if classes else None
    outlook = advice.outlook(users, rarest).replace("\n", "\n# ")
    rest = _REST.format(outlook=outlook)
    note = _PUBLIC_NOTE if public else _PRIVATE_NOTE
    lines = ["[data]", f"target = {_toml(target)}", target_line, unit, "", note, "[data.features]", *features.values()]
    return "\n".join([_READ_NOTE] * any(_READ in line for line in lines) + [*lines, rest])


@attrs.frozen(eq=False)
class _Table:
    """A table with a code for each row's user. Its methods write the spec's lines."""

    frame: Frame
    users: Array
    public: bool

    def target_range(self, name: str, kind: str, timed: bool) -> str:
        if self.public and len(values := _finite(self.frame, name)):
            return f"target_range = {_toml(_bounds(np.append(values, 0) if timed else values, kind))}"
        if timed:
            return "# target_range = [0, 3650]  # if the longest follow-up is public"
        return 'target_type = "number"  # or "category"; if the range is public, give target_range instead'

    def event(self, name: str, listed: str, asked: bool, alone: bool) -> str:
        """The line for an event. One that nobody `asked` for is commented out, unless it is `alone` and clear."""
        seen, how = _labels(self.frame, name), f"--event {name}=VALUE,VALUE"
        labels = [as_written(each.strip()) for each in listed.split(",")] if listed else guesses.event_labels(seen)
        if absent := [label for label in labels if meaning(label) not in map(meaning, seen)]:
            raise HedgerowError(f"no row has the value {absent[0]!r} in {name!r}")
        flag = [*map(meaning, labels)] == [1] and {*map(meaning, seen)} <= {0, 1}
        shown = flag or listed or (labels and (self.public or self.rarest(name, labels) >= _DOZENS))
        if asked and not shown:
            raise HedgerowError(f"say which values of {name!r} mean an event, as in {how}")
        value = _toml(name) if flag else f"{{ column = {_toml(name)}, is = {_toml(labels if shown else ['...'])} }}"
        line = f"event = {value}" + _READ * bool(shown and not (flag or listed))
        doubt = guesses.is_named_as_censoring(name)
        if not asked and (doubt or not (alone and shown)):
            guesses.warn(f"the target looks like a follow-up time; if {name!r} says how it ended, give {how}")
            return f"# {line}"
        if not listed and (doubt or not (asked and flag)):
            values = " or ".join(map(repr, labels))
            guesses.warn(f"the target is taken as the time until {name!r} is {values}; for other values, give {how}")
        return line

    def classes(self, name: str, classes: list[Label]) -> str:
        if not 0 < len(classes) <= _MOST_CATEGORIES:
            raise HedgerowError(
                f"the target {name!r} has {len(classes):,} classes; 1 to {_MOST_CATEGORIES:,} can be used"
            )
        if self.public:
            return f"classes = {_toml(classes)}"
        if self.rarest(name, classes) < _DOZENS:
            finding = f"the classes of {name!r} are not listed, since under {_DOZENS} users hold one of them"
            guesses.warn(f"{finding}; a fit will not find it, so list them yourself if they are public")
            return 'target_type = "category"  # or "number"; if the classes are public, list them instead'
        return f"classes = {_toml(classes)}{_READ}"

    def feature(self, name: str, kind: str, reason: str | None) -> str:
        key, values = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name), self.frame.columns[name]
        if kind == "other" or reason:
            return f"# {key} is left out: {reason or 'it holds neither numbers, labels nor dates'}"
        if values.n_unique() == 1 and len(values) >= _DOZENS:
            return f"# {key} is left out: it is the same in every row"
        if kind == "date":
            return _date_feature(self.frame, name, key, self.public)
        kind = "category" if kind == "integer" and guesses.is_named_as_id(name) else kind
        if kind == "boolean":
            return f'{key} = "boolean"'
        if not self.public:
            common = self._common_labels(name, _SHORT_LIST if kind == "category" else 2)
            if common == [0, 1] and kind == "integer":
                return f'{key} = "boolean"{_READ}'
            return f"{key} = {{ categories = {_toml(common)} }}{_READ}" if common else f'{key} = "{kind}"'
        if kind == "category":
            if not 0 < len(labels := _labels(self.frame, name)) <= _MOST_CATEGORIES:
                return f"# {key} is left out: it has too many different values for a category"
            return f"{key} = {{ categories = {_toml(labels)} }}"
        if not len(numbers := _finite(self.frame, name)):
            return f"# {key} is left out: it is empty"
        low, high = _bounds(numbers, kind)
        return f"{key} = {{ min = {low}, max = {high}{', integer = true' * (kind == 'integer')} }}"

    def check_target(self, name: str, classes: bool, features: dict[str, str]) -> None:
        """Warn of rows that lack the target, and of features that give it away."""
        target = self._values(name, ordered=not classes)
        if (missing := target < 0 if classes else np.isnan(target)).any():
            guesses.warn(f"{name!r} is missing in {missing.sum():,} of {len(target):,} rows; remove them before a fit")
        # A user's rows would give each other away, so only one of them is judged.
        rows = np.flatnonzero(~missing)[np.unique(self.users[~missing], return_index=True)[1]]
        rows = rows[:: len(rows) // _JUDGED_USERS + 1]
        for feature, kind in features.items():
            ordered = kind in ("number", "integer")
            if advice.gives_away(self._values(feature, ordered)[rows], target[rows], ordered, classes):
                guesses.warn(
                    f"{feature!r} nearly gives {name!r} away; leave it out unless it is known before the outcome"
                )

    def _values(self, name: str, ordered: bool) -> Array:
        return encoding.numbers(self.frame, name) if ordered else encoding.open_categories(self.frame, name)[0]

    def _common_labels(self, name: str, most: int) -> list[Label]:
        """The column's labels if it has up to `most`, and dozens of users hold each of them. Otherwise none."""
        if self.frame.columns[name].n_unique() > most + len(encoding.NO_NUMBER):
            return []
        labels = _labels(self.frame, name)
        return labels if 0 < len(labels) <= most and self.rarest(name, labels) >= _DOZENS else []

    def rarest(self, name: str, labels: list[Label]) -> int:
        """The fewest users who hold one of these labels. An infinity cannot be declared, so nobody holds it."""
        codes, spellings = encoding.open_categories(self.frame, name)
        pairs = np.unique((self.users.astype(np.int64) * len(spellings) + codes)[codes >= 0])
        held = dict(zip(spellings, np.bincount(pairs % len(spellings)).tolist(), strict=True))
        return int(min(0 if label in (math.inf, -math.inf) else held[label] for label in labels))


def _guess_events(frame: Frame, target: str, kinds: dict[str, str]) -> list[str]:
    """The columns that may say whether the target's time ended in an event."""
    named = [name for name in kinds if guesses.is_named_as_time(target) and guesses.is_named_as_event(name)]
    return [name for name in named if kinds[name] != "other" and 1 < frame.columns[name].n_unique() <= _OUTCOMES]


def _follow_ups(target: str, kinds: dict[str, str], timed: bool) -> dict[str, str]:
    """The columns that hold a time of follow-up, if that gives the outcome away, each with its reason."""
    times = [name for name in kinds if kinds[name] in ("number", "integer") and guesses.is_named_as_follow_up(name)]
    if is_event := bool(times) and not timed and guesses.is_named_as_event(target):
        how = f"--target {times[0]} --event {target}"
        guesses.warn(f"{times[0]!r} looks like a follow-up time, so it is left out; to allow for censoring, give {how}")
    return dict.fromkeys(times if is_event or timed else (), "it seems to be a follow-up time")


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
        guesses.warn(f"{finding}, so it is taken as the user")
        return f"user = {_toml(name)}  # its values repeat; privacy and coverage are for each of them", name
    guesses.warn(f"{finding}; if it says whose a row is, name it with --user")
    return f"# user = {_toml(name)}  # its values repeat; without a user, each row is protected on its own", name


def _date_feature(frame: Frame, name: str, key: str, public: bool) -> str:
    """The order of day and month is written down, so that a single row can be read later."""
    readings = [dates.read_cell(cell, frame.typed) for cell in frame.columns[name].cast(str).unique().head(10_000)]
    day_first = dates.shown_order(readings)
    try:
        days = dates.dates(frame, Column(name, date=True, day_first=day_first))
    except HedgerowError:
        doubt = "its years have two digits" if any(each.short_year for each in readings) else "not all dates are clear"
        example = "{ min = 2000-01-01, max = 2029-12-31, day_first = true }"
        guesses.warn(f"{name!r} is left out, since {doubt}; see its line in the spec")
        return f"# {key} is left out: {doubt}; save them as 2024-01-31, or declare them like {example}"
    keys = [] if day_first is None else [f"day_first = {_toml(day_first)}"]
    if public and len(days := days[(days > -700_000) & (days < 2_900_000)]):  # These are the years 1 to 9999.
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


def _labels(frame: Frame, name: str) -> list[Label]:
    codes, labels = encoding.open_categories(frame, name)
    kept = set(distinct_labels(dict(zip(labels, np.bincount(codes + 1)[1:].tolist(), strict=True)), name))
    return [label for label in labels if label in kept]


def _toml(value: Any) -> str:
    """JSON is TOML here, once the control characters that it lets through are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)
