"""Dates of any type or spelling, as days since 1970."""

import math
import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, NoReturn

import attrs
import numpy as np
from narwhals.dependencies import is_polars_series

from hedgerow.tables.cells import distinct
from hedgerow.tables.encoding import NO_NUMBER
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import as_label, fold
from hedgerow.tables.names import listed
from hedgerow_core import Array, Column, Floats, HedgerowError

_YEAR_DAYS = 365.2425
_MOST_DAYS = 10**6  # A larger number can only be a date such as 20240131.
_TIMESTAMP = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-5][0-9](\.[0-9]{1,6})?$"
_EPOCH, _DAY = datetime(1970, 1, 1, tzinfo=UTC), timedelta(days=1)
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:length]: at + 1 for at, name in enumerate(_MONTH_NAMES.split()) for length in (3, 4, None)}
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:|$)")
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_TIME = (
    r"(?:(?:,? (?:at )?|[t:])(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<zone_hours>\d\d)(?::?(?P<zone_minutes>\d\d))?)?)?"
)
_LONG_YEAR, _YEAR, _NAME = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)", r"(?P<month>[a-z]{3,9})\.?"
_DAY_OF_MONTH = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_SPELLINGS = [
    re.compile(f"{_WEEKDAY}{date}{_TIME}", re.ASCII)
    for date in (
        rf"(?P<day>\d\d?)(?P<mark>[-/.]) ?(?P<month>\d\d?)(?P=mark) ?{_YEAR}",  # or the month first
        rf"{_LONG_YEAR}[-/.](?P<month>\d\d?|[a-z]{{3,9}})[-/.](?P<day>\d\d?)",
        rf"{_LONG_YEAR}[-/](?P<month>\d\d)",
        rf"{_LONG_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
        rf"{_DAY_OF_MONTH}(?:[-/ ]| of )?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY_OF_MONTH}(?:[-/ ]|, ?){_YEAR}",
        rf"{_NAME}[- ]{_LONG_YEAR}",
    )
]


@attrs.frozen
class Reading:
    """A date as days since 1970, read with the day first and with the month first. None means that is no date."""

    day_first: float | None
    month_first: float | None
    short_year: bool = False
    dotted: bool = False  # A date such as 01.02.2024 has the day first by custom.


