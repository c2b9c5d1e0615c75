"""Noisy histograms of any number that a row has, within bands. Scores, distributions and adjustments are fitted so."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Answer, Array, Column, Contribution, Floats, Layout, Population, Purpose, Rows, Statistic
from hedgerow_plugins.calibrators.running import code, running_sums
from hedgerow_plugins.statistics.counts import row_weights

VALUES = Layout(bound=1.0, width=3, exact_only=True)  # The layout of a statistic that `values_of` fills.


def values_of(rows: Rows, values: Floats, bands: Array | int = 0) -> Contribution:
    """Each row's value, band and weight. A user weighs at most 1, and a band of -1 leaves the row out."""
    return Contribution(np.stack(np.broadcast_arrays(values, bands, row_weights(rows, 1))).T)


@attrs.frozen(eq=False)
class Histogram:
    """The users of each band in the cells that increasing `edges` cut, from the highest `values` down.

    With several edges, the counts are coded so that their running sums have little noise.
    """

    values: Statistic
    edges: Floats
    bands: int = 1

    def layout(self) -> Layout:
        cells = len(self.edges) + 1
        return Layout(1.0, nodes=self.bands, cells=(cells,), codes=(code(cells),) if cells > 2 else ())

    def contribute(self, rows: Rows) -> Contribution:
        values, bands, weights = self.values.contribute(rows).values.T
        cells = len(self.edges) - np.searchsorted(self.edges, values)
        return Contribution(weights[:, None].copy(), bands.astype(np.int32), cells.astype(np.uint16)[:, None])

    def counted(self, answer: Answer) -> list["Counted"]:
        """What the answer says of each band."""
        from scipy.optimize import isotonic_regression

        above, users, sigma = running_sums(answer.total.reshape(self.bands, -1), answer.sigma)
        smooth = (isotonic_regression(np.r_[n, each], increasing=False).x for n, each in zip(users, above, strict=True))
        return [Counted(self.edges, each[0] - each[1:].clip(0, max(each[0], 0)), each[0], sigma) for each in smooth]


@attrs.frozen(eq=False)
class Counted:
    """The users at or `below` each edge, and all `users`. The noise of these counts is at most `sigma`."""

    edges: Floats
    below: Floats
    users: float
    sigma: float

    def quantiles(self, levels: Sequence[float] | Floats) -> Floats:
        return np.asarray(np.interp(np.multiply(levels, self.users), self.below, self.edges))


def count(
    population: Population, histograms: Sequence[Histogram], share: float, name: str, purpose: Purpose
) -> list[Counted]:
    """Every band of these histograms, in one round trip for this `share` of the budget."""
    answers = population.ask_all([(each, share / len(histograms)) for each in histograms], name, purpose)
    return [band for each, answer in zip(histograms, answers, strict=True) for band in each.counted(answer)]


def size_edges(target: Column) -> Floats:
    """Edges for a positive number in the target's unit or, if no range tells the unit, of any size."""
    if target.declared and (width := target.bounds[1] - target.bounds[0]):
        return np.asarray(width * np.geomspace(1e-7, 1e2, 127))
    return np.geomspace(1e-15, 1e15, 511)


def value_edges(target: Column) -> Floats:
    """Edges for a prediction: even steps over the target's range, and ever smaller ones towards 0."""
    sizes = size_edges(target)
    if not target.declared:
        return np.append(-sizes[::-1], sizes)
    low, high = target.bounds
    return np.union1d(np.linspace(low, high, 128), sizes if low >= 0 else np.r_[-sizes, sizes])
