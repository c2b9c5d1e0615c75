"""What `smooth` asks of the users. Each row's part depends on that row alone, and on how many rows its user has."""

import math

import attrs
import numpy as np

from hedgerow_core import Array, Contribution, Floats, Ints, Layout, Loss, Rows
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree, regroup, sum_over_features
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import RELATIVE_WEIGHT, row_weights, weigh
from hedgerow_plugins.trees.grid import Grid

HESSIAN_WEIGHT = 0.42  # the length of a row's Hessians beside its clipped gradients; they need less precision
_ROOM = 1 + 1e-6  # for rounding, so that rows which are clipped here leave the gate nothing to clip
_GRAM_CLIP = 0.8  # on a squared length, as a part of its mean


@attrs.frozen
class ColumnCounts:
    """Users in each bin of each feature, or else of the target less an `origin`, each spread over their rows."""

    grid: Grid
    origin: float | None = None

    def layout(self) -> Layout:
        return Layout(1.0, cells=self.grid.cells)

    def contribute(self, rows: Rows) -> Contribution:
        if self.origin is None:
            cells = progress.bins(rows, self.grid)
        else:
            cells = self.grid.bins((rows.target[:, None] - self.origin).astype(np.float32)).T
        return Contribution(row_weights(rows, 1)[:, None], cells=cells)


@attrs.frozen(eq=False)
class Derivatives:
    margins: Floats
    gradients: Floats  # in units
    hessians: Floats
    kept: Floats  # (N, 1): what clipping leaves of the row, times its weight
    reused: dict[float, Array] = attrs.Factory(dict)


@attrs.frozen
class Residuals:
    """The loss's derivatives under a model. Gradients are clipped to `unit`; a user weighs at most `row_cap` rows."""

    model: BinnedModel
    loss: Loss
    unit: float
    row_cap: float

    def of(self, rows: Rows) -> Derivatives:
        derivatives: Derivatives
        asked, derivatives = rows.cache.get(Residuals, (None, None))
        if asked is not self and asked != self:
            margins = self.model.margins(rows)
            gradients, hessians = self.loss.gradients(margins, rows.target)
            gradients = gradients / self.unit
            derivatives = Derivatives(
                margins, gradients, hessians, self.weigh(1 / np.maximum(_lengths(gradients), 1), rows)
            )
            rows.cache[Residuals] = self, derivatives
        return derivatives

    def gradients_with(self, added: Floats, rows: Rows) -> Floats:
        """Weighted gradients, in units, once this is added to the margins."""
        return self.for_gate(self.loss.gradients(self.of(rows).margins + added, rows.target)[0] / self.unit, rows)

    def for_gate(self, gradients: Floats, rows: Rows) -> Floats:
        """Weighted gradients for the gate to clip. That would undo sample weights, so such rows are clipped first."""
        return self.weigh(
            gradients / np.maximum(_lengths(gradients), 1) if RELATIVE_WEIGHT in rows.context else gradients, rows
        )

    def weigh(self, values: Floats, rows: Rows) -> Floats:
        return weigh(values, rows, self.row_cap)

    def beside_hessians(self, width: int, nodes: int = 1, cells: tuple[int, ...] = ()) -> Layout:
        return Layout(self.row_cap * math.hypot(1, HESSIAN_WEIGHT) * _ROOM, width, nodes, cells)


@attrs.frozen
class RowGradients:
    """What an observing schedule sees: the gradients that these residuals cut to `clip`."""

    residuals: Residuals
    clip: float

    def layout(self) -> Layout:
        return Layout(1.0, len(self.residuals.model.shift))

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(self.residuals.of(rows).gradients * self.clip)


@attrs.frozen(eq=False)
class ShapeSums:
    """Gradients times each shape in `codes`. The gate clips the product, so typical rows may have larger gradients."""

    residuals: Residuals
    codes: tuple[Ints, ...]
    joint_code: Ints
    bound: float

    def layout(self) -> Layout:
        model = self.residuals.model
        return Layout(
            self.bound, len(model.shift), cells=model.grid.cells, codes=self.codes, joint_code=self.joint_code
        )

    def contribute(self, rows: Rows) -> Contribution:
        values = self.residuals.for_gate(self.residuals.of(rows).gradients, rows)
        return Contribution(values, cells=progress.bins(rows, self.residuals.model.grid))


@attrs.frozen(eq=False)
class ShapeProducts:
    """Each user's mean outer product of a vector with itself: their row's entries of `table`, added up."""

    grid: Grid
    table: Floats  # (the bins of all features, shapes)

    def layout(self) -> Layout:
        return gram_layout(self.table.shape[1])

    def contribute(self, rows: Rows) -> Contribution:
        return outer_products(sum_over_features(self.table, rows, self.grid), rows)


def gram_layout(size: int) -> Layout:
    """For the outer products of vectors whose entries have a mean square of about 1."""
    return Layout(_GRAM_CLIP * size, size, products=((size, size),))


def outer_products(vectors: Array, rows: Rows) -> Contribution:
    vectors = vectors.astype(np.float32, order="F")
    return Contribution(vectors if rows.starts is None else vectors / rows.user_sizes()[:, None], factors=vectors)


@attrs.frozen
class Level:
    """Each row's absolute residual if `numeric`, or else its mean Hessian, divided by `cap` and centred on zero."""

    residuals: Residuals
    cap: float
    numeric: bool

    def layout(self) -> Layout:
        return Layout(self.residuals.row_cap / 2)

    def contribute(self, rows: Rows) -> Contribution:
        at = self.residuals.of(rows)
        if self.numeric:
            levels = np.abs(self.residuals.loss.link(at.margins)[:, :1] - rows.target[:, None])
            levels = self.residuals.weigh(np.minimum(levels / self.cap, 1), rows)
        else:
            levels = np.minimum(at.hessians.mean(axis=1, keepdims=True) / self.cap, 1) * at.kept
        return Contribution(levels - self.residuals.weigh(np.full_like(levels, 0.5), rows))


@attrs.frozen(eq=False)
class Candidates:
    """Features whose bins are gathered into a few ordered groups."""

    features: Ints
    groups: Ints  # (features, the most bins of any feature)
    size: int


@attrs.frozen(eq=False)
class LeafSums:
    """Clipped gradients, then Hessians clipped to `hessian_cap`, in each leaf: by group, if there are candidates."""

    residuals: Residuals
    hessian_cap: float
    tree: ObliviousTree
    candidates: Candidates | None = None

    def layout(self) -> Layout:
        cells = (self.candidates.size,) * len(self.candidates.features) if self.candidates else ()
        return self.residuals.beside_hessians(2 * len(self.residuals.model.shift), len(self.tree.values), cells)

    def contribute(self, rows: Rows) -> Contribution:
        at, grid, cells = self.residuals.of(rows), self.residuals.model.grid, None
        if self.hessian_cap not in at.reused:
            hessians = at.hessians * (HESSIAN_WEIGHT / np.maximum(_lengths(at.hessians), self.hessian_cap))
            at.reused[self.hessian_cap] = (np.vstack([at.gradients.T, hessians.T]) * at.kept.T).T
            at.reused[self.hessian_cap].flags.writeable = False
        if candidates := self.candidates:
            cells = regroup(candidates.features, candidates.groups, rows, grid).T
        return Contribution(at.reused[self.hessian_cap], self.tree.leaves(rows, grid), cells)


def _lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(np.einsum("ik,ik->i", vectors, vectors))[:, None])
