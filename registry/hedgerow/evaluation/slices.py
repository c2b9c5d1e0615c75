"""The slice of any one feature in which sets or intervals most clearly cover least."""

from statistics import NormalDist
from typing import Any

import numpy as np

from hedgerow.evaluation.coverage import UserCoverage, wilson
from hedgerow_core import Array, Schema, Singles
from hedgerow_plugins.calibrators.subgroups import Partition

_FEWEST_USERS = 20
_CELLS, _SEARCHED_ROWS = 500_000, (10_000, 50_000)  # A large table is searched on a sample, and then measured in full.
_CUT_ROWS = 1000
_LEVELS = np.arange(1, 10) / 10


def worst_slice(schema: Schema, features: Singles, users: UserCoverage) -> dict[str, Any]:
    """Of each category, each run of a number's deciles and each feature's missing values, the worst covered.

    That is the one whose coverage has the lowest upper bound, so a small slice does not win by chance. Its interval
    allows for the number of slices that were searched (Bonferroni).
    """
    if not schema.features:
        return {}
    count, rng = int(np.clip(_CELLS / len(schema.features), *_SEARCHED_ROWS)), np.random.default_rng(0)
    kept: Any = slice(None) if len(features) <= count else np.sort(rng.choice(len(features), count, replace=False))
    columns, weights, covered = np.ascontiguousarray(features[kept].T), users.weights[kept], users.held[kept]
    hits, few = weights * covered, np.sort(columns[:, :: max(len(weights) // _CUT_ROWS, 1)], axis=1)
    candidates, searched = [], 0
    for place, (column, values) in enumerate(zip(schema.features, columns, strict=True)):
        partition = Partition(column, () if column.kind == "category" else _cuts(few[place]))
        groups = _groups(partition, values)
        total, held = (np.r_[0, np.cumsum(np.bincount(groups, each, partition.count))] for each in (weights, hits))
        firsts, ends = _runs(partition)
        size = total[ends] - total[firsts]
        upper = np.where(size >= _FEWEST_USERS, wilson((held[ends] - held[firsts]) / size, size)[1], np.inf)
        upper[size > total[-1] - 1e-6] = np.inf  # All the rows are no slice.
        at, searched = int(upper.argmin()), searched + int(np.isfinite(upper).sum())
        candidates.append((upper[at], place, partition, int(firsts[at]), int(ends[at])))
    if not searched:
        return {}
    _, place, partition, first, end = min(candidates)
    groups = _groups(partition, features[:, place])
    inside = np.where((first <= groups) & (groups < end), 0, np.nan)
    figures = users.by(inside, [0], -NormalDist().inv_cdf(0.025 / searched))[0]
    return {"feature": partition.column.name, "slice": _label(partition, first, end), **figures}


def _cuts(ordered: Singles) -> tuple[float, ...]:
    """The deciles of sorted values, and the next value above the lowest, so that a heap there is a slice too."""
    if not len(values := ordered[np.isfinite(ordered)]):
        return ()
    above = values.searchsorted(values[0], "right")
    places = np.maximum((_LEVELS * len(values)).astype(int), above)
    cuts = values[places[places < len(values)]].astype(np.float64)
    # Cuts are rounded up, to about a thousandth of their range, so that a label says exactly where its slice lies.
    step = 10 ** (np.floor(np.log10(cuts[-1] - values[0])) - 2) if len(cuts) else 1
    return tuple(np.unique(np.ceil(cuts / step - 1e-4) * step).astype(np.float32).tolist())


def _groups(partition: Partition, values: Singles) -> Array:
    """As `Partition.groups`, but a few comparisons are several times as fast as a search."""
    if partition.column.kind == "category":
        return partition.groups(values)
    groups = np.isnan(values) * np.uint8(partition.count - 1)
    for cut in partition.cuts:
        groups += values >= cut
    return groups.astype(np.intp)


def _runs(partition: Partition) -> tuple[Array, Array]:
    """The first group of each slice, and the one after its last."""
    if partition.column.kind == "category":
        return np.arange(partition.count), np.arange(partition.count) + 1
    first, end = np.triu_indices(partition.count, 1)
    return np.append(first, partition.count - 1), np.append(end, partition.count)


def _label(partition: Partition, first: int, end: int) -> Any:
    if partition.column.kind == "category" or end == partition.count:
        return partition.labels[first]
    edges = [None, *partition.cuts, None]
    ends = tuple(cut for cut in (edges[first], edges[end]) if cut is not None)
    return Partition(partition.column, ends).labels[first > 0]
