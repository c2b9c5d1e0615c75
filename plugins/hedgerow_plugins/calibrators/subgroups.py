"""From a list such as ["sex", { age = [40, 65] }] to partitions of the rows by category or by band."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import attrs
import numpy as np

from hedgerow_core import (
    Array,
    Cases,
    Column,
    FeatureDistribution,
    HedgerowError,
    Ints,
    Label,
    OnnxCases,
    Schema,
    Tensor,
    onnx_op,
)

WITHIN = "within:"  # With a column's name, this is the role under which calibration reads it.
MISSING = "(missing)"  # The name of the last group.
SHORTHAND = list[str | dict[str, list[Label]]]  # How a spec writes the list, for the editor's schema.
MOST_GROUPS = 1000  # Of one column.
_QUARTILES = 0.25, 0.5, 0.75
_FEW_VALUES = 6  # A whole number with at most so many values gets a band for each.
_LEAST_BAND, _SIGMAS = 0.03, 4.3  # A band that is not declared holds this share of the users, and deviations of noise.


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

    @property
    def role(self) -> str:
        return WITHIN + self.column.name

    def describe(self, group: int) -> str:
        """A group with its column, such as "age under 40"."""
        if group < 0:
            return f"{self.column.name} (not listed)"
        named = self.column.kind == "category" and group < self.count - 1
        label = self.labels[group]
        return f"{self.column.name} = {label!r}" if named else f"{self.column.name} {label}"

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        return self.groups(cases.context[self.role])[:, None]

    def to_onnx(self, cases: OnnxCases) -> Tensor:
        groups = values = cases.context[self.role]
        if self.column.kind == "number":
            cuts = np.array([*self.cuts, np.nan], np.float32).astype(np.float64)
            groups = onnx_op("ReduceSum", onnx_op("Where", values >= cuts, 1.0, 0.0), [1])
        return onnx_op("CastLike", onnx_op("Where", onnx_op("IsNaN", values), self.count - 1.0, groups), [0])

    def groups(self, values: Array) -> Ints:
        """The group of each encoded value, or -1 for a category that is not listed. Numbers are compared as float32."""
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
        if len(self.values or ()) > MOST_GROUPS:
            raise HedgerowError(f"{self.name!r} has more than {MOST_GROUPS:,} groups")

    @property
    def role(self) -> str:
        return WITHIN + self.name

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
    """Round cuts near the quartiles. They lie between bins or values, so that none splits a heap of equal ones."""
    whole = column.integer or column.date
    if whole and column.declared and not column.found and column.bounds[1] - column.bounds[0] < _FEW_VALUES:
        return tuple(np.arange(column.bounds[0] + 1, column.bounds[1] + 1.0).tolist())
    if seen is None:
        seen = np.linspace(*column.bounds, 101) if column.declared else np.empty(0)
    if not isinstance(seen, FeatureDistribution):
        if not len(values := seen[np.isfinite(seen)]):
            return ()
        tops = np.unique(np.quantile(values, np.linspace(0, 1, 101), method="lower"))
        counts = np.bincount(np.searchsorted(tops, values)).astype(np.float64)
        seen = FeatureDistribution(np.append(tops[0], tops).astype(np.float32), counts, 0.0, 0.0)
    ends, places = _band_ends(seen), [0]
    below = np.cumsum(np.append(0, seen.shares[:-1])) / max(seen.shares[:-1].sum(), 1e-9)
    for level in _QUARTILES:
        allowed = (place for place in range(ends[places[-1]], len(below)) if ends[place] < len(below))
        nearest = min(allowed, key=lambda place: abs(below[place] - level), default=None)
        if nearest and (len(places) == 1 or abs(below[nearest] - level) < abs(below[places[-1]] - level)):
            places.append(nearest)
    cuts = (_roundest(float(seen.edges[place]), _reach(seen, place, ends[place]), whole) for place in places[1:])
    return tuple(sorted({*cuts}))


def _band_ends(seen: FeatureDistribution) -> list[int]:
    """For each edge, the first at which a band from there may end, or one past the last if there is none.

    Some run of a band's bins must stand out of the noise, or else the band might be empty.
    """
    sums, places = np.cumsum(np.append(0, seen.counts)), np.arange(len(seen.edges))
    lengths = (places - places[:, None]).clip(0)
    needed = np.maximum(_SIGMAS * seen.noise * np.sqrt(lengths), max(_LEAST_BAND * sums[-1], 1e-9))
    ends = np.where((sums - sums[:, None] >= needed) & (lengths > 0), places, len(places)).min(axis=1)
    return [*map(int, np.minimum.accumulate(ends[::-1])[::-1])]


def _reach(seen: FeatureDistribution, first: int, end: int) -> float:
    """How far a cut at the edge `first` may move up to be round: to a heap before `end`, or else only a little."""
    if seen.counts[min(first, end - 2) : end - 1].sum() < seen.counts[end - 1] / 3:
        return float(seen.edges[end])
    return float(min(seen.edges[end], seen.edges[first] + np.ptp(seen.quantiles([0.02, 0.98])) / 20))


def _roundest(low: float, high: float, whole: bool) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    for digits in range(-15, 1 if whole else 16):
        cut = round((math.floor(low * 10.0**digits) + 1) / 10.0**digits, digits)
        if low < cut <= high:
            break
    return float(cut)
