"""Completing a schema from what many users have in common."""

import math
import warnings
from typing import Any

import attrs
from attrs.validators import gt, le, optional

from hedgerow_core import Column, HedgerowError, HedgerowWarning, Population, Schema
from hedgerow_plugins.finders.histogram import Range
from hedgerow_plugins.finders.labels import UserEstimate, decide_target, with_labels
from hedgerow_plugins.finders.ranges import exact_ranges, noisy_histograms

_MOST_SHARE = 0.25
_SHARES: list[Any] = [gt(0), le(_MOST_SHARE)]
_COUNT_SHARE = 0.005
_USERS_PER_SIGMA = 200  # the precision that a search aims for


@attrs.frozen
class Frequent:
    """Ranges from noisy histograms, and labels by the Gaussian sparse histogram (Wilkins et al. 2022).

    A label that few users hold is never named.

    Parameters
    ----------
    share
        The part of the budget that each search takes. Default: from 2% to 15% as the users get fewer, and 25% for a
        second search for the classes.
    """

    share: float | None = attrs.field(default=None, validator=optional(_SHARES))

    def find(self, population: Population, typed: bool) -> Schema:
        schema, target = population.schema, population.schema.target
        users = UserEstimate.ask(population, _COUNT_SHARE)

        def affordable(usual: float) -> float:
            return min(self.share or usual, population.remaining / 3)

        def share(columns: int, most: float = 0.15) -> float:
            needed = columns * (_USERS_PER_SIGMA * population.noise_multiplier(1) / users.count) ** 2
            return affordable(min(max(needed, 0.02), most))

        columns = schema.columns
        named = {column.name: column for column in columns if column.kind == "category" and not column.declared}
        found: dict[Column, Column] = {}
        if named:
            label_counts = population.frequent(list(named), share(len(named)))
            for column, counts in zip(named.values(), label_counts, strict=True):
                if column != target:
                    found[column] = with_labels(column, counts)
                else:
                    found[column] = decide_target(population, counts, users, typed, affordable(_MOST_SHARE))
        numbers = [j for j, c in enumerate((*schema.features, target)) if c.kind == "number" and not c.declared]
        # The rows of a target that has just turned out to be a number are read again, and all ranges wait for that.
        if numbers and found.get(target, target).kind == target.kind:
            found |= self._find_ranges(population, numbers, users)

        if blank := [column.name for column in found.values() if column.declared and len(set(column.bounds)) == 1]:
            advice = "declare their ranges or categories, if those are public"
            warnings.warn(f"found nothing to split on in {', '.join(map(repr, blank))}; {advice}", HedgerowWarning, 2)
        return attrs.evolve(
            schema,
            features=tuple(found.get(column, column) for column in schema.features),
            target=found.get(schema.target, schema.target),
            context={
                role: tuple(found.get(column, column) for column in each) for role, each in schema.context.items()
            },
        )

    def _find_ranges(self, population: Population, numbers: list[int], users: UserEstimate) -> dict[Column, Column]:
        columns, target = population.schema.columns, len(population.schema.features)
        ranges: dict[int, Range | None] = {}
        if population.private:
            for j, histogram in noisy_histograms(population, numbers, users, self.share).items():
                ranges[j] = histogram.target_range() if j == target else histogram.feature_range()
        else:
            ranges |= exact_ranges(population, numbers)
        if target in numbers and not ranges.get(target):
            raise HedgerowError(f"too few users to find the range of {columns[target].name!r}; give target_range")
        return {columns[j]: _with_range(columns[j], ranges.get(j)) for j in numbers}


def _with_range(column: Column, span: Range | None) -> Column:
    low, high = span or (0.0, 0.0)
    if column.integer:
        low, high = math.floor(low + 0.5), math.ceil(high - 0.5)
    if column.min is not None:
        low, high = column.min, max(high, column.min)
    if column.max is not None:
        low, high = min(low, column.max), column.max
    return attrs.evolve(column, min=float(low), max=float(high), found=True)
