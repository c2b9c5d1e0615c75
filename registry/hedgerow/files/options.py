"""Options for reading a file. The command line imports this, so it imports nothing heavy."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a table, where that is in doubt.

    Parameters
    ----------
    separator
        The character between a CSV file's cells, or "tab". Default: the one that gives the wanted columns.
    decimal
        The decimal mark; the other mark separates thousands. Needed only for numbers such as 1,234.
    date_order
        How to read 01/02/2024: "dmy" has the day first, and "mdy" the month. Default: the feature's day_first.
    encoding
        A file's text encoding, such as cp1252 or utf-16. Default: UTF-8.
    sheet
        The name of a workbook's sheet. Default: the one that has the wanted columns.
    table
        The name of a database's table or view, or schema.name. Default: its only one.
    query
        SQL that selects the rows from a database, in place of a table.
    missing
        Further text that stands for a missing value, such as -999. May be repeated.
    """

    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Literal["dmy", "mdy"] | None = None
    encoding: str | None = None
    sheet: str | None = None
    table: str | None = None
    query: str | None = None
    missing: tuple[str, ...] = ()
