"""CSV files, a block of lines at a time."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import attrs
import polars as pl

from hedgerow.files.limits import FILE_COLUMNS, LINE_CHARACTERS
from hedgerow.tables.frame import Frame
from hedgerow.tables.notation import Notation, shown_marks
from hedgerow.tables.request import TITLE_ROWS, Request
from hedgerow_core import HedgerowError, limits

BLOCK = 1 << 23  # characters
_HEAD = 1 << 20  # The header and the decimal mark are looked for in this many characters.
_SAMPLE_ROWS = 1000
_SEPARATORS = {False: ",;\t|", True: ";,\t|"}  # The key says whether decimals have commas. The first wins a tie.


def read_delimited(file: Any, request: Request) -> Iterator[Frame]:
    blocks = _blocks(file, request)
    top = next(blocks, "")
    layout, start = _Layout.of(top[: top.find("\n", _HEAD) + 1] or top, request)
    first, line = 0, top.count("\n", 0, start)
    for block in chain([top[start:]], blocks):
        cells = layout.parse_regular(block)
        cells = layout.parse(block, line) if cells is None else cells
        frame = request.sheet(cells, layout.places, first, layout.notation)
        yield frame
        first, line = first + len(frame), line + block.count("\n")


def _blocks(file: Any, request: Request) -> Iterator[str]:
    """Whole rows: a block does not end inside quotes, unless they stay open for as long again."""
    encoding = request.options.encoding or "utf-8"
    try:
        with io.TextIOWrapper(file, encoding) as text:
            while block := text.read(BLOCK):
                lines, room = [block, _line(text, request)], BLOCK
                quoted = '"' in block and block.count('"') % 2
                quoted ^= lines[-1].count('"') % 2
                while quoted and room > 0 and (more := _line(text, request)):
                    lines.append(more)
                    quoted, room = quoted ^ more.count('"') % 2, room - len(more)
                yield "".join(lines).removeprefix("\N{BYTE ORDER MARK}")
    except UnicodeError:
        fix = "name its encoding with the option --encoding, such as cp1252 or utf-16"
        raise HedgerowError(f"{request.source} is not {encoding} text; {fix}") from None
    except LookupError:
        raise HedgerowError(f"unknown encoding {encoding!r}") from None


def _line(text: io.TextIOWrapper, request: Request) -> str:
    if len(line := text.readline(LINE_CHARACTERS + 1)) > LINE_CHARACTERS:
        raise HedgerowError(f"{request.source} has a line over the limit of {LINE_CHARACTERS:,} characters")
    return line


def _head(text: str, separator: str, count: int) -> list[tuple[list[str], int]]:
    """The first rows, each with the place where it ends."""
    stream, rows = io.StringIO(text), []
    with contextlib.suppress(csv.Error):
        for row in islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), count):
            rows.append((row, stream.tell()))
    return rows


@attrs.frozen
class _Layout:
    request: Request
    separator: str
    header: list[str]
    places: dict[str, int]
    notation: Notation

    @classmethod
    def of(cls, head: str, request: Request) -> tuple["_Layout", int]:
        """The layout under which the wanted columns appear, and where the data starts."""
        given, decimal = request.options.separator, request.options.decimal
        given = "\t" if given in ("tab", "\\t") else given
        if given is not None and (len(given.encode()) != 1 or given in '"\r\n'):
            raise HedgerowError(f"the separator must be one plain character or 'tab', not {given!r}")
        if not head.strip():
            raise HedgerowError(f"{request.source} is empty")
        found = {
            separator: request.find_header([row for row, _ in _head(head, separator, TITLE_ROWS)])
            for separator in given or _SEPARATORS[decimal == ","]
        }
        separator = max(found, key=lambda separator: found[separator][0])
        (header, start), *rows = _head(head, separator, _SAMPLE_ROWS)[found[separator][1] :] or [([], 0)]
        limits.check(len(header), FILE_COLUMNS, f"columns in {request.source}")
        try:
            places = request.places(header)
        except HedgerowError as error:
            hint = "" if found[separator][0][0] else " (if its header is misread, use --separator or --encoding)"
            raise HedgerowError(f"{error}{hint}") from None
        numeric = [places[name] for name in request.numeric]
        cells = pl.Series([row[place] for row, _ in rows for place in numeric if place < len(row)], dtype=pl.String)
        notation = Notation(decimal, "," if separator == ";" else ".", shown_marks(cells))
        return cls(request, separator, header, places, notation), start

    def parse_regular(self, block: str) -> pl.DataFrame | None:
        """Parse with polars, or give None unless every line is a full row: polars silently pads a short one."""
        if not self._well_quoted(block):
            return None
        text = {column.name for column in self.request.wanted if column.kind != "number"}
        plain = (name for name in self.request.numeric if self.request.notation_of(name, self.notation).is_plain)
        numeric = {self.places[name] for name in plain if name not in text}
        data, attempts = block.encode(), [numeric, set()] if numeric else [set()]
        # polars would pad short rows to a wide header, and make a column for each cell of an overlong first row.
        padded = len(self.header) * block.count("\n") > 2 * len(block)
        overlong = block.partition("\n")[0].count(self.separator) > FILE_COLUMNS
        for floats in [] if padded or overlong else attempts:
            types = {str(place): pl.Float64 if place in floats else pl.String for place in range(len(self.header))}
            try:
                cells = pl.read_csv(data, has_header=False, separator=self.separator, schema=pl.Schema(types))
            except pl.exceptions.PolarsError:
                continue
            if cells[:, -1].null_count() == 0 or self._all_full(cells, block):
                return cells
            break
        # Try again without blank lines. Between quotes they are text, and must stay.
        packed = block.strip("\n") if '"' in block else re.sub("\n\n+", "\n", block).strip("\n")
        return None if packed == block.removesuffix("\n") else self.parse_regular(packed)

    def parse(self, block: str, line: int) -> pl.DataFrame:
        """Parse with the csv module, which is slower, accepts more, and can name the line that is wrong."""
        width, rows = len(self.header), []
        named = max(place for place, name in enumerate(self.header) if name.strip()) + 1
        lines = io.StringIO(block).readlines()
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        begins = line + 1
        try:
            for row in reader:
                if "\n" in "".join(row) or reader.line_num == len(lines):
                    self._check_quotes(lines[begins - line - 1 : reader.line_num])
                if named <= len(row) and not "".join(row[width:]).strip():
                    rows.append(row[:named])
                elif "".join(row).strip():
                    raise csv.Error(f"the header has {named} cells, but this row has {len(row)}")
                begins = line + reader.line_num + 1
        except csv.Error as error:
            raise HedgerowError(f"{self.request.source}, line {begins:,}: {error}") from None
        return pl.DataFrame(rows, {str(place): pl.String for place in range(named)}, orient="row")

    def _check_quotes(self, lines: list[str]) -> None:
        """A stray quote would swallow the rows below it."""
        try:
            next(csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            if len(lines) > 1 or "end of data" in str(error):
                raise csv.Error("a quote is never closed") from None

    def _well_quoted(self, block: str) -> bool:
        """polars misreads a quote that does not enclose a whole cell."""
        ends = f"\\x{ord(self.separator):02x}\\n"
        cell = f'(?:"(?:[^"]|"")*"|[^"{ends}]*)'
        return '"' not in block or pl.Series([block]).str.contains(f"^(?:{cell}[{ends}])*{cell}$").all()

    def _all_full(self, cells: pl.DataFrame, block: str) -> bool:
        texts = [column for column in cells if column.dtype == pl.String] if '"' in block else []
        inside = sum(column.str.count_matches(self.separator, literal=True).sum() for column in texts)
        return block.count(self.separator) - inside == cells.height * (cells.width - 1)
