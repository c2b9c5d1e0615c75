"""Guessing what a table's columns hold, for a starter spec."""

import re
import warnings
from collections.abc import Sequence

import polars as pl

from hedgerow.tables import dates, encoding
from hedgerow.tables.labels import meaning
from hedgerow.tables.notation import are_numbers
from hedgerow_core import HedgerowWarning, Label

_PERCENTAGE = r"^-?\d[\d.,]*\s?%$"
_DATES_TRIED = 1000
_PEOPLE = "user|patient|customer|cust|client|member|person|subject|employee|student|respondent|participant|policyholder"
_ID = "id|no|nr|number|key|ref|code|uuid|guid"
# These match the words of a column's name, in lower case and joined by spaces.
_USER_NAME = re.compile(rf"(id )?({_PEOPLE}) ?({_ID})?|(.* )?(e ?mail( address)?|ssn|mrn)|[pu]?id")
_ID_NAME = re.compile(r"(.* )?(id|uuid|guid)|id .*|unnamed 0|row ?(names|number)")
_NAME_PARTS = "first|last|full|sur|fore|given|family|middle|nick|maiden|birth|f|l"
_OTHER_PEOPLE = "mother|father|parent|spouse|child|contact|owner|applicant|borrower|passenger|doctor|physician|driver"
_PERSONAL_NAME = re.compile(
    rf"(.* )?(({_PEOPLE})?({_NAME_PARTS})|({_PEOPLE}|{_OTHER_PEOPLE})( ?s)?) ?(names?|nm)( \d+| of .*)?"
    rf"|(.* )?(name ?({_NAME_PARTS})|name of ({_PEOPLE}|{_OTHER_PEOPLE})|surname .*)"
    r"|(.* )?(vorname|nachname|apellidos?|prenom|cognome|sobrenome|voornaam|achternaam)"
)
# These may also name a kind of thing, or say whether someone has a phone.
_CONTACT_NAME = re.compile(r"names?|(.* )?(e ?mail|(tele)?phone|mobile|passport|iban|address)( (no|number|address))?")
_UNITS = "(hour|day|week|month|year|yr|mo)s?"
# Only a follow-up is named in the first way. The second also suits other times, which may well be features.
_FOLLOW_UP_NAME = re.compile(
    rf"time|(.* )?((fu|surv|survival|event|os|pfs|rfs|dfs) ?(time|{_UNITS})|[dr]time|follow ?up|tte)( .*)?"
    rf"|(time|{_UNITS}) (to|until) (event|death|relapse|failure|churn|default)"
)
_TIME_NAME = re.compile(rf"(.* )?([a-z]*time|{_UNITS}|duration|tenure|survival|spell)( .*)?")
_EVENT_NAME = re.compile(
    r"(.* )?(event|died|dead|death|deceased|churn(ed)?|relapsed?|recur(rence)?|fail(ed|ure)|default(ed)?|arrest"
    r"|(?P<unsure>cens|censor(ed|ing)?))( .*)?|(vital |fu ?|os |pfs |survival )?stat(us)?"
)
_CENSORED = re.compile(r"(0[ :]*)?(|no|n|none|alive|living|censored|active|current|ongoing|lost( .*)?|no event)")
_FEW = 20  # A column with no more values than this identifies nobody.
_SENTENCE = 6  # Text with this many words in a cell is free text.


def kind_of(name: str, cells: pl.Series) -> str:
    """What a column holds: "number", "boolean", "date", "category" or "other"."""
    if cells.dtype == pl.Boolean:
        return "boolean"
    if cells.dtype in (pl.Date, pl.Datetime):
        return "date"
    if not (cells.dtype.is_numeric() or cells.dtype.to_python() is str):
        return "other"
    text = cells.cast(str).str.strip_chars().str.to_lowercase()
    filled = text.is_not_null() & ~text.is_in(encoding.NO_NUMBER)
    if not len(present := text.filter(filled)):
        return "number"
    if present.is_in(["true", "false"]).all():
        return "boolean"
    if _are_dates(present):
        return "date"
    numeric = text.cast(float, strict=False).is_not_null() | are_numbers(text)
    odd = (filled & ~numeric).arg_true()
    if present.str.contains(_PERCENTAGE).all():
        warn(f"{name!r} is taken as a category, since it holds percentages; to use numbers, save it without the sign")
    elif 0 < len(odd) < 0.1 * len(present):
        where = f"{len(odd):,} of {len(cells):,} rows, starting at row {odd[0] + 1:,}"
        warn(f"{name!r} is taken as a category, since it has text in {where}; if that means none, use --missing")
    return "category" if len(odd) or present.str.contains("^0[0-9]+$").any() else "number"  # 007 is a code.


