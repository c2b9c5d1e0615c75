"""95% intervals of exact figures, for the chance of who is in the table.

A row's influence is about what it adds to a figure. Influences are summed by user before they are squared, which is the
cluster-robust variance (Liang and Zeger 1986), so a user's rows may be as alike as they like.
"""

import math
from typing import Any, Self

import attrs
import numpy as np

from hedgerow_core import Array, Floats, Rows, Schema

_Z = 1.959964


@attrs.frozen(eq=False)
class Sampling:
    """Each row's user, numbered from 0. Without `owners`, each row is a user."""

    owners: Array | None = None

    @classmethod
    def of(cls, schema: Schema, rows: Rows) -> Self:
        return cls(None if schema.user is None else np.unique(rows.user, return_inverse=True)[1])

    def __getitem__(self, index: Array | slice) -> Self:
        return self if self.owners is None else type(self)(self.owners[index])

    def figure(self, name: str, value: float, influence: Floats, least: float = -math.inf) -> dict[str, Any]:
        """A figure and its interval, whose side towards a long tail is widened by the skewness (Johnson 1978)."""
        sums = self._by_user(influence)
        squares = sums * sums
        if not 0 < (variance := squares.sum()) < math.inf:
            return named(name, value)
        lean, error = squares @ sums / variance**1.5 * (_Z**2 + 0.5) / 3, math.sqrt(variance)
        reach = _student(sums)
        return named(
            name, value, max(value - error * (reach - min(lean, 0)), least), value + error * (reach + max(lean, 0))
        )

    def share(self, name: str, value: float, influence: Floats, weights: Floats) -> dict[str, Any]:
        """A figure from 0 to 1, with Wilson's interval for as many independent users as would vary as much.

        A figure at either end shows no variance, and then the users are counted by their `weights`.
        """
        if np.isnan(value):
            return {}
        sums, value = self._by_user(influence), min(max(value, 0.0), 1.0)
        if (spread := value * (1 - value)) > 1e-12 and (variance := sums @ sums) > 1e-24:
            pull = _student(sums) ** 2 * float(variance) / spread
        else:
            pull = float(_Z**2 * np.square(totals := self._by_user(weights)).sum() / totals.sum() ** 2)
        centre, reach = value + pull / 2, math.sqrt(pull * spread + pull**2 / 4)
        return named(name, value, max((centre - reach) / (1 + pull), 0), min((centre + reach) / (1 + pull), 1))

    def mean(self, name: str, values: Floats, weights: Floats, least: float = -math.inf) -> dict[str, Any]:
        """The mean of the `values`, under `weights` that sum to 1."""
        return self.figure(name, mean := float(weights @ values), weights * (values - mean), least)

    def _by_user(self, values: Floats) -> Floats:
        return values if self.owners is None else np.asarray(np.bincount(self.owners, values), np.float64)


def named(name: str, value: float, low: float = math.nan, high: float = math.nan) -> dict[str, Any]:
    """A figure under its name, with its interval if it has one. One that the rows leave undefined is left out."""
    if np.isnan(value):
        return {}
    interval = {} if np.isnan(low + high) else {f"{name}_interval": [float(min(low, value)), float(max(high, value))]}
    return {name: float(value), **interval}


def _student(sums: Floats) -> float:
    """About Student's 97.5% point, times the factor that makes the variance of the users' `sums` unbiased."""
    freedom = max(int(np.count_nonzero(sums)) - 1, 1)
    return (_Z + 2.37 / freedom + 5 / freedom**2) * math.sqrt(1 + 1 / freedom)
