"""Completing a schema from what many users have in common."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import attrs
from attrs.validators import gt, le, optional

from hedgerow_core import Column, HedgerowError, HedgerowWarning, Label, Population, Schema
from hedgerow_plugins.finders.ranges import Range, find_ranges
from hedgerow_plugins.statistics.counts import UserCount

_SHARES: list[Any] = [gt(0), le(0.25)]
_MOST_LABELS = 1000
_COUNT_SHARE = 0.005
_USERS_PER_SIGMA = 200  # the precision that a search aims for


@attrs.frozen
class Frequent:
    """Ranges from noisy histograms, and labels by the Gaussian sparse histogram (Wilkins et al. 2022).

    A label that few users hold is never named. `share` is the part of the budget that each of the two searches
    takes; by default it runs from 2% to 15% as the users get fewer.
    """

    share: float | None = attrs.field(default=None, validator=optional(_SHARES))

    def find(self, population: Population, typed: bool) -> Schema:
        schema = population.schema
        count = population.ask(UserCount(), _COUNT_SHARE, "user count")
        users = max(float(count.total.sum()), count.sigma, 1.0)

        def share(columns: int) -> float:
            needed = columns * (_USERS_PER_SIGMA * population.noise_multiplier(1) / users) ** 2
            return self.share or min(max(needed, 0.02), 0.15)

        columns = [*schema.features, schema.target, *(column for each in schema.context.values() for column in each)]
        numbers = [
            j for j, c in enumerate(columns[: len(schema.features) + 1]) if c.kind == "number" and not c.declared
        ]
        named = {column.name: column for column in columns if column.kind == "category" and not column.declared}
        found: dict[Column, Column] = {}
        if named:
            for column, counts in zip(named.values(), population.frequent(list(named), share(len(named))), strict=True):
                if population.private:
                    counts = {_plainest(label): held for label, held in counts.items()}
                if column != schema.target:
                    found[column] = _with_labels(column, counts)
                elif typed or _are_classes(counts, users, count.sigma):
                    found[column] = _with_classes(column, counts, population.private)
                else:
                    found[column] = Column(column.name, "number")
        if numbers:
            for j, span in zip(numbers, find_ranges(population, numbers, share(len(numbers))), strict=True):
                if span is None and columns[j] == schema.target:
                    raise HedgerowError(f"too few users to find the range of {columns[j].name!r}; give target_range")
                found[columns[j]] = _with_range(columns[j], span)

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


def _plainest(label: Label) -> Label:
    """Equal numbers are counted together, so one user's 1.5, gap or -0.0 could decide how they are all spelled."""
    return int(label) if isinstance(label, float) and label.is_integer() and abs(label) < 2**63 else label


def _with_labels(column: Column, counts: Mapping[Label, int]) -> Column:
    """Spellings that differ only in case are one label, spelled the commonest way."""
    spellings: dict[Label, Label] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], repr(label))):
        spellings.setdefault(label.casefold() if isinstance(label, str) else label, label)
    labels = sorted(list(spellings.values())[:_MOST_LABELS], key=lambda label: (isinstance(label, str), label))
    return attrs.evolve(column, categories=tuple(labels), found=True)


def _with_classes(target: Column, counts: Mapping[Label, int], private: bool) -> Column:
    if counts and all(isinstance(label, bool) for label in counts):
        counts = {False: 1, True: 1}
    if len(counts) > _MOST_LABELS:
        raise HedgerowError(f"{target.name!r} has more than {_MOST_LABELS} classes; is it a number?")
    found = _with_labels(target, counts)
    if len(found.categories or ()) < 1 + private:
        raise HedgerowError(f"too few users to find the classes of {target.name!r}; list them in data.classes")
    return found


def _are_classes(counts: Mapping[Label, int], users: float, sigma: float) -> bool:
    """Text is, and so are a few whole numbers that leave nobody out."""
    if any(isinstance(label, str | bool) for label in counts) or set(counts) in ({0}, {1}, {0, 1}):
        return True
    whole = all(float(label).is_integer() for label in counts)
    return whole and 0 < len(counts) <= 10 and users - sum(counts.values()) <= min(3 * sigma, 0.1 * users) + 0.5


def _with_range(column: Column, span: Range | None) -> Column:
    low, high = span or (0.0, 0.0)
    if column.integer:
        low, high = math.floor(low), math.ceil(high)
    if column.min is not None:
        low, high = column.min, max(high, column.min)
    if column.max is not None:
        low, high = min(low, column.max), column.max
    return attrs.evolve(column, min=float(low), max=float(high), found=True)
