"""From one column's cells to numbers. What a cell becomes never depends on another row."""

import hashlib
import math
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from hedgerow.files.forks import polars_hangs
from hedgerow.tables.cells import distinct, plain_numbers, take, typed_numbers, whole_numbers
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import MISSING, UNKNOWN, as_label, as_written, fold, meaning, user_key, vocabulary
from hedgerow.tables.names import listed
from hedgerow_core import Array, Column, Floats, HedgerowError, Label, Schema, Singles

# Where a number is expected, these too can only mean that there is none.
NO_NUMBER = sorted({*map(fold, MISSING), "none", "?", "-", "."})
_WORDS = dict.fromkeys(NO_NUMBER, math.nan) | {"true": 1.0, "false": 0.0}
_ASCII = str.maketrans("\N{MINUS SIGN}\N{FULLWIDTH HYPHEN-MINUS}\N{FULLWIDTH FULL STOP}", "--.")
_MANY, _LEAST_ROWS = 0.25, 3  # A warning on bounds needs this share of a column's values, and this many.
_SAMPLE_ROWS = 128
_SLACK = 0.01  # Bounds may have been rounded by this share of their range.


def numbers(frame: Frame, name: str) -> Array:
    """The column's values, with NaN where one is missing."""
    column = frame.columns[name]
    if (typed := typed_numbers(column)) is not None:
        return typed
    values, left = plain_numbers(column)
    if len(left):
        cells, codes = distinct(take(column, left))
        read = [_number(cell) for cell in cells]
        if None in read and not polars_hangs():
            left, (cells, codes) = np.arange(len(column)), distinct(column)
            read = [_number(cell) for cell in _standard(cells, lambda at: frame.place(name, (codes == at).argmax()))]
        if None in read:
            first = np.array([number is None for number in read])[codes].argmax()
            fix = "" if frame.typed else "; if it stands for a missing value, name it with the option --missing"
            raise HedgerowError(
                f"{frame.place(name, left[first])}: {listed([as_label(cells[codes[first]])])} is not a number{fix}"
            )
        values[left] = np.array(read)[codes]
    return values


def categories(frame: Frame, column: Column, keep_unknown: bool = False) -> Floats:
    """Each row's position among the declared categories. Any other is missing or, with `keep_unknown`, UNKNOWN."""
    _, positions, codes = _positions(frame, column)
    if UNKNOWN in positions.tolist():
        unknown = positions == UNKNOWN
        finding = (
            "a category that was too rare to be found" if column.found else "a category that the model does not know"
        )
        outcome = "nothing is ruled out for such rows" if keep_unknown else "it counts as missing"
        frame.warn(column.name, unknown[codes], finding, outcome)
        positions[unknown] = UNKNOWN if keep_unknown else np.nan
    return positions[codes]


def classes(frame: Frame, column: Column) -> Floats:
    """Each row's position among the classes. Only classes that were found may leave a label out, which gets NaN."""
    cells, positions, codes = _positions(frame, column)
    known, unknown = column.categories or (), positions == UNKNOWN
    if unknown.any() and not column.found:
        place = frame.place(column.name, int(unknown[codes].argmax()))
        labels = sorted({as_label(cell) for cell in compress(cells, unknown)}, key=str)
        raise HedgerowError(f"{place}: found {listed(labels, 5)}, but the declared classes are {listed(known)}")
    require(frame, column.name, np.isnan(positions)[codes], "target")
    if column.found:
        advice = 'list the classes in data.classes, or set data.target_type = "number" for a count'
        frame.warn(column.name, unknown[codes], "a class that was not found", f"the model cannot predict it; {advice}")
        recased = [
            at >= 0 and isinstance(cell, str) and isinstance(known[int(at)], str) and cell.strip() != known[int(at)]
            for cell, at in zip(cells, positions, strict=True)
        ]
        outcome = "it is read as that class; if it is one of its own, list the classes in data.classes"
        frame.warn(column.name, np.array(recased, bool)[codes], "a found class in another case or spelling", outcome)
    return np.where(unknown, np.nan, positions)[codes]


def events(frame: Frame, column: Column) -> Floats:
    """Each row's position among the labels that mean an event, or 0 if it was censored."""
    cells, positions, codes = _positions(frame, column)
    require(frame, column.name, np.isnan(positions)[codes], "event")
    if (column.categories or ())[-1] is True:  # The spec lists no labels, so the column should be a flag.
        meanings = [None if label is None else meaning(label) for label in map(as_label, cells)]
        advice = f'list those that mean an event, as in event = {{ column = "{column.name}", is = [2] }}'
        if {meanings[code] for code in np.unique(codes)} == {1, 2}:
            raise HedgerowError(f"column {column.name!r} holds 1 and 2, where 1 often means censored; {advice}")
        other = np.array([each not in (0, 1) for each in meanings], bool)[codes]
        frame.warn(column.name, other, "values other than 0 and 1", f"they count as censored unless you {advice}")
    return np.maximum(positions, 0)[codes]


