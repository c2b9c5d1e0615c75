"""Features whose bounds are dates."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np

from hedgerow.tables.dates import days_since_1970
from hedgerow_core import HedgerowError


def expand(feature: Any) -> Any:
    """A feature's table with its dates as ISO text, and with the type that they imply."""
    if not isinstance(feature, Mapping):
        return feature
    bounds = {key: _plain(feature[key]) for key in ("min", "max") if feature.get(key) is not None}
    are_dates = [isinstance(bound, str) for bound in bounds.values()]
    if not (any(are_dates) or feature.get("type") == "date" or feature.get("day_first") is not None):
        return {**feature, **bounds}
    for bound in bounds.values():
        as_number(bound)
    if not all(are_dates) or feature.get("type") not in (None, "date") or feature.get("integer"):
        raise HedgerowError("a date has no other type, and its bounds are dates too, such as 2024-01-31")
    return {**feature, **bounds, "type": "date"}


def as_number(bound: float | str | None) -> float | None:
    """A bound in the unit of the encoded values."""
    try:
        return days_since_1970(datetime.fromisoformat(bound)) if isinstance(bound, str) else bound
    except ValueError:
        raise HedgerowError(f"expected a number, or a date such as 2024-01-31, got {bound!r:.60}") from None


def _plain(bound: Any) -> Any:
    if isinstance(bound, str):
        with suppress(ValueError):
            return float(bound)  # YAML reads 1e5 as text
    return str(bound) if isinstance(bound, date | np.datetime64) else bound
