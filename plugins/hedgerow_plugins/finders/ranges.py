"""The range in which most users' values lie."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Contribution, Floats, Layout, Population, Rows
from hedgerow_plugins.trees.grid import Grid

Range = tuple[float, float]

_POWERS = 2.0 ** np.arange(-40, 128)
_OCTAVES = np.concatenate([-_POWERS[::-1], [0], _POWERS])
_STEPS = 32


@attrs.frozen
class ValueCounts:
    """Users in each bin of some columns, each spread over their rows. The target follows the last feature."""

    columns: tuple[int, ...]
    grid: Grid

    def layout(self) -> Layout:
        return Layout(bound=1.0, cells=self.grid.cells, resolution=2**22)

    def contribute(self, rows: Rows) -> Contribution:
        values = np.empty((len(rows), len(self.columns)), np.float32)
        for at, j in enumerate(self.columns):
            values[:, at] = rows.features[:, j] if j < rows.features.shape[1] else rows.target.clip(-3e38, 3e38)
        return Contribution(1 / rows.user_sizes()[:, None], cells=np.ascontiguousarray(self.grid.bins(values).T))


def find_ranges(population: Population, columns: Sequence[int], share: float) -> list[Range | None]:
    """First the octaves that hold values, then the part of them that does. None where noise hides everything."""

    def count(edges: Sequence[Floats], share: float) -> tuple[list[Floats], float]:
        grid = Grid.of(edges)
        answer = population.ask(ValueCounts(tuple(columns), grid), share, "ranges")
        return [part[1:-2] for part in np.split(answer.total.ravel(), np.cumsum(grid.cells)[:-1])], answer.sigma

    histograms, sigma = count([_OCTAVES] * len(columns), 0.7 * share)
    wide = [_held(_OCTAVES, counts, sigma) for counts in histograms]
    steps = [np.linspace(low, high, _STEPS + 1) for low, high in (found or (0, 1) for found in wide)]
    # A bin holds its upper edge, so the first one starts just below the range.
    histograms, sigma = count(
        [np.r_[np.nextafter(np.float32(each[0]), -np.inf), each[1:]] for each in steps], 0.3 * share
    )
    return [
        found and _narrowed(found, edges, counts, sigma)
        for found, edges, counts in zip(wide, steps, histograms, strict=True)
    ]


def _held(edges: Floats, counts: Floats, sigma: float) -> Range | None:
    """From the bins that noise cannot explain, outward for as long as the counts hint at a tail."""
    sure = np.flatnonzero(counts > 4.5 * sigma)
    if not len(sure) and sigma:
        threes = np.convolve(counts, np.ones(3), "same") / 3**0.5
        sure = np.flatnonzero((threes == threes.max()) & (threes > 3.5 * sigma))
    if not len(sure):
        return None
    faint = np.flatnonzero(counts <= sigma)
    first, last = faint[faint < sure[0]].max(initial=-1) + 1, faint[faint > sure[-1]].min(initial=len(counts)) - 1
    # One more octave takes in a tail too thin to see.
    low, high = edges[max(first - (sigma > 0), 0)], edges[min(last + 1 + (sigma > 0), len(counts))]
    return (0.0 if -4 * _POWERS[0] <= low < 0 else float(low)), float(high)


def _narrowed(wide: Range, edges: Floats, counts: Floats, sigma: float) -> Range:
    """Values far from zero, such as years, fill little of their octaves. Those near it keep their long tail."""
    found = _held(edges, counts, sigma)
    if found is None or (sigma and (wide[0] <= 0 <= wide[1] or found[1] - found[0] > (wide[1] - wide[0]) / 3)):
        return wide
    return found
