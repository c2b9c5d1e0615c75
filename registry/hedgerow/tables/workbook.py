"""Excel workbooks. Their XML is checked first, for its size and for formulas that have no value."""

import io
import re
import zipfile
from functools import partial

import fastexcel
import polars as pl

from hedgerow.files.limits import SHEET_CELLS, SHEET_SPARSITY, SMALL_BYTES, SMALL_CELLS, WORKBOOK_BYTES, XML_EXPANSION
from hedgerow.tables.frame import Frame
from hedgerow.tables.names import listed
from hedgerow.tables.notation import Notation
from hedgerow.tables.request import TITLE_ROWS, Request
from hedgerow_core import HedgerowError, limits

_NO_VALUE = "=hedgerow: a formula without a value"
_ATTRIBUTES = r"""(?:[^>"']|"[^"]*"|'[^']*')*"""
_TAG = rf"<(?:\w+:)?(?:row|c)\b{_ATTRIBUTES}>(?:<v>[0-9]+<)?"
_PLACE = r"""\sr\s*=\s*["'](?<letters>[A-Za-z]*)(?<row>[0-9]+)"""
_FORMULA = re.compile(
    rb"<c\b(?P<attributes>[^<>]*+)><f\b[^<>]*+>(?:[^<]*+</f>)?(?:<v ?/>|<v>(?P<value>[^<]*+)</v>)?</c>"
)
_TYPE = re.compile(rb' t="\w*"')


def read_workbook(data: bytes, request: Request) -> Frame:
    try:
        book = fastexcel.read_excel(_checked_archive(data, request.source))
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
        if len(rows := (cells.to_series(place) == _NO_VALUE).arg_true()):
            raise HedgerowError(
                f"{request.place(name, 0, rows[0])}: a formula has no stored value; open the "
                "workbook in a spreadsheet program, compute it and save it"
            )
    for name in request.numeric:
        place = places[name]
        is_number = numbers.to_series(place).is_not_null()
        written = cells.to_series(place).set(is_number, None)
        written = Notation(request.options.decimal).standard(written, partial(request.place, name, 0))
        # The text of a number cell is rounded, so its value is written out again.
        cells.replace_column(place, values.to_series(place).cast(str).zip_with(is_number, written))
    return request.sheet(cells, places, 0, Notation("."))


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


def _checked_archive(data: bytes, source: str) -> bytes:
    """The workbook, with the text _NO_VALUE in place of each formula that was never computed.

    The reader lays a sheet out in full, and copies a shared text into each cell that has it. One stray cell far from
    the others would take gigabytes.
    """
    with zipfile.ZipFile(io.BytesIO(data)) as book:
        most = min(SMALL_BYTES + XML_EXPANSION * len(data), WORKBOOK_BYTES)
        limits.check(sum(part.file_size for part in book.infolist()), most, f"bytes in {source}, once unpacked")
        parts = {part.filename: book.read(part) for part in book.infolist()}
    if parts.keys() & {"content.xml", "xl/workbook.bin"}:
        raise HedgerowError(f"{source} is an ods or xlsb workbook; save it as xlsx or CSV")
    if "xl/workbook.xml" not in parts:
        raise HedgerowError(f"{source} is a zip archive, and no workbook; unpack it")
    sheets = {name: xml for name, xml in parts.items() if b"sheetData" in xml}
    shared = b"".join(xml for name, xml in parts.items() if "sharedstrings" in name.lower())
    lengths = _series(shared).str.extract_all(r"(?s)<(?:\w+:)?si\b.*?</(?:\w+:)?si\s*>").explode().str.len_bytes()
    sizes = [_measure(xml, lengths.cast(pl.Int64)) for xml in sheets.values()]
    area, filled, text = map(sum, zip((0, 0, 0), *sizes, strict=True))
    if area > min(SMALL_CELLS + SHEET_SPARSITY * filled, SHEET_CELLS):
        raise HedgerowError(
            f"{source} has too many cells: its sheets span {area:,}, of which {filled:,} are filled; delete any stray "
            "cell far from the table, or save the table as CSV"
        )
    limits.check(text, most, f"bytes of text in the cells of {source}")

    never_computed = b'fullCalcOnLoad="1"' in parts["xl/workbook.xml"]
    marked = {name: _mark_formulas(xml, never_computed) for name, xml in sheets.items() if b"<f" in xml}
    if all(xml == parts[name] for name, xml in marked.items()):
        return data
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as book:
        for name, xml in (parts | marked).items():
            book.writestr(name, xml)
    return buffer.getvalue()


def _series(xml: bytes) -> pl.Series:
    return pl.Series("tag", [xml.decode(errors="replace")])


def _measure(sheet: bytes, text_lengths: pl.Series) -> tuple[int, int, int]:
    """At most how many cells a sheet spans, how many are filled, and how many bytes of shared text they hold."""
    tag = pl.col("tag")
    tags = _series(sheet).str.extract_all(_TAG).explode().drop_nulls().to_frame()
    tags = tags.with_columns(is_row=tag.str.contains(r"^<(\w+:)?row"), place=tag.str.extract_groups(_PLACE))
    tags = tags.unnest("place").with_columns(line=pl.col("is_row").cum_sum())
    filled = tags.filter(~pl.col("is_row") & ~tag.str.ends_with("/>"))
    # A row or cell without a place follows the one before it, which may be an empty one.
    unplaced = tags.filter(pl.col("row").is_null())
    placed = (tags if unplaced.height else filled).drop_nulls("row")
    rows = max((int(row[:20]) for row in placed["row"].str.strip_chars_start("0").unique() if row), default=0)
    columns = max(map(_column_number, placed["letters"].unique()), default=0)
    rows += int(unplaced["is_row"].sum())
    columns += max(unplaced.filter(~pl.col("is_row"))["line"].unique_counts(), default=0)

    shared = filled["tag"].filter(filled["tag"].str.contains(r"""\st\s*=\s*["']s["']"""))
    index = shared.str.extract("<v>([0-9]+)<$").cast(pl.Int64, strict=False)
    index = index.filter(index < len(text_lengths))
    text = text_lengths.gather(index).sum() + (len(shared) - len(index)) * max(text_lengths.drop_nulls(), default=0)
    return rows * columns, filled.height, int(text)


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**at for at, letter in enumerate(letters[:8].upper()[::-1]))


def _mark_formulas(sheet: bytes, never_computed: bool) -> bytes:
    """openpyxl stores no value with a formula. XlsxWriter stores 0, and asks for the workbook to be computed."""
    placeholders = never_computed and all(cell["value"] in (None, b"", b"0") for cell in _FORMULA.finditer(sheet))

    def mark(cell: re.Match[bytes]) -> bytes:
        if not placeholders and (cell["value"] or b't="str"' in cell["attributes"]):
            return cell[0]
        return b'<c%b t="inlineStr"><is><t>%b</t></is></c>' % (_TYPE.sub(b"", cell["attributes"]), _NO_VALUE.encode())

    return _FORMULA.sub(mark, sheet)
