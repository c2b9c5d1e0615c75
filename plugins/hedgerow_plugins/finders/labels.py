"""The categories and classes that many users hold."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

import attrs

from hedgerow_core import Column, HedgerowError, Label, Population
from hedgerow_plugins.statistics.counts import Count

Counts = Mapping[Label, int]

_MOST_LABELS = 1000
_MOST_NUMBERED_CLASSES = 10
_MOST_LEFT_OUT = 0.1  # the part of the users whose classes may stay unnamed
_RECOUNT_PART = 0.2  # of a second search


@attrs.frozen
class UserEstimate:
    """A noisy number of users."""

    count: float
    sigma: float
    pooled: bool  # false across sites: each hides its own rare labels, so the counts of labels fall short

    @classmethod
    def ask(cls, population: Population, share: float) -> Self:
        answer = population.ask(Count(), share, "user count")
        pooled = answer.sigma <= 1.2 * population.noise_multiplier(share)
        return cls(max(float(answer.total.sum()), answer.sigma, 1.0), answer.sigma, pooled)

    def outside(self, counts: Counts) -> float:
        """The users who hold none of these labels."""
        return self.count - sum(counts.values())


def search_labels(population: Population, names: Sequence[str], share: float) -> Sequence[Counts]:
    queries = population.frequent(names, share)
    return (
        [{_whole_as_int(label): held for label, held in each.items()} for each in queries]
        if population.private
        else queries
    )


def with_labels(column: Column, counts: Counts) -> Column:
    """Spellings that differ only in case are one label, spelled the commonest way."""
    spellings: dict[Label, Label] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], repr(label))):
        if label not in (math.inf, -math.inf):  # a file could not tell these from text
            spellings.setdefault(label.casefold() if isinstance(label, str) else label, label)
    labels = sorted(list(spellings.values())[:_MOST_LABELS], key=lambda label: (isinstance(label, str), label))
    return attrs.evolve(column, categories=tuple(labels), found=True)


def decide_target(population: Population, counts: Counts, users: UserEstimate, typed: bool, share: float) -> Column:
    """The target with its classes, or as a number. If `counts` seems to lack classes, `share` pays for a second search.

    If `typed` is false, the spec did not say whether the target is a class or a number, and the counts decide.
    """
    target, outside = population.schema.target, users.outside(counts)
    unsure = outside + 2 * users.sigma > _MOST_LEFT_OUT * users.count
    lacking = len(counts) < 2 or unsure or outside > max(users.sigma, 0.02 * users.count)
    # Among many users, a target with no frequent value is plainly a number.
    if population.private and lacking and (typed or _has_words(counts) or users.sigma > 0.05 * users.count):
        users = UserEstimate.ask(population, share * _RECOUNT_PART)
        (counts,) = search_labels(population, [target.name], share * (1 - _RECOUNT_PART))
    too_few = not counts and users.count < 8 * users.sigma  # to see even a label that half of them hold
    if not (typed or too_few or _has_words(counts) or _are_class_numbers(counts, users)):
        return Column(target.name, "number")
    if len(counts) > _MOST_LABELS:
        raise HedgerowError(f"{target.name!r} has more than {_MOST_LABELS} classes; is it a number?")
    truths = bool(counts) and all(isinstance(label, bool) for label in counts)
    found = with_labels(target, {False: 1, True: 1} if truths else counts)
    # No set holds a class that was not found, so many users outside them would put coverage out of reach.
    partial = users.pooled and not truths and users.outside(counts) > _MOST_LEFT_OUT * users.count
    if (population.private and partial) or len(found.categories or ()) < 1 + population.private:
        advice = "list them in data.classes" + ("" if typed else ", or give data.target_range if it is a number")
        raise HedgerowError(f"too few users to find the classes of {target.name!r}; {advice}")
    return found


def _whole_as_int(label: Label) -> Label:
    """Equal numbers are counted together, so one user's 1.5, gap or -0.0 could decide how they are all spelled."""
    return int(label) if isinstance(label, float) and label.is_integer() and abs(label) < 2**63 else label


def _has_words(counts: Counts) -> bool:
    return any(isinstance(label, str | bool) for label in counts)


def _are_class_numbers(counts: Counts, users: UserEstimate) -> bool:
    """Whether the labels are a few whole numbers that leave nobody out. A rare 0 or 1 may have gone unseen."""
    if set(counts) in ({0}, {1}) or (set(counts) == {0, 1} and not users.pooled):
        return True
    few = 0 < len(counts) <= _MOST_NUMBERED_CLASSES and all(float(label).is_integer() for label in counts)
    slack = 3 * users.sigma if set(counts) == {0, 1} else min(3 * users.sigma, 0.1 * users.count)
    return few and users.outside(counts) <= slack + 0.5
