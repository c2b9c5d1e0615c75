"""Excel workbooks."""

import io
import re
import zipfile

import fastexcel
import polars as pl

from hedgerow.files.limits import SHEET_CELLS, WORKBOOK_BYTES
from hedgerow.tables.frame import Frame
from hedgerow.tables.names import listed
from hedgerow.tables.notation import Notation
from hedgerow.tables.sheet import TITLE_ROWS, Request
from hedgerow_core import HedgerowError, limits

# Cells that hold something from column AA on, and rows that hold cells. Narrower sheets cannot pass the limit.
_FAR_CELL, _ROW = re.compile(rb'c r="([A-Z]{2,7})\d+"[^<>/]*+>'), re.compile(rb'row r="(\d{1,12})"[^<>/]*+>')


def read_workbook(data: bytes, request: Request) -> Frame:
    try:
        _check_size(data, request.source)
        book = fastexcel.read_excel(data)
        sheet, text, top = _find_sheet(book, request)
        values = book.load_sheet(sheet, header_row=None, dtypes="float").to_polars().slice(top + 1)
    except HedgerowError:
        raise
    except (fastexcel.FastExcelError, zipfile.BadZipFile, RuntimeError, ValueError) as error:
        reason, *_ = str(error).split("\n")
        raise HedgerowError(f"cannot read {request.source} as a workbook: {reason}") from None
    places = request.places([name or "" for name in text.row(top)])
    notation = Notation(request.options.decimal or ".", settled=request.options.decimal is not None)
    cells = text.slice(top + 1)
    for place in {places[name] for name in request.numeric}:
        # The text of a number cell is rounded, so its value is written out again.
        exact = values.to_series(place).cast(str).str.replace(".", notation.decimal, literal=True)
        cells.replace_column(place, exact.fill_null(cells.to_series(place)))
    return request.frame(cells, places, notation, 0)


def _check_size(data: bytes, source: str) -> None:
    """The reader lays a sheet out in full, and ends the process if one stray cell far away makes that too large."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        limits.check(sum(part.file_size for part in book.infolist()), WORKBOOK_BYTES, f"bytes in {source}")
        for sheet in (book.read(name) for name in book.namelist() if "worksheets/" in name):
            if names := {cell[1] for cell in _FAR_CELL.finditer(sheet)}:
                columns = max(sum((code - 64) * 26**at for at, code in enumerate(name[::-1])) for name in names)
                rows = max((int(row[1]) for row in _ROW.finditer(sheet)), default=0)
                limits.check(rows * columns, SHEET_CELLS, f"cells (rows x columns) in a sheet of {source}")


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
