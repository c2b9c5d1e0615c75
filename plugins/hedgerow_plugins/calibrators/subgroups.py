"""From a list such as ["sex", { age = [40, 65] }] to partitions of the rows by category or by band."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from hedgerow_core import Array, Column, FeatureDistribution, HedgerowError, Ints, Label, Schema

MISSING = "(missing)"  # The name of the last group, which also takes the categories that are not listed.
SHORTHAND = list[str | dict[str, list[Label]]]  # How a spec writes the list, for the editor's schema.
_QUARTILES = 0.25, 0.5, 0.75
_FEW_VALUES = 6  # A whole number with at most so many values gets a band for each.


@attrs.frozen
class Partition:
    """The rows of a table by one column: a group for each category or band, and a last one for missing values.

    A band starts at one of the increasing `cuts`, and ends just before the next.
    """

    column: Column
    cuts: tuple[float, ...] = ()

    @property
    def count(self) -> int:
        return len(self.column.categories or ()) + 1 if self.column.kind == "category" else len(self.cuts) + 2

    @property
    def labels(self) -> list[Label]:
        """The name of each group."""
        if self.column.kind == "category":
            return [*(self.column.categories or ()), MISSING]
        return [*(self._band(*ends) for ends in pairwise([None, *self.cuts, None])), MISSING]

    def groups(self, values: Array) -> Ints:
        """The group of each encoded value. Numbers are compared in single precision, in which features are kept."""
        if self.column.kind == "category":
            return np.fmin(values, self.count - 1).astype(np.int64)
        with np.errstate(over="ignore"):
            bands = np.searchsorted(np.array(self.cuts, np.float32), values.astype(np.float32), "right")
        return np.where(np.isnan(values), self.count - 1, bands)

    def _band(self, low: float | None, high: float | None) -> str:
        column = self.column
        if column.integer and not column.found and column.declared:
            first, end = column.bounds[0] if low is None else low, column.bounds[1] + 1 if high is None else high
            if end - first == 1 and first % 1 == 0:
                return column.text(first)
        if low is None:
            return "any" if high is None else f"under {column.text(high)}"
        return f"{column.text(low)} and over" if high is None else f"{column.text(low)} to under {column.text(high)}"


@attrs.frozen
class By:
    """One entry of such a list: a column's `name`, and any `values`, which are its categories or where bands start.

    A column that is not a feature is a category, unless its `values` are numbers.
    """

    name: str
    values: tuple[Label, ...] | None = None

    @staticmethod
    def expand(data: Any) -> Any:
        if isinstance(data, By):
            return attrs.asdict(data)
        if isinstance(data, Mapping) and not isinstance(data.get("name"), str):
            if len(data) != 1:
                raise HedgerowError("give each column a table of its own, such as { age = [40, 65] }")
            return dict(zip(("name", "values"), *data.items(), strict=True))
        return {"name": data} if isinstance(data, str) else data

    def __attrs_post_init__(self) -> None:
        if self.values is not None and len({*self.values}) < max(len(self.values), 1):
            raise HedgerowError(f"list each category or cut of {self.name!r} once, and at least one")

    def column(self, schema: Schema) -> Column:
        """How to read the column. Its categories may still be undeclared."""
        feature = next((each for each in schema.features if each.name == self.name), None)
        if self.values is None:
            return feature or Column(self.name, "category")
        if feature.kind == "category" if feature else any(isinstance(each, str | bool) for each in self.values):
            return Column(self.name, "category", categories=self.values)
        self._cuts(column := feature or Column(self.name))
        return column

    def partition(self, column: Column, seen: FeatureDistribution | Array | None = None) -> Partition:
        """The partition of a `column` whose categories are known.

        Bands that are not declared are about the quarters of what was `seen`: a feature's distribution in training or,
        without privacy, encoded values. With nothing seen they cut the column's range evenly.
        """
        if column.kind == "category":
            return Partition(column)
        return Partition(column, self._cuts(column) if self.values else _quartile_cuts(column, seen))

    def _cuts(self, column: Column) -> tuple[float, ...]:
        values: Any = self.values
        try:
            dated = column.date and all(isinstance(each, str) for each in values)
            cuts = np.array(values, "datetime64[D]" if dated else np.float64).astype(np.float64)
        except ValueError:
            cuts = np.array([np.nan])
        if not (np.isfinite(cuts).all() and (np.diff(cuts) > 0).all()):
            raise HedgerowError(f"the bands of {self.name!r} need increasing numbers, such as [40, 65]")
        return tuple(cuts.tolist())


def surveyed(name: str, schema: Schema, distributions: Sequence[FeatureDistribution]) -> FeatureDistribution | None:
    """The distribution of a column among a predictor's `distributions`, if it has one."""
    return dict(zip((column.name for column in schema.features), distributions, strict=False)).get(name)


def _quartile_cuts(column: Column, seen: FeatureDistribution | Array | None) -> tuple[float, ...]:
    low, high = column.bounds if column.declared else (-np.inf, np.inf)
    if isinstance(seen, FeatureDistribution):
        cuts = seen.quantiles(_QUARTILES)
    elif seen is not None and len(values := seen[np.isfinite(seen)]):
        if len(distinct := np.unique(values)) <= _FEW_VALUES:
            return tuple(distinct[1:].tolist())
        (low, high), cuts = distinct[[0, -1]], np.quantile(values, _QUARTILES)
    elif column.declared:
        cuts = low + (high - low) * np.array(_QUARTILES)
    else:
        return ()
    if column.integer and column.declared and not column.found and high - low < _FEW_VALUES:
        return tuple(np.arange(low + 1, high + 1.0).tolist())
    # Round cuts are easier to read, and cuts that fall on one heap of values merge.
    digits = 1 - int(np.floor(np.log10(max(cuts[-1] - cuts[0], (high - low) / 100) or 1.0)))
    cuts = cuts.round(min(digits, 0) if column.integer or column.date else digits)
    # A cut at the lowest value would leave the first band empty, so it moves to just above that value.
    step = 1.0 if column.integer or column.date else 10.0**-digits
    return tuple(np.unique(np.where(cuts <= low, round(low + step, max(digits, 0)), cuts)).tolist())
