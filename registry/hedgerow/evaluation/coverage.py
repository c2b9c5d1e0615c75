"""Exact coverage, overall and within parts of a table."""

import functools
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
        self._size, self._sizes = "interval_width" if schema.classes is None else "set_size", coverage.sizes
        if coverage.ends is not None and (open_ends := np.asarray(np.isinf(coverage.ends).all(axis=0))).sum() == 1:
            # A one-sided interval has no width, so its one end is given.
            side = int(open_ends[0])
            self._size, self._sizes = ("lower_bound", "upper_bound")[side], coverage.ends[:, side]
        self.owners = np.arange(len(users)) if schema.user is None else np.unique(users, return_inverse=True)[1]
        self._rows_of = np.bincount(self.owners)

    @functools.cached_property
    def weights(self) -> Floats:
        """How much each row counts."""
        return np.asarray((1 if self.coverage.weights is None else self.coverage.weights) / self._rows_of[self.owners])

    @functools.cached_property
    def held(self) -> Array:
        """Whether each row counts as covered."""
        covered = self.coverage.covered
        return (np.bincount(self.owners, covered) == self._rows_of)[self.owners] if self._whole else covered

    def by(self, codes: Array, labels: Sequence[Any], z: float = _Z) -> dict[Any, dict[str, Any]]:
        """The figures of each part that has rows. A row's code is a position in `labels`, or NaN to leave it out."""
        kept = np.flatnonzero(~np.isnan(codes))
        part = codes[kept].astype(np.int64)
        rows, sizes = np.bincount(part), np.bincount(part, self._sizes[kept])
        of_user, weights, shares = self.in_parts(codes, self.coverage.covered)
        total, hits, squares = (np.bincount(of_user, each) for each in (weights, weights * shares, weights**2))
        return {
            labels[k]: {
                "rows": int(rows[k]),
                **with_interval("coverage", float(hits[k] / total[k]), float(total[k] ** 2 / squares[k]), z),
                self._size: float(sizes[k] / rows[k]),
            }
            for k in np.flatnonzero(total).tolist()
        }

    def in_parts(self, codes: Array, covered: Array) -> tuple[Array, Floats, Floats]:
        """For each user in each part: the part, the user's weight in it, and the share of that which is `covered`."""
        kept, count = np.flatnonzero(~np.isnan(codes) & (self.weights > 0)), len(self._rows_of)
        part, covered, weights = codes[kept].astype(np.int64), covered[kept], self.weights[kept]
        if count == len(self.owners):
            return part, weights, 1.0 * covered
        pair = part * count + self.owners[kept]
        if part.any():
            pairs, pair = np.unique(pair, return_inverse=True)
        else:  # With one part the users are numbered already, which saves a sort.
            present = np.bincount(pair) > 0
            pairs, pair = np.flatnonzero(present), (np.cumsum(present) - 1)[pair]
        if self._whole:
            return pairs // count, np.ones(len(pairs)), 1.0 * (np.bincount(pair, ~covered) == 0)
        totals = np.bincount(pair, weights).astype(np.float64)
        return pairs // count, totals, np.bincount(pair, weights * covered) / totals


def coverage_figures(
    schema: Schema, calibration: Calibration, coverage: Coverage, target: Floats, users: Array, groups: Array | None
) -> dict[str, Any]:
    """Coverage and size: overall, by class, by set size and by group."""
    weighed = UserCoverage(coverage, schema, users, calibration.promise.cover == "user")
    return weighed_figures(schema, calibration, weighed, target, groups)


def weighed_figures(
    schema: Schema, calibration: Calibration, weighed: UserCoverage, target: Floats, groups: Array | None
) -> dict[str, Any]:
    """The same, once the rows have been matched to their users."""
    coverage = weighed.coverage
    figures = {"alpha": calibration.promise.alpha, **weighed.by(np.zeros(len(target)), [""]).get("", {})}
    if schema.user is not None:
        figures["users"] = int(weighed.owners.max()) + 1
    if coverage.losses is not None:
        figures["risk"] = float(np.average(coverage.losses, weights=weighed.weights))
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


def with_interval(name: str, share: float, users: float, z: float = _Z) -> dict[str, Any]:
    """A share and Wilson's interval. Counting users, not rows, keeps it wide enough when a user's rows are alike."""
    low, high = wilson(share, users, z)
    return {name: share, f"{name}_interval": [min(float(low), share), max(float(high), share)]}


def wilson(share: Any, users: Any, z: float = _Z) -> tuple[Floats, Floats]:
    """The ends of Wilson's interval, `z` standard errors to either side."""
    pull = z**2 / users
    centre, reach = share + pull / 2, np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull**2 / 4)
    return np.maximum((centre - reach) / (1 + pull), 0), np.minimum((centre + reach) / (1 + pull), 1)
