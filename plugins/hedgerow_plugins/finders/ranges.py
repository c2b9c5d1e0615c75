"""The range in which most users' values lie."""

from collections.abc import Mapping, Sequence

import attrs
import numpy as np

from hedgerow_core import Contribution, Floats, Layout, Population, Purpose, Rows
from hedgerow_plugins.trees.grid import Grid

Range = tuple[float, float]

_POWERS = 2.0 ** np.arange(-120, 128)  # all that float32 holds, so that a column's unit does not matter
_OCTAVES = np.concatenate([-_POWERS[::-1], [0], _POWERS])
_NEAR_ZERO = 16 * _POWERS[0]  # the octaves around a bin of zeros
_SIGNIFICANT = 4.9  # noise reaches this many times its deviation in some octave of one column in 2,000
_CLEAR = 4 * _SIGNIFICANT  # with fewer users in deviations of noise, a quarter of them could go unseen
_STEPS = 32
_REFINEMENTS = (0.3, 0.15, 0.15, 0.15, 0.15)  # each one's part of a column's share
_TAIL_FACTOR = 4  # a wider range costs a fit next to nothing, but a narrower one biases every prediction
_MOST_RETRY_SHARE, _TARGET_RETRY_SHARE = 0.08, 0.25
_FINEST = 2.0**-18  # of a range, as a part of its ends: float32 can still cut it into steps


@attrs.frozen
class ValueCounts:
    """Users in each bin of some columns, each spread over their rows. The target follows the last feature."""

    columns: tuple[int, ...]
    grid: Grid

    def layout(self) -> Layout:
        return Layout(bound=1.0, cells=self.grid.cells, resolution=2**22)

    def contribute(self, rows: Rows) -> Contribution:
        cells, target = [], rows.target.clip(-3e38, 3e38).astype(np.float32)
        for part, features in rows.feature_parts():
            values = np.column_stack([features, target[part]])
            cells.append(self.grid.bins_by_row(values.take(self.columns, axis=1)))
        return Contribution(1 / rows.user_sizes()[:, None], cells=np.concatenate(cells))


def find_target_range(population: Population, share: float) -> Range | None:
    """A range that goes on past what noise lets us see, since the few users in a long tail hold much of the mean."""
    (span,) = find_ranges(population, [len(population.schema.features)], share, _TARGET_RETRY_SHARE)
    if span is None or not population.private or _far(span, 8):
        return span
    low, high = (_TAIL_FACTOR * np.array(span)).clip(_OCTAVES[0], _OCTAVES[-1]).tolist()
    return min(low, span[0]), max(high, span[1])


def find_ranges(
    population: Population, columns: Sequence[int], share: float, most_retry_share: float = _MOST_RETRY_SHARE
) -> list[Range | None]:
    """First the octaves that hold values, then the part of them that does. None where noise hides everything."""

    def count(edges: Mapping[int, Floats], share: float) -> tuple[list[Floats], float]:
        grid = Grid.of(list(edges.values()))
        answer = population.ask(ValueCounts(tuple(edges), grid), share, "ranges", Purpose.RANGES)
        return [part[1:-2] for part in grid.by_feature(answer.total.ravel())], answer.sigma

    def octaves(columns: Sequence[int], share: float) -> dict[int, Range]:
        histograms, sigma = count(dict.fromkeys(columns, _OCTAVES), share)
        spans = (_occupied(_OCTAVES, counts, sigma) for counts in histograms)
        return {j: span for j, span in zip(columns, spans, strict=True) if span}

    each, unlimited_trips = share / len(columns), population.private and population.rounds_left is None
    ranges = octaves(columns, 0.7 * share)
    # In a column that is mostly zero or empty, the other values take more precision to see.
    sparse = [j for j in columns if not any(ranges.get(j, ()))]
    if (
        unlimited_trips
        and sparse
        and (again := min(4 * share, most_retry_share, population.remaining / 2)) > each * len(sparse)
    ):
        ranges |= octaves(sparse, again)
    # Values near zero keep their long tail. Those far from it, such as years or timestamps, fill little of an octave.
    loose = [j for j, span in ranges.items() if any(span) and (_far(span, 64) or not population.private)]
    for part in _REFINEMENTS[: None if unlimited_trips else 1]:
        if not loose:
            break
        steps = {j: _steps(*ranges[j]) for j in loose}
        histograms, sigma = count(steps, part * each * len(loose))
        loose = []
        for (j, edges), counts in zip(steps.items(), histograms, strict=True):
            low, high = ranges[j] = _narrowed(ranges[j], edges, counts, sigma)
            crowded = np.sort(counts)[-2:].sum() > 0.8 * counts.sum()
            if crowded and _FINEST * max(-low, high) < high - low < (edges[-1] - edges[0]) / 2:
                loose.append(j)
    return [ranges.get(j) for j in columns]


def _far(span: Range, factor: float) -> bool:
    """Whether both ends lie on one side of zero, and within this factor of each other."""
    low, high = span
    return 0 < high <= factor * low or factor * high <= low < 0


def _steps(low: float, high: float) -> Floats:
    """A bin holds its upper edge, so the first one starts just below the range."""
    return np.append(np.nextafter(np.float32(low), -np.inf), np.linspace(low, high, _STEPS + 1)[1:])


def _occupied(edges: Floats, counts: Floats, sigma: float) -> Range | None:
    """From the bins that noise cannot explain, outward for as long as the counts hint at a tail."""
    alone = counts > _SIGNIFICANT * sigma
    threes = np.convolve(counts * ~alone, np.ones(3), "same") / 3**0.5
    sure = np.flatnonzero(alone | (threes > _SIGNIFICANT * sigma))
    if not len(sure):
        return None
    faint = np.flatnonzero(counts <= sigma)
    first, last = faint[faint < sure[0]].max(initial=-1) + 1, faint[faint > sure[-1]].min(initial=len(counts)) - 1
    # One more octave takes in a tail too thin to see.
    ends = edges[[max(first - (sigma > 0), 0), min(last + 1 + (sigma > 0), len(counts))]]
    low, high = np.where(np.abs(ends) <= _NEAR_ZERO, 0.0, ends).tolist()
    return low, high


def _narrowed(wide: Range, edges: Floats, counts: Floats, sigma: float) -> Range:
    """The part of the range that holds values, if that is far from zero and the rest is all but empty."""
    if (found := _occupied(edges, counts, sigma)) is None:
        return wide
    rest = counts[(edges[1:] <= found[0]) | (edges[:-1] >= found[1])]
    clear = counts.sum() - rest.sum() >= _CLEAR * sigma and rest.sum() <= 3 * sigma * len(rest) ** 0.5
    return wide if sigma and not (clear and _far(found, 8)) else (max(found[0], wide[0]), found[1])
