"""Finding the categories and classes that many users hold, and whether a target has classes at all."""

import math
from collections.abc import Mapping, Sequence
from typing import Self, TypeAlias

import attrs
import numpy as np

from hedgerow_core import Column, Contribution, Floats, HedgerowError, Label, Layout, Population, Purpose, Rows
from hedgerow_plugins.finders.spellings import are_quantities, distinct_labels
from hedgerow_plugins.statistics.counts import Count

Counts: TypeAlias = Mapping[Label, int]

MOST_SHARE = 0.25  # No search takes more of the budget.
_MOST_LABELS = 1000
_THRESHOLD = 6  # A label is named if its count is about this many deviations of noise.
_SIGNAL = 200  # A search aims for this many users per deviation, and so names the labels that 3% of them hold.
_LEAST_SHARE, _FEATURES_SHARE, _TARGET_SHARE = 0.02, 0.15, 0.08
_COUNT_SIGNAL, _COUNT_SHARE = 40, 0.04  # These are the aim and the limit of the count that shows a missing class.
_MOST_LEFT_OUT = 0.1  # The classes of this part of the users may stay unnamed.
_SIGNIFICANT = 3.8  # Noise reaches this many deviations in under one count of 10,000.
_NEIGHBOUR = 3.2  # A class next to one that was found needs fewer.
_OTHERS_SHARES = 0.002, 0.05  # Counting a target's other values takes at least and at most this much,
_RECHECK_SHARE = 0.2  # and this much more if that count only hints at some.


@attrs.frozen
class UserEstimate:
    """A noisy number of users."""

    count: float
    sigma: float
    noise: float  # The noise of a count that takes the whole budget, with every site's part in it.
    pooled: bool  # This is false across sites: each hides its own rare labels, so the counts of labels fall short.

    @classmethod
    def ask(cls, population: Population, share: float) -> Self:
        answer = population.ask(Count(), share, "user count", Purpose.USERS)
        count = max(float(answer.total.sum()), answer.sigma, 1.0)
        return cls(count, answer.sigma, answer.sigma * share**0.5, answer.pooled)

    def share_for(self, signal: float) -> float:
        """The share of the budget at which one count has this many users per deviation of its noise."""
        return (signal * self.noise / self.count) ** 2

    def outside(self, counts: Counts) -> float:
        """The users who hold none of these labels."""
        return self.count - sum(counts.values())


@attrs.frozen
class TargetValues:
    """How many users have a row whose target is each of these numbers, and then any other number.

    If `fractions`, other whole numbers are not counted.
    """

    values: tuple[float, ...]
    fractions: bool = False

    def layout(self) -> Layout:
        return Layout(bound=1.0, nodes=len(self.values) + 1)

    def contribute(self, rows: Rows) -> Contribution:
        """A user's rows add up, and are then clipped."""
        left_out = np.isnan(rows.target) | (self.fractions & (rows.target == np.rint(rows.target)))
        node = np.where(left_out, -1, len(self.values))
        for place, value in enumerate(self.values):
            node[rows.target == value] = place
        return Contribution(np.ones((len(rows), 1)), node)

    def deviations(self, population: Population, share: float) -> Floats:
        """The noisy counts, in deviations of their noise."""
        answer = population.ask(self, share, "target type", Purpose.RANGES)
        return answer.total.ravel() / answer.sigma


def find_categories(
    population: Population, columns: Sequence[Column], users: UserEstimate, share: float | None
) -> list[Column]:
    """These columns with their common labels. If they are under a third of the features, they get less budget."""
    most = _FEATURES_SHARE * min(3 * len(columns) / len(population.schema.features), 1)
    share = share or max(min(len(columns) * users.share_for(_SIGNAL), most), _LEAST_SHARE)
    label_counts = population.frequent([column.name for column in columns], _affordable(population, share))
    return [_with_labels(column, counts) for column, counts in zip(columns, label_counts, strict=True)]


