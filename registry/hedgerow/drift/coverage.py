"""Whether coverage still holds, by a test that stays valid however often it is run."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow.evaluation.outcomes import Coverage
from hedgerow_core import Floats, Guarantee, Rows

_BETS = 0.9 * 0.5 ** np.arange(9)  # under 1, so that no user can wipe a gambler out
_UNLUCKY = 0.2  # the part of the false alarms that goes to a calibration that was unlucky from the start
_UNKNOWN_EXCESS = 0.5  # as a share of alpha, for thresholds that do not say how many users set them


def coverage_shift(
    calibration: Calibration, guarantee: Guarantee, coverage: Coverage, rows: Rows, false_alarms: float
) -> dict[str, Any]:
    """Coverage on these rows, and the `evidence` that it is below the `least` that this calibration would give.

    If another loss than a miss is promised, coverage stands for one minus that loss.
    """
    _, owners, sizes = np.unique(rows.user, return_inverse=True, return_counts=True)
    alphas = np.full(len(rows), guarantee.alpha)
    if guarantee.alphas:
        known = ~np.isnan(rows.target)
        alphas[known] = np.array(guarantee.alphas)[rows.target[known].astype(np.intp)]
    by_row = ~coverage.covered if coverage.losses is None else coverage.losses
    losses, promised = (np.bincount(owners, each) / sizes for each in (by_row, alphas))
    if guarantee.cover == "user":
        losses = np.ceil(losses)
    bounds = np.minimum(promised + _excess(calibration.counts, guarantee.alpha, _UNLUCKY * false_alarms), 1)
    evidence = evidence_against(losses, bounds)
    return {
        "drifted": evidence * (1 - _UNLUCKY) * false_alarms >= 1,
        "loss": guarantee.loss,
        "promised": float(1 - promised.mean()),
        "least": float(1 - bounds.mean()),
        "now": float(1 - losses.mean()),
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


def _excess(counts: Sequence[tuple[float, float]], alpha: float, chance: float) -> float:
    """How far above alpha one calibration's own loss lies with at most this `chance`, by Bernstein's inequality.

    The promise is an average over calibrations, so without this, enough rows would refute every other one.
    """
    users, level = sum(users for users, _ in counts), -math.log(chance)
    if users < 1:
        return alpha * _UNKNOWN_EXCESS
    variance = users * alpha * (1 - alpha) + sum(noise**2 for _, noise in counts)
    return (math.sqrt(2 * variance * level) + 2 * level / 3) / users
