"""From one column's cells to numbers. What a cell becomes never depends on another row."""

import hashlib
import math
import warnings
from typing import Any

import numpy as np
from narwhals.dependencies import is_polars_series

from hedgerow.tables.cells import distinct, plain_numbers, take, typed_numbers
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import MISSING, UNKNOWN, as_label, as_written, fold, meaning, vocabulary
from hedgerow.tables.names import listed
from hedgerow_core import Array, Column, Floats, HedgerowError, HedgerowWarning, Label

# Where a number is expected, these too can only mean that there is none.
NO_NUMBER = sorted({*map(fold, MISSING), "none", "?", "-", "."})
_WORDS = dict.fromkeys(NO_NUMBER, math.nan) | {"true": 1.0, "false": 0.0}


def numbers(frame: Frame, name: str) -> Array:
    """The column's values, with NaN where one is missing."""
    column = frame.columns[name]
    if (typed := typed_numbers(column)) is not None:
        return typed
    values, left = plain_numbers(column)
    if len(left):
        cells, codes = distinct(take(column, left))
        read = [_number(cell) for cell in cells]
        if None in read:
            first = np.array([number is None for number in read])[codes].argmax()
            fix = "" if frame.typed else "; if it stands for a missing value, name it with the option --missing"
            raise HedgerowError(
                f"{frame.place(name, left[first])}: {listed([as_label(cells[codes[first]])])} is not a number{fix}"
            )
        values[left] = np.array(read)[codes]
    return values


def categories(frame: Frame, column: Column) -> Floats:
    """Each row's position among the declared categories. One that is not among them is missing."""
    positions, unknown = _positions(frame, column)
    if unknown:
        why = "that were too rare to be found" if column.found else "that the model does not know"
        message = f"column {column.name!r} has categories {why}, which count as missing"
        warnings.warn(f"{message}: {listed(unknown, 5)}", HedgerowWarning, stacklevel=2)
        positions[positions == UNKNOWN] = np.nan
    return positions


def classes(frame: Frame, column: Column) -> Floats:
    """Each row's position among the classes. Only classes that were found privately may leave a label out."""
    positions, unknown = _positions(frame, column)
    if unknown and not column.found:
        place = frame.place(column.name, int((positions == UNKNOWN).argmax()))
        declared = listed(column.categories or ())
        raise HedgerowError(f"{place}: found {listed(unknown, 5)}, but the declared classes are {declared}")
    require(frame, column.name, np.isnan(positions), "target")
    positions[positions == UNKNOWN] = np.nan
    return positions


def open_categories(frame: Frame, name: str) -> tuple[Floats, list[Label]]:
    """Codes for a category that nobody declared, and the labels that they stand for, as they are spelt."""
    column = frame.columns[name]
    cells, codes = distinct(column)
    typed = frame.typed and str(column.dtype) != "object"
    labels = [
        None if label is None or label in MISSING else label if typed else _untyped(label, frame.typed)
        for label in map(as_label, cells)
    ]
    held = sorted({label for label in labels if label is not None}, key=lambda label: (isinstance(label, str), label))
    places: dict[Label | None, float] = {None: math.nan, **{label: place for place, label in enumerate(held)}}
    return np.array([places[label] for label in labels], np.float64)[codes], held


def users(frame: Frame, name: str) -> Array:
    """An id for each row's user, from the meaning of their label alone. A whole number is its own id."""
    column = frame.columns[name]
    if is_polars_series(column) and (column.dtype.is_integer() or column.dtype.to_python() is str):
        whole = (column if column.dtype.is_integer() else column.cast(str)).cast(int, strict=False)
        column = column if whole.null_count() else whole.to_numpy()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iu":
        return np.asarray(column).astype(np.uint64)
    cells, codes = distinct(column)
    labels = [as_label(cell) for cell in cells]
    require(frame, name, np.array([label is None or label in MISSING for label in labels], bool)[codes], "user")
    ids: Array = np.array([0 if label is None else _user_id(meaning(label)) for label in labels], np.uint64)[codes]
    return ids


def require(frame: Frame, name: str, missing: Array, role: str) -> None:
    if missing.any():
        place, count = frame.place(name, int(missing.argmax())), int(missing.sum())
        others = f" (and in {count - 1:,} more)" if count > 1 else ""
        raise HedgerowError(f"{place}: the {role} is missing{others}; fill it in, or remove such rows")


def _number(cell: Any) -> float | None:
    if (label := as_label(cell)) is None:
        return math.nan
    text = str(label)
    try:
        return float(text.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return _WORDS.get(fold(text))


def _positions(frame: Frame, column: Column) -> tuple[Floats, list[Label | None]]:
    cells, codes = distinct(frame.columns[column.name])
    known = vocabulary(column.categories or ())
    positions = [known.code(cell) for cell in cells]
    unknown = {as_label(cell) for cell, position in zip(cells, positions, strict=True) if position == UNKNOWN}
    return np.array(positions, np.float64)[codes], sorted(unknown, key=str)


def _untyped(label: Label, keeps_text: bool) -> Label:
    """1, 1.0 and True are equal, so a column of objects gives them all the same type, whichever comes first."""
    return label if keeps_text and isinstance(label, str) else as_written(label)


def _user_id(key: Label) -> int:
    if isinstance(key, int) and -(2**63) <= key < 2**64:
        return key % 2**64
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())
