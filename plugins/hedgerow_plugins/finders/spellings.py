"""Rules for a column's labels and their counts, which finders and `hedgerow init` share."""

import math
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Mapping

from hedgerow_core import HedgerowWarning, Label

_MOST_NUMBERED_CLASSES = 10
_MOST_SLIPS = 0.01  # This part of a label's rows may be in another letter case by mistake.


def distinct_labels(counts: Mapping[Label, int], column: str) -> list[Label]:
    """Sort the labels, commonest first. Of those that differ only in spaces or in how accents are stored, one is kept.

    Those that differ only in letter case stay apart, unless one spelling has nearly all of their rows.
    """
    ranked = sorted(counts, key=lambda label: (-counts[label], repr(label)))
    by_letters: dict[Label, dict[Label, Label]] = defaultdict(dict)
    for label in ranked:
        text = " ".join(unicodedata.normalize("NFC", label).split()) if isinstance(label, str) else label
        by_letters[text.casefold() if isinstance(text, str) else text].setdefault(text, label)
    kept, apart = set(), 0
    for usual, *others in map(dict.values, by_letters.values()):
        kept.add(usual)
        if sum(counts[label] for label in others) > max(_MOST_SLIPS * counts[usual], counts[usual] > 1):
            kept.update(others)
            apart += 1 + len(others)
    if apart:
        advice = "to merge them, declare one spelling of each in the spec"
        message = f"column {column!r} has {apart:,} labels that differ only in letter case, and are kept apart"
        warnings.warn(f"{message}; {advice}", HedgerowWarning, stacklevel=2)
    return [label for label in ranked if label in kept]


def are_quantities(counts: Mapping[Label, int]) -> bool:
    """Whether a target with these values is a number, and not a class.

    Classes are words, or up to ten whole numbers. But three or more that start at 0 and thin out are a count.
    """
    if any(isinstance(label, str | bool) for label in counts):
        return False
    if len(counts) > _MOST_NUMBERED_CLASSES or not all(isinstance(label, int) for label in counts):
        return True
    if set(counts) == {0, 1, 2}:
        return counts[0] > 3 * counts[1] > 9 * counts[2]
    if len(counts) < 4 or min(counts) != 0:
        return False
    top_third = sorted(counts)[-math.ceil(len(counts) / 3) :]
    return sum(counts[label] for label in top_third) / len(top_third) < 0.5 * sum(counts.values()) / len(counts)
