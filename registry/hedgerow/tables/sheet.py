"""What CSV files and workbooks share: empty rows, a row of totals, and cells that are text."""

import warnings
from collections.abc import Sequence
from functools import partial

import polars as pl

from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import UNKNOWN, fold, vocabulary
from hedgerow.tables.notation import Notation
from hedgerow.tables.request import Request
from hedgerow_core import HedgerowError, HedgerowWarning

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}


def as_wanted(request: Request, cells: pl.DataFrame, places: dict[str, int], notation: Notation, first: int) -> Frame:
    """The wanted columns of some rows of the file."""
    cells = _filled(cells, request.source)
    _refuse_totals(request, cells, places)
    return cleaned(request, {name: cells.to_series(place) for name, place in places.items()}, notation, first, False)


def cleaned(request: Request, columns: dict[str, pl.Series], notation: Notation, first: int, typed: bool) -> Frame:
    """The columns under the file's options, with their numbers written as in Python."""
    missing, order = request.options.missing, request.options.date_order
    columns = {name: blanked(cells, missing) for name, cells in columns.items()}
    frame = Frame(columns, max(map(len, columns.values())), first, typed, date_order=order)
    for name in request.numeric:
        columns[name] = blanked(notation.standard(columns[name], partial(frame.place, name)), missing)
    return frame


def _filled(cells: pl.DataFrame, source: str) -> pl.DataFrame:
    empty = pl.repeat(True, cells.height, eager=True)
    for column in sorted(cells, key=lambda column: column.dtype == pl.String):
        empty &= (column.str.strip_chars() == "").fill_null(True) if column.dtype == pl.String else column.is_null()
        if not empty.any():
            return cells
    # Such a row may also be one whose values are all missing, and then predictions would be out of step.
    warnings.warn(f"{source} has rows of empty cells, which are skipped", HedgerowWarning, stacklevel=2)
    return cells.filter(~empty)


def _refuse_totals(request: Request, cells: pl.DataFrame, places: dict[str, int]) -> None:
    """A last row that starts with "Total" would pass for a user with very large values."""
    last = cells.row(-1) if cells.height > 1 else ()
    place, word = next(((place, cell) for place, cell in enumerate(last) if cell), (0, ""))
    if fold(str(word)).rstrip(":") not in _TOTALS or (cells.to_series(place) == word).sum() > 1:
        return
    declared = [column.categories or () for column in request.wanted if places[column.name] == place]
    if all(vocabulary(labels).code(word) == UNKNOWN for labels in declared):
        raise HedgerowError(f"{request.source} ends with a row of totals ({word!r}); remove that row")


def blanked(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """The column without the cells that the user calls missing: the same text, or the same number."""
    if not missing or cells.dtype.is_nested():
        return cells
    text = cells.cast(str).str.strip_chars()
    numbers = pl.Series(missing).cast(float, strict=False).drop_nulls().to_list()
    absent = text.is_in([word.strip() for word in missing]) | text.cast(float, strict=False).is_in(numbers)
    return pl.select(pl.when(absent).then(None).otherwise(cells).alias(cells.name)).to_series()
