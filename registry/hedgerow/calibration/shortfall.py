"""Saying what calibration could not reach, why, and what would do."""

import math
import warnings

from hedgerow.calibration import wording
from hedgerow.calibration.fitted import Calibration, fewest_users, some_groups, warn_too_few
from hedgerow_core import Decision, HedgerowWarning, Schema

_SIGMAS = 2.3  # the misses that a private threshold may leave should stand this far above the noise
_MOST_HOLDOUT = 0.8
_MOST_NAMED = 5


def warn_if_unbounded(calibration: Calibration, schema: Schema, holdout: float | None) -> None:
    """Warn of thresholds that rule next to nothing out. `holdout` is the share of a fit's users who calibrated."""
    guarantee, promise, counts = calibration.guarantee, calibration.promise, calibration.counts
    if groups := calibration.short_groups:
        larger = "a larger epsilon or alpha" if calibration.noisy else "a larger alpha"
        _warn(
            f"too few calibration users in some groups, so next to nothing is ruled out for their rows: "
            f"{some_groups(groups)}. Merge them with other groups, or give more users or {larger}"
        )
    if calibration.bounded:
        return
    # How many times its users each threshold needs, where they are too few.
    short = {k: need / max(n, 1.0) for k, (n, _) in enumerate(counts) if n < (need := _needed(calibration, k))}
    by_class = guarantee is not None and guarantee.within == "class" and len(counts) == len(schema.classes or ())
    if short and by_class:
        _warn(_class_advice(calibration, schema, short, holdout))
    elif counts and not short and calibration.open_classes:
        _warn("too many rows have classes too rare to be found, so sets hold those too; list data.classes")
    elif counts and not short and calibration.for_numbers and schema.target.declared:
        _warn("too many values lie beyond the target's range, so intervals are infinite; widen data.target_range")
    else:
        warn_too_few(promise, calibration.for_numbers, len(counts) != 1, calibration.noisy, calibration.open_classes)


def warn_if_unmet(decision: Decision, private: bool) -> None:
    if decision.attainable is not None:
        more = "more calibration users or a larger epsilon" if private else "more calibration users"
        _warn(f"{wording.unmet(decision)} Lower the goal, or give {more}.")


def _needed(calibration: Calibration, part: int) -> float:
    promise, sigma = calibration.promise.for_class(part), calibration.counts[part][1]
    return fewest_users(promise) + _SIGMAS * sigma / promise.alpha


def _class_advice(calibration: Calibration, schema: Schema, short: dict[int, float], holdout: float | None) -> str:
    about, classes = "about " * calibration.noisy, schema.classes or ()
    parts = [
        f"{classes[k]!r} has {about}{max(calibration.counts[k][0], 0):,.0f} "
        f"and needs {about}{_needed(calibration, k):,.0f} rows"
        for k in list(short)[:_MOST_NAMED]
    ]
    ratio = max(short.values())
    if holdout is not None and holdout * ratio <= _MOST_HOLDOUT:
        remedy = f"conformal.holdout = {math.ceil(holdout * ratio * 20) / 20:g} would do"
    else:
        remedy = (
            f"that takes about {math.ceil(ratio):,} times the users{', more than any holdout' * (holdout is not None)}"
        )
    other = "a larger epsilon or alpha" if calibration.noisy else "a larger alpha"
    return (
        f"too few calibration rows, of different users, for {len(short)} of the classes, which sets may therefore "
        f"always hold: {'; '.join(parts)}. To rule them out, {remedy}; {other} also helps"
    )


def _warn(message: str) -> None:
    warnings.warn(message, HedgerowWarning, stacklevel=3)