def find_target(population: Population, users: UserEstimate, typed: bool, share: float | None) -> Column:
    """The target with its classes. Unless it is `typed`, it may turn out to be a number instead."""
    target, private = population.schema.target, population.private
    number = Column(target.name, "number")
    first = _affordable(population, share or float(np.clip(users.share_for(_SIGNAL), _LEAST_SHARE, _TARGET_SHARE)))
    second = share or MOST_SHARE
    dear = private and not typed and first > 2 * _LEAST_SHARE  # Fractions are then cheaper to see than labels.
    if dear and TargetValues((), fractions=True).deviations(population, first / 8)[-1] > _SIGNIFICANT:
        return number
    counts: Counts = population.frequent([target.name], first)[0]
    # Up to ten numbered classes would show one that a tenth of the users hold, unless noise hides it.
    searched = not typed and not counts and users.share_for(10 * _THRESHOLD) > first
    if searched:
        counts, users = _search_again(population, second)
    too_few = not counts and users.count < 8 * users.sigma  # Not even a label that half of them hold would show.
    if not (typed or too_few or any(isinstance(label, str | bool) for label in counts)):
        if not counts or are_quantities(counts) or (private and _has_other_values(population, counts, users)):
            return number
        if len(counts) > 1:
            return _with_labels(target, counts)

    (only, *others) = counts or [None]
    if isinstance(only, bool) and all(isinstance(label, bool) for label in others):
        return _with_labels(target, {False: 1, True: 1})
    if private and isinstance(only, int) and not others:
        counts, users = _with_neighbours(population, only, second)
    elif private and not searched:
        if len(counts) > 1 and users.sigma * _COUNT_SIGNAL > 1.5 * users.count:
            precise = min(users.share_for(_COUNT_SIGNAL), _COUNT_SHARE)
            users = UserEstimate.ask(population, _affordable(population, precise))
        outside, sigma = users.outside(counts), math.hypot(users.sigma, users.noise * (len(counts) / first) ** 0.5)
        if len(counts) < 2 or outside > min(max(sigma, 0.02 * users.count), _MOST_LEFT_OUT * users.count - sigma):
            counts, users = _search_again(population, second)
    if len(counts) > _MOST_LABELS:
        raise HedgerowError(f"{target.name!r} has more than {_MOST_LABELS} classes; is it a number?")
    found = _with_labels(target, counts)
    # Training leaves out the users whose class was not found.
    partial = private and users.pooled and users.outside(counts) > _MOST_LEFT_OUT * users.count
    if partial or len(found.categories or ()) < 1 + private:
        advice = "list them in data.classes" + ("" if typed else ", or give data.target_range if it is a number")
        raise HedgerowError(f"too few users to find the classes of {target.name!r}; {advice}")
    return found


def _affordable(population: Population, share: float) -> float:
    return min(share, population.remaining / 3)


def _with_labels(column: Column, counts: Counts) -> Column:
    """The column with the commonest of the labels as its categories."""
    # A file could not tell an infinity from text.
    finite = [label for label in distinct_labels(counts, column.name) if label not in (math.inf, -math.inf)]
    labels = sorted(finite[:_MOST_LABELS], key=lambda label: (isinstance(label, str), label))
    return attrs.evolve(column, categories=tuple(labels), found=True)


def _search_again(population: Population, share: float) -> tuple[Counts, UserEstimate]:
    share = _affordable(population, share)
    users = UserEstimate.ask(population, 0.2 * share)
    (counts,) = population.frequent([population.schema.target.name], 0.8 * share)
    return counts, users


def _with_neighbours(population: Population, label: int, share: float) -> tuple[Counts, UserEstimate]:
    """The one numbered class that was found, and those next to it that users hold, such as a rare 1 beside 0.

    These numbers do not come from the rows, so fewer users suffice to name them.
    """
    share, near = _affordable(population, share), range(label - 2, label + 3)
    users = UserEstimate.ask(population, 0.2 * share)
    deviations = TargetValues(tuple(map(float, near))).deviations(population, 0.8 * share)
    sigma = users.noise / (0.8 * share) ** 0.5
    return {each: round(z * sigma) for each, z in zip(near, deviations, strict=False) if z > _NEIGHBOUR}, users


def _has_other_values(population: Population, counts: Counts, users: UserEstimate) -> bool:
    """Whether users hold numbers besides those found, such as the tail of a count, or costs among zeros."""
    values = {0, 1} if set(counts) <= {0, 1} else set(counts)  # A rare 0 or 1 may have gone unseen.
    # A Poisson count with n ones among N users has about n^2 / 2N twos. The noise should be a sixth of that.
    twos = min(counts.values()) ** 2 / (2 * users.count) if len(counts) > 1 else 1.0
    expected = max(twos, users.outside(counts) - 3 * users.sigma if users.pooled else 0.0)
    share = float(np.clip((6 * users.noise / expected) ** 2, *_OTHERS_SHARES))
    statistic = TargetValues(tuple(sorted(map(float, values))))
    first = statistic.deviations(population, share)[-1]
    if 1 < first <= _SIGNIFICANT and share == _OTHERS_SHARES[1] and population.rounds_left is None:
        again = _affordable(population, _RECHECK_SHARE)
        both = first * share**0.5 + statistic.deviations(population, again)[-1] * again**0.5
        return bool(both > _SIGNIFICANT * (share + again) ** 0.5)
    return bool(first > _SIGNIFICANT)
