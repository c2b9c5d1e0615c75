"""What a starter spec tells its reader about the fit to come. It reads exact rows, so no model may depend on it."""

import numpy as np

from hedgerow_core import Array

_BIN_ROWS = 10
_CLASS_LEAK, _NUMBER_LEAK = 0.85, 0.95  # One honest column seldom explains this much of a target's variance.
_LEAST_ROWS = 50
_RARE_CLASS = 400  # With fewer users of a class, too few of them may calibrate.
_OUTLOOKS = {
    500: "With under 500 users, expect little more than a constant at epsilon 1, and sets or intervals that rule\n"
    "out little. Declare every range and category that is public, and leave out [conformal] if you can.",
    3000: "With under 3,000 users, expect the strongest effects at epsilon 1, and results that vary from fit to fit.\n"
    "It helps to declare the ranges that are public, and to leave out features that are unlikely to matter.",
    30_000: "With under 30,000 users, expect most of the accuracy of a model without privacy at epsilon 1.\n"
    "Weak effects, interactions and rare categories are lost first.",
    np.inf: "With 30,000 users or more, the noise of epsilon 1 costs little. A lower epsilon may do as well.",
}


def outlook(users: int, rarest_class: int | None) -> str:
    """What to expect of a table with this many users, and this many in its rarest class. It gives no exact number."""
    text = next(text for most, text in _OUTLOOKS.items() if users < most)
    if rarest_class is not None and rarest_class < _RARE_CLASS:
        text += f"\nUnder {_RARE_CLASS} users hold the rarest class, so prediction sets may never rule it out."
    return text


def gives_away(feature: Array, target: Array, ordered: bool, classes: bool) -> bool:
    """Whether a feature alone nearly determines the target, as one does that was recorded after the outcome.

    Each row is predicted from the others that share its value or, if the feature is `ordered`, have the nearest ones.
    The target is a code for each of its `classes`, or else a number, which counts by its rank.
    """
    if (rows := len(target)) < _LEAST_ROWS:
        return False
    _, bins, sizes = np.unique(feature, return_inverse=True, return_counts=True)
    if ordered:  # A value that many rows share, such as 0 or a missing one, keeps a bin to itself.
        starts, common = (np.cumsum(sizes) - sizes) // _BIN_ROWS, sizes >= _BIN_ROWS
        bins = np.unique(2 * starts + common, return_inverse=True)[1][bins]
    others = np.bincount(bins)[bins] - 1.0
    _, codes, counts = np.unique(target, return_inverse=True, return_counts=True)
    if classes:  # This is the chance that another row has a different class.
        _, cells, alike = np.unique(bins * len(counts) + codes, return_inverse=True, return_counts=True)
        errors, usual = 1 - (alike[cells] - 1) / others.clip(1), 1 - counts[codes] / rows
    else:
        ranks = (np.cumsum(counts) - counts / 2)[codes] - rows / 2
        errors, usual = (ranks - (np.bincount(bins, ranks)[bins] - ranks) / others.clip(1)) ** 2, ranks**2
    return bool(np.where(others, errors, usual).sum() < (1 - (_CLASS_LEAK if classes else _NUMBER_LEAK)) * usual.sum())
