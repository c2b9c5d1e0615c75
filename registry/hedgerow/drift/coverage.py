"""Whether coverage still holds, by a test that stays valid however often it is run."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow.evaluation.coverage import UserCoverage
from hedgerow.evaluation.outcomes import Coverage
from hedgerow_core import Array, Floats, Guarantee, Label, Rows, Schema, traits

_BETS = 0.9 * 0.5 ** np.arange(9)  # Stakes stay under 1, so that no single user can take the wealth to 0.
_UNLUCKY = 0.2  # the part of the false alarms that goes to a calibration that was unlucky from the start
_UNKNOWN_EXCESS = 0.5  # as a share of alpha, for thresholds that do not say how many users set them


def coverage_shift(
    schema: Schema, calibration: Calibration, guarantee: Guarantee, coverage: Coverage, rows: Rows, false_alarms: float
) -> dict[str, Any] | None:
    """Coverage on these rows, and the `evidence` that it is too low: overall, or in `parts` where it is promised.

    If another loss than a miss is promised, coverage stands for one minus that loss.
    """
    if weigh := traits.Score.of(calibration.scorer.score).table_weights:
        coverage = attrs.evolve(coverage, weights=weigh(rows.target))
        if coverage.weights is not None and not coverage.weights.any():  # Nobody was followed for long enough.
            return None
    kept = coverage.covered if coverage.losses is None else 1 - coverage.losses
    users, counts = UserCoverage(coverage, schema, rows.user, guarantee.cover == "user"), calibration.counts
    labels, codes = _promised_parts(schema, guarantee, rows, len(counts))
    unlucky, bar = _UNLUCKY * false_alarms / (1 + len(labels)), 1 / ((1 - _UNLUCKY) * false_alarms)

    def test(weights: Floats, shares: Floats, alpha: float, counts: Sequence[tuple[float, float]]) -> dict[str, float]:
        least = max(1 - alpha - _excess(counts, alpha, unlucky), 0)
        evidence = evidence_against(weights * (least - shares))
        return {
            "promised": 1 - alpha,
            "least": least,
            "now": float(weights @ shares / weights.sum()),
            "evidence": evidence,
        }

    overall = test(*users.in_parts(np.zeros(len(rows)), kept)[1:], guarantee.alpha, counts)
    if guarantee.cover == "user" and guarantee.within:  # a user who is in several parts may be missed in each
        overall["evidence"] = 1.0
    part, weights, shares = users.in_parts(codes, kept)
    parts = {
        labels[k]: test(weights[part == k], shares[part == k], guarantee.for_class(k).alpha, counts[k : k + 1])
        for k in np.unique(part).tolist()
    }
    # A mean of e-values is one. A part without rows has the evidence 1.
    evidence = 1 + sum(each["evidence"] - 1 for each in (overall, *parts.values())) / (1 + len(labels))
    lost = {label: each for label, each in parts.items() if evidence >= bar and each["evidence"] >= bar}
    return {"drifted": evidence >= bar, "loss": guarantee.loss, **overall, "evidence": evidence, "parts": lost}


def evidence_against(excesses: Floats) -> float:
    """An e-value against the claim that independent `excesses`, from -1 to 1, are at most 0 on average.

    It is the mean wealth of strategies that each bet a fixed share on every one (Waudby-Smith and Ramdas 2024). If the
    claim holds, then as excesses are added it ever reaches 1 / p with chance at most p. It does not depend on their
    order, so a table can be tested again whenever it has grown.
    """
    gains, counts = np.unique(excesses, return_counts=True)
    logs = np.log1p(_BETS[:, None] * gains) @ counts
    return float(np.exp(np.minimum(logs, 690)).mean())  # so that sums stay below the largest float


def _promised_parts(schema: Schema, guarantee: Guarantee, rows: Rows, thresholds: int) -> tuple[Sequence[Label], Array]:
    """The classes or groups that each have their own promise and threshold, and each row's position among them."""
    if guarantee.within == "class" and schema.classes and thresholds >= len(schema.classes):
        return schema.classes, rows.target
    groups = schema.context["group"][0].categories if "group" in schema.context else None
    if guarantee.within == "group" and groups and thresholds >= len(groups):
        return groups, rows.context["group"]
    return (), np.full(len(rows), np.nan)


def _excess(counts: Sequence[tuple[float, float]], alpha: float, chance: float) -> float:
    """How far above alpha one calibration's own loss lies with at most this `chance`, by Bernstein's inequality.

    The promise is an average over calibrations, so without this, enough rows would refute every other one.
    """
    users, level = sum(users for users, _ in counts), -math.log(chance)
    if users < 1:
        return alpha * _UNKNOWN_EXCESS
    variance = users * alpha * (1 - alpha) + sum(noise**2 for _, noise in counts)
    return (math.sqrt(2 * variance * level) + 2 * level / 3) / users
