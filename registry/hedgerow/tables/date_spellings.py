"""The ways in which people write a date."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import attrs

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
    """A date as days since 1970, with the day before the month and after it. None where that gives no date."""

    day_first: float | None
    month_first: float | None
    short_year: bool = False
    dotted: bool = False  # as in 31.01.2024, which by custom has the day first


def days_since_1970(moment: datetime) -> float:
    """A moment without a time zone counts as UTC."""
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) / _DAY


def read_date(text: str, near_year: int) -> Reading:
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
