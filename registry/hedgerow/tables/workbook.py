"""Excel workbooks."""

import zipfile
from functools import partial

import fastexcel
import polars as pl

from hedgerow.tables.frame import Frame
from hedgerow.tables.names import listed
from hedgerow.tables.notation import Notation
from hedgerow.tables.request import TITLE_ROWS, Request
from hedgerow.tables.sheet import as_wanted
from hedgerow.tables.workbook_archive import NO_VALUE, checked_archive
from hedgerow_core import HedgerowError


def read_workbook(data: bytes, request: Request) -> Frame:
    try:
        book = fastexcel.read_excel(checked_archive(data, request.source))
        sheet, text, top = _find_sheet(book, request)

        def load(dtype: fastexcel.DType) -> pl.DataFrame:
            return book.load_sheet(sheet, header_row=None, dtypes=dtype).to_polars().slice(top + 1)

        # As a float, the text 1.234 passes for a number whatever the decimal mark. As a boolean, only numbers do.
        values, numbers = load("float"), load("boolean")
    except HedgerowError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        reason, *_ = str(error).split("\n")
        raise HedgerowError(f"cannot read {request.source} as a workbook: {reason}") from None
    places = request.places([name or "" for name in text.row(top)])
    cells = text.slice(top + 1)
    for name, place in places.items():
        if len(rows := (cells.to_series(place) == NO_VALUE).arg_true()):
            raise HedgerowError(
                f"{request.source}, column {name!r}, row {rows[0] + 1:,}: a formula has no stored value; open the "
                "workbook in a spreadsheet program, compute it and save it"
            )
    for name in request.numeric:
        place = places[name]
        is_number = numbers.to_series(place).is_not_null()
        written = cells.to_series(place).set(is_number, None)
        written = Notation(request.options.decimal).standard(written, partial(Frame({}, 0).place, name))
        # The text of a number cell is rounded, so its value is written out again.
        cells.replace_column(place, values.to_series(place).cast(str).zip_with(is_number, written))
    return as_wanted(request, cells, places, Notation("."), 0)


def _find_sheet(book: fastexcel.ExcelReader, request: Request) -> tuple[str, pl.DataFrame, int]:
    """The sheet with the wanted columns: its name, its cells as text, and the position of its header."""
    chosen = request.options.sheet
    if chosen is not None and chosen not in book.sheet_names:
        raise HedgerowError(f"{request.source} has no sheet {chosen!r}; its sheets are {listed(book.sheet_names)}")
    found = {}
    for name in book.sheet_names if chosen is None else [chosen]:
        text = book.load_sheet(name, header_row=None, dtypes="string").to_polars()
        if text.height:
            (matches, _), top = request.find_header(text.head(TITLE_ROWS).fill_null("").rows())
            found[name] = matches, text, top
    if not found:
        raise HedgerowError(f"{request.source} is empty")
    most = max(matches for matches, _, _ in found.values())
    best = [name for name in found if found[name][0] == most]
    if len(best) > 1 and most == len(request.names):
        raise HedgerowError(f"{request.source} has the columns in the sheets {listed(best)}; choose one with --sheet")
    return best[0], *found[best[0]][1:]
