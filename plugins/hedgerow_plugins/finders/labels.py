"""The categories and classes that many users hold, and whether a target has classes at all."""

import math
from collections.abc import Mapping
from typing import Self

import attrs
import numpy as np

from hedgerow_core import (
    Column,
    Contribution,
    HedgerowError,
    Label,
    Layout,
    Population,
    Purpose,
    Rows,
    are_quantities,
    distinct_labels,
)
from hedgerow_plugins.statistics.counts import Count

Counts = Mapping[Label, int]

_MOST_LABELS = 1000
_MOST_LEFT_OUT = 0.1  # the part of the users whose classes may stay unnamed
_RECOUNT_PART = 0.2  # of a second search
_SIGNIFICANT = 3.8  # deviations of noise; classes are then taken for a number in under one fit of 5,000
_OTHERS_SHARES = (0.002, 0.05)  # the least and the most that counting a target's other values takes
_RECHECK_SHARE = 0.2  # if that count only hints at some


@attrs.frozen
class UserEstimate:
    """A noisy number of users."""

    count: float
    sigma: float
    noise: float  # The noise of a count that takes the whole budget, with every site's part in it.
    pooled: bool  # false across sites: each hides its own rare labels, so the counts of labels fall short

    @classmethod
    def ask(cls, population: Population, share: float) -> Self:
        answer = population.ask(Count(), share, "user count", Purpose.USERS)
        return cls(
            max(float(answer.total.sum()), answer.sigma, 1.0), answer.sigma, answer.sigma * share**0.5, answer.pooled
        )

    def outside(self, counts: Counts) -> float:
        """The users who hold none of these labels."""
        return self.count - sum(counts.values())


@attrs.frozen
class OtherValues:
    """How many users have a row whose target is a number, but none of these."""

    values: tuple[float, ...]

    def layout(self) -> Layout:
        return Layout(bound=1.0)

    def contribute(self, rows: Rows) -> Contribution:
        """A user's rows add up, and are then clipped to 1."""
        return Contribution((~np.isnan(rows.target) & ~np.isin(rows.target, self.values))[:, None].astype(np.float64))


def with_labels(column: Column, counts: Counts) -> Column:
    """The column with the commonest of the labels as its categories."""
    # A file could not tell an infinity from text.
    finite = [label for label in distinct_labels(counts, column.name) if label not in (math.inf, -math.inf)]
    labels = sorted(finite[:_MOST_LABELS], key=lambda label: (isinstance(label, str), label))
    return attrs.evolve(column, categories=tuple(labels), found=True)


def decide_target(population: Population, counts: Counts, users: UserEstimate, typed: bool, share: float) -> Column:
    """The target with its classes, or as a number. If `counts` seems to lack classes, `share` pays for a second search.

    If `typed` is false, the spec did not say whether the target is a class or a number, and the counts decide.
    """
    target = population.schema.target
    # Among many users, a target with no frequent value is plainly a number.
    searched = not typed and not counts and users.sigma > 0.05 * users.count
    if searched and population.private:
        counts, users = _search_again(population, share)
    too_few = not counts and users.count < 8 * users.sigma  # to see even a label that half of them hold
    if not (typed or too_few or any(isinstance(label, str | bool) for label in counts)):
        if not counts or are_quantities(counts) or _has_other_values(population, counts, users):
            return Column(target.name, "number")
        if len(counts) > 1:
            return with_labels(target, counts)

    outside = users.outside(counts)
    unsure = outside + 2 * users.sigma > _MOST_LEFT_OUT * users.count
    lacking = len(counts) < 2 or unsure or outside > max(users.sigma, 0.02 * users.count)
    if population.private and lacking and not searched:
        counts, users = _search_again(population, share)
    if len(counts) > _MOST_LABELS:
        raise HedgerowError(f"{target.name!r} has more than {_MOST_LABELS} classes; is it a number?")
    truths = bool(counts) and all(isinstance(label, bool) for label in counts)
    found = with_labels(target, {False: 1, True: 1} if truths else counts)
    # Training leaves out the users whose class was not found.
    partial = users.pooled and not truths and users.outside(counts) > _MOST_LEFT_OUT * users.count
    if (population.private and partial) or len(found.categories or ()) < 1 + population.private:
        advice = "list them in data.classes" + ("" if typed else ", or give data.target_range if it is a number")
        raise HedgerowError(f"too few users to find the classes of {target.name!r}; {advice}")
    return found


def _search_again(population: Population, share: float) -> tuple[Counts, UserEstimate]:
    users = UserEstimate.ask(population, share * _RECOUNT_PART)
    (counts,) = population.frequent([population.schema.target.name], share * (1 - _RECOUNT_PART))
    return counts, users


def _has_other_values(population: Population, counts: Counts, users: UserEstimate) -> bool:
    """Whether users hold numbers besides those found, such as the tail of a count, or costs among zeros."""
    if not population.private:
        return False
    values = {0, 1} if set(counts) <= {0, 1} else set(counts)  # a rare 0 or 1 may have gone unseen
    # A Poisson count with n ones among N users has about n^2 / 2N twos. The noise should be a sixth of that.
    twos = min(counts.values()) ** 2 / (2 * users.count) if len(counts) > 1 else 1.0
    expected = max(twos, users.outside(counts) - 3 * users.sigma if users.pooled else 0.0)
    share = float(np.clip((6 * population.noise_multiplier(1) / expected) ** 2, *_OTHERS_SHARES))
    statistic = OtherValues(tuple(sorted(map(float, values))))

    def deviations(share: float) -> float:
        answer = population.ask(statistic, share, "target type", Purpose.RANGES)
        return float(answer.total.sum() / answer.sigma)

    first = deviations(share)
    if 1 < first <= _SIGNIFICANT and share == _OTHERS_SHARES[1] and population.rounds_left is None:
        again = min(_RECHECK_SHARE, population.remaining / 3)
        return bool(first * share**0.5 + deviations(again) * again**0.5 > _SIGNIFICANT * (share + again) ** 0.5)
    return first > _SIGNIFICANT
