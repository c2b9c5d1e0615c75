"""When two spellings are one name or label, and when a cell is empty."""

import datetime
import functools
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np

from hedgerow_core import Label

MISSING = frozenset({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N"})
UNKNOWN = -1

_WHOLE = re.compile(r"([+-]?[0-9]{1,40})(?:\.0*)?")
# A comma before exactly three digits may set off thousands.
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*|,(?![0-9]{3}$)[0-9]+)?|\.[0-9]+)(?:e[+-]?[0-9]{1,2})?")
_MOMENT = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})[ t]([0-9]{2}:[0-9]{2}:[0-9]{2})(?:\.0+|(\.[0-9]*[1-9])0*)?")
_TRUTHS = {"true": 1, "false": 0}


def fold(text: str) -> str:
    """The text without regard to letter case, stray spaces, or how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def meaning(label: Label) -> Label:
    """What all spellings of a label share: "Yes" and " yes" have one meaning, and so have "1.0", 1 and "true"."""
    if isinstance(label, str):
        text = fold(label)
        if whole := _WHOLE.fullmatch(text):
            return int(whole[1])
        if moment := _MOMENT.fullmatch(text):
            return f"{moment[1]} {moment[2]}{moment[3] or ''}".removesuffix(" 00:00:00")
        if not _DECIMAL.fullmatch(text):
            return _TRUTHS.get(text, text)
        label = float(text.replace(",", "."))
    return int(label) if isinstance(label, int) or label.is_integer() else label


def as_label(cell: Any) -> Label | None:
    """A cell as a plain value, or None if it holds nothing.

    Equal values give the same label at any precision, since one row's 1.5 or NaN can turn a whole column into floats.
    """
    if isinstance(cell, str):
        return cell.strip() or None
    if isinstance(cell, np.floating):
        cell = float(str(cell))  # the float32 nearest to 0.1 stands for 0.1
    elif isinstance(cell, np.generic) and cell.dtype.kind in "biuS":
        cell = cell.item()
    if isinstance(cell, int):
        return cell
    if isinstance(cell, float):
        return None if math.isnan(cell) else int(cell) if cell.is_integer() else cell
    if isinstance(cell, bytes):
        return as_label(cell.decode(errors="backslashreplace"))
    if cell is None or (text := str(cell)) in ("<NA>", "NaT"):
        return None
    return meaning(text) if isinstance(cell, Decimal | datetime.date | np.datetime64) else text


def as_written(label: Label) -> Label:
    """The label of a cell that has no type, as in a CSV file: a number if it is spelt as one, but "007" is text.

    Each cell is typed on its own, since the type of a whole column could hinge on one user.
    """
    number = meaning(label)
    if isinstance(number, str) or str(label) not in (str(number), f"{number}.0"):
        return str(label)
    return number


def user_key(label: Label) -> Label:
    """What identifies a user. Letter case counts, but 7, "007" and "7.0" are one user."""
    if not isinstance(label, str):
        return label
    if label[0] not in "+-0123456789":
        return unicodedata.normalize("NFC", label)
    return int(whole[1]) if (whole := _WHOLE.fullmatch(label)) else as_written(unicodedata.normalize("NFC", label))


class Vocabulary:
    """Finds labels among declared ones: by their exact spelling, or else by a meaning that only one of them has."""

    def __init__(self, labels: Iterable[Label]) -> None:
        labels = list(labels)
        meanings = [meaning(label) for label in labels]
        claims = Counter(meanings)
        self._exact: dict[Label, int] = {str(label).strip(): code for code, label in enumerate(labels)}
        self._exact |= {label: code for code, label in enumerate(labels)}
        self._loose = {key: code for code, key in enumerate(meanings) if claims[key] == 1}

    def code(self, cell: Any) -> float:
        """The position of a cell's label, NaN for an empty cell, or UNKNOWN."""
        if isinstance(cell, str) and cell in self._exact:
            return self._exact[cell]
        if (label := as_label(cell)) is None:
            return math.nan
        if label in self._exact:
            return self._exact[label]
        if (written := as_written(label)) in self._exact:  # A fit on a CSV file stores the cell 250.0 as 250.
            return self._exact[written]
        return math.nan if label in MISSING else self._loose.get(meaning(label), UNKNOWN)


vocabulary = functools.lru_cache(maxsize=1024)(Vocabulary)
