"""Completing a schema from what many users have in common."""

import math
import warnings
from typing import Any

import attrs
from attrs.validators import gt, le, optional

from hedgerow_core import Column, HedgerowError, HedgerowWarning, Population, Schema
from hedgerow_plugins.finders.histogram import Range
from hedgerow_plugins.finders.labels import MOST_SHARE, UserEstimate, find_categories, find_target
from hedgerow_plugins.finders.ranges import exact_ranges, noisy_histograms

_SHARES: list[Any] = [gt(0), le(MOST_SHARE)]
_COUNT_SHARE = 0.005


@attrs.frozen
class Frequent:
    """Finds ranges by noisy histograms, and labels by the Gaussian sparse histogram (Wilkins et al. 2022).

    A label that few users hold is never named.

    Attributes:
        share: The most of the budget that each search takes: for the features' ranges, for their categories, and for
            the target. The default follows the number of users.
    """

    share: float | None = attrs.field(default=None, validator=optional(_SHARES))

    def find(self, population: Population, typed: bool) -> Schema:
        schema, target = population.schema, population.schema.target
        users = UserEstimate.ask(population, _COUNT_SHARE)
        found: dict[Column, Column] = {}
        if target.kind == "category" and not target.declared:
            found[target] = find_target(population, users, typed, self.share)
        named = {c.name: c for c in schema.columns if c.kind == "category" and not c.declared and c != target}
        if columns := list(named.values()):
            found |= zip(columns, find_categories(population, columns, users, self.share), strict=True)
        # If the target has just turned out to be a number, the rows are read again, and all ranges wait for that.
        if found.get(target, target).kind == target.kind:
            found |= self._find_ranges(population, users)

        if blank := [column.name for column in found.values() if column.declared and len(set(column.bounds)) == 1]:
            advice = "declare their ranges or categories, if those are public"
            warnings.warn(f"found nothing to split on in {', '.join(map(repr, blank))}; {advice}", HedgerowWarning, 2)
        return attrs.evolve(
            schema,
            features=tuple(found.get(column, column) for column in schema.features),
            target=found.get(target, target),
            further=tuple(found.get(column, column) for column in schema.further),
            context={
                role: tuple(found.get(column, column) for column in each) for role, each in schema.context.items()
            },
        )

    def _find_ranges(self, population: Population, users: UserEstimate) -> dict[Column, Column]:
        columns = *population.schema.features, *population.schema.targets
        numbers, target = (
            [j for j, c in enumerate(columns) if c.kind == "number" and not c.declared],
            len(population.schema.features),
        )
        ranges: dict[int, Range | None] = {}
        if population.private:
            for j, histogram in noisy_histograms(population, numbers, users, self.share).items():
                ranges[j] = histogram.target_range() if j >= target else histogram.feature_range()
        else:
            ranges |= exact_ranges(population, numbers)
        if lost := [columns[j].name for j in numbers if j >= target and not ranges.get(j)]:
            raise HedgerowError(f"too few users to find the range of {lost[0]!r}; give target_range")
        return {columns[j]: _with_range(columns[j], *ranges.get(j) or (0.0, 0.0)) for j in numbers}


def _with_range(column: Column, low: float, high: float) -> Column:
    """The column with this range, rounded outward to a hundredth of its width or so. A declared bound is kept."""
    if column.integer:
        # Around a single whole number, the range still tells the values below and above from it.
        beside = int(low < high and math.floor(low + 0.5) >= math.ceil(high - 0.5))
        low, high = math.floor(low + 0.5) - beside, math.ceil(high - 0.5) + beside
    elif low < high:
        digits = 2 - math.floor(math.log10(high - low))
        low, high = (
            round(end(value * 10.0**digits) / 10.0**digits, digits)
            for end, value in ((math.floor, low), (math.ceil, high))
        )
    if column.min is not None:
        low, high = column.min, max(high, column.min)
    if column.max is not None:
        low, high = min(low, column.max), column.max
    return attrs.evolve(column, min=float(low), max=float(max(low, high)), found=True)
