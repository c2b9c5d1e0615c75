"""Exact descriptions of a labelled table. Nothing here is private."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow_core import Array, Bools, Cases, Floats, HedgerowError, Label, Schema

_Z = 1.959964  # of a 95% interval


def quality(schema: Schema, outputs: Floats, target: Floats) -> dict[str, Any]:
    """How good the point predictions are. AUC is given if there are two classes, and both occur."""
    _require_rows(target)
    return {"rows": len(target), **(_errors(outputs, target) if schema.classes is None else _fit(outputs, target))}


def coverage(schema: Schema, calibration: Calibration, cases: Cases, target: Floats, users: Array) -> dict[str, Any]:
    """Coverage as it is promised: each user weighs 1, overall and within each part."""
    _require_rows(target)
    if calibration.for_numbers:
        low, high = calibration.intervals(cases).T
        covered, sizes, size = (low <= target) & (target <= high), high - low, "interval_width"
    else:
        sets, known = calibration.sets(cases), ~np.isnan(target)
        if len(schema.classes or ()) == 1:
            sets = np.ones_like(sets[:, :1])
        covered = known & sets[np.arange(len(sets)), np.nan_to_num(target).astype(np.intp)]
        sizes, size = sets.sum(axis=1), "set_size"
    owners = None if schema.user is None else np.unique(users, return_inverse=True)[1]

    def parts(codes: Array, labels: Sequence[Label]) -> list[tuple[Label, dict[str, Any]]]:
        kept = np.flatnonzero(~np.isnan(codes))
        part, whole = codes[kept].astype(np.int64), calibration.promise.cover == "user"
        rows, widths = np.bincount(part), np.bincount(part, sizes[kept])
        count, hits = _hits(part, covered[kept], None if owners is None else owners[kept], whole)
        return [
            (labels[k], {"rows": int(rows[k]), **_share(hits[k], count[k]), size: float(widths[k] / rows[k])})
            for k in np.flatnonzero(rows).tolist()
        ]

    results = {"alpha": calibration.promise.alpha, **parts(np.zeros(len(target)), [""])[0][1]}
    if owners is not None:
        results["users"] = int(owners.max()) + 1
    if schema.classes is not None:
        results["empty_share"] = float((sizes == 0).mean())
        results["by_class"] = dict(parts(target, schema.classes))
        results["by_size"] = dict(parts(sizes, range(len(schema.classes) + 1)))
    if "group" in cases.context:
        groups = [*(schema.context["group"][0].categories or ()), "(unseen)"]
        results["by_group"] = dict(parts(np.nan_to_num(cases.context["group"], nan=len(groups) - 1), groups))
    return results


def _require_rows(target: Floats) -> None:
    if not len(target):
        raise HedgerowError("there are no rows to evaluate")


def _hits(part: Array, covered: Bools, owners: Array | None, whole: bool) -> tuple[Array, Array]:
    """For each part, its users and the sum of their coverage."""
    if owners is None or not len(part):
        return np.bincount(part), np.bincount(part, covered)
    pairs, pair, rows = np.unique(part * (owners.max() + 1) + owners, return_inverse=True, return_counts=True)
    shares, part = np.bincount(pair, covered) / rows, pairs // (owners.max() + 1)
    return np.bincount(part), np.bincount(part, shares == 1 if whole else shares)


def _share(hits: float, users: int) -> dict[str, Any]:
    """With Wilson's interval. Counting users, not rows, keeps it wide enough when a user's rows are alike."""
    share, pull = float(hits / users), float(_Z**2 / users)
    reach = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    ends = [min(max((share + pull / 2 + sign * reach) / (1 + pull), 0.0), 1.0) for sign in (-1, 1)]
    return {"coverage": share, "coverage_interval": [min(ends[0], share), max(ends[1], share)]}


def _errors(outputs: Floats, target: Floats) -> dict[str, float]:
    errors = outputs[:, 0] - target
    return {"rmse": float(np.sqrt(np.mean(errors**2))), "mae": float(np.abs(errors).mean())}


def _fit(prob: Floats, target: Floats) -> dict[str, float]:
    results = {"accuracy": float(np.mean(prob.argmax(axis=1) == target))}
    if prob.shape[1] == 2 and (target == 0).any() and (target == 1).any():
        negatives, positives = np.sort(prob[target == 0, 1]), np.sort(prob[target == 1, 1])
        twice = negatives.searchsorted(positives, "left").sum() + negatives.searchsorted(positives, "right").sum()
        results = {"auc": float(twice / (2 * len(negatives) * len(positives))), **results}
    return results