def days_since_1970(moment: datetime) -> float:
    """A moment without a time zone counts as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) / _DAY


def dates(frame: Frame, column: Column, whole_table: bool = False) -> Floats:
    """Each row's date, with NaN where it is missing. A time of day is a fraction.

    Other rows may show the order of day and month only for a job on the `whole_table`, such as a fit.
    """
    if (moments := _moments(frame.columns[column.name])) is not None:
        days: Floats = (moments.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
        return days
    cells, codes = distinct(frame.columns[column.name])

    def refuse(faulty: Any, fault: str) -> NoReturn:
        row = int(np.asarray(faulty)[codes].argmax())
        raise HedgerowError(f"{frame.place(column.name, row)}: {listed([as_label(cells[codes[row]])])} {fault}")

    low, high = column.bounds if column.declared else (-math.inf, math.inf)
    has_century = high - low < 100 * _YEAR_DAYS
    near_year = 1970 + round((low + high) / 2 / _YEAR_DAYS) if has_century else 2000
    readings = [read_cell(cell, frame.typed, near_year) for cell in cells]
    if any(unread := [each.day_first is None and each.month_first is None for each in readings]):
        refuse(unread, "is not a date; write it as 2024-01-31, or in a spreadsheet format the column as dates")
    if not has_century and any(short := [each.short_year for each in readings]):
        refuse(short, "leaves the century in doubt; write the year in full, or declare the feature's min and max")

    declared = column.day_first if frame.date_order is None else frame.date_order == "dmy"
    values = [_choose(each, declared, declared is not None) for each in readings]
    unread = [value is None for value in values]
    if any(unread) and declared is not None:
        refuse(unread, f"does not fit day_first = {str(declared).lower()}; name a file's own order with --date-order")
    if any(unread) and whole_table and (shown := shown_order(readings)) is not None:
        values = [_choose(each, shown, False) for each in readings]
        outcome = f"they are read as other rows show, but a prediction needs day_first = {str(shown).lower()}"
        frame.warn(column.name, np.array(unread)[codes], "dates such as 01/02/2024", f"{outcome} in the spec")
    if None in values:
        fix = "write it as 2024-01-31, declare day_first for the feature, or read the file with --date-order dmy or mdy"
        refuse([value is None for value in values], f"may have the day or the month first; {fix}")
    return np.array(values, np.float64)[codes]


def read_cell(cell: Any, typed: bool, near_year: int = 2000) -> Reading:
    """One cell as a date. Only in a `typed` table is a number days since 1970: Excel, SAS and Stata count otherwise."""
    if (label := as_label(cell)) is None or (isinstance(label, str) and len(label) < 5 and fold(label) in NO_NUMBER):
        return Reading(math.nan, math.nan)
    if typed and not isinstance(label, str | bool) and abs(label) < _MOST_DAYS:
        return Reading(label, label)
    return _read_text(str(label), near_year)


def shown_order(readings: list[Reading]) -> bool | None:
    """Whether the day comes first, if some dates show it and none shows the opposite."""
    shown = {each.month_first is None for each in readings if (each.day_first is None) != (each.month_first is None)}
    return shown.pop() if len(shown) == 1 else None


def _choose(reading: Reading, day_first: bool | None, declared: bool) -> float | None:
    if reading.dotted and not declared:
        return reading.day_first
    if day_first is not None:
        return reading.day_first if day_first else reading.month_first
    days = {reading.day_first, reading.month_first} - {None}
    return days.pop() if len(days) == 1 else None


def _moments(column: Any) -> Array | None:
    """The cells as numpy's times, if the column's library can read them all."""
    if not is_polars_series(column):
        if column.dtype.kind == "M" and not isinstance(column.dtype, np.dtype):
            import pandas as pd

            column = pd.to_datetime(column, utc=True).dt.tz_localize(None)
        return np.asarray(column) if column.dtype.kind == "M" else None
    if column.dtype.to_python() is str and (text := column.cast(str)).str.contains(_TIMESTAMP).all():
        parsed = text.str.replace("T", " ").str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)
        column = parsed if parsed.null_count() == text.null_count() else column
    return column.to_numpy() if column.dtype.to_python() in (date, datetime) else None


def _read_text(text: str, near_year: int) -> Reading:
    """A year of two digits is put in the century that brings it closest to `near_year`."""
    if _ISO.match(text):
        with suppress(ValueError):
            return Reading(iso := days_since_1970(datetime.fromisoformat(text)), iso)
    text = " ".join(text.lower().split())
    if not (match := next(filter(None, (spelling.fullmatch(text) for spelling in _SPELLINGS)), None)):
        return Reading(None, None)
    parts = {name: part for name, part in match.groupdict().items() if part}
    year, short = int(parts["year"]), len(parts["year"]) == 2
    year += 100 * round((near_year - year) / 100) if short else 0
    day = int(parts.get("day", 1))
    month = int(parts["month"]) if parts["month"].isdigit() else _MONTHS.get(parts["month"], 0)
    days = _days(year, month, day, parts)
    return Reading(days, _days(year, day, month, parts) if "mark" in parts else days, short, parts.get("mark") == ".")


def _days(year: int, month: int, day: int, time: dict[str, str]) -> float | None:
    hour = int(time.get("hour", 0))
    if "half" in time:
        hour = hour % 12 + 12 * (time["half"] == "p")
    zone = timedelta(hours=int(time.get("zone_hours", 0)), minutes=int(time.get("zone_minutes", 0)))
    try:
        moment = datetime(year, month, day, hour, int(time.get("minute", 0)))
        moment += timedelta(seconds=float(time.get("second", 0))) + (zone if time.get("sign") == "-" else -zone)
    except (ValueError, OverflowError):
        return None
    return days_since_1970(moment)
