"""What `smooth` asks of the users. Each row's part depends on that row alone, and on how many rows its user has."""

import math

import attrs
import numpy as np

from hedgerow_core import Array, Contribution, Floats, Ints, Layout, Loss, Rows, traits
from hedgerow_plugins.clipping.sums import coding_of
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree, regroup, sum_over_features
from hedgerow_plugins.statistics import progress
from hedgerow_plugins.statistics.counts import RELATIVE_WEIGHT, row_weights, weigh
from hedgerow_plugins.trees.grid import Grid

HESSIAN_WEIGHT = 0.42  # the length of a row's Hessians beside its clipped gradients; they need less precision
_ROOM = 1 + 1e-6  # for rounding, so that rows which are clipped here leave the gate nothing to clip
_GRAM_CLIP = 0.8  # on a squared length, as a part of its mean


@attrs.frozen
class ColumnCounts:
    """Users in each bin of each feature, each spread over their rows."""

    grid: Grid

    def layout(self) -> Layout:
        return Layout(1.0, cells=self.grid.cells)

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(row_weights(rows, 1)[:, None], cells=progress.bins(rows, self.grid))


@attrs.frozen(eq=False)
class Derivatives:
    margins: Floats
    gradients: Floats  # in units
    hessians: Floats
    lengths: Floats  # (N, 1), in units: the length by which each row is clipped
    kept: Floats  # (N, 1): what clipping leaves of the row, times its weight
    reused: dict[float, Array] = attrs.Factory(dict)


@attrs.frozen
class Residuals:
    """The loss's derivatives under a model. Gradients are clipped to `unit`; a user weighs at most `row_cap` rows.

    Clipping a row by its own length takes more from the less likely class, which makes probabilities too extreme.
    Clipping it by the longest that any class would give is only a weight, and leaves them right. `blindness` goes
    from 0 for the first to 1 for the second, and needs a loss with `gradient_bounds`.
    """

    model: BinnedModel
    loss: Loss
    unit: float
    row_cap: float
    blindness: float = 0.0

    def of(self, rows: Rows) -> Derivatives:
        derivatives: Derivatives
        asked, derivatives = rows.cache.get(Residuals, (None, None))
        if asked is not self and asked != self:
            margins = self.model.margins(rows)
            gradients, hessians = self.loss.gradients(margins, rows.target)
            lengths = self._lengths(gradients, rows)
            kept = self.weigh(1 / np.maximum(lengths, 1), rows)
            derivatives = Derivatives(margins, gradients / self.unit, hessians, lengths, kept)
            rows.cache[Residuals] = self, derivatives
        return derivatives

    def gradients_with(self, added: Floats, rows: Rows) -> Floats:
        """Weighted gradients, in units, once this is added to the margins."""
        gradients = self.loss.gradients(self.of(rows).margins + added, rows.target)[0]
        if self.clips_rows(rows):
            gradients = gradients / np.maximum(self._lengths(gradients, rows), 1)
        return self.weigh(gradients / self.unit, rows)

    def clips_rows(self, rows: Rows) -> bool:
        """Whether rows are clipped before the gate. Its clipping depends on their class, and undoes sample weights."""
        return self.blindness > 0 or RELATIVE_WEIGHT in rows.context

    def _lengths(self, gradients: Array, rows: Rows) -> Floats:
        lengths = (1 - self.blindness) * _lengths(gradients) if self.blindness < 1 else 0.0
        if self.blindness and (bounds := traits.Loss.of(self.loss).gradient_bounds):
            lengths = lengths + self.blindness * bounds(gradients, rows.target)
        return np.asarray(lengths / self.unit)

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
        residuals, cells = self.residuals, progress.bins(rows, self.residuals.model.grid)
        values = (at := residuals.of(rows)).gradients
        if residuals.clips_rows(rows):
            lengths = at.lengths[:, 0] * coding_of(rows, cells, self.layout()).gains / self.bound
            values = values / np.maximum(lengths, 1)[:, None]
        return Contribution(residuals.weigh(values, rows), cells=cells)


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
    return Contribution(weigh(vectors, rows, 1), factors=vectors)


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
