"""Counts and means."""

import attrs
import numpy as np

from hedgerow_core import Answer, Array, Contribution, Floats, Layout, Rows
from hedgerow_plugins.kernels.coins import toss
from hedgerow_plugins.trees.grid import Grid

RELATIVE_WEIGHT = "relative_weight"  # the context role in which `Weighted` puts the scaled sample weights
SIZES = np.array([1, 2, 3, 4, 5, 6, 8, 11, 16, 23, 32, 45, 64, 128, 256, 512, 1024])
LARGEST_COUNT = 64


def row_weights(rows: Rows, cap: float) -> Floats:
    """What each row counts for: its sample weight, and less if its user has more than `cap` rows.

    A user's rows together weigh no more than `cap`. This ignores outcomes, so it cannot favour any.
    """
    weights: Floats
    kept, weights = rows.cache.get(row_weights, (None, None))
    if kept != cap:
        weights = np.minimum(1.0, cap / rows.user_sizes()) * rows.context.get(RELATIVE_WEIGHT, 1.0)
        if rows.starts is not None:  # the others are quick to make, and not worth their memory
            weights.flags.writeable = False
            rows.cache[row_weights] = cap, weights
    return weights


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
        return Contribution(row_weights(rows, 1)[:, None], np.searchsorted(SIZES[:-1], rows.user_sizes()))


def sure_sizes(answer: Answer) -> Floats:
    """The counts of `UserSizes` that stand out from the noise. A false one costs more the larger its size is."""
    counts = answer.total.ravel()
    return np.where(counts > answer.sigma * np.sqrt(2 * np.log(20 * SIZES)), counts, 0.0)


@attrs.frozen
class TargetKinds:
    """The rows whose target is zero, those where it is a small whole number, and the rest."""

    row_cap: float

    def layout(self) -> Layout:
        return Layout(self.row_cap, nodes=3)

    def contribute(self, rows: Rows) -> Contribution:
        counted = (rows.target == np.rint(rows.target)) & (rows.target > 0) & (rows.target <= LARGEST_COUNT)
        return Contribution(row_weights(rows, self.row_cap)[:, None], (rows.target != 0) * (2 - counted))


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
        picked = toss(rows.user, bytes(16), self.sample) if self.sample < 1 else np.ones(len(rows), np.bool_)
        cells: Array = np.zeros((len(rows), len(self.features)), self.grid.dtype)
        places: Array | slice = np.flatnonzero(picked) if self.sample < 1 else slice(None)
        cells[places] = rows.take(places).map_features(
            lambda held: self.grid.bins_by_row(held.take(self.features, axis=1))
        )
        return Contribution(row_weights(rows, 1)[:, None], picked.astype(np.int32) - 1, cells)
