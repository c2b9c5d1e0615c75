"""Options for reading a file. The command line imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file, where that is in doubt.

    Parameters
    ----------
    separator
        The character between a CSV file's cells, or "tab". Default: the one that gives the wanted columns.
    decimal
        The decimal mark. The other mark then sets off thousands. Default: what the first rows show.
    encoding
        A CSV file's text encoding, such as cp1252 or utf-16. Default: UTF-8.
    sheet
        The name of a workbook's sheet. Default: the one that has the wanted columns.
    missing
        Further text that stands for a missing value, such as -999. May be repeated.
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    missing: tuple[str, ...] = ()
