"""The histograms of a growing tree's tips."""

from typing import NamedTuple

import numpy as np

from hedgerow_core import Bools, Floats, Indices, Ints
from hedgerow_plugins.kernels.splitting import SplitRules, best_splits
from hedgerow_plugins.kernels.threads import each, slices

_CELLS_PER_THREAD = 100_000


class SplitFeatures(NamedTuple):
    """What `best_splits` needs to know of the features."""

    cells: Ints
    categorical: Bools
    rare: Bools  # for each cell
    directions: Ints

    def only(self, features: Ints) -> "SplitFeatures":
        """Of these, which are in increasing order."""
        kept = np.isin(np.arange(len(self.cells)), features)
        return SplitFeatures(
            self.cells[kept], self.categorical[kept], self.rare[kept.repeat(self.cells)], self.directions[kept]
        )


class Pool:
    """Exact sums give a node's histogram as its parent's less its sibling's, so only one of two is asked for."""

    def __init__(self) -> None:
        self._store: Ints = np.zeros((0, 0, 0), np.int64)
        self._histograms, self._lighter = self._store, self._store
        self._slots: Ints = np.zeros(0, np.int64)
        self._used = 0

    def fill(self, histograms: Ints) -> None:
        """Start again, from a histogram for every tip."""
        self._histograms, self._lighter = histograms, histograms[:0]
        self._slots, self._used = np.arange(len(histograms)), len(histograms)

    def branch(self, lighter: Ints, places: Indices) -> None:
        """Go on to the children of the tips that split, given one child of each, and its place among them all."""
        first, self._used = self._used, self._used + len(lighter)
        if len(self._store) < self._used:
            self._store = np.empty((2 * self._used, *lighter.shape[1:]), np.int64)
        if self._histograms is not self._store:
            self._store[:first] = self._histograms[:first]
        self._histograms, self._lighter, self._slots = self._store, lighter, self._slots.repeat(2)
        self._slots[places] = np.arange(first, self._used)

    def split(self, features: SplitFeatures, rules: SplitRules) -> tuple[Ints, Bools, Floats]:
        """The tips' `best_splits`. Those that do not split are dropped."""

        def best(pairs: slice) -> tuple[Ints, Bools, Floats]:
            slots, lighter = self._slots[2 * pairs.start : 2 * pairs.stop], self._lighter[pairs]
            return best_splits(self._histograms, slots, lighter, *features, rules[:])

        parts = each(best, slices((len(self._slots) + 1) // 2, _CELLS_PER_THREAD // (2 * self._histograms.shape[1])))
        splits, goes_left, sides = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        self._slots = self._slots[splits[:, 0] >= 0]
        return splits, goes_left, sides