def identifies(name: str, cells: pl.Series, kind: str) -> str | None:
    """The reason why a column would single people out and so is no feature, if there is one."""
    if kind not in ("integer", "category") or not len(cells := cells.drop_nulls()):
        return None
    words, values = _words(name), cells.n_unique()
    unique, many = values == len(cells) > 2, values > max(_FEW, len(cells) / 20)
    if _PERSONAL_NAME.fullmatch(words) or (_CONTACT_NAME.fullmatch(words) and (unique or values > _FEW)):
        return "it seems to hold names or contact details"
    if is_named_as_user(name, cells) or (_ID_NAME.fullmatch(words) and (unique or many)):
        return "it seems to hold ids"
    if kind == "integer":
        numbers = cells.cast(pl.Float64, strict=False).to_numpy()
        return (
            "it seems to number the rows" if unique and 100 < values > 0.9 * (numbers.max() - numbers.min()) else None
        )
    if values > _FEW and cells.cast(str).str.count_matches(r"\S+").sum() >= _SENTENCE * len(cells):
        return "it seems to hold free text"
    if (unique and values > _FEW / 2) or (many and values > min(100, len(cells) / 2)):
        return "it has too many different values for a category"
    return None


def is_named_as_id(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(_words(name)))


def is_named_as_user(name: str, cells: pl.Series) -> bool:
    """Whether the name is that of a person's id, and the values are too many to be kinds of people."""
    return bool(_USER_NAME.fullmatch(_words(name))) and cells.n_unique() > min(_FEW, max(len(cells) / 10, 2))


def is_named_as_follow_up(name: str) -> bool:
    return bool(_FOLLOW_UP_NAME.fullmatch(_words(name)))


def is_named_as_time(name: str) -> bool:
    return is_named_as_follow_up(name) or bool(_TIME_NAME.fullmatch(_words(name)))


def is_named_as_event(name: str) -> bool:
    return bool(_EVENT_NAME.fullmatch(_words(name)))


def is_named_as_censoring(name: str) -> bool:
    """Whether a 1 in this column may as well mean that the row was censored."""
    return bool((found := _EVENT_NAME.fullmatch(_words(name))) and found["unsure"])


def event_labels(labels: Sequence[Label]) -> list[Label]:
    """Those of a column's labels that seem to mean an event. There are none if no label seems to mean censored."""
    meanings = [meaning(label) for label in labels]
    if {*meanings} in ({1}, {1, 2}):  # R's survival package codes censoring as 1, and an event as 2.
        return [labels[meanings.index(max(meanings))]]
    events = [label for label, each in zip(labels, meanings, strict=True) if not _CENSORED.fullmatch(str(each))]
    return events if len(events) < len(labels) else []


def is_repeating_id(name: str, cells: pl.Series, identifying: bool) -> bool:
    """Under any name, ids show in a table that is sorted by them: there are many, each in one run of rows."""
    values, rows = cells.n_unique(), len(cells)
    if identifying:
        return values < rows and (values > rows / 10 or is_named_as_id(name) or is_named_as_user(name, cells))
    return max(100, rows / 100) < values == len(cells.rle()) < 0.8 * rows


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)).lower()


def _are_dates(text: pl.Series) -> bool:
    """Dates far from our time are more likely codes, such as 10230405."""
    readings = (dates.read_cell(cell, typed=False) for cell in text.head(_DATES_TRIED))
    days = (each.month_first if each.day_first is None else each.day_first for each in readings)
    return all(each is not None and abs(each) < 50_000 for each in days)


def warn(message: str) -> None:
    """Tell the reader of a starter spec what to check."""
    warnings.warn(message, HedgerowWarning, stacklevel=3)
