"""Decimal marks and thousands in files."""

import re
from collections.abc import Iterable
from typing import Self

import attrs
import polars as pl

from hedgerow.tables.frame import Frame
from hedgerow_core import HedgerowError

_OTHER = {".": ",", ",": "."}
_SHAPE = str.maketrans("23456789", "1" * 8)  # many numbers have the same shape
_GAPS = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{RIGHT SINGLE QUOTATION MARK}"


@attrs.frozen
class Notation:
    """A file's decimal mark. Only once that is `settled` may the other mark set off thousands.

    Other rows can get a cell refused, but never change its value: one added row must not move everyone's numbers.
    """

    decimal: str = "."
    settled: bool = False
    unusual: bool = False  # some rows showed a mark that such a file does not usually have

    @classmethod
    def of(cls, cells: Iterable[str], usual: str) -> Self:
        """What these cells show. 1,234 and 1.234 speak only for the mark that is `usual` in such a file."""
        ours, theirs = (re.compile(cls(mark, settled=True).pattern) for mark in (usual, _OTHER[usual]))
        marks = set()
        shapes = set("\n".join(cells).translate(_SHAPE).split("\n"))
        for cell in (shape.strip() for shape in shapes if "." in shape or "," in shape):
            if ours.match(cell):
                marks |= {usual} if usual in cell or not theirs.match(cell) else set()
            elif theirs.match(cell):
                marks.add(_OTHER[usual])
        return cls(min(marks), settled=True, unusual=usual not in marks) if len(marks) == 1 else cls(usual)

    @property
    def pattern(self) -> str:
        whole = f"[1-9][0-9]{{0,2}}(?:{self._thousands}[0-9]{{3}})+|[0-9]+"
        digits = f"(?:{whole})(?:[{self.decimal}][0-9]*)?|[{self.decimal}][0-9]+"
        return f"^[-+\N{MINUS SIGN}]?(?:{digits})(?:[eE][-+]?[0-9]+)?$"

    @property
    def _thousands(self) -> str:
        return f"[{_GAPS}{_OTHER[self.decimal] * self.settled}]"

    def standard(self, frame: Frame, name: str) -> pl.Series:
        """The column with its numbers as Python writes them. A number in another notation is refused."""
        cells: pl.Series = frame.columns[name]
        if cells.dtype != pl.String or (self.decimal == "." and not cells.str.contains(f"[0-9][,{_GAPS}]|^,").any()):
            return cells
        text = cells.str.strip_chars()
        fits = text.str.contains(self.pattern).fill_null(True)
        other, settled = _OTHER[self.decimal], Notation(self.decimal, settled=True)
        fits |= text.str.contains(settled.pattern) & text.str.contains(self.decimal, literal=True)  # as in 1,234.5
        # Without those rows, a cell with the usual mark would be read as a decimal.
        suspect = ~fits | text.str.contains(other, literal=True) if self.unusual else ~fits
        if len(rows := (suspect & text.str.contains(Notation(other, True).pattern)).arg_true()):
            raise HedgerowError(
                f"{frame.place(name, rows[0])}: {text[rows[0]]!r} leaves the decimal mark in doubt; write all numbers "
                "one way, and name the mark with the option --decimal '.' or --decimal ','"
            )
        return text.str.replace_all(settled._thousands, "").str.replace(",", ".", literal=True).zip_with(fits, text)
