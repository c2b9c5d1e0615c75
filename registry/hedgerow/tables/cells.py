"""One column, of numpy, pandas or polars, as numpy arrays. No library is imported that the column did not come from.

Columns are not wrapped in narwhals series, which would take several times as long as predicting one row.
"""

from typing import Any

import numpy as np
from narwhals.dependencies import is_pandas_series, is_polars_series

from hedgerow.files.forks import polars_hangs
from hedgerow_core import Array, Floats, HedgerowError

_LISTS, _ROWS = (list, tuple), (list, tuple, np.ndarray)
_NUMBERS = frozenset({int, float, bool, type(None), *(np.dtype(code).type for code in "?bhilqBHILQefd")})
_SAMPLE = 2000
_FEW = 64  # up to this many cells, Python is quicker than a library's set-up


def as_array(values: Any) -> Array:
    """Nested lists or anything like an array. Masked cells are missing.

    A list's cells keep their own types: numpy would choose one for all, which a single row could change.
    """
    if isinstance(values, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(values), np.array(None), values.data)
    try:
        array = np.asarray(values, object if isinstance(values, _LISTS) else None)
        if not (isinstance(values, _LISTS) and array.ndim == 1 and values and isinstance(values[0], _ROWS)):
            return array
    except ValueError:
        pass
    raise HedgerowError("the rows have different lengths")


def as_column(values: Any, name: str) -> Any:
    """A series or a flat array. An index is ignored: cells are read by position."""
    if is_polars_series(values):
        return without_polars(values) if polars_hangs() else values
    if is_pandas_series(values):
        return values
    array = as_array(values)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise HedgerowError(f"{name!r} must have one value for each row, but its shape is {array.shape}")
    return array.reshape(len(array))


def without_polars(column: Any) -> Array:
    """A polars series as an array, by calls that use none of its threads."""
    if column.dtype.is_float():
        return np.array(column.to_list(), str(column.dtype).lower())
    return np.fromiter(column.to_list(), object, len(column))


def typed_numbers(column: Any) -> Array | None:
    """The cells of a column whose type is a number or boolean, with NaN where one is missing."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return (column if isinstance(column, np.ndarray) else column.values) if dtype.kind in "biuf" else None
    numbers: Array | None = None
    if not is_polars_series(column):
        if dtype.kind in "biuf":
            numbers = column.to_numpy(f"f{dtype.itemsize}" if dtype.kind == "f" else "f8", na_value=np.nan)
    elif dtype.is_float():
        numbers = column.to_numpy()
    elif dtype.is_numeric() or dtype.to_python() is bool:
        numbers = column.cast(float).to_numpy()
    return numbers


def whole_numbers(column: Any) -> Array | None:
    """The cells as integers, if the column's library can tell that all are."""
    if is_polars_series(column):
        if column.dtype.is_integer() or column.dtype.to_python() is str:
            whole = (column if column.dtype.is_integer() else column.cast(str)).cast(int, strict=False)
            return None if whole.null_count() else whole.to_numpy()
    elif column.dtype.kind in "iu" and (isinstance(column.dtype, np.dtype) or not column.hasnans):
        return np.asarray(column)
    if str(column.dtype).lower() != "float64" or (numbers := typed_numbers(column)) is None:
        return None
    return numbers.astype(np.int64) if ((np.abs(numbers) < 2**53) & (numbers == numbers.round())).all() else None


def plain_numbers(column: Any) -> tuple[Floats, Array]:
    """The numbers that a library can parse in a column of text or objects, and the rows that it cannot."""
    if is_polars_series(column):
        if column.dtype.to_python() is str:
            numbers = column.cast(str).str.strip_chars().cast(float, strict=False)
            return numbers.to_numpy(writable=True), (numbers.is_null() & column.is_not_null()).arg_true().to_numpy()
    elif (cells := np.asarray(column)).dtype.kind in "OUT" and _are_plain(cells.tolist()):
        try:
            return cells.astype(np.float64), np.arange(0)
        except (ValueError, TypeError, OverflowError):
            pass
    return np.full(len(column), np.nan), np.arange(len(column))


def _are_plain(cells: list[Any]) -> bool:
    """Whether `float` would read these cells rightly or fail. It takes 2023_01 for 202301, and a time for a number."""
    if not (others := set(map(type, cells)) - _NUMBERS):
        return True
    return others <= {str, np.str_} and not any("_" in cell for cell in cells if isinstance(cell, str))


def take(column: Any, rows: Array) -> Any:
    return column.gather(rows) if is_polars_series(column) else column.take(rows)


def distinct(column: Any) -> tuple[list[Any], Array]:
    """A column's values, and each row's position among them. Whatever follows is then done once for each value."""
    if isinstance(column.dtype, np.dtype):
        return _distinct_in_array(np.asarray(column))
    if len(column) <= _FEW and "32" not in str(column.dtype):  # a list would widen float32 values
        return column.to_list(), np.arange(len(column))
    if is_polars_series(column):
        return _distinct_in_polars(column)
    codes, values = column.factorize()
    return [None, *np.asarray(values)], codes + 1


def _distinct_in_array(cells: Array) -> tuple[list[Any], Array]:
    if len(cells) <= _FEW:
        return list(cells), np.arange(len(cells))
    if cells.dtype.kind in "iu" and 0 <= cells.min() <= cells.max() < len(cells):
        held = np.bincount(cells.astype(np.intp, copy=False)) > 0
        return list(np.flatnonzero(held)), (np.cumsum(held) - 1)[cells]
    if cells.dtype.kind in "biufmM":
        values = np.unique(cells)
        return list(values), np.searchsorted(values, cells)
    objects = cells.tolist()
    # True equals 1, and other types have such pairs too. A dict would keep whichever came first.
    kinds = set(map(type, objects)) - {str, type(None)}
    keys = objects if kinds <= {int, float} or kinds == {bool} else list(map(repr, objects))
    by_key = dict(zip(keys, objects, strict=True))
    places = {key: place for place, key in enumerate(by_key)}
    return list(by_key.values()), np.fromiter(map(places.__getitem__, keys), np.intp, len(keys))


def _distinct_in_polars(column: Any) -> tuple[list[Any], Array]:
    import polars as pl

    if column.dtype.to_python() is str:
        column = column.cast(pl.String)
        # The first rows mostly hold every value, which saves a pass.
        values = column.head(_SAMPLE).unique().drop_nulls()
        codes = column.cast(pl.Enum(values), strict=False).to_physical().cast(pl.UInt32)
        if codes.null_count() > column.null_count():
            rows = (codes.is_null() & column.is_not_null()).arg_true()
            rest = column.gather(rows)
            values = pl.concat([values, rest.unique()])
            codes.scatter(rows, rest.cast(pl.Enum(values)).to_physical().cast(pl.UInt32))
        return [*values.to_list(), None], codes.fill_null(len(values)).to_numpy()
    if column.dtype.is_float() or (column.dtype.is_integer() and not column.null_count()):
        return _distinct_in_array(column.to_numpy())
    if column.dtype.is_nested() or column.dtype in (pl.Object, pl.Null):
        return column.to_list(), np.arange(len(column))
    return [None, *column.unique().drop_nulls().sort().to_list()], column.rank("dense").fill_null(0).to_numpy()
