"""The histograms of a growing tree's tips."""

from typing import NamedTuple

import numpy as np

from hedgerow_core import Bools, Floats, Indices, Ints
from hedgerow_plugins.kernels.splitting import best_splits, next_tips
from hedgerow_plugins.kernels.threads import each, slices

_CELLS_PER_THREAD = 80_000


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
        self._running: Ints = np.zeros((0, 0, 0), np.int64)
        self._slots: Ints = np.zeros(0, np.int64)
        self._used = 0

    def start(self, tips: int) -> None:
        """The next histograms are those of so many new tips."""
        self._slots, self._used = np.arange(tips), 0

    def split(self, histograms: Ints, features: SplitFeatures, rules: Floats) -> tuple[Ints, Bools, Floats]:
        """The tips' `best_splits`, given a histogram of each or, after `branch`, of each lighter one."""
        (count, cells, lanes), slots, kept = histograms.shape, self._slots, self._used
        self._used += count
        if len(self._running) < self._used or self._running.shape[1:] != (lanes, cells):
            before, self._running = self._running, np.empty((2 * self._used, lanes, cells), np.int64)
            if kept:
                self._running[:kept] = before[:kept]
        if len(slots) * cells < 2 * _CELLS_PER_THREAD:
            return best_splits(histograms, self._running, slots, *features, rules)

        def best(part: slice) -> tuple[Ints, Bools, Floats]:
            return best_splits(
                histograms[part], self._running, slots.reshape(count, -1)[part].ravel(), *features, rules
            )

        parts = each(best, slices(count, _CELLS_PER_THREAD * count // (len(slots) * cells)))
        splits, goes_left, sides = map(np.concatenate, zip(*parts, strict=True))
        return splits, goes_left, sides

    def totals(self, features: SplitFeatures) -> Floats:
        """The sums of the tips of `start`, after their `split`."""
        return self._running[: self._used, :, features.cells[0] - 1].astype(np.float64)

    def branch(self, splits: Ints, sides: Floats, first: int) -> tuple[Indices, Indices, Floats]:
        """Go on to the children, numbered from `first`. Gives them, the lighter of each two, and their sums."""
        tips, lighter, self._slots, sums = next_tips(splits, sides, self._slots, self._used, first)
        return tips, lighter, sums
