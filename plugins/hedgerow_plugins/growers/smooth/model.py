"""The model while it grows, as tables over bins: far quicker to evaluate than the trees that it becomes."""

from typing import Self

import attrs
import numpy as np

from hedgerow_core import Array, Bools, Floats, Forest, HedgerowError, Indices, Ints, Rows
from hedgerow_plugins.kernels import lookup
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.network import BY_VALUE, Network


@attrs.frozen
class ObliviousTree:
    """A tree that asks the same question throughout each layer."""

    features: Ints = attrs.field(eq=BY_VALUE)
    goes_right: Bools = attrs.field(eq=BY_VALUE)  # (layers, the most bins of any feature)
    values: Floats = attrs.field(eq=BY_VALUE)  # (2 ** layers, outputs)

    @classmethod
    def root(cls, grid: Grid, outputs: int) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros((0, max(grid.cells)), np.bool_), np.zeros((1, outputs)))

    def deeper(self, feature: int, goes_right: Bools) -> Self:
        features = np.append(self.features, feature)
        return type(self)(features, np.vstack([self.goes_right, goes_right]), self.values.repeat(2, axis=0))

    def leaves(self, rows: Rows, grid: Grid) -> Indices:
        return lookup.read_binary(regroup(self.features, self.goes_right, rows, grid))


@attrs.frozen
class BinnedModel:
    """Margins: those of `start`, plus `shift`, plus the effects of the curves, networks and trees."""

    start: Forest
    grid: Grid = attrs.field(eq=lambda grid: grid.key)
    shift: Floats = attrs.field(eq=BY_VALUE)
    curves: Floats = attrs.field(eq=BY_VALUE)  # (the bins of all features, outputs)
    trees: tuple[ObliviousTree, ...] = ()
    networks: tuple[Network, ...] = ()

    @classmethod
    def after(cls, start: Forest, grid: Grid) -> Self:
        return cls(start, grid, np.zeros_like(start.base), np.zeros((sum(grid.cells), len(start.base))))

    def towards(self, other: "BinnedModel", part: float) -> Self:
        shift, curves = (
            self.shift + part * (other.shift - self.shift),
            self.curves + part * (other.curves - self.curves),
        )
        return attrs.evolve(self, shift=shift, curves=curves)

    def by_feature(self) -> list[Floats]:
        return self.grid.by_feature(self.curves)

    def margins(self, rows: Rows) -> Floats:
        margins = self.effects(rows) + self.shift
        margins += progress.margins(rows, self.start)
        return margins

    def effects(self, rows: Rows) -> Floats:
        """(N, outputs). Valid until the next call, and not to be changed."""
        done, effects = rows.cache.pop(BinnedModel, (None, None))
        if done is None or not self._extends(done):
            effects = np.asfortranarray(sum_over_features(self.curves, rows, self.grid))
            for network in self.networks:
                effects += rows.map_features(network.margins)
            done = attrs.evolve(self, trees=())
        for tree in self.trees[len(done.trees) :]:
            effects += tree.values.T.take(tree.leaves(rows, self.grid), axis=1).T
        rows.cache[BinnedModel] = self, effects
        return np.asarray(effects)

    def _extends(self, other: "BinnedModel") -> bool:
        same_curves = self.grid.key == other.grid.key and np.array_equal(self.curves, other.curves)
        return same_curves and self.networks == other.networks and self.trees[: len(other.trees)] == other.trees


def sum_over_features(table: Floats, rows: Rows, grid: Grid) -> Floats:
    """(N, width): each row's entries of a table over the bins of all features, added up."""
    if table.ndim != 2 or len(table) != sum(grid.cells):
        raise HedgerowError("a table over bins does not fit its grid")
    return lookup.sum_entries(progress.bins(rows, grid), lookup.offsets(grid.cells), table)


def regroup(features: Ints, groups: Array, rows: Rows, grid: Grid) -> Array:
    """(features, N): the rows' groups, from `groups` with a row for each feature and an entry for each bin."""
    if groups.shape != (len(features), max(grid.cells)) or not all(0 <= j < len(grid.cells) for j in features.tolist()):
        raise HedgerowError("a table over bins does not fit its grid")
    return lookup.regroup(progress.columns(rows, grid), features, np.asarray(groups, np.int64))
