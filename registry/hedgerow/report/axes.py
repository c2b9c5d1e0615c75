"""Scales, and numbers as people write them."""

import math
from collections.abc import Callable
from typing import Self

import attrs
import numpy as np
from numpy.typing import ArrayLike


def percent(share: float) -> str:
    return f"{share:.1%}"


def risk(share: float) -> str:
    """A percentage that keeps two digits however small it is."""
    return (
        percent(share)
        if not 0 < share < 0.01
        else f"{np.format_float_positional(100 * share, 2, fractional=False, trim='-')}%"
    )


def round_percent(share: float) -> str:
    return f"{100 * share:g}%"


def number(value: float, digits: int = 3) -> str:
    if math.isinf(value):
        return "unbounded"
    return f"{value:,.0f}" if 10**digits - 1 < abs(value) < 1e9 else f"{value + 0.0:.{digits}g}"


def _round_number(value: float) -> str:
    """Four digits get no comma, since they are often a year."""
    return f"{value:,.10g}" if 1e4 <= abs(value) < 1e8 else f"{value:.10g}" if abs(value) < 1e4 else f"{value:g}"


@attrs.frozen
class Axis:
    """A range, with round ticks inside it."""

    low: float
    high: float
    shares: bool = False
    dates: bool = False  # the values are days since 1970

    @classmethod
    def around(cls, values: ArrayLike, shares: bool = False) -> Self:
        low, high = float(np.asarray(values).min()), float(np.asarray(values).max())
        room = 0.04 * (high - low) if high - low > 1e-9 * abs(high) else 0.05 * abs(high) or 0.05
        return cls(max(low - room, 0), min(high + room, 1), True) if shares else cls(low - room, high + room)

    def place(self, value: float) -> float:
        """From 0 at the low end to 1 at the high end."""
        return (value - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        """Two to six round values, each with its place and its text."""
        if self.dates and abs(self.low) + abs(self.high) < 1e6:
            return self._date_ticks()
        rough = (self.high - self.low) / 5
        power = 10 ** math.floor(math.log10(rough))
        step = next(power * each for each in (1, 2, 5, 10) if power * each >= rough)
        write: Callable[[float], str] = round_percent if self.shares else _round_number
        counts = range(math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1)
        return [(self.place(count * step), write(count * step)) for count in counts]

    def _date_ticks(self) -> list[tuple[float, str]]:
        """Up to five starts of years, or else three of months or of days."""
        for unit, most in ("Y", 5), ("M", 3), ("D", 3):
            first, last = np.array([self.low // 1, self.high // 1], np.int64).astype("M8[D]").astype(f"M8[{unit}]")
            starts = np.arange(first + 1, last + 1)
            if len(starts) > 1 or unit == "D":
                starts = starts[:: math.ceil(len(starts) / most) or 1]
                break
        return [(self.place(float(start.astype("M8[D]").astype(np.int64))), str(start)) for start in starts]
