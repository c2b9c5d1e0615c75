"""What CSV files and workbooks share: a header somewhere near the top, empty rows, and cells that are text."""

import warnings
from collections.abc import Sequence

import attrs
import polars as pl

from hedgerow.files.options import FileOptions
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import UNKNOWN, fold, vocabulary
from hedgerow.tables.names import locate
from hedgerow.tables.notation import Notation
from hedgerow_core import Column, HedgerowError, HedgerowWarning

TITLE_ROWS = 100  # the header is looked for among this many rows
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt"}


@attrs.frozen
class Request:
    """The columns that are wanted of a file."""

    source: str
    wanted: Sequence[Column]
    others: bool
    options: FileOptions

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.wanted))

    @property
    def numeric(self) -> list[str]:
        return list(dict.fromkeys(column.name for column in self.wanted if column.kind == "number"))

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

    def frame(self, cells: pl.DataFrame, places: dict[str, int], notation: Notation, first: int) -> Frame:
        """The wanted columns of some rows of the file."""
        cells = self._filled(cells)
        self._refuse_totals(cells, places)
        columns = {name: blanked(cells.to_series(place), self.options.missing) for name, place in places.items()}
        frame = Frame(columns, cells.height, first, typed=False)
        for name in self.numeric:
            columns[name] = blanked(notation.standard(frame, name), self.options.missing)
        return frame

    def _filled(self, cells: pl.DataFrame) -> pl.DataFrame:
        empty = pl.repeat(True, cells.height, eager=True)
        for column in sorted(cells, key=lambda column: column.dtype == pl.String):
            empty &= (column.str.strip_chars() == "").fill_null(True) if column.dtype == pl.String else column.is_null()
            if not empty.any():
                return cells
        # Such a row may also be one whose values are all missing, and then predictions would be out of step.
        warnings.warn(f"{self.source} has rows of empty cells, which are skipped", HedgerowWarning, stacklevel=2)
        return cells.filter(~empty)

    def _refuse_totals(self, cells: pl.DataFrame, places: dict[str, int]) -> None:
        """A last row that starts with "Total" would pass for a user with very large values."""
        last = cells.row(-1) if cells.height > 1 else ()
        place, word = next(((place, cell) for place, cell in enumerate(last) if cell), (0, ""))
        if fold(str(word)).rstrip(":") not in _TOTALS or (cells.to_series(place) == word).sum() > 1:
            return
        declared = [column.categories or () for column in self.wanted if places[column.name] == place]
        if all(vocabulary(labels).code(word) == UNKNOWN for labels in declared):
            raise HedgerowError(f"{self.source} ends with a row of totals ({word!r}); remove that row")


def blanked(cells: pl.Series, missing: Sequence[str]) -> pl.Series:
    """The column without the cells that the user calls missing: the same text, or the same number."""
    if not missing or cells.dtype.is_nested():
        return cells
    text = cells.cast(str).str.strip_chars()
    numbers = pl.Series(missing).cast(float, strict=False).drop_nulls().to_list()
    absent = text.is_in([word.strip() for word in missing]) | text.cast(float, strict=False).is_in(numbers)
    return pl.select(pl.when(absent).then(None).otherwise(cells).alias(cells.name)).to_series()
