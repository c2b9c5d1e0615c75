"""Exact coverage, overall and within parts of a table."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.calibration.fitted import Calibration
from hedgerow.evaluation.outcomes import Coverage
from hedgerow_core import Array, Floats, HedgerowError, Label, Schema

_Z = 1.959964  # of a 95% interval


class UserCoverage:
    """Coverage as it is promised: a user weighs 1, spread over their rows. To cover `whole` users, all must be."""

    def __init__(self, coverage: Coverage, schema: Schema, users: Array, whole: bool) -> None:
        if not len(users):
            raise HedgerowError("there are no rows to evaluate")
        self.coverage, self._whole = coverage, whole
        self._size = "interval_width" if schema.classes is None else "set_size"
        self.owners = np.arange(len(users)) if schema.user is None else np.unique(users, return_inverse=True)[1]
        self._rows_of = np.bincount(self.owners)

    def by(self, codes: Array, labels: Sequence[Any]) -> dict[Any, dict[str, Any]]:
        """The figures of each part that has rows. A row's code is a position in `labels`, or NaN to leave it out."""
        kept = np.flatnonzero(~np.isnan(codes))
        part = codes[kept].astype(np.int64)
        rows, sizes = np.bincount(part), np.bincount(part, self.coverage.sizes[kept])
        of_user, weights, shares = self.in_parts(codes, self.coverage.covered)
        total, hits, squares = (np.bincount(of_user, each) for each in (weights, weights * shares, weights**2))
        return {
            labels[k]: {
                "rows": int(rows[k]),
                **with_interval("coverage", float(hits[k] / total[k]), float(total[k] ** 2 / squares[k])),
                self._size: float(sizes[k] / rows[k]),
            }
            for k in np.flatnonzero(rows).tolist()
        }

    def in_parts(self, codes: Array, covered: Array) -> tuple[Array, Floats, Floats]:
        """For each user in each part: the part, the user's weight in it, and the share of that which is `covered`."""
        kept, count = np.flatnonzero(~np.isnan(codes)), len(self._rows_of)
        part, covered = codes[kept].astype(np.int64), covered[kept]
        if count == len(self.owners):
            return part, np.ones(len(part)), 1.0 * covered
        pairs, pair, rows = np.unique(part * count + self.owners[kept], return_inverse=True, return_counts=True)
        shares = np.bincount(pair, covered) / rows
        if self._whole:
            return pairs // count, np.ones(len(pairs)), 1.0 * (shares == 1)
        return pairs // count, rows / self._rows_of[pairs % count], shares


def coverage_figures(
    schema: Schema, calibration: Calibration, coverage: Coverage, target: Floats, users: Array, groups: Array | None
) -> dict[str, Any]:
    """Coverage and size: overall, by class, by set size and by group."""
    weighed = UserCoverage(coverage, schema, users, calibration.promise.cover == "user")
    figures = {"alpha": calibration.promise.alpha, **weighed.by(np.zeros(len(target)), [""])[""]}
    if schema.user is not None:
        figures["users"] = int(weighed.owners.max()) + 1
    if coverage.losses is not None:
        figures["risk"] = float(np.average(coverage.losses, weights=user_weights(users)))
    if schema.classes is not None:
        figures["empty_share"] = float((coverage.sizes == 0).mean())
        figures["by_class"] = weighed.by(target, schema.classes)
        figures["by_size"] = weighed.by(coverage.sizes, range(len(schema.classes) + 1))
    if groups is not None:
        labels: list[Label] = [*(schema.context["group"][0].categories or ()), "(unseen)"]
        figures["by_group"] = weighed.by(np.nan_to_num(groups, nan=len(labels) - 1), labels)
    return figures


def user_weights(users: Array) -> Floats:
    """For each row, one over the number of its user's rows."""
    _, owners, sizes = np.unique(users, return_inverse=True, return_counts=True)
    weights: Floats = 1 / sizes[owners]
    return weights


def with_interval(name: str, share: float, users: float) -> dict[str, Any]:
    """A share and Wilson's interval. Counting users, not rows, keeps it wide enough when a user's rows are alike."""
    pull = _Z**2 / users
    reach = math.sqrt(pull * max(share * (1 - share), 0) + pull**2 / 4)
    ends = [min(max((share + pull / 2 + sign * reach) / (1 + pull), 0.0), 1.0) for sign in (-1, 1)]
    return {name: share, f"{name}_interval": [min(ends[0], share), max(ends[1], share)]}
