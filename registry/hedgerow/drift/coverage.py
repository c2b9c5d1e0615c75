"""Whether coverage still holds, by a test that stays valid however often it is run."""

from typing import Any

import attrs
import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow.evaluation.coverage import UserCoverage
from hedgerow.evaluation.outcomes import Coverage
from hedgerow_core import Cases, Floats, Guarantee, Rows, Schema

_BETS = 0.9 * 0.5 ** np.arange(9)  # under 1, so that no user can wipe a gambler out
_UNLUCKY = 0.2  # the part of the false alarms that goes to a calibration that was unlucky from the start
_EXCESSES = np.geomspace(0.002, 0.9, 32)  # of a rate of misses over alpha, as shares of 1 - alpha
_UNKNOWN_EXCESS = 0.5  # the same, as a share of alpha, for thresholds that cannot state a confidence


def coverage_shift(
    schema: Schema, calibration: Calibration, guarantee: Guarantee, coverage: Coverage, rows: Rows, false_alarms: float
) -> dict[str, Any]:
    """Coverage on these rows, and the `evidence` that it is below the `least` that this calibration would give."""
    users = UserCoverage(coverage, schema, rows.user, guarantee.cover == "user")
    limits = _most_missed(calibration, coverage.cases, rows.target, 1 - _UNLUCKY * false_alarms)
    if guarantee.cover == "user":
        limits = np.full(len(limits), limits.max())
    covered, bounds = users.of_each_user(), np.bincount(users.owners, limits) / np.bincount(users.owners)
    evidence = evidence_against(1 - covered, bounds)
    return {
        "drifted": evidence * (1 - _UNLUCKY) * false_alarms >= 1,
        "promised": 1 - guarantee.alpha,
        "least": float(1 - bounds.mean()),
        "now": float(covered.mean()),
        "evidence": evidence,
    }


def evidence_against(losses: Floats, bounds: Floats) -> float:
    """An e-value against the claim that independent `losses`, from 0 to 1, are on average within their `bounds`.

    It is the mean wealth of gamblers who each stake a fixed share on every loss being above its bound (Waudby-Smith
    and Ramdas 2024). If the claim holds, then as losses are added it ever reaches 1 / p with chance at most p. It
    does not depend on their order, so a table can be tested again whenever it has grown.
    """
    gains, counts = np.unique(losses - bounds, return_counts=True)
    logs = np.log1p(_BETS[:, None] * gains) @ counts
    return float(np.exp(np.minimum(logs, 690)).mean())  # below the largest float


def _most_missed(calibration: Calibration, cases: Cases, target: Floats, confidence: float) -> Floats:
    """For each row, a rate of misses that its threshold is within, with this `confidence`.

    The promise is an average over calibrations, so enough rows would refute it for every other one. This is the
    lowest alpha whose threshold with a confidence is no higher than the row's own.
    """
    alpha, own = calibration.promise.alpha, calibration.thresholds.thresholds(cases, calibration.promise)
    sure = attrs.evolve(calibration, promise=attrs.evolve(calibration.promise, confidence=confidence))
    if sure.guarantee is None or sure.guarantee.confidence != confidence:
        return np.full(len(cases), min(alpha * (1 + _UNKNOWN_EXCESS), 1))
    most: Floats = np.ones(own.shape)
    for looser in (alpha + (1 - alpha) * _EXCESSES[::-1]).tolist():
        most = np.where(
            sure.thresholds.thresholds(cases, attrs.evolve(sure.promise, alpha=looser)) <= own, looser, most
        )
    labels = np.nan_to_num(target).astype(np.intp) * (most.shape[1] > 1)
    return np.take_along_axis(most, labels[:, None], axis=1)[:, 0]