def open_categories(frame: Frame, name: str) -> tuple[Array, list[Label]]:
    """For a category that nobody declared, each row's code or -1, and the labels that the codes stand for."""
    cells, codes = distinct(frame.columns[name])
    # The keys sort numbers before text, and tell True from 1.
    keys = [
        None if label is None or label in MISSING else (isinstance(label, str), label, isinstance(label, bool))
        for label in map(as_label if frame.typed else _as_written, cells)
    ]
    held = {key: place for place, key in enumerate(sorted(set(filter(None, keys))))}
    places = np.array([held[key] if key else -1 for key in keys], np.int32)
    return places[codes], [label for _, label, _ in held]


def label_numbers(codes: Array, labels: Sequence[Label]) -> Floats:
    """For the result of `open_categories`, each row's label as a number. It is NaN for text, and where none is."""
    # By way of text, a whole number too large for a float becomes infinite.
    values = [np.nan if isinstance(label, str) else float(str(+label)) for label in labels]
    return np.asarray(np.array([*values, np.nan])[codes])


def users(frame: Frame, name: str) -> Array:
    """An id for each row's user, from their label alone. A whole number is its own id."""
    column = frame.columns[name]
    if (whole := whole_numbers(column)) is not None:
        return whole.astype(np.uint64)
    cells, codes = distinct(column)
    keys = [None if label is None or label in MISSING else user_key(label) for label in map(as_label, cells)]
    require(frame, name, np.array([key is None for key in keys], bool)[codes], "user")
    texts = {key for key in keys if isinstance(key, str)}
    if len(spellings := Counter(map(str.casefold, texts))) < len(texts):
        alike = np.array([isinstance(key, str) and spellings[key.casefold()] > 1 for key in keys])
        outcome = "they count as different users, so give each person one spelling"
        frame.warn(name, alike[codes], "ids that differ only in letter case", outcome)
    ids: Array = np.array([0 if key is None else _user_id(key) for key in keys], np.uint64)[codes]
    return ids


def require(frame: Frame, name: str, missing: Array, role: str) -> None:
    if missing.any():
        place, count = frame.place(name, int(missing.argmax())), int(missing.sum())
        others = f" (and in {count - 1:,} more)" if count > 1 else ""
        raise HedgerowError(f"{place}: the {role} is missing{others}; fill it in, or remove such rows")


def warn_of_bounds(frame: Frame, features: Singles, schema: Schema) -> None:
    """Warn if many values lie outside the model's range, as ages in months would. A sample picks what to count."""
    if len(features) < _LEAST_ROWS:
        return
    lows, highs = np.array([[c.min for c in schema.features], [c.max for c in schema.features]], float)  # None is NaN
    slack = np.where(highs > lows, _SLACK * (highs - lows), np.nan)
    lows, highs = lows - slack, highs + slack
    sample = features[:: len(features) // _SAMPLE_ROWS + 1]
    if not ((np.fmin.reduce(sample) < lows) | (np.fmax.reduce(sample) > highs)).any():
        return
    outside = (sample < lows) | (sample > highs)
    for j in np.flatnonzero(outside.sum(axis=0) > _MANY / 2 * (~np.isnan(sample)).sum(axis=0)):
        values = features[:, j]
        rows = (values < lows[j]) | (values > highs[j])
        if rows.sum() >= max(_MANY * (~np.isnan(values)).sum(), _LEAST_ROWS):
            outcome = "such values count as the nearest bound, so check the column's unit"
            frame.warn(schema.features[j].name, rows, "a value outside the model's range", outcome)


def _standard(cells: list[Any], place: Callable[[int], str]) -> list[Any]:
    """The cells, with amounts such as $1,200 written as in Python. Only such text makes an array need polars."""
    import polars as pl

    from hedgerow.tables.notation import Notation

    texts = [cell.encode(errors="replace").decode() if isinstance(cell, str) else None for cell in cells]
    standard = Notation().standard(pl.Series(texts, dtype=pl.String), place)
    return [cell if text is None else text for cell, text in zip(cells, standard, strict=True)]


def _number(cell: Any) -> float | None:
    if (label := as_label(cell)) is None:
        return math.nan
    if "_" in (text := str(label)):  # float would read 2023_01 as 202301
        return None
    try:
        return float(text.translate(_ASCII))
    except ValueError:
        return _WORDS.get(fold(text))


def _positions(frame: Frame, column: Column) -> tuple[list[Any], Floats, Array]:
    """The column's distinct cells, the position of each among the categories, and which cell each row has."""
    cells, codes = distinct(frame.columns[column.name])
    return cells, np.array(list(map(vocabulary(column.categories or ()).code, cells)), np.float64), codes


def _as_written(cell: Any) -> Label | None:
    return None if (label := as_label(cell)) is None else as_written(label)


def _user_id(key: Label) -> int:
    if isinstance(key, int) and -(2**63) <= key < 2**64:
        return key % 2**64
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())
