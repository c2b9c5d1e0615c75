"""The steps that all file readers share: find the wanted columns, and clean their cells."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial

import attrs
import polars as pl

from hedgerow.files.limits import FILE_EXPANSION
from hedgerow.files.options import FileOptions
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import UNKNOWN, fold, vocabulary
from hedgerow.tables.names import locate
from hedgerow.tables.notation import Notation
from hedgerow_core import Column, HedgerowError, HedgerowWarning

BATCH_CELLS = 1 << 23
TITLE_ROWS = 100  # The header is looked for among this many rows.
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Turn the errors of a missing or damaged file into a refusal that names it."""
    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = error.strerror if isinstance(error, OSError) else None
        raise HedgerowError(f"cannot read {source}: {reason or error}") from None


@attrs.frozen
class Request:
    """The columns to read from a file. With `others`, every further column is read too."""

    source: str
    wanted: Sequence[Column]
    others: bool
    options: FileOptions

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.wanted))

    @property
    def numeric(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.wanted if column.kind == "number" and not column.date))

    @cached_property
    def _integers(self) -> set[str]:
        return {column.name for column in self.wanted if column.integer}

    def find_header(self, rows: Sequence[Sequence[str]]) -> tuple[tuple[int, int], int]:
        """How well the likeliest header fits (wanted names, then filled cells), and its position."""
        names = {fold(name) for name in self.names}
        folded = [[fold(cell) for cell in row if cell.strip()] for row in rows[:TITLE_ROWS]]
        fits = [(len(names.intersection(row)), len(row)) for row in folded] or [(0, 0)]
        if len(names) > 1 and not self.others:  # the first row with every name wins, whatever the rows below it hold
            fits = [(found, -at if found == len(names) else filled) for at, (found, filled) in enumerate(fits)]
        best = max(fits) if max(fits)[0] else next((fit for fit in fits if fit[1]), fits[0])
        return best, fits.index(best)

    def places(self, header: Sequence[str]) -> dict[str, int]:
        return locate(self.names, header, self.source, self.others)

    def check_expansion(self, size: int, decoded: int, allowance: int, what: str) -> None:
        """Refuse files of this size if they decode to far more."""
        if decoded > (limit := allowance + FILE_EXPANSION * size):
            raise HedgerowError(
                f"{self.source} would decode to too many {what}: {decoded:,}, and the limit for its {size:,} bytes is "
                f"{limit:,}; if that is meant, read it yourself and pass the data frame"
            )

    def frame(self, columns: dict[str, pl.Series], first: int, typed: bool, notation: Notation | None = None) -> Frame:
        """A batch of the wanted columns, with the options applied and its numbers written as in Python."""
        missing, notation = self.options.missing, notation or Notation(self.options.decimal)
        columns = {name: _without(missing, cells) for name, cells in columns.items()}
        for name in self.numeric:
            standard = self.notation_of(name, notation).standard(columns[name], partial(self.place, name, first))
            columns[name] = _without(missing, standard)
        return Frame(columns, max(map(len, columns.values())), first, typed, date_order=self.options.date_order)

    def notation_of(self, name: str, notation: Notation) -> Notation:
        """The file's notation for one column. A starter spec has yet to find out which columns hold integers."""
        return attrs.evolve(notation, whole=name in self._integers or (self.others and notation.shown == {","}))

    def place(self, name: str, first: int, row: int) -> str:
        return f"{self.source}, column {name!r}, row {first + row + 1:,}"

    def sheet(self, cells: pl.DataFrame, places: dict[str, int], first: int, notation: Notation) -> Frame:
        """A batch from all the cells of a CSV file or workbook, where people leave empty rows and totals."""
        cells = _without_empty_rows(cells, self.source)
        self._refuse_totals(cells, places)
        return self.frame({name: cells.to_series(place) for name, place in places.items()}, first, False, notation)

    def _refuse_totals(self, cells: pl.DataFrame, places: dict[str, int]) -> None:
        """A last row that starts with "Total" would pass for a user with very large values."""
        last = cells.row(-1) if cells.height > 1 else ()
        place, word = next(((place, cell) for place, cell in enumerate(last) if cell), (0, ""))
        if fold(str(word)).rstrip(":") not in _TOTALS or (cells.to_series(place) == word).sum() > 1:
            return
        declared = [column.categories or () for column in self.wanted if places[column.name] == place]
        if all(vocabulary(labels).code(word) == UNKNOWN for labels in declared):
            raise HedgerowError(f"{self.source} ends with a row of totals ({word!r}); remove that row")


def _without_empty_rows(cells: pl.DataFrame, source: str) -> pl.DataFrame:
    empty = pl.repeat(True, cells.height, eager=True)
    for column in sorted(cells, key=lambda column: column.dtype == pl.String):
        empty &= (column.str.strip_chars() == "").fill_null(True) if column.dtype == pl.String else column.is_null()
        if not empty.any():
            return cells
    # Such a row may also be one whose values are all missing, and then predictions would be out of step.
    warnings.warn(f"{source} has rows of empty cells, which are skipped", HedgerowWarning, stacklevel=2)
    return cells.filter(~empty)


def _without(missing: Sequence[str], cells: pl.Series) -> pl.Series:
    """The column with null for each cell that equals a `missing` value, as text or as a number."""
    if not missing or cells.dtype.is_nested():
        return cells
    text = cells.cast(str).str.strip_chars()
    numbers = pl.Series(missing).cast(float, strict=False).drop_nulls().to_list()
    absent = text.is_in([word.strip() for word in missing]) | text.cast(float, strict=False).is_in(numbers)
    return pl.select(pl.when(absent).then(None).otherwise(cells).alias(cells.name)).to_series()
