"""Counts and means."""

import attrs
import numpy as np

from hedgerow_core import Array, Contribution, Floats, Ints, Layout, Rows
from hedgerow_core.schema import CLIPPED
from hedgerow_plugins.clipping.users import sample_users
from hedgerow_plugins.trees.grid import Grid

RELATIVE_WEIGHT = "relative_weight"  # `OnWeights` puts the scaled sample weights in this context role.
SIZES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64, 128, 256, 512, 1024])
LARGEST_COUNT = 64


def row_weights(rows: Rows, cap: float) -> Floats:
    """What each row counts for: its sample weight, and less if its user has more than `cap` rows.

    A user's rows together weigh no more than `cap`. This ignores outcomes, so it cannot favour any.
    """
    weights: Floats
    kept, weights = rows.cache.get(row_weights, (None, None))
    if kept != cap:
        weights = np.minimum(1.0, cap / _user_sizes(rows)) * rows.context.get(RELATIVE_WEIGHT, 1.0)
        if rows.starts is not None:  # The others are quick to make, and not worth their memory.
            weights.flags.writeable = False
            rows.cache[row_weights] = cap, weights
    return weights


def _user_sizes(rows: Rows) -> Ints:
    """For each row, how many rows its user has. Rows of weight 0 must not dilute the others, so they do not count."""
    if rows.starts is None or RELATIVE_WEIGHT not in rows.context:
        return rows.user_sizes()
    sizes = np.add.reduceat(rows.context[RELATIVE_WEIGHT] > 0, rows.starts[:-1], dtype=np.int64)
    return np.repeat(np.maximum(sizes, 1), np.diff(rows.starts))


def weigh(values: Floats, rows: Rows, cap: float) -> Floats:
    """The rows' (N, width) values times their `row_weights`."""
    if rows.starts is None and RELATIVE_WEIGHT not in rows.context:
        return values
    return values * row_weights(rows, cap)[:, None]


@attrs.frozen
class Count:
    """How many rows there are, counting up to `row_cap` of each user. With the default of 1, how many users.

    Given a number of `classes`, each class has its own count.
    """

    row_cap: float = 1.0
    classes: int = 0

    def layout(self) -> Layout:
        return Layout(self.row_cap, nodes=self.classes) if self.classes else Layout(self.row_cap, resolution=2**24)

    def contribute(self, rows: Rows) -> Contribution:
        node = rows.target.astype(np.int32) if self.classes else None
        return Contribution(row_weights(rows, self.row_cap)[:, None], node)


@attrs.frozen
class UserSizes:
    """How many users have up to SIZES[0] rows, up to SIZES[1], and so on. The last count takes all the rest."""

    def layout(self) -> Layout:
        return Layout(bound=1.0, nodes=len(SIZES))

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(row_weights(rows, 1)[:, None], np.searchsorted(SIZES[:-1], _user_sizes(rows)))


@attrs.frozen
class TargetKinds:
    """Counts the rows whose target is zero, is a small whole number, is any other, or lay beyond its range."""

    row_cap: float

    def layout(self) -> Layout:
        return Layout(self.row_cap, nodes=4)

    def contribute(self, rows: Rows) -> Contribution:
        counted = (rows.target == np.rint(rows.target)) & (rows.target > 0) & (rows.target <= LARGEST_COUNT)
        kinds = np.where(rows.context.get(CLIPPED, False), 3, (rows.target != 0) * (2 - counted))
        return Contribution(row_weights(rows, self.row_cap)[:, None], kinds)


@attrs.frozen(eq=False)
class TargetCounts:
    """Counts the users whose target is up to each of the increasing `edges`, and above the last. Zeros are left out."""

    edges: Floats

    def layout(self) -> Layout:
        return Layout(1.0, nodes=len(self.edges) + 1)

    def contribute(self, rows: Rows) -> Contribution:
        bins = np.where(rows.target == 0, -1, np.searchsorted(self.edges, rows.target))
        return Contribution(row_weights(rows, 1)[:, None], bins)


@attrs.frozen
class TargetSums:
    """Each row's weight in three parts: how far above `centre` and how far below, up to one `reach`, and the rest."""

    centre: float
    reach: float
    row_cap: float

    def layout(self) -> Layout:
        return Layout(bound=self.row_cap, width=3, resolution=2**28)

    def contribute(self, rows: Rows) -> Contribution:
        offset = np.clip((rows.target - self.centre) / self.reach, -1, 1)
        parts = np.stack([np.maximum(offset, 0), np.maximum(-offset, 0), 1 - np.abs(offset)], axis=1)
        return Contribution(parts * row_weights(rows, self.row_cap)[:, None])


@attrs.frozen
class BinCounts:
    """Users in each bin of some features, each spread over their rows. A public hash picks a `sample` of them."""

    features: tuple[int, ...]
    grid: Grid
    sample: float = 1.0

    def layout(self) -> Layout:
        return Layout(bound=1.0, cells=self.grid.cells, exact_only=self.sample < 1)

    def contribute(self, rows: Rows) -> Contribution:
        picked = sample_users(rows.user, bytes(16), self.sample) if self.sample < 1 else np.ones(len(rows), np.bool_)
        cells: Array = np.zeros((len(rows), len(self.features)), self.grid.dtype)
        places: Array | slice = np.flatnonzero(picked) if self.sample < 1 else slice(None)
        cells[places] = rows.take(places).map_features(
            lambda held: self.grid.bins_by_row(held.take(self.features, axis=1))
        )
        return Contribution(row_weights(rows, 1)[:, None], picked.astype(np.int32) - 1, cells)
